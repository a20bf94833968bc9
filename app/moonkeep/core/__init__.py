"""Domain logic, with no I/O and no Qt."""
