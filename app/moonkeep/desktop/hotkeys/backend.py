"""The interface that each platform's global shortcuts implement."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Literal

from moonkeep.common.errors import MoonkeepError
from moonkeep.common.i18n import tr
from moonkeep.desktop.hotkeys.chord import convert_chord_to_keys

HotkeyAction = Literal["capture", "search"]


class HotkeyError(MoonkeepError):
    """No global shortcut works in this session."""


class HotkeyBackend(ABC):
    """Methods block, and raise `HotkeyError` if the backend fails. Only `interrupt` is thread-safe."""

    @abstractmethod
    def bind_chords(self, chords: Mapping[HotkeyAction, str]) -> dict[HotkeyAction, str]:
        """Bind valid `chords` once, and return an error message for each action that stays unbound."""

    def probe_chords(self, chords: Mapping[HotkeyAction, str]) -> dict[HotkeyAction, str]:
        """Return what `bind_chords` would, without prompting the user."""
        return self.bind_chords(chords)

    @abstractmethod
    def iter_presses(self) -> Iterator[HotkeyAction]:
        """Yield the action of each press, without auto-repeats."""

    @abstractmethod
    def interrupt(self) -> None:
        """Release the chords, and make the blocked method raise `HotkeyError`."""

    @abstractmethod
    def close(self) -> None: ...


def describe_taken_chord(chord: str) -> str:
    return tr(
        "{keys} is already taken. Choose another shortcut in Settings.", keys=convert_chord_to_keys(chord)
    )


def describe_missing_key(chord: str) -> str:
    return tr(
        "The keyboard layout has no key for {keys}. Choose another shortcut in Settings.",
        keys=convert_chord_to_keys(chord),
    )
