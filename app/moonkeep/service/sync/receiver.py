"""Merging another machine's shard into the store."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from operator import attrgetter

from moonkeep.common.jobs import Job
from moonkeep.core.changes import Change
from moonkeep.core.memory import Memory
from moonkeep.core.merge import is_conflict_copy
from moonkeep.core.stamps import add_stamps, get_stamp
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.sync.workspaces import map_workspaces
from moonkeep.storage.change_set_writer import ChangeSetWriter, split_into_batches
from moonkeep.storage.store import Store
from moonkeep.storage.sync.ledger import SyncLedger
from moonkeep.storage.sync.replicas import SYNC_ACTION, merge_deletions, merge_record
from moonkeep.storage.sync.shards import Shard, ShardKey

_SYNC_ACTOR = "sync"


def plan_records(
    store: Store, memories: Iterable[Memory], workspace_ids: Mapping[str, str], now: datetime
) -> Iterator[tuple[Memory, list[Change]]]:
    """Yield each of `memories`, with its local workspace ID, and the changes that merge it."""
    for memory in memories:
        ours = store.memories.get(memory.id)
        if ours and get_stamp(memory, "workspace") <= get_stamp(ours, "workspace"):
            workspace_id = ours.workspace
        else:
            workspace_id = workspace_ids.get(memory.workspace, memory.workspace)
        theirs = memory if workspace_id == memory.workspace else copy.replace(memory, workspace=workspace_id)
        if ours:
            yield theirs, merge_record(store, theirs, now)
        else:
            yield theirs, [] if store.is_deleted(theirs) else [Change(None, theirs)]


class ShardReceiver:
    """Merges the shards of one check of the directory, as one change set."""

    def __init__(self, context: ServiceContext, ledger: SyncLedger) -> None:
        self._context, self._store, self._ledger = context, context.store, ledger
        self._writer = ChangeSetWriter(context.store, actor=_SYNC_ACTOR, action=SYNC_ACTION)

    def merge_shard(self, key: ShardKey, shard: Shard, *, is_own: bool, defers_ties: bool) -> Job[None]:
        """Merge `shard`, and record which current versions it holds, which this machine need not publish.

        `defers_ties` also leaves to it the versions that both machines already had. Only one of the two may.
        """
        store, ledger, document = self._store, self._ledger, shard.document
        yield from merge_deletions(store, document, _SYNC_ACTOR)
        ledger.delete_erased_holdings(key)
        lock_stamps = ledger.merge_lock_stamps(key.shard_index, shard.lock_stamps)
        self._apply_locks(lock_stamps)
        # Conflict copies come last, since merging their memory may create them.
        for group in (
            [memory for memory in document.memories if not is_conflict_copy(memory)],
            list(filter(is_conflict_copy, document.memories)),
        ):
            for memories in split_into_batches(group, attrgetter("content")):
                workspace_ids, workspace_edits = map_workspaces(store, document)
                store.commit_changes([], actor=_SYNC_ACTOR, action=SYNC_ACTION, workspaces=workspace_edits)
                plans = list(plan_records(store, memories, workspace_ids, self._context.clock()))
                self._writer.commit_changes(
                    [change for _, changes in plans for change in changes],
                    scanned_ids={
                        theirs.id for theirs, changes in plans if changes and changes[0].after == theirs
                    },
                )
                held = (
                    theirs
                    for theirs, changes in plans
                    if theirs.id in store.erased_ids
                    or ((changes or defers_ties) and store.memories.get(theirs.id) == theirs)
                )
                ledger.save_holdings(key, () if is_own else held)
                self._apply_locks(lock_stamps)
                yield None

    def _apply_locks(self, lock_stamps: Mapping[str, int]) -> None:
        self._writer.commit_changes(
            [
                Change(memory, add_stamps(copy.replace(memory, locked=True), ["locked"], stamp))
                for memory_id, stamp in lock_stamps.items()
                if (memory := self._store.memories.get(memory_id)) and stamp > get_stamp(memory, "locked")
            ]
        )
