"""Moonkeep: the long-term memory of coding agents."""

__version__ = "0.4.0"
