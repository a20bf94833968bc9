"""The opened store and the other objects that all handlers share."""

import logging
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from moonkeep.common.jobs import JobQueue
from moonkeep.common.listeners import Listeners
from moonkeep.common.paths import Paths
from moonkeep.prompts.loader import PromptLoader
from moonkeep.recall.engine import RecallEngine
from moonkeep.service.runtime.error_log import log_exception
from moonkeep.service.runtime.jobs import run_job
from moonkeep.service.runtime.scheduler import Clock, Job, Scheduler
from moonkeep.service.state.access_policy import AccessPolicy
from moonkeep.service.state.erasure_registry import ErasureRegistry
from moonkeep.service.state.events import EventPublisher
from moonkeep.service.state.indexing import build_indexes
from moonkeep.service.state.memory_index import MemoryIndex
from moonkeep.service.state.pause import Pause
from moonkeep.service.state.secret_scan import SecretScan
from moonkeep.service.state.workspace_resolver import WorkspaceResolver
from moonkeep.storage.memory_file import MemoryFile
from moonkeep.storage.notices import Notices
from moonkeep.storage.settings_file import SettingsFile
from moonkeep.storage.state_db import StateDb
from moonkeep.storage.store import Store

logger = logging.getLogger(__name__)


@dataclass(kw_only=True, eq=False, repr=False)
class ServiceContext:
    paths: Paths
    clock: Clock
    scheduler: Scheduler
    # True in the long-running service, false in a CLI command that opens the store itself.
    is_resident: bool
    prompts: PromptLoader
    db: StateDb
    notices: Notices
    settings: SettingsFile
    store: Store
    memory_file: MemoryFile
    memory_index: MemoryIndex
    recall: RecallEngine
    workspaces: WorkspaceResolver
    pause: Pause
    access_policy: AccessPolicy
    erasure_registry: ErasureRegistry
    events: EventPublisher
    # Notify this after changing anything that the `status` method reports.
    on_status_change: Listeners[[]]
    # For requests that write a change set in several commits. An undo between two would revert only a part.
    bulk_changes: JobQueue = field(default_factory=JobQueue)

    def spawn_job(self, job: Job[Any]) -> Future[Any]:
        """Run `job` in the background, and log its exception if it fails."""
        future = run_job(self.db.defer_fsyncs(job), self.scheduler)
        future.add_done_callback(_log_job_failure)
        return future

    def close(self) -> None:
        self.memory_file.close()
        self.recall.close()
        self.db.close()


def open_context(paths: Paths, clock: Clock, scheduler: Scheduler, *, is_resident: bool) -> ServiceContext:
    """Open the files in `paths` and build the indexes. The caller must hold the store lock."""
    db = StateDb(paths.state_db, clock)
    try:
        notices = Notices(db, clock)
        settings = SettingsFile(paths.settings, db, notices)
        store = Store(db, clock)
        memory_file = MemoryFile(paths, db, store, notices, clock, scheduler.schedule_callback)
        secret_scan = SecretScan(db, store, notices, scheduler)
        had_log = store.log.get_latest_revision() is not None
        memory_file.load_store()
        if not had_log:  # `load_store` has scanned every memory
            secret_scan.mark_complete()
    except BaseException:
        db.close()
        raise
    on_status_change = Listeners[[]]()
    pause, workspaces = Pause(db, clock, scheduler), WorkspaceResolver(store, db, notices, clock)
    # The engine calls both callbacks from its worker thread.
    recall = RecallEngine(
        paths.cache,
        paths.model,
        lambda: scheduler.schedule_callback(0, on_status_change.notify),
        lambda message: scheduler.schedule_callback(0, lambda: notices.replace_notice("model", message)),
    )
    memory_index = build_indexes(store, recall)
    events = EventPublisher(scheduler)
    store.on_commit.add(events.publish_commit)
    notices.on_change.add(on_status_change.notify)
    pause.on_change.add(on_status_change.notify)
    return ServiceContext(
        paths=paths,
        clock=clock,
        scheduler=scheduler,
        is_resident=is_resident,
        prompts=PromptLoader(paths.prompt_overrides),
        db=db,
        notices=notices,
        settings=settings,
        store=store,
        memory_file=memory_file,
        memory_index=memory_index,
        recall=recall,
        workspaces=workspaces,
        pause=pause,
        access_policy=AccessPolicy(settings, pause, workspaces, store, secret_scan),
        erasure_registry=ErasureRegistry(),
        events=events,
        on_status_change=on_status_change,
    )


def _log_job_failure(future: Future[Any]) -> None:
    if error := future.exception():
        log_exception(logger, "Background job", error)
