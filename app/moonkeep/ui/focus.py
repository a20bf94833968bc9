"""Returns the keyboard focus to the program that had it before one of our windows opened."""

import ctypes
import sys
from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QWidget

from moonkeep.ui.floating_window import can_connect_to_x11


def is_foreground_window(window: QWidget) -> bool:
    """Unlike `isActiveWindow`, stay true during an X11 key grab, such as an input method's switch key."""
    if window.isActiveWindow() or not can_connect_to_x11():
        return window.isActiveWindow()
    from moonkeep.desktop import x11

    return x11.get_active_window() == int(window.winId())


def save_focus() -> Callable[[], object]:
    """Return a function that activates the window that is active now."""
    if sys.platform == "win32":
        user32 = ctypes.windll.user32
        return partial(user32.SetForegroundWindow, user32.GetForegroundWindow())
    elif sys.platform == "darwin":  # noqa: RET505 - mypy skips other platforms' code only in an else
        from AppKit import NSWorkspace

        program = NSWorkspace.sharedWorkspace().frontmostApplication()
        return lambda: program and program.activateWithOptions_(0)
    elif can_connect_to_x11():
        from moonkeep.desktop import x11

        window_id = x11.get_active_window()
        return lambda: x11.activate_window(window_id) if window_id else None
    else:
        return lambda: None  # a Wayland compositor does it itself
