"""The settings schema and its validation."""
