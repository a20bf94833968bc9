"""The keyboard hook on Windows."""

import ctypes
import sys
from collections.abc import Callable, Mapping
from typing import Any

from pynput import keyboard

from moonkeep.desktop.hotkeys.backend import HotkeyAction, describe_missing_key, describe_taken_chord
from moonkeep.desktop.hotkeys.chord import parse_chord
from moonkeep.desktop.hotkeys.key_filter import KeyBinding, KeyFilter

assert sys.platform == "win32"

_user32 = ctypes.WinDLL("user32", use_last_error=True)
_user32.VkKeyScanW.argtypes, _user32.VkKeyScanW.restype = [ctypes.c_wchar], ctypes.c_short
_MODIFIER_KEY_CODES = {"shift": (0x10,), "ctrl": (0x11,), "alt": (0x12,), "cmd": (0x5B, 0x5C)}
_REGISTER_FLAGS = {"alt": 1, "ctrl": 2, "shift": 4, "cmd": 8}
_KEY_DOWN_MESSAGES = (0x0100, 0x0104)  # WM_KEYDOWN, WM_SYSKEYDOWN
_VK_LCONTROL, _VK_RMENU, _VK_UNASSIGNED = 0xA2, 0xA5, 0xE8
_KEYEVENTF_KEYUP, _ASFW_ANY, _ERROR_HOTKEY_ALREADY_REGISTERED = 2, -1, 1409


def start_listener(
    chords: Mapping[HotkeyAction, str], on_press: Callable[[HotkeyAction], object]
) -> dict[HotkeyAction, str]:
    """Start the hook, and return an error message for each action that stays unbound."""
    actions: dict[KeyBinding, HotkeyAction] = {}
    errors = {}
    for action, text in chords.items():
        modifiers, key = parse_chord(text)
        key_code = _user32.VkKeyScanW(key) if len(key) == 1 else keyboard.Key[key].value.vk
        if key.isascii() and key.isalnum() and len(key) == 1:
            key_code = ord(key.upper())  # also on layouts without Latin letters
        if key_code is None or key_code == -1:
            errors[action] = describe_missing_key(text)
        elif _is_registered(binding := (key_code & 0xFF, modifiers)):
            errors[action] = describe_taken_chord(text)
        else:
            actions[binding] = action

    def report_press(action: HotkeyAction) -> None:
        # Without a key in between, releasing Alt or Win would open a menu. Sending the last input also
        # entitles this process to let the tray take the foreground.
        for flags in (0, _KEYEVENTF_KEYUP):
            _user32.keybd_event(_VK_UNASSIGNED, 0, flags, 0)
        _user32.AllowSetForegroundWindow(_ASFW_ANY)
        on_press(action)

    def filter_event(message: int, data: Any) -> bool:
        if key_filter.consume_event(data.vkCode, _get_modifiers(), is_down=message in _KEY_DOWN_MESSAGES):
            listener.suppress_event()  # type: ignore[attr-defined]  # missing from the stubs
        return False  # skips pynput's key translation; other programs still receive the event

    key_filter = KeyFilter(actions, report_press)
    listener = keyboard.Listener(win32_event_filter=filter_event)
    listener.start()
    listener.wait()
    return errors


def _get_modifiers() -> frozenset[str]:
    if _is_down(_VK_RMENU) and _is_down(_VK_LCONTROL):
        return frozenset({"alt_gr"})  # Windows reports AltGr, which types characters, as Ctrl+Alt
    return frozenset(name for name, key_codes in _MODIFIER_KEY_CODES.items() if any(map(_is_down, key_codes)))


def _is_down(key_code: int) -> bool:
    return bool(_user32.GetAsyncKeyState(key_code) & 0x8000)


def _is_registered(binding: KeyBinding) -> bool:
    """Return whether another program has registered `binding` as a hot key."""
    key_code, modifiers = binding
    if _user32.RegisterHotKey(None, 1, sum(_REGISTER_FLAGS[name] for name in modifiers), key_code):
        _user32.UnregisterHotKey(None, 1)
        return False
    return ctypes.get_last_error() == _ERROR_HOTKEY_ALREADY_REGISTERED
