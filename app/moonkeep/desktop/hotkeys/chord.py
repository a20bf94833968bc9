"""Key combinations, and their notations: `<ctrl>+<alt>+m` in the settings, `Ctrl+Alt+M` in Qt."""

import re
import sys
from typing import NamedTuple

from moonkeep.common.errors import ValidationError
from moonkeep.common.i18n import tr

_MODIFIERS = frozenset({"ctrl", "alt", "shift", "cmd"})
# Keys that no one types or edits text with, so they need no modifier.
_STANDALONE_KEYSYMS = {
    **{f"f{number}": f"F{number}" for number in range(1, 21)},
    "pause": "Pause",
    "print_screen": "Print",
    "scroll_lock": "Scroll_Lock",
    "menu": "Menu",
}
KEYSYM_BY_KEY_NAME = {
    **_STANDALONE_KEYSYMS,
    **{
        name: name.title()
        for name in ("tab", "insert", "delete", "home", "end", "left", "right", "up", "down")
    },
    "space": "space",
    "enter": "Return",
    "esc": "Escape",
    "backspace": "BackSpace",
    "page_up": "Page_Up",
    "page_down": "Page_Down",
}
# On macOS Qt calls the Command key Ctrl.
_KEY_NAME_BY_QT_NAME = {
    "Ctrl": "cmd" if sys.platform == "darwin" else "ctrl",
    "Meta": "ctrl" if sys.platform == "darwin" else "cmd",
    "Return": "enter",
    "PgUp": "page_up",
    "PgDown": "page_down",
    "Ins": "insert",
    "Del": "delete",
    "Print": "print_screen",
    "ScrollLock": "scroll_lock",
}


class Chord(NamedTuple):
    """`key` is one character, or a key of `KEYSYM_BY_KEY_NAME`."""

    modifiers: frozenset[str]
    key: str


def parse_chord(text: str) -> Chord:
    """Parse the settings' notation. Reject a chord that would consume ordinary typing."""
    names = [
        part[1:-1] if re.fullmatch(r"<\w\w+>", part) else part[0] if len(part) == 1 else ""
        for part in _split_chord(text.lower())
    ]
    keys = [name for name in names if name not in _MODIFIERS]
    modifiers = _MODIFIERS.intersection(names)
    is_valid_key = len(keys) == 1 and (len(keys[0]) == 1 or keys[0] in KEYSYM_BY_KEY_NAME)
    if not is_valid_key or not (modifiers - {"shift"} or keys[0] in _STANDALONE_KEYSYMS):
        raise ValidationError(tr("{chord} is not a shortcut such as <ctrl>+<alt>+m.", chord=text))
    return Chord(modifiers, keys[0])


def convert_keys_to_chord(keys: str) -> str:
    """Convert Qt's portable notation to the settings' notation."""
    names = (_KEY_NAME_BY_QT_NAME.get(key, key.lower()) for key in _split_chord(keys))
    return "+".join(name if len(name) == 1 else f"<{name}>" for name in names)


def convert_chord_to_keys(chord: str) -> str:
    """The inverse of `convert_keys_to_chord`."""
    qt_names = {name: key for key, name in _KEY_NAME_BY_QT_NAME.items()}
    names = (name.strip("<>") or name for name in _split_chord(chord))
    return "+".join(qt_names.get(name, name.capitalize()) for name in names)


def _split_chord(text: str) -> list[str]:
    """Split at each `+` that is not itself the key."""
    return [part.strip() for part in re.findall(r"(\+|[^+]+)\+?", text)]
