"""Suggested memories and proposed changes, which await the user's review and are never recalled."""
