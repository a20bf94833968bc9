"""Starting Moonkeep at login."""

import os
import plistlib
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from platformdirs import user_config_path

from moonkeep.common.entry_points import build_desktop_command, get_directory_environment
from moonkeep.core.capabilities import HOME_VARIABLES
from moonkeep.desktop.launcher import DESKTOP_FILE_NAME, render_desktop_entry, write_or_remove_file

_LAUNCHD_LABEL = "app.moonkeep.Moonkeep"


class XdgAutostart:
    """Linux: an entry in the directory of the Desktop Application Autostart Specification."""

    # The lines with which the settings of GNOME, KDE and Xfce disable an entry without removing it.
    _DISABLING_LINES = frozenset({b"Hidden=true", b"X-GNOME-Autostart-enabled=false"})

    def __init__(self) -> None:
        self._path = user_config_path() / "autostart" / DESKTOP_FILE_NAME

    def has_entry(self) -> bool:
        return self._path.exists(follow_symlinks=False)

    def is_enabled(self) -> bool:
        return self._path.exists() and self._DISABLING_LINES.isdisjoint(self._path.read_bytes().splitlines())

    def set_enabled(self, enabled: bool) -> None:
        write_or_remove_file(self._path, render_desktop_entry() if enabled else None)


class LaunchAgent:
    """macOS: a job that launchd loads at each login to the desktop."""

    def __init__(self) -> None:
        self._path = Path.home() / "Library" / "LaunchAgents" / f"{_LAUNCHD_LABEL}.plist"

    def is_enabled(self) -> bool:
        return self._path.exists()

    has_entry = is_enabled

    def set_enabled(self, enabled: bool) -> None:
        job = {
            "Label": _LAUNCHD_LABEL,
            "ProgramArguments": build_desktop_command(),
            "EnvironmentVariables": get_directory_environment(*HOME_VARIABLES),
            "RunAtLoad": True,
            "LimitLoadToSessionType": "Aqua",
            "ProcessType": "Interactive",  # launchd throttles the CPU and disk of other jobs
        }
        write_or_remove_file(self._path, plistlib.dumps(job) if enabled else None)


if sys.platform == "win32":
    import winreg

    class RunKey:
        """Windows: a value under the user's Run key."""

        _DEFAULT_KEY_PATH = r"Software\Microsoft\Windows\CurrentVersion\Run"
        _VALUE_NAME = "Moonkeep"

        def __init__(self) -> None:
            # Tests set this variable: unlike a file, the registry does not follow a temporary home.
            self._key_path = os.environ.get("MOONKEEP_RUN_KEY") or self._DEFAULT_KEY_PATH

        def is_enabled(self) -> bool:
            try:
                with winreg.OpenKey(winreg.HKEY_CURRENT_USER, self._key_path) as key:
                    return bool(winreg.QueryValueEx(key, self._VALUE_NAME)[0])
            except FileNotFoundError:
                return False

        has_entry = is_enabled

        def set_enabled(self, enabled: bool) -> None:
            with winreg.CreateKey(winreg.HKEY_CURRENT_USER, self._key_path) as key:
                if enabled:
                    command = subprocess.list2cmdline(build_desktop_command())
                    winreg.SetValueEx(key, self._VALUE_NAME, 0, winreg.REG_SZ, command)
                else:
                    with suppress(FileNotFoundError):
                        winreg.DeleteValue(key, self._VALUE_NAME)

    _PlatformAutostart = RunKey
elif sys.platform == "darwin":
    _PlatformAutostart = LaunchAgent
else:
    _PlatformAutostart = XdgAutostart


def has_entry() -> bool:
    """Return whether the entry exists, even if the desktop's settings have disabled it."""
    return _PlatformAutostart().has_entry()


def is_enabled() -> bool:
    return _PlatformAutostart().is_enabled()


def set_enabled(enabled: bool) -> None:
    _PlatformAutostart().set_enabled(enabled)
