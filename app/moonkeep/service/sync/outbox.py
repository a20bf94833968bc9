"""Deciding what this machine's shards hold, and which of them are out of date."""

import copy
import itertools
from collections.abc import Iterable

from moonkeep.common.jobs import Job
from moonkeep.common.slices import SliceTimer
from moonkeep.core.changes import ChangeSet
from moonkeep.core.memory import Memory
from moonkeep.core.stamps import get_stamp
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.sync.workspaces import to_portable_workspace
from moonkeep.storage.change_log import Edits
from moonkeep.storage.document import Document
from moonkeep.storage.sync.ledger import SyncLedger, compute_version_digest
from moonkeep.storage.sync.shards import SHARD_COUNT, Shard, get_shard_index


class SharingPolicy:
    """Which memories stay on this machine, under the current settings and workspaces."""

    def __init__(self, context: ServiceContext) -> None:
        settings = context.settings.current.sync
        self._includes_locked = settings.include_locked
        self._local_aliases = set(settings.local_workspaces) | {
            alias
            for workspace in list(context.store.workspaces.values())
            if any(
                context.workspaces.is_within_scope(scope, workspace) for scope in settings.local_workspaces
            )
            for alias in workspace.get_aliases()
        }

    def is_local(self, memory: Memory) -> bool:
        return (memory.locked and not self._includes_locked) or memory.workspace in self._local_aliases


class Outbox:
    def __init__(self, context: ServiceContext, ledger: SyncLedger) -> None:
        self._store, self._ledger = context.store, ledger
        # By shard index, a number that changes whenever the shard does.
        self.dirty_shards: dict[int, int] = {}
        self._counter = itertools.count()
        # The IDs of the stored and the deleted memories. `index_ids` completes it.
        self._ids_by_shard: list[set[str]] = [set() for _ in range(SHARD_COUNT)]
        self._unindexed_ids = [*self._store.memories, *self._store.erased_ids, *self._store.removal_stamps]

    def mark_dirty(self, shard_indexes: Iterable[int] = range(SHARD_COUNT)) -> None:
        self.dirty_shards |= dict.fromkeys(shard_indexes, next(self._counter))

    def add_changed_ids(self, memory_ids: Iterable[str]) -> None:
        self.mark_dirty({self._index_id(memory_id) for memory_id in memory_ids})

    def on_commit(self, _: ChangeSet, edits: Edits) -> None:
        self.add_changed_ids(edit.entity.id for edit in edits.memories)
        # A change of paths alone matters too: `sync.local_workspaces` may name a directory.
        if any(edit.before for edit in edits.workspaces):
            self.mark_dirty()

    def index_ids(self) -> Job[None]:
        timer = SliceTimer()
        while self._unindexed_ids:
            self._index_id(self._unindexed_ids.pop())
            yield from timer.yield_if_expired()

    def build_shard(self, shard_index: int, policy: SharingPolicy) -> Shard:
        """Return the deletions, and the shared versions that no other machine publishes."""
        store, held_digests = self._store, self._ledger.load_held_digests(shard_index)
        ids = sorted(self._ids_by_shard[shard_index])
        by_alias = {
            alias: w for w in store.workspaces.values() for alias in w.get_aliases()
        } | store.workspaces
        memories, workspaces, lock_stamps = [], {}, {}
        for memory in filter(None, map(store.memories.get, ids)):
            if held_digests.get(memory.id) == compute_version_digest(memory):
                continue
            if policy.is_local(memory):
                if memory.locked and (stamp := get_stamp(memory, "locked")):
                    lock_stamps[memory.id] = stamp
            elif workspace := by_alias.get(memory.workspace):
                workspaces[workspace.id] = workspace
                is_alias = memory.workspace != workspace.id
                memories.append(copy.replace(memory, workspace=workspace.id) if is_alias else memory)
            else:
                memories.append(memory)
        document = Document(
            workspaces=list(map(to_portable_workspace, workspaces.values())),
            erased_ids=[memory_id for memory_id in ids if memory_id in store.erased_ids],
            removal_stamps={i: store.removal_stamps[i] for i in ids if i in store.removal_stamps},
            memories=memories,
        )
        return Shard(document, lock_stamps)

    def _index_id(self, memory_id: str) -> int:
        self._ids_by_shard[shard_index := get_shard_index(memory_id)].add(memory_id)
        return shard_index
