"""Sync through a directory: receiving other machines' files, and publishing this machine's."""
