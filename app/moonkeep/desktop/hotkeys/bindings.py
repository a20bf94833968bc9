"""Validates the configured chords, selects the session's backend, and shares the tray's binding errors."""

import json
import sys
from contextlib import closing, suppress
from typing import NamedTuple

from moonkeep.common.atomic_file import write_file_atomically
from moonkeep.common.errors import ValidationError
from moonkeep.common.paths import Paths
from moonkeep.desktop.hotkeys.backend import HotkeyAction, HotkeyBackend, HotkeyError, describe_taken_chord
from moonkeep.desktop.hotkeys.chord import parse_chord
from moonkeep.desktop.session import is_wayland

type TextByAction = dict[HotkeyAction, str]


class ValidatedChords(NamedTuple):
    chords: TextByAction
    errors: TextByAction


def validate_chords(chords: TextByAction) -> ValidatedChords:
    """Separate the usable chords from the invalid and duplicate ones. An empty chord is in neither."""
    result = ValidatedChords({}, {})
    for action, chord in chords.items():
        try:
            if chord and parse_chord(chord) in map(parse_chord, result.chords.values()):
                result.errors[action] = describe_taken_chord(chord)
            elif chord:
                result.chords[action] = chord
        except ValidationError as error:
            result.errors[action] = str(error)
    return result


def open_backend() -> HotkeyBackend:
    """Raise `HotkeyError` if the session has none. Each backend imports a platform's library."""
    if sys.platform in ("win32", "darwin"):
        from moonkeep.desktop.hotkeys.child_process import ChildProcessBackend

        return ChildProcessBackend()
    if is_wayland():
        from moonkeep.desktop.hotkeys.portal import PortalBackend

        return PortalBackend()
    from moonkeep.desktop.hotkeys.x11 import X11Backend

    return X11Backend()


def probe_chords(chords: TextByAction) -> TextByAction:
    """Return the errors that binding `chords` would give. Not for use while a tray holds them."""
    valid_chords, errors = validate_chords(chords)
    try:
        with closing(open_backend()) as backend:
            return errors | backend.probe_chords(valid_chords)
    except HotkeyError as error:
        return errors | dict.fromkeys(valid_chords, str(error))


def write_tray_errors(paths: Paths, errors: TextByAction) -> None:
    """Save `errors` for `moonkeep doctor`, whose own probe would find the tray's chords taken."""
    with suppress(OSError):  # the panel reports the same errors
        write_file_atomically(paths.hotkey_errors, json.dumps(errors).encode())


def read_tray_errors(paths: Paths) -> TextByAction:
    with suppress(OSError, ValueError):
        errors: TextByAction = json.loads(paths.hotkey_errors.read_bytes())
        return errors
    return {}
