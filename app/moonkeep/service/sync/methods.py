"""Handlers for sync, and the timer that checks the directory."""

import logging
import os
import shutil
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path

from moonkeep.api.methods.sync import (
    DisableSync,
    EnableSync,
    ForgetSyncMachine,
    GetSyncStatus,
    PreviewSync,
    RunSync,
    SyncPreview,
    SyncStatus,
)
from moonkeep.api.serialization import serialize_time
from moonkeep.common.errors import ConflictError, NotFoundError, StorageError, ValidationError
from moonkeep.common.i18n import tr
from moonkeep.common.jobs import Job, finish_job, run_on_executor
from moonkeep.core.changes import ChangeSet
from moonkeep.service.runtime.rpc_method import register_rpc_method
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.sync.preview import preview_join
from moonkeep.service.sync.session import SyncSession
from moonkeep.service.transfer.files import parse_absolute_path
from moonkeep.storage.change_log import Edits
from moonkeep.storage.sync.membership import create_membership, load_membership
from moonkeep.storage.sync.shards import SyncDirectory

logger = logging.getLogger(__name__)
# Polling, unlike file system events, also works on network and FUSE mounts.
_POLL_SECONDS = 0.8
_NOTICE_KIND = "sync"


class SyncMethods:
    def __init__(self, context: ServiceContext) -> None:
        self._context, self._path = context, context.paths.sync_membership
        self._executor = ThreadPoolExecutor(1, "sync")
        self._session: SyncSession | None = None
        self._error: str | None = None
        self._reported_problem: str | None = None
        # Completes when the running exchange does.
        self._exchange: Future[None] | None = None
        self._is_poll_scheduled = False
        self._settings = context.settings.current.sync
        context.store.on_commit.add(self._on_commit)
        context.store.on_deletion.add(self._on_deletion)
        context.settings.on_change.add(self._on_settings_changed)
        context.erasure_registry.register_job(self._publish_for_erasure)
        try:
            if membership := load_membership(self._path):
                self._session = SyncSession(context, membership, self._executor)
        except (OSError, ValueError, StorageError) as error:
            self._error = tr(
                "Sync is off, because {path} cannot be used: {cause}. Enable sync again.",
                path=self._path,
                cause=error,
            )
            self._update_notice()

    def start(self) -> None:
        """Start polling. A command that opens the store itself exchanges once instead."""
        if self._context.is_resident:
            self._schedule_poll(0)
        elif self._session:
            finish_job(self._exchange_changes())

    def close(self) -> None:
        """Publish the last changes. Call it when the scheduler has stopped."""
        if self._session:
            try:
                finish_job(self._session.publish_changes())
            except (OSError, StorageError) as error:
                logger.warning("Could not write to the sync directory: %s", error)
        self._executor.shutdown()

    @register_rpc_method(GetSyncStatus)
    def get_status(self, request: GetSyncStatus) -> SyncStatus:
        session = self._session
        return {
            "enabled": session is not None,
            "directory": str(session.directory.path) if session else None,
            "machine": session.machine_id if session else None,
            "machines": [
                {
                    "id": machine.id,
                    "name": machine.name,
                    "is_local": machine.id == session.machine_id,
                    "last_heard": serialize_time(machine.last_heard),
                    "pending_erasures": machine.pending_erasure_count,
                }
                for machine in session.ledger.list_machines()
            ]
            if session
            else [],
            "skipped": session.skipped_files if session else [],
            "error": self._error,
        }

    @register_rpc_method(PreviewSync)
    def preview_sync(self, request: PreviewSync) -> Job[SyncPreview]:
        return preview_join(
            self._context, SyncDirectory(self._validate_directory(request.directory)), self._executor
        )

    @register_rpc_method(EnableSync)
    def enable_sync(self, request: EnableSync) -> Job[SyncStatus]:
        path = self._validate_directory(request.directory)
        if self._session is None:
            path.mkdir(mode=0o700, exist_ok=True)
            self._session = SyncSession(self._context, create_membership(self._path, path), self._executor)
            self._schedule_poll(_POLL_SECONDS)
            logger.info("Enabled sync through %s", path)
        return (yield from self.run_sync(RunSync()))

    @register_rpc_method(DisableSync)
    def disable_sync(self, request: DisableSync) -> Job[SyncStatus]:
        self._path.unlink(missing_ok=True)
        session, self._session = self._session, None
        self._error = None
        self._update_notice()
        if session:
            session.is_closed = True
            logger.info("Disabled sync")
            path = session.directory.get_machine_path(session.machine_id)
            try:
                # A later erase could not reach the files. The other machines publish their records instead.
                yield from run_on_executor(self._executor, partial(shutil.rmtree, path))
            except OSError as error:
                message = tr(
                    "Sync is off, but {path} could not be deleted: {cause}. Delete it yourself.",
                    path=path,
                    cause=error.strerror,
                )
                self._context.notices.add_notice("sync_files", message)
        return self.get_status(GetSyncStatus())

    @register_rpc_method(RunSync)
    def run_sync(self, request: RunSync) -> Job[SyncStatus]:
        yield from self._exchange_changes()
        return self.get_status(GetSyncStatus())

    @register_rpc_method(ForgetSyncMachine)
    def forget_machine(self, request: ForgetSyncMachine) -> Job[SyncStatus]:
        status = yield from self.run_sync(RunSync())
        ids = [
            machine["id"]
            for machine in status["machines"]
            if request.machine in (machine["id"], machine["name"]) and not machine["is_local"]
        ]
        if len(ids) != 1 or not self._session:
            raise NotFoundError(
                tr(
                    "{name} does not name exactly one other machine. Run `moonkeep sync` for the ids.",
                    name=request.machine[:80],
                )
            )
        path = self._session.directory.get_machine_path(ids[0])
        if status["error"] or any(Path(file["path"]).parent == path for file in status["skipped"]):
            raise ConflictError(
                tr(
                    "Some files in {path} could not be read, so their memories may exist nowhere else."
                    " To give them up, delete it yourself.",
                    path=path,
                )
            )
        yield from self._context.db.sync_commits()
        yield from run_on_executor(self._executor, partial(shutil.rmtree, path))
        return (yield from self.run_sync(RunSync()))

    def _validate_directory(self, directory: str) -> Path:
        path, home = parse_absolute_path(directory), self._context.paths.data
        if self._session and path.resolve() != self._session.directory.path.resolve():
            raise ConflictError(
                tr(
                    "Sync is already on, through {path}. Run `moonkeep sync disable` first.",
                    path=self._session.directory.path,
                )
            )
        if path.resolve().is_relative_to(home.resolve()):
            raise ValidationError(
                tr(
                    "{path} is in Moonkeep's data directory, which must not be synced. Choose another.",
                    path=path,
                )
            )
        existing_path = path if path.exists() else path.parent
        if not (existing_path.is_dir() and os.access(existing_path, os.R_OK | os.W_OK)):
            raise ValidationError(
                tr("{path} is not a writable directory. Create it, or choose another.", path=existing_path)
            )
        return path

    def _exchange_changes(self) -> Job[None]:
        """Receive, then publish. A failure is reported in the status and as a notice."""
        while self._exchange:
            yield self._exchange
        if (session := self._session) is None:
            return
        self._exchange = exchange = Future[None]()
        try:
            try:
                yield from session.receive_changes()
                yield from session.publish_changes()
                error_message = None
            except (OSError, StorageError) as error:
                error_message = _describe_error(session.directory.path, error)
            if not session.is_closed:
                self._error = error_message
                self._update_notice()
        finally:
            self._exchange = None
            exchange.set_result(None)

    def _publish_for_erasure(self) -> Job[None]:
        if session := self._session:
            try:
                yield from session.publish_changes()
            except OSError as error:
                raise StorageError(_describe_error(session.directory.path, error)) from None

    def _update_notice(self) -> None:
        """Report each problem once, so that a dismissed notice stays dismissed."""
        problem = self._error or ""
        if not problem and self._session and (skipped := self._session.skipped_files):
            problem = tr(
                "Sync skipped {path}: {reason}. Nothing was deleted. Files skipped: {count}.",
                count=len(skipped),
                **skipped[0],
            )
        if problem != self._reported_problem:
            self._reported_problem = problem
            if problem:
                logger.warning("%s", problem)
                self._context.notices.replace_notice(_NOTICE_KIND, problem)
            else:
                self._context.notices.clear_notices(_NOTICE_KIND)

    def _on_commit(self, change_set: ChangeSet, edits: Edits) -> None:
        if self._session:
            self._session.outbox.on_commit(change_set, edits)

    def _on_deletion(self, memory_ids: list[str]) -> None:
        if self._session:
            self._session.outbox.add_changed_ids(memory_ids)

    def _on_settings_changed(self) -> None:
        previous, self._settings = self._settings, self._context.settings.current.sync
        if self._session and previous != self._settings:
            self._session.outbox.mark_dirty()

    def _schedule_poll(self, delay_seconds: float) -> None:
        if self._session and self._context.is_resident and not self._is_poll_scheduled:
            self._is_poll_scheduled = True
            self._context.scheduler.schedule_callback(delay_seconds, self._poll_directory)

    def _poll_directory(self) -> None:
        def schedule_next_poll(_: object) -> None:
            self._is_poll_scheduled = False
            self._schedule_poll(_POLL_SECONDS)

        self._context.spawn_job(self._exchange_changes()).add_done_callback(schedule_next_poll)


def _describe_error(directory: Path, error: Exception) -> str:
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return tr("The sync directory {path} is missing. Changes wait here until it is back.", path=directory)
    return tr(
        "Cannot sync through {path}: {cause}", path=directory, cause=getattr(error, "strerror", None) or error
    )
