"""Merging a memory.json that another program wrote into the store, record by record."""

import re
from collections.abc import Generator, Iterator
from copy import replace
from dataclasses import dataclass, field
from datetime import datetime
from difflib import get_close_matches

import msgspec

from moonkeep.common.slices import SliceTimer, run_in_slices
from moonkeep.core.changes import Change, Edit, get_changed_fields, revise_memory
from moonkeep.core.duplicates import get_duplicate_key, hash_normalized_text
from moonkeep.core.ids import generate_id
from moonkeep.core.memory import Memory
from moonkeep.core.merge import create_conflict_copy
from moonkeep.core.records import UNSET_TIMESTAMP
from moonkeep.core.stamps import get_latest_stamp
from moonkeep.core.workspace import Workspace
from moonkeep.storage.change_set_writer import ChangeSetWriter
from moonkeep.storage.document import Document
from moonkeep.storage.store import Store
from moonkeep.storage.sync.replicas import (
    FILE_ACTOR,
    SYNC_ACTION,
    merge_deletions,
    merge_record,
    unify_workspaces,
)

_RECORD_ID = re.compile(r'id"?\s*:?\s*"?([\w-]+)')
# Shorter than any stored record, so it cannot be the remains of one.
_MAX_TYPO_CHARS = 80
_MAX_SIMILARITY_CANDIDATES = 50
_MIN_SIMILARITY = 0.85


@dataclass
class _EditorBuffer:
    """How the last external save differed from its base revision.

    An editor saves the same buffer repeatedly, so each save is merged against the previous one.
    """

    revision: int | None = None
    edited: dict[str, Memory] = field(default_factory=dict)
    removed_ids: set[str] = field(default_factory=set)
    # Records that had no ID in the file, as written there, keyed by the ID that they were assigned.
    added_without_id: dict[str, Memory] = field(default_factory=dict)


class ExternalEditMerger:
    def __init__(self, store: Store) -> None:
        self._store, self._buffer = store, _EditorBuffer()

    def merge_document(self, document: Document, now: datetime) -> Generator[None, None, int]:
        """Return the number of memories that `document` lacks without evidence that they were removed."""
        store = self._store
        merge = _DocumentMerge(store, document, now, self._buffer)
        yield from merge.merge_records()
        if other_side := document.conflicting_side:
            other_merge = _DocumentMerge(store, other_side, now, _EditorBuffer())
            yield from other_merge.merge_records()
            yield from other_merge.writer.commit_in_slices(self._archive_conflicts(document, other_side))
        if document.parse_error is None:
            self._buffer = merge.buffer
            store.save_unknown_fields(document.unknown_fields)
        return merge.kept_count

    def _archive_conflicts(self, first: Document, second: Document) -> Iterator[list[Change]]:
        """Keep the text that lost, where the two sides of a git conflict differ and no stamp orders them."""
        first_by_id, stored = {memory.id: memory for memory in first.memories}, self._store.memories
        for memory in second.memories:
            other, current = first_by_id.get(memory.id), stored.get(memory.id)
            if other and current and other.content != memory.content and other.stamps == memory.stamps:
                copies = (
                    create_conflict_copy(replace(current, content=side.content))
                    for side in (other, memory)
                    if side.content != current.content
                )
                yield [change for change in copies if change.after.id not in stored]


class _DocumentMerge:
    def __init__(self, store: Store, document: Document, now: datetime, buffer: _EditorBuffer) -> None:
        self._store, self._document, self._now = store, document, now
        # The revision that the file was edited from, or `None` if the log does not have it.
        self._base_revision = document.revision if store.has_revision_of(document) else None
        self._previous_buffer = buffer if buffer.revision == self._base_revision else _EditorBuffer()
        self._is_replica = bool(document.revision and not self._base_revision)
        self.writer = ChangeSetWriter(
            store, actor=FILE_ACTOR, action=SYNC_ACTION if self._is_replica else "edit"
        )
        self._older_versions: list[Memory] = []
        self.buffer = _EditorBuffer(self._base_revision or -1)  # -1 matches no later save
        self.kept_count = 0

    def merge_records(self) -> Generator[None]:
        store, document = self._store, self._document
        yield from merge_deletions(store, document, FILE_ACTOR)
        if self._is_replica:
            yield from unify_workspaces(store, document)
        writer = self.writer
        writer.workspace_edits = list(self._compute_workspace_edits())
        writer.commit_changes([])
        identified, unidentified = yield from self._partition_by_id()
        present_ids = set(identified)
        yield from writer.commit_in_slices(map(self._merge_memory, identified.values()))
        yield from run_in_slices(self._merge_older_version, self._older_versions)
        yield from writer.commit_in_slices(self._merge_by_content(unidentified, present_ids))
        yield from writer.commit_in_slices(self._trash_removed_memories(present_ids))

    def _merge_older_version(self, version: Memory) -> None:
        if version.id in self._store.memories:
            self.writer.commit_changes(merge_record(self._store, version, self._now))

    def _get_base(self, memory_id: str) -> Memory | None:
        return self._store.log.get_memory_at(memory_id, self._base_revision) if self._base_revision else None

    def _trash_removed_memories(self, present_ids: set[str]) -> Iterator[list[Change]]:
        """Trash a memory only if the file had it when it was written, and no unread text can hide it."""
        store, document = self._store, self._document
        if not self._base_revision:
            return
        damaged_ids = self._identify_unread_records()
        for memory_id in list(store.memories):
            changes = []
            if (
                memory_id not in present_ids
                and (ours := store.memories.get(memory_id))
                and self._get_base(memory_id)
            ):
                if not document.is_complete or damaged_ids is None or memory_id in damaged_ids:
                    self.kept_count += 1
                else:
                    self.buffer.removed_ids.add(memory_id)
                    if memory_id not in self._previous_buffer.removed_ids:
                        changes.append(revise_memory(ours, self._now, state="trashed"))
            yield changes

    def _identify_unread_records(self) -> set[str] | None:
        """Return the IDs of the damaged records, or `None` if the unread text may have replaced others."""
        damaged_ids: set[str] = set()
        for *_, text in self._document.unread_texts:
            memories = [m for i in _RECORD_ID.findall(text) if (m := self._store.memories.get(i))]
            if memories:  # each must have its own end, or the damage joined two records
                is_explained = text.count("created_at") <= len(memories) and all(
                    msgspec.to_builtins(memory.created_at) in text for memory in memories
                )
            else:  # text that the user was typing
                is_explained = "_at" not in text and (len(text) < _MAX_TYPO_CHARS or "content" in text)
            if not is_explained or "\0" in text:
                return None
            damaged_ids.update(memory.id for memory in memories)
        return damaged_ids

    def _compute_workspace_edits(self) -> Iterator[Edit[Workspace]]:
        """Yield additions and updates only: memories may still refer to a workspace that the file omits."""
        log, revision = self._store.log, self._base_revision
        for theirs in {workspace.id: workspace for workspace in self._document.workspaces}.values():
            base = log.get_workspace_at(theirs.id, revision) if revision else None
            ours = self._store.workspaces.get(theirs.id)
            if ours is None and base is None:
                yield Edit(None, theirs)
            elif ours:
                edited = replace(ours, **get_changed_fields(base, theirs)) if base else None
                yield Edit(ours, edited or ours.merge_identifiers(theirs))

    def _partition_by_id(self) -> Generator[None, None, tuple[dict[str, Memory], list[Memory]]]:
        """Return the file's memories by ID, and those whose ID is missing or repeated."""
        identified: dict[str, Memory] = {}
        unidentified, timer = [], SliceTimer()
        for memory in self._document.memories:
            yield from timer.yield_if_expired()
            if not memory.id:
                unidentified.append(memory)
            elif (first := identified.setdefault(memory.id, memory)) is memory:
                continue
            elif self._are_versions(*(pair := sorted((first, memory), key=get_latest_stamp))):
                identified[memory.id] = pair[1]
                self._older_versions.append(pair[0])
            elif memory.id not in self._store.erased_ids:  # a copied line: the original keeps the ID
                known = self._get_base(memory.id) or self._store.memories.get(memory.id)
                if known and memory.content == known.content:
                    identified[memory.id] = memory
                unidentified.append(first if identified[memory.id] is memory else memory)
        return identified, unidentified

    def _are_versions(self, older: Memory, newer: Memory) -> bool:
        """Tell two versions of a memory, as git leaves them, from a copied line."""
        logged_versions = (version.memory for version in self._store.log.list_versions(older.id))
        return older.stamps != newer.stamps and (bool(older.stamps) or older in logged_versions)

    def _merge_memory(self, theirs: Memory) -> list[Change]:
        ours, previous = self._store.memories.get(theirs.id), self._previous_buffer
        if theirs == ours:
            return []
        if ours is None:
            return [] if self._store.is_deleted(theirs) else [Change(None, self._fill_timestamps(theirs))]
        base = self._get_base(theirs.id)
        if base and theirs.stamps not in (None, base.stamps):  # another machine's version, in our file
            return merge_record(self._store, theirs, self._now)
        if self._base_revision and theirs != base:
            self.buffer.edited[theirs.id] = theirs
        base = previous.edited.get(theirs.id, base)
        if base and theirs.id in previous.removed_ids:  # removed by the previous save, now restored
            base = replace(base, state="trashed")
        return merge_record(self._store, theirs, self._now, base=base)

    def _merge_by_content(self, unidentified: list[Memory], present_ids: set[str]) -> Iterator[list[Change]]:
        """Match `unidentified` to stored memories by content, or add them. Adds matches to `present_ids`."""
        if not unidentified:
            return
        previous_ids = {
            memory.content: memory_id
            for memory_id, memory in self._previous_buffer.added_without_id.items()
            if memory_id not in present_ids
        }
        unchanged_ids = {
            m.content: previous_ids.pop(m.content) for m in unidentified if m.content in previous_ids
        }
        content_hashes = {hash_normalized_text(memory.content) for memory in unidentified}
        candidates = []
        for stored in list(self._store.memories.values()):
            if hash_normalized_text(stored.content) in content_hashes:
                candidates.append(stored)
            yield []
        memories_by_key = {
            _get_content_key(memory): memory for memory in candidates if memory.state != "trashed"
        }
        for memory in unidentified:
            duplicate = memories_by_key.get(_get_content_key(memory))
            if assigned_id := unchanged_ids.pop(memory.content, None) or (
                not duplicate and self._pop_similar_id(memory, previous_ids)
            ):
                self.buffer.added_without_id[assigned_id] = memory
                present_ids.add(assigned_id)
                if assigned_id in self._store.memories:
                    before = self._previous_buffer.added_without_id[assigned_id]
                    yield merge_record(
                        self._store,
                        replace(memory, id=assigned_id),
                        self._now,
                        base=replace(before, id=assigned_id),
                    )
            elif duplicate:
                if duplicate.id not in present_ids and duplicate.id in self._store.memories:
                    yield self._merge_memory(replace(memory, id=duplicate.id))
                present_ids.add(duplicate.id)
            else:
                new_memory = self._fill_timestamps(replace(memory, id=generate_id(self._now), stamps=None))
                memories_by_key[_get_content_key(memory)], self.buffer.added_without_id[new_memory.id] = (
                    new_memory,
                    memory,
                )
                present_ids.add(new_memory.id)
                yield [Change(None, new_memory)]

    def _pop_similar_id(self, memory: Memory, previous_ids: dict[str, str]) -> str | None:
        """Return the ID of the memory from the previous save that `memory` corrects, if any.

        `previous_ids` maps content to ID. The match is removed from it.
        """
        if len(previous_ids) > _MAX_SIMILARITY_CANDIDATES:
            return None
        matches = get_close_matches(memory.content, previous_ids, n=1, cutoff=_MIN_SIMILARITY)
        return previous_ids.pop(matches[0]) if matches else None

    def _fill_timestamps(self, memory: Memory) -> Memory:
        return replace(
            memory,
            created_at=self._now if memory.created_at == UNSET_TIMESTAMP else memory.created_at,
            updated_at=self._now if memory.updated_at == UNSET_TIMESTAMP else memory.updated_at,
        )


def _get_content_key(memory: Memory) -> tuple[object, ...]:
    return get_duplicate_key(memory), memory.workspace, memory.projects
