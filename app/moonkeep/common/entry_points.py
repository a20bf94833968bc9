"""Command lines that start this installation's programs.

Symlinks are not resolved: a tool environment keeps its path across upgrades, and its interpreter does not.
"""

import os
import sys
from functools import cache
from pathlib import Path

_IS_FROZEN = getattr(sys, "frozen", False)


def build_module_command(*arguments: str) -> list[str]:
    # -P keeps the working directory, which for an agent is the user's repository, out of `sys.path`.
    return [sys.executable, *([] if _IS_FROZEN else ["-P", "-m", "moonkeep"]), *arguments]


def build_console_command(*arguments: str) -> list[str]:
    """Return the `moonkeep` command line. It is the same whether the CLI or the tray app calls this."""
    return [_find_entry_point("moonkeep"), *arguments]


def build_hook_command(*arguments: str) -> list[str]:
    return [_find_entry_point("moonkeep-hook"), *arguments]


def build_desktop_command() -> list[str]:
    """Return the command line that starts the tray app, without a console window on Windows."""
    return [_find_entry_point("moonkeep-desktop")]


def get_directory_environment(*extra_names: str) -> dict[str, str]:
    """Return the directory variables that are set, as absolute paths: Moonkeep's, XDG's and `extra_names`.

    A process that the desktop starts does not inherit them from the user's shell.
    """
    names = ["MOONKEEP_HOME", "MOONKEEP_MODEL_DIR", *extra_names]
    names += [f"XDG_{kind}_HOME" for kind in ("CONFIG", "DATA", "STATE", "CACHE")]
    return {name: str(Path(value).expanduser().absolute()) for name in names if (value := os.getenv(name))}


@cache  # `files` checks that every installed file exists
def _find_entry_point(name: str) -> str:
    file_name = f"{name}.exe" if sys.platform == "win32" else name
    if _IS_FROZEN:
        return str(Path(sys.executable).with_name(file_name))
    from importlib.metadata import files  # slow to import, and seldom needed

    # Use the installer's file list: `pip install --user` does not put scripts beside the interpreter.
    script = next(file for file in files("moonkeep") or () if file.name == file_name)
    return os.path.normpath(script.locate())
