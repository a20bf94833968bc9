"""Edits to records, and change sets: the unit of the change log, undo, history and view updates."""

from copy import replace
from datetime import MAXYEAR, datetime, timedelta
from typing import Any, NamedTuple

import msgspec

from moonkeep.core.memory import Memory
from moonkeep.core.workspace import Workspace

TIMESTAMP_INCREMENT = timedelta(milliseconds=1)


class Edit[Entity: (Memory, Workspace)](NamedTuple):
    """`before` is `None` for an insertion, and `after` is `None` for a deletion."""

    before: Entity | None
    after: Entity | None

    @property
    def entity(self) -> Entity:
        entity = self.after or self.before
        assert entity is not None
        return entity


class Change(NamedTuple):
    """An edit that does not delete the memory. Only erasing and undoing an import delete one."""

    before: Memory | None
    after: Memory


class ChangeSet(msgspec.Struct, frozen=True, kw_only=True):
    id: int
    at: datetime
    actor: str
    action: str
    run: str | None = None
    reason: str = ""
    count: int = 0


def revise_memory(memory: Memory, now: datetime, **fields: Any) -> Change:
    """Return the change that sets `fields` on `memory`. If no value differs, `updated_at` is unchanged."""
    after = replace(memory, **fields)
    if after.state == "active" and memory.state != "active":
        after = replace(after, superseded_by=None)
    if after == memory:
        return Change(memory, memory)
    # `updated_at` identifies a version that has no stamps, so it must increase even if the clock is wrong.
    updated_at = (
        now
        if now > memory.updated_at or memory.updated_at.year == MAXYEAR
        else memory.updated_at + TIMESTAMP_INCREMENT
    )
    return Change(memory, replace(after, updated_at=updated_at))


def supersede_memory(memory: Memory, replacement_id: str, now: datetime) -> Change:
    return revise_memory(memory, now, state="archived", superseded_by=replacement_id)


def get_changed_fields[Entity: (Memory, Workspace)](before: Entity, after: Entity) -> dict[str, Any]:
    """Return the fields of `after` that differ from `before`, except `updated_at` and `stamps`."""
    names = (name for name in after.__struct_fields__ if name not in ("updated_at", "stamps"))
    return {name: getattr(after, name) for name in names if getattr(before, name) != getattr(after, name)}


def reapply_edit[Entity: (Memory, Workspace)](
    before: Entity, after: Entity, current: Entity
) -> Entity | None:
    """Apply the edit from `before` to `after` to `current`; return `None` if both changed the same field."""
    fields, later_fields = get_changed_fields(before, after), get_changed_fields(before, current)
    if not later_fields:
        return after
    if fields.keys() & later_fields.keys():
        return None
    return replace(current, **fields)
