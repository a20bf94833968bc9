"""The state that all handlers share: the opened store, its indexes, events and access policy."""
