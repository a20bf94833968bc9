"""Parsing and validating records that users and other programs wrote."""

import re
import reprlib
from collections.abc import Iterable
from copy import replace
from datetime import UTC, datetime
from typing import Any

import msgspec

from moonkeep.common.errors import ValidationError
from moonkeep.common.i18n import tr
from moonkeep.core.memory import LAYERS, MAX_CONTENT_CHARS, STATES, Memory
from moonkeep.core.recall_fields import RECALL_FIELD_PARSERS
from moonkeep.core.workspace import Workspace

UNSET_TIMESTAMP = datetime.fromtimestamp(0, UTC)
_GLOBAL_LABELS = {"global", "全局"}
_MAX_UNKNOWN_DEPTH = 32
_FIELD_TYPES = {field.name: field.type for field in msgspec.structs.fields(Memory)}
_CHOICES = {"layer": LAYERS, "state": STATES}


def parse_memory(raw_record: object, *, strict: bool = False) -> Memory:
    """Only `content` is required. A missing `id` is empty, and a missing timestamp is `UNSET_TIMESTAMP`.

    Format 1 files may use a name in `RECALL_FIELD_PARSERS` for a field of their own. Unless `strict` is set,
    a value of another shape is therefore kept in `unknown_fields`, and is no error.
    """
    if not isinstance(raw_record, dict):
        raise ValidationError(
            tr("A memory must be an object with a content field, not {type}.", type=type(raw_record).__name__)
        )
    fields = {"id": "", "created_at": UNSET_TIMESTAMP} | _normalize_fields(raw_record)
    fields.setdefault("updated_at", fields["created_at"])
    if isinstance(content := fields.get("content"), str) and not content.strip():
        raise ValidationError(tr("A memory cannot be empty. Put its text in the content field."))
    original_values = _parse_recall_fields(fields, strict)
    return _convert_entity(fields, Memory, original_values)


def parse_workspace(raw_record: object) -> Workspace:
    if not isinstance(raw_record, dict):
        raise ValidationError(
            tr("A workspace must be an object with an id, not {type}.", type=type(raw_record).__name__)
        )
    return _convert_entity(raw_record, Workspace, {})


def to_stored_form(entity: Memory | Workspace) -> Memory | Workspace | dict[str, Any]:
    """Return the value to encode: defaults omitted, and `unknown_fields` at the top level."""
    if not entity.unknown_fields:
        return entity
    fields: dict[str, Any] = msgspec.to_builtins(replace(entity, unknown_fields=None))
    for name, value in entity.unknown_fields.items():
        if name not in RECALL_FIELD_PARSERS or isinstance(entity, Workspace):
            fields[name] = value
            continue
        # The original value is written back until the field is edited.
        try:
            if RECALL_FIELD_PARSERS[name](value) == getattr(entity, name):
                fields[name] = value
        except ValidationError:
            fields[f"{name}_unparsed" if name in fields else name] = value
    return fields


def validate_content_length(content: str) -> None:
    if len(content) > MAX_CONTENT_CHARS:
        raise ValidationError(
            tr(
                "The text has {length:,} characters and a memory holds {limit:,}. Shorten or split it.",
                length=len(content),
                limit=MAX_CONTENT_CHARS,
            )
        )


def split_list(value: object) -> object:
    """Parse a JSON array or a delimited string into distinct items. Return other values unchanged."""
    if isinstance(value, str):
        try:
            value = msgspec.json.decode(value, type=list[str | int | float])
        except msgspec.DecodeError:
            value = re.split(r"[,;，；、\n]", str(value))
    if isinstance(value, list | tuple) and all(isinstance(item, str | int | float) for item in value):
        return deduplicate_words(str(item).strip() for item in value)
    return value


def deduplicate_words(words: Iterable[str]) -> tuple[str, ...]:
    """Remove empty strings and case-insensitive duplicates, keeping the first occurrence."""
    spellings: dict[str, str] = {}
    for word in filter(None, words):
        spellings.setdefault(word.casefold(), word)
    return tuple(spellings.values())


def filter_project_labels(labels: Iterable[str]) -> tuple[str, ...]:
    """Remove the labels that mean "no project"."""
    return tuple(label for label in labels if label.casefold() not in _GLOBAL_LABELS)


def _normalize_fields(raw_record: dict[str, Any]) -> dict[str, Any]:
    fields = {name: value for name, value in raw_record.items() if value is not None}
    for name, value in fields.items():
        if name in ("keywords", "projects"):
            fields[name] = split_list(value)
        elif name in _CHOICES:
            fields[name] = str(value).strip().lower()
            if fields[name] not in _CHOICES[name]:
                raise ValidationError(
                    tr(
                        "{name} must be one of: {choices}. Got {value}.",
                        name=name,
                        value=reprlib.repr(value),
                        choices=", ".join(_CHOICES[name]),
                    )
                )
        elif name in ("created_at", "updated_at") and isinstance(value, str):
            fields[name] = _parse_timestamp(name, value)
        elif name == "id" and isinstance(value, int):
            fields[name] = str(value)
    if isinstance(fields.get("projects"), tuple):
        fields["projects"] = filter_project_labels(fields["projects"])
    if fields.get("workspace") == "":
        del fields["workspace"]
    return fields


def _parse_recall_fields(fields: dict[str, Any], strict: bool) -> dict[str, Any]:
    """Parse the recall fields in place. Unless `strict`, return the values that had another shape."""
    original_values = {}
    for name in fields.keys() & RECALL_FIELD_PARSERS.keys():
        value = fields.pop(name)
        try:
            fields[name] = RECALL_FIELD_PARSERS[name](value)
            msgspec.convert(value, _FIELD_TYPES[name])
        except ValidationError, msgspec.ValidationError:
            if strict and name not in fields:
                raise
            if not strict:
                original_values[name] = value
    return original_values


def _parse_timestamp(name: str, text: str) -> datetime:
    try:
        timestamp = datetime.fromisoformat(text.strip())
        return timestamp.astimezone(UTC) if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)
    except ValueError, OverflowError:
        raise ValidationError(
            tr(
                "{name} must be a time such as 2027-01-31T09:00:00Z. Got {value}.",
                name=name,
                value=reprlib.repr(text),
            )
        ) from None


def _convert_entity[Entity: (Memory, Workspace)](
    fields: dict[str, Any], entity_type: type[Entity], original_values: dict[str, Any]
) -> Entity:
    names = set(entity_type.__struct_fields__) - {"unknown_fields"}
    known = {name: value for name, value in fields.items() if name in names}
    unknown = {name: value for name, value in fields.items() if name not in names} | original_values
    # Reject values that cannot be encoded: they would make every later write of memory.json fail.
    if _is_deeper_than(_MAX_UNKNOWN_DEPTH, unknown):
        raise ValidationError(
            tr("A field is nested too deeply. Use at most {limit} levels.", limit=_MAX_UNKNOWN_DEPTH)
        )
    try:
        entity = msgspec.convert(known | {"unknown_fields": unknown or None}, entity_type, strict=False)
        msgspec.json.encode(entity)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise ValidationError(str(error)) from None
    return entity


def _is_deeper_than(max_depth: int, value: object) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return max_depth == 0 or any(_is_deeper_than(max_depth - 1, item) for item in items)
