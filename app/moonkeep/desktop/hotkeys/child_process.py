"""Global shortcuts on Windows and macOS: pynput, in a child process because it can crash Qt on macOS.

The child prints its binding errors as one line of JSON, then the action of each press. It reports no other
keystroke, and exits when its standard input closes.
"""

import json
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import import_module
from queue import SimpleQueue
from threading import Thread
from typing import cast, override

from moonkeep.common.entry_points import build_module_command
from moonkeep.common.i18n import tr
from moonkeep.common.processes import NO_WINDOW_FLAGS
from moonkeep.desktop.hotkeys.backend import HotkeyAction, HotkeyBackend, HotkeyError


class ChildProcessBackend(HotkeyBackend):
    def __init__(self) -> None:
        try:
            self._process = subprocess.Popen(
                build_module_command("hotkey"),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                encoding="utf-8",
                creationflags=NO_WINDOW_FLAGS,
            )
        except OSError as error:
            raise HotkeyError(tr("Cannot start the shortcut listener: {reason}", reason=error)) from error

    @override
    def bind_chords(self, chords: Mapping[HotkeyAction, str]) -> dict[HotkeyAction, str]:
        with suppress(OSError):  # `_read_line` reports the exit
            print(json.dumps(chords), file=self._process.stdin, flush=True)
        errors: dict[HotkeyAction, str] = json.loads(self._read_line())
        return errors

    @override
    def iter_presses(self) -> Iterator[HotkeyAction]:
        while True:
            yield cast(HotkeyAction, self._read_line())

    @override
    def interrupt(self) -> None:
        self._process.kill()

    @override
    def close(self) -> None:
        with suppress(OSError), self._process:
            self._process.kill()

    def _read_line(self) -> str:
        assert self._process.stdout
        if line := self._process.stdout.readline().strip():
            return str(line)
        raise HotkeyError(tr("The shortcut listener exited with code {code}.", code=self._process.wait()))


def run_listener() -> None:
    """Run the child: read the chords from standard input, and report their presses."""
    if sys.platform not in ("win32", "darwin"):
        raise HotkeyError(tr("Only Windows and macOS use the shortcut listener."))
    hook = import_module(f"{__package__}.{sys.platform}")
    presses: SimpleQueue[HotkeyAction] = SimpleQueue()
    print(json.dumps(hook.start_listener(json.loads(input()), presses.put)), flush=True)

    def print_presses() -> None:  # outside the hook, where a blocked pipe would stall the keyboard
        while True:
            print(presses.get(), flush=True)

    Thread(target=print_presses, daemon=True).start()
    sys.stdin.read()
