"""The keyboard event tap on macOS."""

import sys
from collections.abc import Callable, Mapping

import Quartz
from pynput import keyboard
from pynput._util.darwin import get_unicode_to_keycode_map  # type: ignore[import-not-found]

from moonkeep.common.i18n import tr
from moonkeep.desktop.hotkeys.backend import HotkeyAction, describe_missing_key
from moonkeep.desktop.hotkeys.chord import parse_chord
from moonkeep.desktop.hotkeys.key_filter import KeyBinding, KeyFilter

assert sys.platform == "darwin"

_MODIFIER_FLAGS = {
    "shift": Quartz.kCGEventFlagMaskShift,
    "ctrl": Quartz.kCGEventFlagMaskControl,
    "alt": Quartz.kCGEventFlagMaskAlternate,
    "cmd": Quartz.kCGEventFlagMaskCommand,
}


def start_listener(
    chords: Mapping[HotkeyAction, str], on_press: Callable[[HotkeyAction], object]
) -> dict[HotkeyAction, str]:
    """Start the event tap, and return an error message for each action that stays unbound."""
    # Match key codes: with Option held, an event's character is not the one on the key.
    key_codes = get_unicode_to_keycode_map() | {
        name: key.value.vk for name, key in keyboard.Key.__members__.items()
    }
    actions: dict[KeyBinding, HotkeyAction] = {}
    errors = {}
    for action, text in chords.items():
        modifiers, key = parse_chord(text)
        if key in key_codes:
            actions[key_codes[key], modifiers] = action
        else:
            errors[action] = describe_missing_key(text)
    key_filter = KeyFilter(actions, on_press)

    def intercept_event(event_type: int, event: object) -> object:
        if event_type not in (Quartz.kCGEventKeyDown, Quartz.kCGEventKeyUp):
            return event
        key_code = Quartz.CGEventGetIntegerValueField(event, Quartz.kCGKeyboardEventKeycode)
        flags = Quartz.CGEventGetFlags(event)
        modifiers = frozenset(name for name, flag in _MODIFIER_FLAGS.items() if flags & flag)
        is_down = event_type == Quartz.kCGEventKeyDown
        return None if key_filter.consume_event(key_code, modifiers, is_down=is_down) else event

    listener = keyboard.Listener(darwin_intercept=intercept_event)
    listener.start()
    listener.wait()
    if not listener.IS_TRUSTED:  # type: ignore[attr-defined]  # documented, but missing from the stubs
        return dict.fromkeys(
            chords, tr("The shortcut needs the Accessibility permission in System Settings.")
        )
    return errors
