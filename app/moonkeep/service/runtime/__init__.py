"""Scheduling, jobs, RPC handler registration and error logging."""
