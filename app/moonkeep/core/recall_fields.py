"""Parsing the fields `triggers`, `applies_to`, `guards` and `origin`, as people and models write them."""

import re
import reprlib
from collections.abc import Callable, Iterable
from contextlib import suppress

import msgspec

from moonkeep.common.errors import ValidationError
from moonkeep.common.i18n import tr
from moonkeep.core.memory import Triggers

MAX_ITEMS, _MAX_ITEM_CHARS, _MAX_ORIGIN_CHARS = 100, 1000, 4096
# How a single string divides into items. Requests and errors contain commas, and so do a glob's braces.
_LINE_SEPARATOR = re.compile(r"\n")
_COMMAND_SEPARATOR = re.compile(r"\n|, |，")
_GLOB_SEPARATOR = re.compile(r"\n|[,，](?![^{}]{0,200}\})")
_TRIGGER_SEPARATORS = {
    "tasks": _LINE_SEPARATOR,
    "paths": _GLOB_SEPARATOR,
    "commands": _COMMAND_SEPARATOR,
    "errors": _LINE_SEPARATOR,
}
TRIGGER_KINDS = Triggers.__struct_fields__


def parse_triggers(value: object) -> Triggers:
    """Accept an object, with singular keys too, or its JSON text. A list or a string gives the `tasks`."""
    if isinstance(value, Triggers):
        return value
    if isinstance(value, str):
        with suppress(msgspec.DecodeError, RecursionError):
            value = msgspec.json.decode(value, type=dict)
    lists: dict[str, tuple[str, ...]] = {}
    for key, items in value.items() if isinstance(value, dict) else [("tasks", value)]:
        kind = str(key).strip().lower().removesuffix("s") + "s"
        if kind not in _TRIGGER_SEPARATORS:
            raise ValidationError(
                tr(
                    "triggers has no list named {name}. Use: {names}.",
                    name=reprlib.repr(key),
                    names=", ".join(_TRIGGER_SEPARATORS),
                )
            )
        lists[kind] = lists.get(kind, ()) + _parse_items(f"triggers.{kind}", items, _TRIGGER_SEPARATORS[kind])
    return Triggers(**lists)


def parse_globs(value: object) -> tuple[str, ...]:
    return _parse_items("applies_to", value, _GLOB_SEPARATOR)


def parse_guards(value: object) -> tuple[str, ...]:
    return merge_items(guard.strip("` ") for guard in _parse_items("guards", value, _COMMAND_SEPARATOR))


def parse_origin(value: object) -> str:
    if not isinstance(value, str) or len(value) > _MAX_ORIGIN_CHARS:
        raise ValidationError(
            tr(
                "origin must be a string of at most {limit:,} characters. Got {value}.",
                limit=_MAX_ORIGIN_CHARS,
                value=reprlib.repr(value),
            )
        )
    return value.strip()


RECALL_FIELD_PARSERS: dict[str, Callable[[object], object]] = {
    "triggers": parse_triggers,
    "applies_to": parse_globs,
    "guards": parse_guards,
    "origin": parse_origin,
}


def merge_items(*lists: Iterable[str]) -> tuple[str, ...]:
    """Return the distinct, non-empty items of `lists`, up to `MAX_ITEMS`. Letter case is significant."""
    return tuple(dict.fromkeys(item for items in lists for item in items if item))[:MAX_ITEMS]


def merge_triggers(first: Triggers, second: Triggers) -> Triggers:
    return Triggers(*(merge_items(getattr(first, kind), getattr(second, kind)) for kind in TRIGGER_KINDS))


def _parse_items(name: str, value: object, separator: re.Pattern[str]) -> tuple[str, ...]:
    items = () if value is None else value
    if isinstance(value, str):
        try:
            items = msgspec.json.decode(value, type=list[str])
        except msgspec.DecodeError, UnicodeError:
            items = separator.split(value[: MAX_ITEMS * _MAX_ITEM_CHARS + 1])
    # An error code may be written as a number.
    if not (isinstance(items, list | tuple) and all(type(item) in (str, int) for item in items)):
        raise ValidationError(
            tr("{name} must be a list of strings. Got {value}.", name=name, value=reprlib.repr(value))
        )
    if len(items) > MAX_ITEMS or any(len(str(item)) > _MAX_ITEM_CHARS for item in items):
        raise ValidationError(
            tr(
                "{name} holds at most {count} items of {limit:,} characters each. Shorten it.",
                name=name,
                count=MAX_ITEMS,
                limit=_MAX_ITEM_CHARS,
            )
        )
    return merge_items(str(item).strip() for item in items)
