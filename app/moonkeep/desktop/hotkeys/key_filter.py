"""Decides which raw key events a keyboard hook suppresses."""

from collections.abc import Callable, Mapping

from moonkeep.desktop.hotkeys.backend import HotkeyAction

type KeyBinding = tuple[int, frozenset[str]]  # (virtual key code, modifiers)


class KeyFilter:
    def __init__(
        self, actions: Mapping[KeyBinding, HotkeyAction], on_press: Callable[[HotkeyAction], object]
    ) -> None:
        self._actions, self._on_press = actions, on_press
        self._held_key_codes: set[int] = set()

    def consume_event(self, key_code: int, modifiers: frozenset[str], *, is_down: bool) -> bool:
        """Return whether to suppress the event: a chord's press, its auto-repeats and its release."""
        if key_code in self._held_key_codes:
            if not is_down:
                self._held_key_codes.remove(key_code)
            return True
        if is_down and (action := self._actions.get((key_code, modifiers))):
            self._held_key_codes.add(key_code)
            self._on_press(action)
            return True
        return False
