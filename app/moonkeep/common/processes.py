"""Options for child processes."""

import subprocess

# The `creationflags` that keep a console window from opening on Windows.
NO_WINDOW_FLAGS: int = getattr(subprocess, "CREATE_NO_WINDOW", 0)
