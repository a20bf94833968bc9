"""Computes the changes that each imported record makes to the store, for both previews and imports."""

import hashlib
from collections.abc import Iterable
from copy import replace

import msgspec

from moonkeep.api.methods.transfer import ImportReport
from moonkeep.core.changes import Change, revise_memory
from moonkeep.core.duplicates import is_duplicate, normalize_text
from moonkeep.core.memory import Memory
from moonkeep.core.records import UNSET_TIMESTAMP
from moonkeep.core.stamps import get_stamp
from moonkeep.service.state.context import ServiceContext
from moonkeep.storage.sync.replicas import merge_record


class ImportPlanner:
    def __init__(self, context: ServiceContext, report: ImportReport) -> None:
        self._store, self._memory_index, self._now = context.store, context.memory_index, context.clock()
        self._report = report
        self._is_moonkeep_source = report["format"] == "moonkeep"
        self._content_hash_by_id: dict[str, int] = {}
        self._added_ids: set[str] = set()

    def plan_record(self, imported: Memory) -> list[Change]:
        """Return the changes for `imported`, whose workspace is already mapped, and count them."""
        report = self._report
        report["total"] += 1
        changes = self._compute_changes(imported)
        if not changes:
            report["duplicates"] += 1
        for before, after in changes:
            if before:
                report["updated"] += 1
            elif after.id in self._added_ids:
                report["added"] += 1
            else:
                report["conflicts"] += 1
        return changes

    def plan_tombstones(self, erased_ids: Iterable[str]) -> list[Change]:
        """Trash the memories that the source erased. They are not erased, so the import can be undone."""
        stored_memories = (
            self._store.memories.get(memory_id)
            for memory_id in erased_ids
            if memory_id not in self._content_hash_by_id
        )
        changes = [
            revise_memory(memory, self._now, state="trashed")
            for memory in stored_memories
            if memory and memory.state != "trashed"
        ]
        self._report["trashed"] += len(changes)
        return changes

    def _compute_changes(self, imported: Memory) -> list[Change]:
        # A record that was copied in an editor repeats an id with different content.
        has_id = imported.id and self._content_hash_by_id.get(imported.id) in (None, hash(imported.content))
        if not has_id:
            imported = replace(imported, id=_derive_id(imported))
        if imported.id in self._content_hash_by_id or imported.id in self._store.erased_ids:
            return []
        self._content_hash_by_id[imported.id] = hash(imported.content)
        if stored := self._store.memories.get(imported.id):
            return self._merge_record(imported, stored) if has_id else []
        if not (has_id and self._is_moonkeep_source) and self._has_duplicate(
            imported, in_any_state=not has_id
        ):
            return []
        self._added_ids.add(imported.id)
        if UNSET_TIMESTAMP in (imported.created_at, imported.updated_at):
            updated_at = self._now if imported.updated_at == UNSET_TIMESTAMP else imported.updated_at
            created_at = updated_at if imported.created_at == UNSET_TIMESTAMP else imported.created_at
            imported = replace(imported, created_at=created_at, updated_at=updated_at)
        return [Change(None, imported)]

    def _has_duplicate(self, imported: Memory, *, in_any_state: bool) -> bool:
        """Check the store only: duplicates within the imported file stay separate, as in the source."""
        return any(
            stored.id not in self._added_ids
            and (in_any_state or stored.state == imported.state == "active")
            and is_duplicate(stored, imported)
            for stored in self._memory_index.find_by_content(imported.content)
        )

    def _merge_record(self, imported: Memory, stored: Memory) -> list[Change]:
        is_newer = (get_stamp(imported, "workspace"), imported.updated_at) > (
            get_stamp(stored, "workspace"),
            stored.updated_at,
        )
        imported = replace(
            imported,
            locked=imported.locked or stored.locked,
            workspace=imported.workspace if is_newer and self._is_moonkeep_source else stored.workspace,
            pinned=imported.pinned if self._is_moonkeep_source else stored.pinned,
        )
        if not self._is_moonkeep_source and imported.source != stored.source:
            return []  # a store in a cloned repository must not overwrite the user's memories
        if imported.updated_at == UNSET_TIMESTAMP and stored.updated_at > stored.created_at:
            # A record without a timestamp counts as older than the local edit.
            imported = replace(imported, created_at=UNSET_TIMESTAMP, updated_at=stored.created_at)
        return merge_record(self._store, imported, self._now, is_import=True)


def _derive_id(memory: Memory) -> str:
    """Return a deterministic id, so that a later import does not restore an edited or erased note."""
    identity = (memory.workspace, memory.projects, memory.title, normalize_text(memory.content))
    return hashlib.sha256(msgspec.json.encode(identity)).hexdigest()[:20]
