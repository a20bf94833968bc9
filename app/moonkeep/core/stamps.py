"""Hybrid logical clocks, one per edited field of a memory.

A stamp is a time in microseconds, raised where necessary above every stamp that the record already has. An
edit therefore outranks the version that it was made on, whatever any machine's clock says. A field that was
never edited has no stamp, which counts as 0.
"""

import secrets
from collections.abc import Iterable
from copy import replace
from datetime import datetime

from moonkeep.core.changes import get_changed_fields
from moonkeep.core.memory import Memory

# Not a field: the stamp of the latest `mask`, which makes every replica mask its earlier versions.
MASK_STAMP = "masked"
# `content` keeps the stamps of its ancestors, which tell a rewrite from a concurrent edit.
_MAX_CONTENT_STAMPS = 64
_MAX_RANDOM_INCREMENT = 1_000_000


def get_stamps(memory: Memory, name: str) -> tuple[int, ...]:
    """Return the stamps of the field `name`, oldest first."""
    return memory.stamps.get(name, ()) if memory.stamps else ()


def get_stamp(memory: Memory, name: str) -> int:
    return max(get_stamps(memory, name), default=0)


def get_latest_stamp(memory: Memory) -> int:
    return max(map(max, memory.stamps.values())) if memory.stamps else 0


def add_stamps(memory: Memory, names: Iterable[str], minimum_stamp: int) -> Memory:
    """Mark the fields `names` as edited, with a stamp of at least `minimum_stamp`."""
    stamps = dict(memory.stamps or {})
    for name in names:
        ancestors = stamps.get(name, ())[1 - _MAX_CONTENT_STAMPS :] if name == "content" else ()
        stamps[name] = (*ancestors, max(minimum_stamp, get_stamp(memory, name) + 1))
    return replace(memory, stamps=stamps or None)


def to_stamp(time: datetime) -> int:
    return int(time.timestamp() * 1_000_000)


def generate_stamp(previous_stamp: int, now: datetime) -> int:
    # Random, so that two machines whose clocks are behind `previous_stamp` do not generate the same stamp.
    increment = 1 + secrets.randbelow(_MAX_RANDOM_INCREMENT)
    return to_stamp(now) if to_stamp(now) > previous_stamp else previous_stamp + increment


def stamp_edit(before: Memory, after: Memory, now: datetime, extra_names: Iterable[str] = ()) -> Memory:
    """Return `after` with the stamps of both versions, and new ones for changed fields that lack one.

    A merge brings its own stamps. Any other edit, including an undo, becomes the newest version.
    """
    stamps = dict(before.stamps or {})
    for name, values in (after.stamps or {}).items():
        if max(values) > get_stamp(before, name):
            stamps[name] = values
    after = replace(after, stamps=stamps or None)
    changed_names = [*get_changed_fields(before, after), *extra_names]
    if not changed_names and after.stamps == before.stamps and after.updated_at != before.updated_at:
        changed_names = ["updated_at"]
    names = [name for name in changed_names if get_stamp(after, name) == get_stamp(before, name)]
    return add_stamps(after, names, generate_stamp(get_latest_stamp(after), now)) if names else after
