"""Queries and commands on memories, their history, and erasure."""
