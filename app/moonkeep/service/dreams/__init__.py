"""Reflections and dreams, which run in an agent, and the local dream, which needs no model."""
