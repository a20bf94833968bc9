"""Handlers that add, update, restore and mask memories for the user."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import islice

from moonkeep.api.methods.memories import (
    AddMemories,
    AddResult,
    MaskMemories,
    RestoreMemories,
    UpdateMemories,
    UpdateResult,
)
from moonkeep.api.serialization import serialize_memory
from moonkeep.common.errors import MoonkeepError, ValidationError
from moonkeep.common.i18n import tr
from moonkeep.common.slices import SliceTimer, map_in_slices, run_in_slices
from moonkeep.core.changes import Change, get_changed_fields, revise_memory
from moonkeep.core.injection import truncate_text
from moonkeep.core.limits import validate_memory_limits
from moonkeep.core.memory import Memory
from moonkeep.core.records import parse_memory
from moonkeep.core.secrets import mask_memory
from moonkeep.service.injection.snapshots import SnapshotCache
from moonkeep.service.memories.erasure import Erasure
from moonkeep.service.memories.save_batch import SaveBatch
from moonkeep.service.runtime.rpc_method import register_rpc_method
from moonkeep.service.runtime.scheduler import Job
from moonkeep.service.state.context import ServiceContext
from moonkeep.storage.change_set_writer import Changes, ChangeSetWriter
from moonkeep.storage.undo import restore_memory

_READ_ONLY_FIELDS = {"id", "created_at", "updated_at", "stamps", "unknown_fields"}
_EDITABLE_FIELDS = [name for name in Memory.__struct_fields__ if name not in _READ_ONLY_FIELDS]
# A request for at most this many memories is one transaction.
_MAX_ATOMIC_COUNT = 50
_ACTION_BY_STATE = {"trashed": "forget", "archived": "archive", "active": "restore"}


class MemoryCommands:
    def __init__(self, context: ServiceContext, snapshots: SnapshotCache, erasure: Erasure) -> None:
        self._erasure = erasure
        self._context, self._store, self._snapshots = context, context.store, snapshots
        self._index = context.memory_index

    @register_rpc_method(AddMemories)
    def add_memories(self, request: AddMemories) -> Job[AddResult]:
        return self._queue_if_bulk(self._add_memories(request), len(request.memories))

    def _add_memories(self, request: AddMemories) -> Job[AddResult]:
        batch, resolve_workspace = SaveBatch(self._context), cache(self._context.workspaces.resolve_workspace)
        ids_by_workspace: dict[str, list[str]] = defaultdict(list)
        yield from self._index.build_content_index()
        changes, timer = [], SliceTimer()
        for number, fields in enumerate(request.memories, 1):
            yield from timer.yield_if_expired()
            try:
                memory = parse_memory(fields, strict=True)
                reference = memory.workspace
                workspace = resolve_workspace(reference)
                memory = copy.replace(memory, workspace=workspace.id, content=memory.content.strip())
                changes.append(change := batch.add_memory(memory))
                ids_by_workspace[reference] += [] if change.before else [change.after.id]
            except MoonkeepError as error:
                if len(request.memories) == 1:
                    raise
                raise type(error)(tr("Memory {number}: {problem}", number=number, problem=error)) from None
        for reference, new_ids in ids_by_workspace.items():
            self._context.workspaces.register_workspace(resolve_workspace(reference))
            self._context.workspaces.record_directory(resolve_workspace(reference), new_ids)
        writer = ChangeSetWriter(self._store, action="add")
        steps = ([change] if change else [] for change in map(batch.rebase_change, batch.changes))
        yield from _commit_steps(writer, steps, len(request.memories))
        saved_memories = [self._store.memories.get(after.id, after) for _, after in changes]
        return {
            "ids": [memory.id for memory in saved_memories],
            "change_set": writer.change_set_id,
            "reinforced": [change.after.id for change in changes if change.before],
            "locked": [memory.id for memory in saved_memories if memory.locked],
            "warning": self._build_snapshot_warning(saved_memories),
        }

    @register_rpc_method(UpdateMemories)
    def update_memories(self, request: UpdateMemories) -> Job[UpdateResult]:
        return self._queue_if_bulk(self._update_memories(request), len(request.ids))

    def _update_memories(self, request: UpdateMemories) -> Job[UpdateResult]:
        ids, fields = (yield from self._resolve_ids(request.ids)), request.fields
        if invalid_names := fields.keys() - set(_EDITABLE_FIELDS):
            raise ValidationError(
                tr(
                    "Field {name} cannot be set. Use one of: {names}.",
                    name=min(invalid_names)[:40],
                    names=", ".join(_EDITABLE_FIELDS),
                )
            )
        # Parsing a placeholder record validates and normalizes the values.
        parsed = parse_memory({"content": "-"} | fields, strict=True)
        values = {name: getattr(parsed, name) for name in fields}

        def validate_update(memory_id: str) -> None:
            if memory := self._store.memories.get(memory_id):
                validate_memory_limits(copy.replace(memory, **values), memory)

        yield from run_in_slices(validate_update, ids)
        if "workspace" in values:
            resolver = self._context.workspaces
            values["workspace"] = resolver.register_workspace(resolver.resolve_workspace(parsed.workspace))
        action = _ACTION_BY_STATE.get(parsed.state, "edit") if fields.keys() == {"state"} else "edit"
        clock = self._context.clock
        return (
            yield from self.edit_memories(
                ids, lambda memory: revise_memory(memory, clock(), **values), action
            )
        )

    @register_rpc_method(RestoreMemories)
    def restore_memories(self, request: RestoreMemories) -> Job[UpdateResult]:
        return self._queue_if_bulk(self._restore_memories(request), len(request.ids))

    def _restore_memories(self, request: RestoreMemories) -> Job[UpdateResult]:
        ids = yield from self._resolve_ids(request.ids)
        store, clock = self._store, self._context.clock
        return (
            yield from self.edit_memories(
                ids, lambda memory: restore_memory(store, memory, clock()), "restore"
            )
        )

    @register_rpc_method(MaskMemories)
    def mask_memories(self, request: MaskMemories) -> Job[UpdateResult]:
        # Always queued: a running restore of a backup has read the secret, and would write it back.
        return self._context.bulk_changes.run_exclusively(self._mask_memories(request))

    def _mask_memories(self, request: MaskMemories) -> Job[UpdateResult]:
        def resolve_maskable_id(memory_id: str) -> str:
            memory = self._index.find_memory(memory_id)
            if mask_memory(memory) == memory:
                raise ValidationError(
                    tr(
                        "Memory {id} has no secret that can be masked. Edit or unlock it instead.",
                        id=memory.id,
                    )
                )
            return memory.id

        def plan_mask(memory: Memory) -> Change:
            fields = get_changed_fields(memory, mask_memory(memory))
            fields |= {"locked": False} if fields and memory.id in requested_ids else {}
            return revise_memory(memory, self._context.clock(), **fields)

        ids = yield from map_in_slices(resolve_maskable_id, request.ids)
        requested_ids = set(ids)
        copy_ids = [memory.id for memory in self._store.list_conflict_copies(requested_ids)]
        result = yield from self.edit_memories([*ids, *copy_ids], plan_mask, "mask")
        yield from self._erasure.scrub_queued_text()
        return result | {"items": result["items"][: len(ids)]}

    def edit_memories(
        self, ids: Sequence[str], plan_change: Callable[[Memory], Change], action: str
    ) -> Job[UpdateResult]:
        """Apply `plan_change` to the latest version of each of the memories `ids`, as one change set.

        A memory that is erased meanwhile is omitted.
        """
        stored, unique_ids = self._store.memories, dict.fromkeys(ids)
        newly_pinned: list[Memory] = []

        def plan_step(memory_id: str) -> list[Change]:
            if memory_id not in stored:
                return []
            before = stored[memory_id]
            change = plan_change(before)
            if change.after.pinned and not before.pinned:
                newly_pinned.append(change.after)
            return [change]

        writer = ChangeSetWriter(self._store, action=action)
        yield from _commit_steps(writer, map(plan_step, unique_ids), len(unique_ids))
        return {
            "change_set": writer.change_set_id,
            "warning": self._build_snapshot_warning(newly_pinned),
            "items": (yield from map_in_slices(serialize_memory, filter(None, map(stored.get, ids)))),
        }

    def _queue_if_bulk[Result](self, job: Job[Result], memory_count: int) -> Job[Result]:
        return self._context.bulk_changes.run_exclusively(job) if memory_count > _MAX_ATOMIC_COUNT else job

    def _resolve_ids(self, references: Iterable[str]) -> Job[list[str]]:
        return map_in_slices(lambda reference: self._index.find_memory(reference).id, references)

    def _build_snapshot_warning(self, memories: Iterable[Memory]) -> str | None:
        """If one of `memories` is pinned, list the memories omitted from its workspace's snapshot."""
        pinned = next((memory for memory in memories if memory.pinned), None)
        omitted_count, omitted = (
            self._snapshots.find_omitted_memories(pinned.workspace) if pinned else (0, ())
        )
        if not omitted_count:
            return None
        return tr(
            "The snapshot is full. Recalled only when relevant ({count}): {texts}",
            count=omitted_count,
            texts="; ".join(
                f"{memory.id} {truncate_text(memory.content, 40)}" for memory in islice(omitted, 5)
            ),
        )


def _commit_steps(writer: ChangeSetWriter, steps: Iterable[Changes], step_count: int) -> Job[None]:
    if step_count > _MAX_ATOMIC_COUNT:
        yield from writer.commit_in_slices(steps)
    else:
        writer.commit_changes([change for changes in steps for change in changes])
