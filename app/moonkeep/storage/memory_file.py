"""Synchronizing memory.json with the store: loading, background writes, external edits and recovery."""

import logging
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from copy import replace
from datetime import datetime
from functools import partial
from typing import NamedTuple

from moonkeep.common.atomic_file import FileSignature, read_file_signature, write_file_atomically
from moonkeep.common.debounce import DebounceTimer
from moonkeep.common.errors import (
    MoonkeepError,
    StorageError,
    UnsupportedVersionError,
    suppress_storage_error,
)
from moonkeep.common.i18n import tr
from moonkeep.common.jobs import Job, JobSlot, finish_job, run_in_thread, run_on_executor
from moonkeep.common.paths import Paths
from moonkeep.common.slices import release_in_slices, run_in_slices
from moonkeep.core.changes import Change, ChangeSet
from moonkeep.core.records import UNSET_TIMESTAMP
from moonkeep.core.secrets import lock_if_secret_added
from moonkeep.storage.backups import BackupDirectory
from moonkeep.storage.change_log import Edits
from moonkeep.storage.document import Document, encode_document, encode_entity, parse_document_in_slices
from moonkeep.storage.files import find_unused_corrupt_path
from moonkeep.storage.notices import Notices
from moonkeep.storage.repair_report import describe_repair
from moonkeep.storage.scrub import scrub_copies
from moonkeep.storage.scrub_queue import ScrubTask
from moonkeep.storage.state_db import StateDb
from moonkeep.storage.store import Store
from moonkeep.storage.sync.external_edits import ExternalEditMerger
from moonkeep.storage.sync.replicas import FILE_ACTOR

logger = logging.getLogger(__name__)
_WRITE_DELAY_SECONDS = 0.25
_RETRY_DELAY_SECONDS = 2
_MAX_POSTPONEMENT_COUNT = 40
# One write may have started before the erase, and another program's save aborts a write.
_MAX_SCRUB_WRITE_ATTEMPTS = 5


class _WriteResult(NamedTuple):
    signature: FileSignature
    checksum: str
    revision: int | None


class MemoryFile:
    def __init__(
        self,
        paths: Paths,
        db: StateDb,
        store: Store,
        notices: Notices,
        clock: Callable[[], datetime],
        schedule_callback: Callable[[float, Callable[[], object]], None],
    ) -> None:
        self.backups = BackupDirectory(paths.backups)
        self._paths, self._path = paths, paths.memory_file
        self._db, self._store, self._notices, self._clock = db, store, notices, clock
        self._schedule_callback = schedule_callback
        self._merger = ExternalEditMerger(store)
        self._known_signature: FileSignature | None = None  # of the file as last written or merged
        self._is_dirty = False  # the store has changes that the file lacks
        self._started_write_count = self._finished_write_number = 0
        self._backup_revision: int | None = None
        self._write_timer = DebounceTimer(
            schedule_callback, self._on_write_timer, _WRITE_DELAY_SECONDS, _MAX_POSTPONEMENT_COUNT
        )
        self._writer = ThreadPoolExecutor(1, "memory-file")
        self._pending_write: Future[_WriteResult | None] | None = None
        self._merge_slot = JobSlot(schedule_callback)

    def load_store(self) -> None:
        """Load the store from the change log and memory.json, and repair either one from the other."""
        self._db.commit_derived_changes(partial(self._load_file, *finish_job(self._read_file())))
        self._db.on_reset.add(lambda: self._store.initialize_log(self._store.to_document()))
        self._db.on_reset.add(self._report_database_reset)
        self._store.on_commit.add(self._on_commit)
        self.flush()
        logger.info("Loaded %d memories at revision %d", len(self._store.memories), self._store.revision)

    def _load_file(self, signature: FileSignature | None, data: bytes, document: Document) -> None:
        had_log = self._store.log.get_latest_revision() is not None
        try:
            is_unmodified = self._load_acknowledged_state(data, document)
        except (ValueError, MoonkeepError) as error:
            if isinstance(error.__cause__, sqlite3.Error) or not had_log:
                raise
            # The database passed SQLite's integrity check, but a record in it is invalid.
            logger.warning("The change log has an invalid record (%s)", type(error).__name__)
            self._db.reset_database()
            is_unmodified = self._load_acknowledged_state(data, document)
        if self._db.corrupt_copy_path:
            self._report_database_reset()
        self._backup_revision = self._store.revision
        if is_unmodified:
            self._known_signature = signature
            self._is_dirty = document.revision != self._store.revision
        else:
            revision = self._store.revision
            try:
                finish_job(self._merge_external_file(signature, data, document, repair=True))
            except OSError as error:
                self._report_write_failure(error)
            if self._store.revision == revision and self._is_old_copy(document):
                message = tr(
                    "memory.json was an older copy, so the changes made since were kept."
                    " To go back to a copy, run: moonkeep backups restore FILE"
                )
                self._notices.add_notice("recovered", message)
        if not had_log:  # without a log, external edits cannot be told from manual unlocks
            lock_changes = (Change(m, lock_if_secret_added(None, m)) for m in self._store.memories.values())
            if self._store.commit_changes(lock_changes, actor=FILE_ACTOR, action="lock"):
                self._is_dirty = True

    def on_file_changed(self) -> None:
        """Merge the file if another program saved it. Errors become notices, since there is no caller."""
        if not self._is_busy and self._is_modified():
            self._merge_slot.start_job(self._merge_saved_file())

    def flush(self) -> None:
        """Write pending changes now and wait. A failure becomes a notice, and the write is retried."""
        self._finish_pending_work()
        if self._is_dirty:
            self._start_write()
            self._finish_pending_work()

    def scrub_files(self, task: ScrubTask) -> Job[None]:
        """Remove the text of `task` from the file and its copies. Raises `StorageError` or `OSError`."""
        self._is_dirty, write_count = True, self._started_write_count
        for _ in range(_MAX_SCRUB_WRITE_ATTEMPTS):
            if not self._is_busy:
                self._start_write()
            yield from self._merge_slot.wait_until_idle()
            if self._pending_write:
                yield self._pending_write
                self._finish_write_if_done()
            if self._finished_write_number > write_count:
                break
        else:
            raise StorageError(
                tr("{path} could not be rewritten, so it still holds the text. Try again.", path=self._path)
            )
        replacements: dict[bytes, bytes | None] = {}

        def add_replacement(memory_id: str) -> None:
            memory = self._store.memories.get(memory_id)
            replacements[memory_id.encode()] = encode_entity(memory) if memory else None

        yield from run_in_slices(add_replacement, task.ids)
        yield from run_on_executor(self._writer, partial(scrub_copies, self._paths, replacements, task.texts))

    def close(self) -> None:
        self.flush()
        self._writer.shutdown()
        if self._backup_revision not in (None, self._store.revision):
            self._create_backup(self._store.to_document())

    @property
    def _is_busy(self) -> bool:
        return bool(self._pending_write) or self._merge_slot.is_busy

    def _is_modified(self) -> bool:
        return self._known_signature is None or read_file_signature(self._path) != self._known_signature

    def _finish_pending_work(self) -> None:
        while self._is_busy:
            self._merge_slot.finish_now()
            self._finish_write()

    def _merge_saved_file(self) -> Job[None]:
        try:
            yield from self._read_and_merge_file(repair=False)
        except (MoonkeepError, OSError) as error:
            logger.warning("Could not merge memory.json: %s", error)
            self._notices.replace_notice("file", str(error))
        if self._is_dirty:  # a write that became due during the merge was skipped
            self._schedule_write()

    def _read_and_merge_file(self, *, repair: bool) -> Job[None]:
        """An invalid file is merged only with `repair`."""
        try:
            file = yield from self._read_file()
        except UnsupportedVersionError as error:
            self._store.read_only_reason = str(error)
            raise
        self._store.read_only_reason = None
        yield from self._merge_external_file(*file, repair=repair)
        yield from release_in_slices(file[2].memories)
        if not repair and file[0] != read_file_signature(self._path):  # saved again during the merge
            self._schedule_callback(0, self.on_file_changed)

    def _read_file(self) -> Job[tuple[FileSignature | None, bytes, Document]]:
        signature = read_file_signature(self._path)
        try:
            data = yield from run_in_thread(self._path.read_bytes)
        except FileNotFoundError:
            return None, b"", Document(parse_error=tr("the file is missing"))
        return signature, data, (yield from parse_document_in_slices(data))

    def _load_acknowledged_state(self, data: bytes, document: Document) -> bool:
        """Load the last committed state. Return whether `data` is exactly what Moonkeep last wrote."""
        store, log = self._store, self._store.log
        if log.get_latest_revision() is None:
            initial_document = (
                (document if document.store_id else None)
                if document.parse_error is None
                else self.backups.read_latest_valid()
            )
            store.initialize_log(_drop_incomplete_memories(initial_document or Document()))
            return False
        if (
            document.revision
            and self._db.get_meta("written") == _compute_checksum(data)
            and log.has_revision(document.revision)
        ):
            store.load_state(document, log.get_edits_since(document.revision))
            return True
        store.load_state(Document(), log.get_edits_since(-1))
        return False

    def _is_old_copy(self, document: Document) -> bool:
        is_valid = document.parse_error is None and self._store.has_revision_of(document)
        return is_valid and (document.revision or 0) < (self._db.get_meta("written_revision") or 0)

    def _merge_external_file(
        self, signature: FileSignature | None, data: bytes, document: Document, *, repair: bool
    ) -> Job[None]:
        store = self._store
        if document.parse_error and not repair:
            message = tr(
                "memory.json is not valid ({problem}). Nothing is lost: fix it, or the next save repairs it.",
                problem=document.parse_error,
            )
            # `parse_error` is not logged, since it may quote the file.
            logger.warning("memory.json is invalid and was not merged")
            self._notices.replace_notice("file", message)
            return
        revision = store.revision
        kept_count = yield from self._db.defer_fsyncs(self._merger.merge_document(document, self._clock()))
        if store.revision != revision:
            logger.info("Merged external changes to memory.json")
        if document.parse_error and (signature or store.memories):
            yield from self._report_repair(signature, data, document, kept_count)
        self._known_signature = signature
        self._notices.clear_notices("file")
        if document.parse_error or not (yield from store.adopt_revision(document)):
            self._schedule_write()

    def _report_repair(
        self, signature: FileSignature | None, data: bytes, document: Document, kept_count: int
    ) -> Job[None]:
        """Save the invalid `data` as a corrupt copy, unless the file was missing, and add a notice."""
        logger.warning("Repaired memory.json, which had %d intact memories", len(document.memories))
        copy_path = find_unused_corrupt_path(self._path, self._clock()) if signature else None
        if copy_path:
            yield from run_on_executor(self._writer, partial(write_file_atomically, copy_path, data))
        message = describe_repair(document, len(self._store.memories), kept_count, copy_path)
        self._notices.add_notice("recovered", message)

    def _report_database_reset(self) -> None:
        message = tr(
            "state.db was damaged and is kept as {path}. Memories are safe; history and inbox start afresh.",
            path=self._db.corrupt_copy_path,
        )
        self._notices.add_notice("recovered", message)

    def _schedule_write(self, delay_seconds: float | None = None, *, postpone: bool = False) -> None:
        self._is_dirty = True
        self._write_timer.start_timer(delay_seconds, postpone=postpone)

    def _on_commit(self, change_set: ChangeSet, _: Edits) -> None:
        # Rewriting a large file after each batch of an import would slow the import, and every prompt.
        self._schedule_write(postpone=change_set.id != self._store.revision)

    def _on_write_timer(self) -> None:
        if self._is_dirty and not self._is_busy:
            self._start_write()

    def _start_write(self) -> None:
        self._merge_slot.start_job(self._merge_and_submit_write())

    def _merge_and_submit_write(self) -> Job[None]:
        try:
            if self._is_modified():
                yield from self._read_and_merge_file(repair=True)
        except (MoonkeepError, OSError) as error:
            self._report_write_failure(error)
            return
        self._is_dirty = False
        self._started_write_count += 1
        self._pending_write = future = self._writer.submit(
            self._write_document, self._store.to_document(), self._known_signature
        )
        future.add_done_callback(lambda _: self._schedule_callback(0, self._finish_write_if_done))

    def _finish_write_if_done(self) -> None:
        if self._pending_write and self._pending_write.done():
            self._finish_write()

    def _write_document(
        self, document: Document, expected_signature: FileSignature | None
    ) -> _WriteResult | None:
        """Run on the writer thread. Return `None` if the file no longer has `expected_signature`."""
        start_time = time.perf_counter()
        size = checksum = 0

        def encode_with_checksum() -> Iterator[bytes]:
            nonlocal size, checksum
            for chunk in encode_document(document):
                size, checksum = size + len(chunk), zlib.crc32(chunk, checksum)
                yield chunk

        signature = write_file_atomically(
            self._path,
            encode_with_checksum(),
            should_abort=lambda: read_file_signature(self._path) != expected_signature,
        )
        logger.debug("Wrote %d bytes for memory.json in %.3f s", size, time.perf_counter() - start_time)
        if self.backups.is_due(self._clock()):
            self._create_backup(document)
        return _WriteResult(signature, f"{size}:{checksum}", document.revision) if signature else None

    def _finish_write(self) -> None:
        future, self._pending_write = self._pending_write, None
        if future is None:
            return
        try:
            result = future.result()
        except OSError as error:
            self._report_write_failure(error)
            return
        if result:
            self._known_signature, self._finished_write_number = result.signature, self._started_write_count
            self._notices.clear_notices("write")
            # Without these values, the next start only does a redundant merge.
            with suppress_storage_error(logger, "record the checksum of memory.json"):
                self._db.set_meta("written", result.checksum)
                self._db.set_meta("written_revision", result.revision)
        if self._is_dirty or not result:
            self._schedule_write()
        self.on_file_changed()

    def _create_backup(self, document: Document) -> None:
        if document.memories:
            try:
                self.backups.create_backup(document, self._clock())
                self._backup_revision = document.revision
            except OSError as error:  # must not fail the write of memory.json; the next write retries
                logger.warning("Could not back up memory.json: %s", error)

    def _report_write_failure(self, error: Exception) -> None:
        message = tr("memory.json could not be updated: {cause}. Changes are safe in the log.", cause=error)
        if all(notice.kind != "write" for notice in self._notices.current):  # once, not on every retry
            logger.warning("Could not write memory.json: %s", error)
        self._notices.replace_notice("write", message)
        self._schedule_write(_RETRY_DELAY_SECONDS)


def _compute_checksum(data: bytes) -> str:
    return f"{len(data)}:{zlib.crc32(data)}"


def _drop_incomplete_memories(document: Document) -> Document:
    """Omit memories without an ID or timestamp, which the merge then adds, and repeated IDs."""
    complete = (m for m in reversed(document.memories) if m.id and m.created_at != UNSET_TIMESTAMP)
    return replace(document, memories=list({memory.id: memory for memory in complete}.values())[::-1])
