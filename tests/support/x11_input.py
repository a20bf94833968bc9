"""X11 input for tests: find windows, move the pointer, and drag text from an editor process."""

import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support.waiting import wait_until


def run_xdotool(*arguments):
    """Return xdotool's output, or an empty string on failure: a search fails if any window closes."""
    command = ["xdotool", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False).stdout.strip()


def find_window(title, pid):
    """Return the id of the visible window of process `pid` named `title`, or None."""
    window_ids = run_xdotool("search", "--all", "--onlyvisible", "--pid", pid, "--name", f"^{title}$")
    return window_ids.split()[0] if window_ids else None


def get_geometry(window):
    """Return (x, y, width, height) from xwininfo, because xdotool counts the window frame twice."""
    output = subprocess.check_output(["xwininfo", "-id", window], encoding="utf-8")
    field_names = ("Absolute upper-left X", "Absolute upper-left Y", "Width", "Height")
    return tuple(int(re.search(rf"{name}: +(-?\d+)", output)[1]) for name in field_names)


def get_center(window):
    x, y, width, height = get_geometry(window)
    return x + width // 2, y + height // 2


def drag_pointer(start, end):
    """Drag from `start` to `end`. The sleeps let both programs complete each XDND protocol step."""
    (x0, y0), (x1, y1) = start, end
    run_xdotool("mousemove", x0, y0, "mousedown", 1)
    time.sleep(0.3)
    for step in range(1, 11):
        run_xdotool("mousemove", x0 + (x1 - x0) * step // 10, y0 + (y1 - y0) * step // 10)
        time.sleep(0.04)
    run_xdotool("mousemove", x1 + 1, y1, "sleep", 0.2, "mousemove", x1, y1, "sleep", 0.3, "mouseup", 1)


class Editor:
    """Controls an `editor_window.py` process. Like most editors, it proposes MoveAction for a drag."""

    def __init__(self, process):
        self._process = process
        self.window = wait_until(lambda: find_window("Editor", process.pid))

    def activate_window(self):
        wait_until(lambda: run_xdotool("windowactivate", self.window, "getactivewindow") == self.window)

    def select_all_text(self):
        self.activate_window()
        self._send_command("select")

    def get_text(self):
        return bytes.fromhex(self._send_command("text")).decode()

    def get_pressed_keys(self):
        """Return the ASCII keys that the editor has received, with any modifiers."""
        return bytes.fromhex(self._send_command("keys")).decode()

    def drag_text_to(self, window):
        self.select_all_text()
        x, y, _, _ = get_geometry(self.window)
        drag_pointer((x + 16, y + 12), get_center(window))

    @contextmanager
    def suspend_process(self):
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def _send_command(self, command):
        print(command, file=self._process.stdin, flush=True)
        return self._process.stdout.readline().strip()


@contextmanager
def open_editor(text):
    command = [sys.executable, Path(__file__).with_name("editor_window.py"), text]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Editor(process)
        finally:
            process.kill()
