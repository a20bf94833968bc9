"""Merging copies of the store that were changed outside this process."""
