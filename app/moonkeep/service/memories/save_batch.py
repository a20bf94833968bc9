"""The single write path for new memories. Saving a duplicate reinforces the existing memory instead."""

import copy
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime

from moonkeep.common.errors import ConflictError
from moonkeep.common.i18n import tr
from moonkeep.core.changes import Change, reapply_edit
from moonkeep.core.duplicates import hash_normalized_text, is_duplicate, reinforce_memory
from moonkeep.core.ids import generate_id
from moonkeep.core.limits import validate_memory_limits
from moonkeep.core.memory import Memory
from moonkeep.core.records import UNSET_TIMESTAMP
from moonkeep.service.state.context import ServiceContext


@dataclass
class SaveBatch:
    """Collects the `changes` of one commit, by memory id.

    Duplicate detection skips `excluded_ids`. For an agent, `include_locked` is false, so that a save does
    not reveal a locked memory.
    """

    context: ServiceContext
    include_locked: bool = True
    excluded_ids: Collection[str] = ()
    changes: dict[str, Change] = field(default_factory=dict)
    _new_ids_by_content_hash: dict[int, list[str]] = field(default_factory=dict)
    # The stored versions of the reinforced memories.
    _originals: dict[str, Memory] = field(default_factory=dict)

    def add_memory(self, memory: Memory) -> Change:
        """Add and return the change that creates `memory` or reinforces its duplicate."""
        validate_memory_limits(memory)
        now = self.context.clock()
        if duplicate := self._find_duplicate(memory):
            if duplicate.id not in self.changes:
                self._originals[duplicate.id] = duplicate
            change = reinforce_memory(duplicate, memory, now)
        else:
            change = Change(None, self._assign_id_and_timestamps(memory, now))
            content_hash = hash_normalized_text(memory.content)
            self._new_ids_by_content_hash.setdefault(content_hash, []).append(change.after.id)
        self.changes[change.after.id] = change
        return change

    def rebase_change(self, memory_id: str) -> Change | None:
        """Return the change to `memory_id`, keeping any edit that another request made since `add_memory`."""
        change, current = self.changes[memory_id], self.context.store.memories.get(memory_id)
        if (original := self._originals.get(memory_id)) is None:
            return None if current else change
        after = current and reapply_edit(original, change.after, current)
        return Change(current, after) if after else None

    def _find_duplicate(self, memory: Memory) -> Memory | None:
        stored_candidates = (
            self._get_latest_version(stored)
            for stored in self.context.memory_index.find_by_content(memory.content)
            if stored.id not in self.excluded_ids
        )
        new_ids = self._new_ids_by_content_hash.get(hash_normalized_text(memory.content), ())
        for candidate in (*stored_candidates, *(self.changes[memory_id].after for memory_id in new_ids)):
            # Reinforcing a done, archived or trashed memory would hide the new one.
            are_both_active = candidate.state == memory.state == "active"
            is_visible = self.include_locked or not candidate.locked
            if are_both_active and is_visible and is_duplicate(candidate, memory):
                return candidate
        return None

    def _get_latest_version(self, memory: Memory) -> Memory:
        return self.changes[memory.id].after if memory.id in self.changes else memory

    def _assign_id_and_timestamps(self, memory: Memory, now: datetime) -> Memory:
        store = self.context.store
        if memory.id in store.memories or memory.id in store.erased_ids or memory.id in self.changes:
            raise ConflictError(
                tr("The id {id} is already in use. Omit the id to generate a new one.", id=memory.id[:80])
            )
        return copy.replace(
            memory,
            id=memory.id or generate_id(now),
            created_at=now if memory.created_at == UNSET_TIMESTAMP else memory.created_at,
            updated_at=now if memory.updated_at == UNSET_TIMESTAMP else memory.updated_at,
        )
