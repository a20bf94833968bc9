import pytest

from moonkeep.desktop.hotkeys.bindings import validate_chords
from moonkeep.desktop.hotkeys.chord import convert_chord_to_keys, convert_keys_to_chord, parse_chord
from moonkeep.desktop.hotkeys.key_filter import KeyFilter

CTRL_ALT = frozenset({"ctrl", "alt"})


@pytest.mark.parametrize(
    ("keys", "key"),
    [
        ("Alt+M", "m"),
        ("Alt+Space", "space"),
        ("Alt++", "+"),
        ("Alt+<", "<"),
        ("F9", "f9"),
        ("Alt+PgUp", "page_up"),
    ],
)
def test_recorded_keys_parse_and_round_trip(keys, key):
    chord = convert_keys_to_chord(keys)
    assert (parse_chord(chord).key, convert_chord_to_keys(chord)) == (key, keys)


@pytest.mark.parametrize(
    "chord", ["m", "<shift>+m", "<space>", "<ctrl>", "<ctrl>+a+b", "ctrl+m", "<ctrl>+<nope>", " "]
)
def test_chord_is_rejected_when_malformed_or_used_for_typing(chord):
    assert "is not a shortcut" in validate_chords({"capture": chord}).errors["capture"]


def test_second_action_is_rejected_when_chords_are_equal():
    chords, errors = validate_chords({"capture": "<ctrl>+<alt>+m", "search": "<Alt>+<Ctrl>+M"})
    assert list(chords) == ["capture"]
    assert "already taken" in errors["search"]


def test_key_filter_consumes_press_repeats_and_release_of_chord_only():
    presses = []
    key_filter = KeyFilter({(77, CTRL_ALT): "capture"}, presses.append)
    events = [
        (77, frozenset(), True, False),
        (77, CTRL_ALT, False, False),
        (77, CTRL_ALT, True, True),
        (75, CTRL_ALT, True, False),
        (77, frozenset(), True, True),  # a repeat after the modifiers were released
        (77, frozenset(), False, True),
        (77, CTRL_ALT | {"shift"}, True, False),
    ]
    for key_code, modifiers, is_down, expected in events:
        assert key_filter.consume_event(key_code, modifiers, is_down=is_down) is expected
    assert presses == ["capture"]
