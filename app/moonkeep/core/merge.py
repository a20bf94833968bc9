"""The one merge of hand edits, imports and sync. Content that loses a conflict is archived."""

import hashlib
from collections.abc import Sequence
from copy import replace
from datetime import datetime
from typing import NamedTuple

from moonkeep.core.changes import Change, get_changed_fields, revise_memory
from moonkeep.core.memory import Memory, get_memory_texts
from moonkeep.core.records import UNSET_TIMESTAMP
from moonkeep.core.secrets import mask_memory
from moonkeep.core.stamps import MASK_STAMP, add_stamps, get_latest_stamp, get_stamp, get_stamps, to_stamp


class KnownVersion(NamedTuple):
    memory: Memory
    is_imported: bool


def merge_memory(
    theirs: Memory, history: Sequence[KnownVersion], now: datetime, base: Memory | None = None
) -> list[Change]:
    """Merge `theirs` into the current version, which is first in the local `history`.

    `base` is the version on which `theirs` is known to be a manual edit. Without it the stamps decide, and
    only what a program changed without adding stamps is inferred from `history`.
    """
    versions = [version.memory for version in history]
    ours = versions[0]
    if get_stamp(ours, MASK_STAMP) > get_stamp(base or theirs, MASK_STAMP):
        theirs, base = mask_memory(theirs), base and mask_memory(base)
    if base:
        return _merge_manual_edit(base, theirs, ours, now)
    if theirs in versions:
        return []
    if not (base := _find_base(theirs, history)):
        return _merge_by_stamps(theirs, versions)
    fields = get_changed_fields(base, theirs)
    if theirs.updated_at not in (base.updated_at, UNSET_TIMESTAMP):
        stamped = add_stamps(replace(theirs, stamps=base.stamps), fields, to_stamp(theirs.updated_at))
        return _merge_by_stamps(stamped, versions, base)
    if theirs.stamps != base.stamps:  # `base` is the result of importing `theirs`
        return []
    # Only a manual edit keeps `updated_at`. A value that a later version had was merged before.
    later_versions = versions[: versions.index(base)]
    new_fields = {
        name: value
        for name, value in fields.items()
        if all(getattr(version, name) != value for version in later_versions) and (name != "locked" or value)
    }
    return _merge_manual_edit(base, replace(base, **new_fields), ours, now)


def is_conflict_copy(memory: Memory) -> bool:
    """Return whether `memory` holds content that lost a merge conflict to its `superseded_by`."""
    return memory.superseded_by is not None and memory.id.startswith(f"{memory.superseded_by}-")


def _find_base(theirs: Memory, history: Sequence[KnownVersion]) -> Memory | None:
    """Return the local version from which `theirs` differs only by edits that have no stamp."""
    candidates = (
        memory
        for memory, is_imported in history
        if (memory.stamps == theirs.stamps or (is_imported and not theirs.stamps))
        and (memory.updated_at <= theirs.updated_at or theirs.updated_at == UNSET_TIMESTAMP)
    )

    def compute_distance(memory: Memory) -> tuple[bool, bool, int]:
        changed_count, is_older = (
            len(get_changed_fields(memory, theirs)),
            memory.updated_at != theirs.updated_at,
        )
        # If `theirs` equals an older version, it reverted a later one.
        return is_older, is_older and not changed_count, changed_count

    return min(candidates, key=compute_distance, default=None)


def _merge_manual_edit(base: Memory, theirs: Memory, ours: Memory, now: datetime) -> list[Change]:
    """Three-way merge: apply to `ours` the fields that changed between `base` and `theirs`."""
    fields = get_changed_fields(base, theirs)
    if theirs.created_at == UNSET_TIMESTAMP:
        fields.pop("created_at", None)
    change = revise_memory(ours, now, **fields)
    has_content_conflict = len({base.content, theirs.content, ours.content}) == 3
    return [change, create_conflict_copy(ours)] if has_content_conflict else [change]


def _merge_by_stamps(theirs: Memory, versions: Sequence[Memory], base: Memory | None = None) -> list[Change]:
    """Take each field from the side with the greater stamp. The result does not depend on the direction."""
    current = ours = versions[0]
    if get_stamp(theirs, MASK_STAMP) > get_stamp(ours, MASK_STAMP):
        ours = mask_memory(ours)
    if base:
        ours = _stamp_differences(ours, base)
    is_lock_tied = get_stamp(ours, "locked") == get_stamp(theirs, "locked")
    ours, theirs = _stamp_differences(ours, theirs), _stamp_differences(theirs, ours)
    sides = (ours, theirs)
    winners = {
        name: max(sides, key=lambda side: (get_stamp(side, name), repr(getattr(side, name, None))))
        for name in (ours.stamps or {}) | (theirs.stamps or {})
    }
    newest = max(sides, key=lambda side: (get_latest_stamp(side), side.updated_at))
    merged = replace(
        newest,
        stamps={name: get_stamps(side, name) for name, side in winners.items()} or None,
        **{name: getattr(winners[name], name) for name in get_changed_fields(ours, theirs)},
    )
    if ours.locked != theirs.locked and not merged.locked:
        # An unlock covers only the text that the user saw.
        unlocked = theirs if ours.locked else ours
        if is_lock_tied or get_memory_texts(merged) != get_memory_texts(unlocked):
            merged = add_stamps(replace(merged, locked=True), ["locked"], 0)
    changes = [Change(current, merged)] if merged != current else []
    loser = theirs if merged.content == ours.content else ours
    is_superseded = (
        get_stamp(loser, "content") in (0, *get_stamps(merged, "content"))
        or loser.updated_at == loser.created_at
        or (loser is theirs and any(version.content == theirs.content for version in versions))
    )
    if loser.content != merged.content and not is_superseded:
        changes.append(create_conflict_copy(replace(loser, locked=loser.locked or merged.locked)))
    return changes


def _stamp_differences(memory: Memory, other: Memory) -> Memory:
    """Stamp, with `memory.updated_at`, the fields that differ from `other` although their stamps do not."""
    names = [
        name
        for name in get_changed_fields(other, memory)
        if get_stamp(memory, name) == get_stamp(other, name)
    ]
    return add_stamps(memory, names, to_stamp(memory.updated_at))


def create_conflict_copy(loser: Memory) -> Change:
    # The ID is derived from the content, which makes repeated merges idempotent.
    suffix = hashlib.sha256(loser.content.encode()).hexdigest()[:6]
    conflict_copy = replace(
        loser, id=f"{loser.id}-{suffix}", state="archived", superseded_by=loser.id, pinned=False, stamps=None
    )
    return Change(None, conflict_copy)
