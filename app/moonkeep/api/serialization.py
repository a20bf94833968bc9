"""Conversion of domain objects to the JSON types in `moonkeep.api.types`."""

from datetime import datetime

import msgspec

from moonkeep.api.types import ChangeRecord, ChangeSetRecord, MemoryRecord
from moonkeep.core.changes import Change, ChangeSet
from moonkeep.core.memory import Memory


def serialize_time(time: datetime) -> str:
    """Return `time` in the RFC 3339 form that memory.json uses."""
    text: str = msgspec.to_builtins(time)
    return text


def serialize_memory(memory: Memory) -> MemoryRecord:
    """Return every field of `memory` except `stamps`, with its unknown fields at the top level."""
    fields = msgspec.structs.asdict(memory)
    fields["triggers"] = msgspec.structs.asdict(memory.triggers)
    del fields["stamps"]
    unknown_fields = fields.pop("unknown_fields")
    record: MemoryRecord = msgspec.to_builtins(unknown_fields | fields if unknown_fields else fields)
    return record


def serialize_change(change: Change) -> ChangeRecord:
    before, after = change
    return {"before": serialize_memory(before) if before else None, "after": serialize_memory(after)}


def serialize_change_set(change_set: ChangeSet) -> ChangeSetRecord:
    record: ChangeSetRecord = msgspec.to_builtins(change_set)
    return record
