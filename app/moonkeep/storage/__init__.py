"""Persistence: memory.json, state.db, backups and settings.toml."""
