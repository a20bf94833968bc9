"""Counting what joining a sync directory would change."""

from concurrent.futures import Executor
from functools import partial

from moonkeep.api.methods.sync import SkippedSyncFile, SyncPreview
from moonkeep.common.jobs import Job, run_on_executor
from moonkeep.common.slices import SliceTimer, filter_in_slices
from moonkeep.core.changes import get_changed_fields
from moonkeep.core.merge import is_conflict_copy
from moonkeep.core.stamps import get_latest_stamp
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.sync.outbox import SharingPolicy
from moonkeep.service.sync.receiver import plan_records
from moonkeep.service.sync.session import READ_ERRORS, describe_skipped_file
from moonkeep.service.sync.workspaces import map_workspaces
from moonkeep.storage.sync.shards import SyncDirectory


def preview_join(context: ServiceContext, directory: SyncDirectory, executor: Executor) -> Job[SyncPreview]:
    store = context.store
    keys = (yield from run_on_executor(executor, directory.list_shards)) if directory.path.exists() else {}
    names = {key.machine_id: key.machine_id for key in keys}
    skipped: list[SkippedSyncFile] = []
    # Sets of IDs, since several machines may publish one memory.
    added, updated, conflicts, deleted, present = (set[str]() for _ in range(5))
    for key in keys:
        try:
            document, _, name = yield from run_on_executor(executor, partial(directory.read_shard, key))
        except READ_ERRORS as error:
            skipped.append(describe_skipped_file(directory.get_shard_path(key), error))
            continue
        names[key.machine_id] = name or names[key.machine_id]
        deleted.update(document.erased_ids)
        deleted.update(
            memory_id
            for memory_id, stamp in document.removal_stamps.items()
            if (memory := store.memories.get(memory_id)) and get_latest_stamp(memory) < stamp
        )
        workspace_ids, _ = map_workspaces(store, document)
        timer = SliceTimer()
        for theirs, changes in plan_records(store, document.memories, workspace_ids, context.clock()):
            if theirs == (changes[0].after if changes else store.memories.get(theirs.id)):
                present.add(theirs.id)
            for before, after in changes:
                if not before:
                    (conflicts if after is not theirs and is_conflict_copy(after) else added).add(after.id)
                elif get_changed_fields(before, after):
                    updated.add(after.id)
            yield from timer.yield_if_expired()
    policy, stored = SharingPolicy(context), list(store.memories.values())
    remaining = yield from filter_in_slices(lambda memory: memory.id not in deleted, stored)
    shared = yield from filter_in_slices(lambda memory: not policy.is_local(memory), remaining)
    sent = yield from filter_in_slices(lambda memory: memory.id not in present, shared)
    return {
        "directory": str(directory.path),
        "machines": sorted(names.values()),
        "added": len(added - deleted),
        "updated": len(updated - deleted),
        "conflicts": len(conflicts),
        "erased": len(stored) - len(remaining),
        "sent": len(sent),
        "kept_local": len(remaining) - len(shared),
        "skipped": skipped,
    }
