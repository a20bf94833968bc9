"""The size limits of a record's fields. They apply to new values only, so stored records stay whole."""

import msgspec

from moonkeep.common.errors import ValidationError
from moonkeep.common.i18n import tr
from moonkeep.core.changes import get_changed_fields
from moonkeep.core.memory import Memory
from moonkeep.core.records import validate_content_length

_MAX_NAME_CHARS = 500
MAX_PATH_CHARS = 4096
_MAX_LIST_ITEMS = 64
_MAX_UNKNOWN_FIELDS_BYTES = 65_536
# The other fields are numbers or choices, or have their limits checked when they are parsed.
_SHORT_FIELDS = ("id", "title", "keywords", "subcategory", "goal", "projects", "superseded_by", "source")


def validate_memory_limits(memory: Memory, before: Memory | None = None) -> None:
    """Raise `ValidationError` if a field of `memory` that differs from `before` exceeds its limit."""
    fields = get_changed_fields(before, memory) if before else msgspec.structs.asdict(memory)
    validate_content_length(fields.get("content", ""))
    for name in _SHORT_FIELDS:
        validate_size(name, fields.get(name))
    if len(msgspec.json.encode(fields.get("unknown_fields"))) > _MAX_UNKNOWN_FIELDS_BYTES:
        raise ValidationError(
            tr("The custom fields exceed {limit:,} bytes. Shorten them.", limit=_MAX_UNKNOWN_FIELDS_BYTES)
        )


def validate_size(
    name: str, value: object, max_chars: int = _MAX_NAME_CHARS, max_items: int = _MAX_LIST_ITEMS
) -> None:
    """Check the length of a string, or of a sequence and each string in it. Other values pass."""
    if isinstance(value, list | tuple):
        if len(value) > max_items:
            raise ValidationError(
                tr(
                    "{name} has {count:,} items and the limit is {limit:,}. Remove some.",
                    name=name,
                    count=len(value),
                    limit=max_items,
                )
            )
        for item in value:
            if type(item) is not str or len(item) > max_chars:  # saves a call for each of 100,000 ids
                validate_size(name, item, max_chars, max_items)
    elif isinstance(value, str) and len(value) > max_chars:
        raise ValidationError(
            tr(
                "{name} has {length:,} characters and the limit is {limit:,}. Shorten it.",
                name=name,
                length=len(value),
                limit=max_chars,
            )
        )
