"""Handlers for memory versions, undoing change sets, and restoring backups."""

import copy
import logging
from datetime import datetime

from moonkeep.api.methods.history import (
    BackupList,
    ChangeSetList,
    ListBackups,
    ListChangeSets,
    ListedChangeSet,
    ListVersions,
    RestoreBackup,
    RestoreBackupResult,
    RevertMemory,
    UndoChangeSet,
    UndoResult,
    VersionList,
)
from moonkeep.api.methods.memories import UpdateResult
from moonkeep.api.serialization import serialize_change_set, serialize_memory, serialize_time
from moonkeep.common.errors import NotFoundError, ValidationError
from moonkeep.common.i18n import tr
from moonkeep.common.jobs import run_in_thread
from moonkeep.common.slices import release_in_slices
from moonkeep.core.changes import Change, ChangeSet, Edit, get_changed_fields, revise_memory
from moonkeep.core.memory import Memory
from moonkeep.service.memories.commands import MemoryCommands
from moonkeep.service.memories.erasure import Erasure
from moonkeep.service.runtime.rpc_method import register_rpc_method
from moonkeep.service.runtime.scheduler import Job
from moonkeep.service.state.context import ServiceContext
from moonkeep.storage.change_set_writer import ChangeSetWriter
from moonkeep.storage.document import parse_document_in_slices
from moonkeep.storage.undo import find_latest_undoable, undo_change_sets

logger = logging.getLogger(__name__)

_UNFINISHED_UNDO_KEY = "unfinished_undo"


class HistoryMethods:
    def __init__(self, context: ServiceContext, memory_commands: MemoryCommands, erasure: Erasure) -> None:
        self._erasure = erasure
        self._context, self._store, self._memory_commands = context, context.store, memory_commands

    @register_rpc_method(ListVersions)
    def list_versions(self, request: ListVersions) -> VersionList:
        versions = self._store.log.list_versions(self._context.memory_index.find_memory(request.id).id)
        return {
            "items": [
                {
                    "revision": revision,
                    "change_set": change_set.id if change_set else None,
                    "at": serialize_time(change_set.at if change_set else memory.updated_at),
                    "actor": change_set.actor if change_set else memory.source,
                    "action": change_set.action if change_set else "open",
                    "record": serialize_memory(memory),
                }
                for revision, change_set, memory in versions
                if memory
            ]
        }

    @register_rpc_method(RevertMemory)
    def revert_memory(self, request: RevertMemory) -> Job[UpdateResult]:
        current = self._context.memory_index.find_memory(request.id)
        versions = self._store.log.list_versions(current.id)
        earlier = next((version.memory for version in versions if version.revision == request.revision), None)
        if earlier is None:
            raise NotFoundError(
                tr(
                    "Memory {id} has no revision {revision}. Run `moonkeep history {id}` to list them.",
                    id=current.id,
                    revision=request.revision,
                )
            )
        return self._memory_commands.edit_memories(
            [current.id],
            lambda memory: _build_revert_change(memory, earlier, self._context.clock()),
            "revert",
        )

    @register_rpc_method(ListChangeSets)
    def list_change_sets(self, request: ListChangeSets) -> ChangeSetList:
        change_sets = self._store.log.list_change_sets(limit=request.limit, offset=request.offset)
        return {"items": list(map(self._serialize_with_memory, change_sets))}

    @register_rpc_method(UndoChangeSet)
    def undo_change_set(self, request: UndoChangeSet) -> Job[UndoResult]:
        return self._context.bulk_changes.run_exclusively(self._undo_change_set(request))

    def _undo_change_set(self, request: UndoChangeSet) -> Job[UndoResult]:
        db = self._context.db
        if request.id is None:
            if (change_set := find_latest_undoable(self._store, db.get_meta(_UNFINISHED_UNDO_KEY))) is None:
                raise NotFoundError(tr("There is nothing to undo."))
        elif (change_set := self._store.log.get_change_set(request.id)) is None:
            raise NotFoundError(
                tr("Change set {id} not found. Run `moonkeep history` to list change sets.", id=request.id)
            )
        # After a kill, the next undo finishes this one instead of stepping further back.
        db.set_meta(_UNFINISHED_UNDO_KEY, change_set.id)
        outcome = yield from undo_change_sets(self._store, [change_set.id], self._context.clock())
        if change_set.action == "import":
            yield from self._erasure.scrub_queued_text()
        db.set_meta(_UNFINISHED_UNDO_KEY, None)
        return {
            "change_set": outcome.change_set,
            "undone": outcome.undone,
            "skipped": outcome.skipped,
            "of": self._serialize_with_memory(change_set),
        }

    @register_rpc_method(ListBackups)
    def list_backups(self, request: ListBackups) -> BackupList:
        return {
            "items": [
                {
                    "name": backup.path.name,
                    "at": serialize_time(backup.created_at),
                    "bytes": backup.path.stat().st_size,
                }
                for backup in self._context.memory_file.backups.list_backups()
            ]
        }

    @register_rpc_method(RestoreBackup)
    def restore_backup(self, request: RestoreBackup) -> Job[RestoreBackupResult]:
        return self._context.bulk_changes.run_exclusively(self._restore_backup(request))

    def _restore_backup(self, request: RestoreBackup) -> Job[RestoreBackupResult]:
        path = self._context.paths.backups / request.name
        if not path.is_file():
            raise NotFoundError(
                tr(
                    "Backup {name} not found. Run `moonkeep backups` to list backups.",
                    name=request.name[:200],
                )
            )
        document = yield from parse_document_in_slices((yield from run_in_thread(path.read_bytes)))
        if document.parse_error:
            raise ValidationError(
                tr(
                    "Backup {path} cannot be read: {problem}. Choose another backup.",
                    path=path,
                    problem=document.parse_error,
                )
            )
        known_aliases = {
            alias for stored in self._store.workspaces.values() for alias in stored.get_aliases()
        }
        workspace_edits = [
            Edit(None, workspace) for workspace in document.workspaces if workspace.id not in known_aliases
        ]

        def plan_restore(earlier: Memory) -> list[Change]:
            if current := self._store.memories.get(earlier.id):
                return (
                    []
                    if current == earlier
                    else [_build_revert_change(current, earlier, self._context.clock())]
                )
            return [Change(None, earlier)] if earlier.id else []

        writer = ChangeSetWriter(self._store, action="backup", workspace_edits=workspace_edits)
        yield from writer.commit_in_slices(map(plan_restore, document.memories))
        yield from release_in_slices(document.memories)
        logger.info("Restored %d memories from %s", writer.changed_count, path)
        return {"change_set": writer.change_set_id, "restored": writer.changed_count}

    def _serialize_with_memory(self, change_set: ChangeSet) -> ListedChangeSet:
        memory = self._store.memories.get(self._store.log.get_first_memory_id(change_set.id) or "")
        return {**serialize_change_set(change_set), "memory": serialize_memory(memory) if memory else None}


def _build_revert_change(current: Memory, earlier: Memory, now: datetime) -> Change:
    """Revert `current` to `earlier`. A lock added since then stays, so that agents do not regain access."""
    reverted = copy.replace(earlier, locked=earlier.locked or current.locked)
    return revise_memory(current, now, **get_changed_fields(current, reverted))
