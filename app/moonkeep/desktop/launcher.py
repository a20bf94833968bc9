"""Moonkeep's entry in the desktop's list of applications."""

import os
import re
import sys
from pathlib import Path

from platformdirs import user_data_path

from moonkeep.common.assets import RESOURCES_DIRECTORY
from moonkeep.common.atomic_file import write_file_atomically
from moonkeep.common.entry_points import build_desktop_command, get_directory_environment
from moonkeep.common.errors import MoonkeepError, StorageError
from moonkeep.common.i18n import tr
from moonkeep.core.capabilities import HOME_VARIABLES

DESKTOP_FILE_NAME = "moonkeep.desktop"


def get_menu_entry_path() -> Path:
    if sys.platform == "win32":
        return Path(os.environ["APPDATA"], "Microsoft", "Windows", "Start Menu", "Programs", "Moonkeep.lnk")
    return user_data_path() / "applications" / DESKTOP_FILE_NAME


def has_menu_entry() -> bool:
    return get_menu_entry_path().exists(follow_symlinks=False)


def set_menu_entry_enabled(enabled: bool) -> Path:
    """Create or remove the menu entry, and return its path."""
    entry_path = get_menu_entry_path()
    if sys.platform == "win32":
        from PySide6.QtCore import QFile

        write_or_remove_file(entry_path, None)  # QFile.link does not overwrite
        if enabled:
            entry_path.parent.mkdir(parents=True, exist_ok=True)
        if enabled and not QFile.link(build_desktop_command()[0], str(entry_path)):
            raise StorageError(
                tr("Cannot create the shortcut {path}. Check the directory's permissions.", path=entry_path)
            )
        return entry_path
    elif sys.platform == "darwin":  # noqa: RET505 - mypy skips other platforms' code only in an else
        raise MoonkeepError(
            tr("On macOS, build Moonkeep.app and move it to Applications: see docs/install.md.")
        )
    else:
        write_or_remove_file(entry_path, render_desktop_entry() if enabled else None)
        return entry_path


def render_desktop_entry() -> bytes:
    """Return the desktop entry, with absolute paths: the desktop's PATH may not include this installation."""
    variables = [f"{name}={value}" for name, value in get_directory_environment(*HOME_VARIABLES).items()]
    command = [*(["env", *variables] if variables else []), *build_desktop_command()]
    values = {
        "Exec": " ".join(map(_quote_exec_argument, command)),
        "Icon": str(RESOURCES_DIRECTORY / "icons" / "moonkeep.svg"),
    }
    template = (RESOURCES_DIRECTORY / DESKTOP_FILE_NAME).read_text("utf-8")
    escaped = {key: value.replace("\\", "\\\\").replace("\n", "\\n") for key, value in values.items()}
    return re.sub(r"(?m)^(Exec|Icon)=.*", lambda line: f"{line[1]}={escaped[line[1]]}", template).encode()


def write_or_remove_file(path: Path, content: bytes | None) -> None:
    """Replace `path` with an owner-only file, or remove it if `content` is `None`."""
    try:
        # A symlink is replaced rather than followed: desktops link autostart entries to system files.
        if content is None or path.is_symlink():
            path.unlink(missing_ok=True)
        if content is not None:
            write_file_atomically(path, content, create_parents=True)
    except OSError as error:
        raise StorageError(
            tr(
                "Cannot write {path}: {reason}. Check the directory's permissions and free space.",
                path=path,
                reason=error.strerror,
            )
        ) from error


def _quote_exec_argument(argument: str) -> str:
    """Quote one argument of an Exec key, as the Desktop Entry Specification requires."""
    return '"' + re.sub(r'["`$\\]', r"\\\g<0>", argument).replace("%", "%%") + '"'
