"""Global shortcuts on X11: passive key grabs on the root window."""

import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import override

from Xlib import XK, X, display, error

from moonkeep.common.i18n import tr
from moonkeep.desktop.hotkeys.backend import (
    HotkeyAction,
    HotkeyBackend,
    HotkeyError,
    describe_missing_key,
    describe_taken_chord,
)
from moonkeep.desktop.hotkeys.chord import KEYSYM_BY_KEY_NAME, parse_chord

_MODIFIER_MASKS = {"shift": X.ShiftMask, "ctrl": X.ControlMask, "alt": X.Mod1Mask, "cmd": X.Mod4Mask}
# A grab matches the modifier state exactly, so each state of Caps Lock and Num Lock needs its own.
_LOCK_MASKS = (0, X.LockMask, X.Mod2Mask, X.LockMask | X.Mod2Mask)
_UNICODE_KEYSYM_OFFSET = 0x01000000

type _Grab = tuple[int, int]  # (keycode, modifier mask)


class X11Backend(HotkeyBackend):
    def __init__(self) -> None:
        with _convert_errors():
            self._display = display.Display()
        self._chords: Mapping[HotkeyAction, str] = {}
        self._grabs: dict[HotkeyAction, _Grab] = {}

    @override
    def bind_chords(self, chords: Mapping[HotkeyAction, str]) -> dict[HotkeyAction, str]:
        self._chords, self._grabs = chords, self._resolve_grabs(chords)
        errors = {}
        with _convert_errors():
            self._display.screen().root.ungrab_key(X.AnyKey, X.AnyModifier)
            for action, (keycode, mask) in self._grabs.items():
                if not keycode:
                    errors[action] = describe_missing_key(chords[action])
                elif not self._try_grab(keycode, mask):
                    errors[action] = describe_taken_chord(chords[action])
        return errors

    @override
    def iter_presses(self) -> Iterator[HotkeyAction]:
        last_release = None
        with _convert_errors():
            while True:
                event = self._display.next_event()
                if event.type == X.KeyRelease:
                    last_release = event.detail, event.time
                # An auto-repeat is a release and a press with one timestamp.
                elif event.type == X.KeyPress and (event.detail, event.time) != last_release:
                    pressed = event.detail, event.state & sum(_MODIFIER_MASKS.values())
                    yield from (action for action, grab in self._grabs.items() if grab == pressed)
                elif event.type == X.MappingNotify:
                    self._display.refresh_keyboard_mapping(event)
                    if self._resolve_grabs(self._chords) != self._grabs:
                        self.bind_chords(self._chords)

    @override
    def interrupt(self) -> None:
        with suppress(OSError):
            self._display.display.socket.shutdown(socket.SHUT_RDWR)

    @override
    def close(self) -> None:
        self._display.display.socket.close()  # `Display.close` raises once the connection has ended

    def _resolve_grabs(self, chords: Mapping[HotkeyAction, str]) -> dict[HotkeyAction, _Grab]:
        grabs = {}
        for action, text in chords.items():
            modifiers, key = parse_chord(text)
            keycode = self._display.keysym_to_keycode(_get_keysym(key))
            grabs[action] = keycode, sum(_MODIFIER_MASKS[name] for name in modifiers)
        return grabs

    def _try_grab(self, keycode: int, mask: int) -> bool:
        root, access_error = self._display.screen().root, error.CatchError(error.BadAccess)
        for lock_mask in _LOCK_MASKS:
            root.grab_key(keycode, mask | lock_mask, False, X.GrabModeAsync, X.GrabModeAsync, access_error)
        self._display.sync()
        if access_error.get_error():
            for lock_mask in _LOCK_MASKS:
                root.ungrab_key(keycode, mask | lock_mask)
            self._display.sync()
        return not access_error.get_error()


def get_keysym_name(key: str) -> str:
    """Return the X11 name of a `Chord.key`, such as `comma` for `,`."""
    keysym = _get_keysym(key)
    names = (name[3:] for name, value in vars(XK).items() if name.startswith("XK_") and value == keysym)
    return KEYSYM_BY_KEY_NAME.get(key) or next(names, f"U{ord(key):04X}")


def _get_keysym(key: str) -> int:
    if key in KEYSYM_BY_KEY_NAME:
        return int(XK.string_to_keysym(KEYSYM_BY_KEY_NAME[key]))
    return ord(key) if ord(key) <= 0xFF else _UNICODE_KEYSYM_OFFSET + ord(key)


@contextmanager
def _convert_errors() -> Iterator[None]:
    try:
        yield
    except (error.DisplayError, error.ConnectionClosedError, OSError) as cause:
        raise HotkeyError(tr("Cannot listen to the keyboard of this display.")) from cause
