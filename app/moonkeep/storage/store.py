"""The in-memory records. Every change goes through `Store`, which logs it before applying it."""

import logging
import os
import secrets
import uuid
from collections.abc import Callable, Collection, Generator, Iterable, Mapping
from copy import replace
from datetime import datetime

import msgspec
from msgspec import Raw

from moonkeep.common.errors import StorageError
from moonkeep.common.i18n import tr
from moonkeep.common.listeners import Listeners
from moonkeep.common.slices import filter_in_slices
from moonkeep.core.changes import Change, ChangeSet, Edit, revise_memory
from moonkeep.core.memory import USER_SOURCE, Memory
from moonkeep.core.merge import is_conflict_copy
from moonkeep.core.secrets import lock_if_secret_added, mask_memory
from moonkeep.core.stamps import (
    MASK_STAMP,
    add_stamps,
    generate_stamp,
    get_latest_stamp,
    get_stamp,
    stamp_edit,
)
from moonkeep.core.workspace import Workspace
from moonkeep.storage.change_log import ChangeLog, Edits
from moonkeep.storage.document import Document
from moonkeep.storage.scrub_queue import ScrubQueue
from moonkeep.storage.state_db import StateDb

logger = logging.getLogger(__name__)
_COMMITS_PER_PRUNE = 100


class Store:
    def __init__(self, db: StateDb, clock: Callable[[], datetime]) -> None:
        self.log = ChangeLog(db)
        self.scrub_queue = ScrubQueue(db)
        self.id = ""
        self.revision = 0
        self.memories: dict[str, Memory] = {}
        self.workspaces: dict[str, Workspace] = {}
        self.erased_ids: set[str] = set()
        # The memories that undoing an import deleted. Only a version with at least this stamp may return.
        self.removal_stamps: dict[str, int] = {}
        self.unknown_fields: dict[str, Raw] = {}
        # While this is set, writes fail with it as the error message.
        self.read_only_reason: str | None = None
        self.on_commit: Listeners[[ChangeSet, Edits]] = Listeners()
        # Receives the IDs that were added to `erased_ids` or `removal_stamps`.
        self.on_deletion: Listeners[[list[str]]] = Listeners()
        self._db = db
        self._clock = clock
        self._commits_until_prune = 0
        self._sorted_erased_ids: list[str] = []
        self._nonce: str | None = None
        # By the id of the winner. It may include ids that are no longer conflict copies.
        self._conflict_copy_ids: dict[str, set[str]] = {}

    def load_state(self, document: Document, later_edits: Edits) -> None:
        """Load `document`, then apply `later_edits`: the edits logged after its revision."""
        self._replace_records(document)
        self._apply_edits(later_edits)
        self.id = self._db.get_meta("store")
        self.revision = self.log.get_latest_revision() or 0
        self._nonce = self.log.get_nonce(self.revision)
        self.erased_ids = self.log.get_erased_ids()
        self.removal_stamps = self.log.get_removal_stamps()
        self._sorted_erased_ids = sorted(self.erased_ids)
        self._drop_deleted_memories()
        self.unknown_fields = msgspec.json.decode(self._db.get_meta("unknown_fields"), type=dict[str, Raw])

    def initialize_log(self, document: Document) -> None:
        """Load `document`, and write its records to the empty change log as the first revision."""
        self._replace_records(document)
        self.id = document.store_id or uuid.uuid4().hex
        self.revision = document.revision or self._compute_next_revision()
        self._nonce = nonce = document.nonce or _generate_nonce()
        self.erased_ids, self.removal_stamps = set(document.erased_ids), dict(document.removal_stamps)
        self._sorted_erased_ids = sorted(self.erased_ids)
        self._drop_deleted_memories()
        change_set = ChangeSet(id=self.revision, at=self._clock(), actor="file", action="open")
        initial_edits = Edits(
            [Edit(None, memory) for memory in self.memories.values()],
            [Edit(None, workspace) for workspace in self.workspaces.values()],
        )
        with self._db.transaction(durable=True):
            self._db.set_meta("store", self.id)
            self.save_unknown_fields(document.unknown_fields)
            self.log.append_revision(self.revision, nonce, change_set, initial_edits)
            self.log.add_erased_ids(self.erased_ids)
            self.log.add_removal_stamps(self.removal_stamps)
            if self.scrub_queue.is_marked:
                masked_ids = (i for i, memory in self.memories.items() if get_stamp(memory, MASK_STAMP))
                self.scrub_queue.replace_lost_tasks([*self.erased_ids, *self.removal_stamps, *masked_ids])

    def save_unknown_fields(self, fields: dict[str, Raw]) -> None:
        self._db.set_meta("unknown_fields", msgspec.json.encode(fields))
        self.unknown_fields = fields

    def to_document(self) -> Document:
        """Return a shallow copy of the state, which another thread may encode."""
        self._sorted_erased_ids.sort()  # fast, since only the newest IDs are out of order
        return Document(
            store_id=self.id,
            revision=self.revision,
            nonce=self._nonce,
            workspaces=list(self.workspaces.values()),
            erased_ids=self._sorted_erased_ids.copy(),
            removal_stamps=dict(self.removal_stamps),
            memories=list(self.memories.values()),
            unknown_fields=self.unknown_fields,
        )

    def is_deleted(self, memory: Memory) -> bool:
        """Return whether `memory` or its conflict's winner was erased, or it predates its removal."""
        if is_conflict_copy(memory) and memory.superseded_by in self.erased_ids:
            return True
        return memory.id in self.erased_ids or get_latest_stamp(memory) < self.removal_stamps.get(
            memory.id, 0
        )

    def list_conflict_copies(self, memory_ids: Iterable[str]) -> list[Memory]:
        """Return the archived versions that lost a merge conflict with one of `memory_ids`."""
        copy_ids = (i for winner_id in memory_ids for i in self._conflict_copy_ids.get(winner_id, ()))
        copies = filter(None, map(self.memories.get, copy_ids))
        return [memory for memory in copies if memory.state == "archived" and is_conflict_copy(memory)]

    def has_revision_of(self, document: Document) -> bool:
        """Return whether `document` was written from a state that the log has."""
        return (
            document.store_id == self.id
            and self.log.has_revision(document.revision)
            and document.nonce in (None, self.log.get_nonce(document.revision))
        )

    def adopt_revision(self, document: Document) -> Generator[None, None, bool]:
        """Return whether `document` needs no rewrite. If only its header differs, adopt that header.

        Otherwise two machines that sync the file would rewrite it alternately without end.
        """
        revision = document.revision or 0
        if (
            not document.store_id
            or revision < self.revision
            or not (yield from self._has_same_records(document))
        ):
            return False
        nonce = document.nonce or self._nonce or _generate_nonce()
        if (document.store_id, revision, nonce) != (self.id, self.revision, self._nonce):
            change_set = ChangeSet(id=revision, at=self._clock(), actor="file", action="open")
            with self._db.transaction():
                self._db.set_meta("store", document.store_id)
                if revision > self.revision:
                    self.log.append_revision(revision, nonce, change_set, Edits([], []))
                self.log.set_nonce(revision, nonce)
            self.id, self.revision, self._nonce = document.store_id, revision, nonce
        return True

    def commit_changes(
        self,
        changes: Iterable[Change | Edit[Memory]],
        *,
        actor: str = USER_SOURCE,
        action: str,
        run: str | None = None,
        reason: str = "",
        workspaces: Iterable[Edit[Workspace]] = (),
        change_set_id: int | None = None,
        scanned_ids: Collection[str] = (),
    ) -> ChangeSet | None:
        """Log `changes` durably, then apply them. On `StorageError` nothing is applied.

        Returns `None` if nothing differs. `change_set_id` appends to an existing change set. A memory that
        gains a secret is locked here, so that every write path is covered; `scanned_ids` are those whose lock
        another machine has decided. Locking a memory also locks its conflict copies. A deletion also deletes
        the memory's history, and cannot be undone.
        """
        latest_by_id = {Edit(*change).entity.id: change.after for change in changes}
        edits = Edits([], [edit for edit in workspaces if edit.before != edit.after])
        now, removal_stamps = self._clock(), {}
        newly_locked_ids = [
            i for i, latest in latest_by_id.items() if latest and latest.locked and not self._is_locked(i)
        ]
        for conflict_copy in self.list_conflict_copies(newly_locked_ids):
            latest_by_id.setdefault(conflict_copy.id, revise_memory(conflict_copy, now, locked=True).after)
        for memory_id, latest in latest_by_id.items():
            before, after = self.memories.get(memory_id), None
            if latest == before or memory_id in self.erased_ids:
                continue
            if latest:
                scanned = latest if memory_id in scanned_ids else lock_if_secret_added(before, latest)
                after = self._stamp_memory(before, scanned, now, is_mask=action == "mask")
            elif before:
                removal_stamps[memory_id] = get_latest_stamp(before) + 1
            if after != before:
                edits.memories.append(Edit(before, after))
        if not (edits.memories or edits.workspaces):
            return None
        change_set = ChangeSet(
            id=change_set_id or 0,
            at=now,
            actor=actor,
            action=action,
            run=run,
            reason=reason,
            count=len(edits.memories),
        )
        return self._commit_revision(change_set, edits, removal_stamps=removal_stamps)

    def commit_marker(self, action: str, reason: str) -> None:
        """Log an action that changed no record."""
        change_set = ChangeSet(id=0, at=self._clock(), actor=USER_SOURCE, action=action, reason=reason)
        self._commit_revision(change_set, Edits([], []))

    def erase_memories(self, ids: Collection[str], actor: str = USER_SOURCE) -> None:
        """Delete the memories `ids` and all their versions, and prevent the IDs from being added again."""
        deletions = [Edit(self.memories[i], None) for i in ids if i in self.memories]
        change_set = ChangeSet(id=0, at=self._clock(), actor=actor, action="erase")
        self._commit_revision(change_set, Edits(deletions, []), erased_ids=ids)
        logger.info("Erased %d memories", len(ids))

    def merge_removals(self, removal_stamps: Mapping[str, int], actor: str) -> None:
        """Apply another machine's `removal_stamps`. A memory that was edited since then stays."""
        newer_stamps = {
            i: stamp for i, stamp in removal_stamps.items() if stamp > self.removal_stamps.get(i, 0)
        }
        deletions = [
            Edit(memory, None)
            for memory_id, stamp in newer_stamps.items()
            if (memory := self.memories.get(memory_id)) and get_latest_stamp(memory) < stamp
        ]
        if newer_stamps:
            change_set = ChangeSet(id=0, at=self._clock(), actor=actor, action="erase")
            self._commit_revision(change_set, Edits(deletions, []), removal_stamps=newer_stamps)

    def check_writable(self) -> None:
        if self.read_only_reason:
            raise StorageError(self.read_only_reason)
        # SQLite could still write to its open files, but memory.json could not be replaced.
        directory = self._db.path.parent
        if not (os.access(directory, os.W_OK) or self._db.allows_volatile_commits):
            raise StorageError(
                tr(
                    "Cannot write in {directory}: it is read-only or gone. Restore write access to it.",
                    directory=directory,
                )
            )

    def _has_same_records(self, document: Document) -> Generator[None, None, bool]:
        def collect_identifiers(workspaces: Iterable[Workspace]) -> set[object]:
            return {(w.id, frozenset(w.paths), frozenset(w.fingerprints)) for w in workspaces}

        revision, unmatched = self.revision, self.memories.copy()
        return (
            len(document.memories) == len(unmatched)
            and not (yield from filter_in_slices(lambda m: unmatched.pop(m.id, None) != m, document.memories))
            and self.revision == revision
            and collect_identifiers(document.workspaces) == collect_identifiers(self.workspaces.values())
            and set(document.erased_ids) == self.erased_ids
            and document.removal_stamps == self.removal_stamps
        )

    def _is_locked(self, memory_id: str) -> bool:
        return memory_id in self.memories and self.memories[memory_id].locked

    def _index_conflict_copies(self, memories: Iterable[Memory]) -> None:
        for memory in memories:
            if memory.superseded_by and is_conflict_copy(memory):
                self._conflict_copy_ids.setdefault(memory.superseded_by, set()).add(memory.id)

    def _stamp_memory(self, before: Memory | None, after: Memory, now: datetime, *, is_mask: bool) -> Memory:
        if before:
            return stamp_edit(before, after, now, [MASK_STAMP] if is_mask else ())
        if get_latest_stamp(after) < self.removal_stamps.get(after.id, 0):  # added again after its removal
            return add_stamps(after, ["id"], generate_stamp(self.removal_stamps[after.id], now))
        return after

    def _commit_revision(
        self,
        change_set: ChangeSet,
        edits: Edits,
        *,
        erased_ids: Collection[str] = (),
        removal_stamps: Mapping[str, int] | None = None,
    ) -> ChangeSet:
        """Log and apply `edits`. A `change_set` whose `id` is 0 starts with this revision."""
        revision, nonce = self._compute_next_revision(), _generate_nonce()
        change_set = replace(change_set, id=change_set.id or revision)
        self.check_writable()
        with self._db.transaction(durable=True):
            if self._commits_until_prune <= 0 and not self.log.prune_revisions():
                self._commits_until_prune = _COMMITS_PER_PRUNE
            self.log.append_revision(revision, nonce, change_set, edits)
            self.log.add_erased_ids(erased_ids)
            self.log.add_removal_stamps(removal_stamps or {})
            self._purge_history(edits, erased_ids)
        self._commits_until_prune -= 1
        self.revision, self._nonce = revision, nonce
        self._sorted_erased_ids += set(erased_ids) - self.erased_ids
        self.erased_ids.update(erased_ids)
        self.removal_stamps.update(removal_stamps or {})
        self._apply_edits(edits)
        self.on_commit.notify(replace(change_set, count=len(edits.memories)), edits)
        if erased_ids or removal_stamps:
            self.on_deletion.notify([*erased_ids, *(removal_stamps or ())])
        return change_set

    def _purge_history(self, edits: Edits, erased_ids: Collection[str]) -> None:
        """Remove deleted and masked text from the log, and queue its removal from every other file."""
        removed_ids = {edit.entity.id for edit in edits.memories if not edit.after}.difference(erased_ids)
        if erased_ids:
            self.scrub_queue.add_task(erased_ids, self.log.delete_versions(erased_ids))
        if removed_ids:
            self.scrub_queue.add_task(removed_ids, self.log.delete_versions(removed_ids), scrub_quotes=False)
        for before, after in edits.memories:
            if before and after and get_stamp(after, MASK_STAMP) > get_stamp(before, MASK_STAMP):
                self.scrub_queue.add_task([after.id], self.log.rewrite_versions(after.id, mask_memory))

    def _drop_deleted_memories(self) -> None:
        for memory_id in self.memories.keys() & (self.erased_ids | self.removal_stamps.keys()):
            if self.is_deleted(self.memories[memory_id]):
                del self.memories[memory_id]

    def _replace_records(self, document: Document) -> None:
        # In place: indexes keep a reference to each dictionary, and a reset of state.db reloads both.
        self.memories.clear()
        self.memories.update((memory.id, memory) for memory in document.memories)
        self.workspaces.clear()
        self.workspaces.update((workspace.id, workspace) for workspace in document.workspaces)
        self._index_conflict_copies(document.memories)

    def _apply_edits(self, edits: Edits) -> None:
        _apply_record_edits(self.memories, edits.memories)
        _apply_record_edits(self.workspaces, edits.workspaces)
        self._index_conflict_copies(edit.after for edit in edits.memories if edit.after)

    def _compute_next_revision(self) -> int:
        return max(self.revision + 1, int(self._clock().timestamp() * 1000))


def _generate_nonce() -> str:
    return secrets.token_hex(6)


def _apply_record_edits[Entity: (Memory, Workspace)](
    records: dict[str, Entity], edits: Iterable[Edit[Entity]]
) -> None:
    for edit in edits:
        if edit.after:
            records[edit.after.id] = edit.after
        else:
            records.pop(edit.entity.id, None)
