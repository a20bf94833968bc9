"""Selecting, recording and explaining the memories that are injected into prompts."""
