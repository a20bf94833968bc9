"""The text encoder: download, one-time conversion and inference."""
