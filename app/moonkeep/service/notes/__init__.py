"""Memories that come from files: following the files, sharing into them, and not repeating them."""
