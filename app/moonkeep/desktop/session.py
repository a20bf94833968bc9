"""The capabilities of the user's desktop session, detected without starting Qt."""

import os
import sys

_HAS_NATIVE_DISPLAY = sys.platform in ("win32", "darwin")


def has_display() -> bool:
    return _HAS_NATIVE_DISPLAY or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def is_wayland() -> bool:
    return bool(os.environ.get("WAYLAND_DISPLAY")) or os.environ.get("XDG_SESSION_TYPE") == "wayland"


def get_qt_environment() -> dict[str, str]:
    """Return the environment variables to set before Qt starts."""
    variables = {}
    # A native Wayland window can neither position itself nor stay on top. One under XWayland can.
    if is_wayland() and os.environ.get("DISPLAY"):
        variables["QT_QPA_PLATFORM"] = "xcb;wayland"
    # PySide ships no fcitx plugin, and fcitx 5 implements the ibus protocol.
    if "fcitx" in os.environ.get("QT_IM_MODULE", "") + os.environ.get("XMODIFIERS", ""):
        variables |= {"QT_IM_MODULE": "ibus", "IBUS_USE_PORTAL": "1"}
    return variables
