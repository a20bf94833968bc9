"""Erasure: permanently removing a memory's text from every file that Moonkeep writes."""

import heapq
import logging
from concurrent.futures import Future
from contextlib import suppress
from itertools import batched

import msgspec

from moonkeep.api.methods.memories import EraseMemories
from moonkeep.common.debounce import DebounceTimer
from moonkeep.common.errors import StorageError
from moonkeep.common.i18n import tr
from moonkeep.common.jobs import Job, finish_job
from moonkeep.common.slices import map_in_slices, release_in_slices, run_in_slices
from moonkeep.core.memory import USER_SOURCE
from moonkeep.service.runtime.rpc_method import register_rpc_method
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.state.erasure_registry import ErasedMemories
from moonkeep.storage.change_set_writer import MAX_DELETION_COUNT
from moonkeep.storage.scrub_queue import ScrubTask

logger = logging.getLogger(__name__)

_NOTICE_KIND, _REQUESTED_IDS_KEY = "erase", "unscrubbed"
_BACKGROUND_DELAY_SECONDS, _MAX_POSTPONEMENT_COUNT = 0.3, 200
_RETRY_DELAY_SECONDS = 5
_IDS_PER_SORT = 5000
# Each attempt waits 0.1 s for other programs' transactions.
_MAX_CHECKPOINT_ATTEMPTS = 10


class Erasure:
    """Works off the store's scrub queue: for a request, in the background, and at start and exit."""

    def __init__(self, context: ServiceContext) -> None:
        self._context, self._store, self._db = context, context.store, context.db
        self._queue = context.store.scrub_queue
        # Completes when the running scrub does.
        self._running_scrub: Future[None] | None = None
        self._timer = timer = DebounceTimer(
            context.scheduler.schedule_callback,
            self._on_scrub_timer,
            _BACKGROUND_DELAY_SECONDS,
            _MAX_POSTPONEMENT_COUNT,
        )
        # A scrub rewrites every file, so it waits for the end of a bulk deletion.
        self._queue.on_add.add(lambda: timer.start_timer(postpone=timer.is_active))
        context.erasure_registry.register_store(self)

    @register_rpc_method(EraseMemories)
    def handle_erase_request(self, request: EraseMemories) -> Job[None]:
        memory_ids = yield from map_in_slices(self._resolve_id, request.ids)
        yield from self.erase_memories(set(memory_ids), USER_SOURCE)

    def erase_memories(self, memory_ids: set[str], actor: str) -> Job[None]:
        """Erase `memory_ids` and their conflict copies, and finish any interrupted erasure."""
        memory_ids = memory_ids | self._load_requested_ids()
        # Recorded first, so that a kill between two slices does not leave the rest.
        self._db.set_meta(_REQUESTED_IDS_KEY, msgspec.json.encode(memory_ids))
        yield None
        # In the order of creation, each commit changes few pages.
        sorted_runs = yield from map_in_slices(sorted, batched(memory_ids, _IDS_PER_SORT, strict=False))
        for ids in batched(heapq.merge(*sorted_runs), MAX_DELETION_COUNT, strict=False):
            yield None
            conflict_copies = self._store.list_conflict_copies(ids)
            self._store.erase_memories({*ids, *(memory.id for memory in conflict_copies)}, actor)
        yield None
        if memory_ids >= self._load_requested_ids():
            self._db.set_meta(_REQUESTED_IDS_KEY, None)
        yield from self.scrub_queued_text()

    def scrub_queued_text(self) -> Job[None]:
        """Return once no file has the text of any queued task. On `StorageError`, the tasks are retried."""
        while self._running_scrub:
            yield self._running_scrub
        if not (task_ids := self._queue.list_task_ids()):
            return
        self._running_scrub = completion = Future[None]()
        try:
            yield from self._scrub_tasks(task_ids)
        except (OSError, StorageError) as error:
            message = tr(
                "A file still contains the erased text, and Moonkeep keeps trying. {cause}", cause=error
            )
            self._context.notices.replace_notice(_NOTICE_KIND, message)
            self._timer.start_timer(_RETRY_DELAY_SECONDS)
            raise StorageError(message) from None
        finally:
            self._running_scrub = None
            completion.set_result(None)
        self._context.notices.clear_notices(_NOTICE_KIND)

    def finish_queued_tasks(self) -> None:
        """Scrub without interruption. A failure leaves a notice."""
        self._running_scrub = None  # at exit, the scheduler has stopped and will not finish it
        with suppress(StorageError):
            ids = self._load_requested_ids()
            finish_job(self.erase_memories(ids, USER_SOURCE) if ids else self.scrub_queued_text())

    def scrub_erased(self, erased: ErasedMemories) -> Job[None]:
        return self._store.log.clear_reasons(erased.quotes.has_quote)

    def _load_requested_ids(self) -> set[str]:
        return msgspec.json.decode(self._db.get_meta(_REQUESTED_IDS_KEY) or b"[]", type=set[str])

    def _scrub_tasks(self, task_ids: list[int]) -> Job[None]:
        context, task = self._context, ScrubTask()
        for queued in map(self._queue.load_task, task_ids):
            task.ids |= queued.ids
            task.contents |= queued.contents
            task.texts |= queued.texts
            yield None
        if task.ids:
            yield from context.erasure_registry.scrub_stores(task.ids, task.contents)
            yield from context.recall.purge_caches()
            yield from context.memory_file.scrub_files(task)
            yield from run_in_slices(self._queue.clear_texts, task_ids)
        if not (yield from self._db.rebuild_pages()):
            yield from self._truncate_wal()
        yield from context.erasure_registry.run_jobs()
        self._queue.delete_tasks(task_ids[-1])
        logger.info("Scrubbed the text of %d memories", len(task.ids))
        for values in (task.ids, task.contents, task.texts):
            yield from release_in_slices(values)

    def _truncate_wal(self) -> Job[None]:
        for _ in range(_MAX_CHECKPOINT_ATTEMPTS):
            if self._db.truncate_wal():
                return
            yield None
        raise StorageError(tr("Another program has {path} open. Close that program.", path=self._db.path))

    def _on_scrub_timer(self) -> None:
        if self._running_scrub:
            self._timer.start_timer()
        else:
            self._context.spawn_job(self.scrub_queued_text())

    def _resolve_id(self, id_or_prefix: str) -> str:
        """Also accept the full id of a memory that was deleted, as by undoing an import."""
        store = self._store
        if (
            id_or_prefix in store.memories
            or id_or_prefix in store.erased_ids
            or id_or_prefix in store.removal_stamps
            or store.log.list_versions(id_or_prefix, limit=1)
        ):
            return id_or_prefix
        return self._context.memory_index.find_memory(id_or_prefix).id
