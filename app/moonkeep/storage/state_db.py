"""state.db: one SQLite connection, used only on the service thread."""

import logging
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import datetime
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any

from moonkeep.common.atomic_file import read_file_signature
from moonkeep.common.errors import MoonkeepError, StorageError
from moonkeep.common.i18n import tr
from moonkeep.common.jobs import Job, run_on_executor
from moonkeep.common.listeners import Listeners
from moonkeep.common.slices import run_in_slices
from moonkeep.storage.db_rebuild import LoggedWrite, RebuiltCopy
from moonkeep.storage.files import find_unused_corrupt_path, get_wal_path, list_wal_files
from moonkeep.storage.fsync_deferral import FsyncDeferral
from moonkeep.storage.migrations import apply_migrations, check_schema_version
from moonkeep.storage.wal_worker import WalWorker, is_checkpoint_due

logger = logging.getLogger(__name__)
_CORRUPTION_ERRORS = ("SQLITE_CORRUPT", "SQLITE_NOTADB")
_PRAGMAS = (
    "secure_delete = ON",
    "journal_mode = WAL",
    "synchronous = NORMAL",
    "fullfsync = ON",
    "journal_size_limit = 4194304",
)
# Each round replays the writes made during the previous one, so few remain for the service thread.
_REPLAY_ROUND_COUNT = 4
_MAX_CHECKPOINT_COUNT = 3
_ROWS_PER_TRANSACTION = 200


class _IntegrityCheckError(sqlite3.DatabaseError):
    sqlite_errorname = "SQLITE_CORRUPT"


class StateDb:
    """Raises `StorageError` on I/O errors. A corrupt database is renamed and replaced by an empty one.

    If the file cannot be opened for writing, or is deleted while open, a copy in memory takes its place.
    Each durable transaction then first writes that copy to the file, or fails.
    """

    def __init__(self, path: Path, clock: Callable[[], datetime]) -> None:
        self.path = path
        self.corrupt_copy_path: Path | None = None
        self.on_reset: Listeners[[]] = Listeners()
        self._clock = clock
        self._connection: sqlite3.Connection
        self.is_in_memory = False
        self.allows_volatile_commits = False
        self._inodes: list[int | None] = []
        self._wal_worker = WalWorker(path)
        self._deferral = FsyncDeferral(self._sync_wal)
        self._rebuilder = ThreadPoolExecutor(1, "state-db")
        self._rebuilt_copy: RebuiltCopy | None = None
        # The writes that `_rebuilt_copy` lacks. `None` if there is no copy, or it cannot catch up.
        self._logged_writes: list[LoggedWrite] | None = None
        try:
            self._open_file()
        except (sqlite3.Error, OSError, StorageError) as error:
            logger.warning("Using a copy of state.db in memory: %s", error)
            try:
                self._load_file_into_memory()
            except (sqlite3.Error, MoonkeepError) as read_error:
                self.close()
                if isinstance(read_error, MoonkeepError):
                    raise
                raise self._create_storage_error(read_error) from error

    def commit_derived_changes[Result](self, commit: Callable[[], Result]) -> Result:
        """Call `commit`, whose changes the next start would derive again. If the disk refuses them, call it
        again on a copy in memory, so that recall works on a full disk.
        """
        self.allows_volatile_commits = True
        try:
            return commit()
        except StorageError as error:
            logger.warning("Continuing with a copy of state.db in memory: %s", error)
            self._move_into_memory()
            return commit()
        finally:
            self.allows_volatile_commits = False

    def _move_into_memory(self) -> None:
        copy = _connect_in_memory()
        self._connection.backup(copy)
        self._close_connection()
        self._connection, self.is_in_memory = copy, True

    def execute(self, statement: str, parameters: Sequence[object] = ()) -> list[Any]:
        """Run one statement and return its rows. Outside a transaction it commits without an fsync."""
        with self._translate_errors():
            previous_count = self._connection.total_changes
            rows = self._connection.execute(statement, parameters).fetchall()
            self._log_write(statement, [parameters], previous_count)
            return rows

    def execute_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        if parameter_rows := list(rows):
            with self.transaction(), self._translate_errors():
                previous_count = self._connection.total_changes
                self._connection.executemany(statement, parameter_rows)
                self._log_write(statement, parameter_rows, previous_count)

    def execute_in_slices(self, statement: str, rows: Iterable[Sequence[object]]) -> Job[None]:
        """Like `execute_many`, in many transactions."""
        batches = batched(rows, _ROWS_PER_TRANSACTION, strict=False)
        return run_in_slices(partial(self.execute_many, statement), batches)

    @contextmanager
    def transaction(self, *, durable: bool = False) -> Iterator[None]:
        """Commit on success, or roll back. A nested call joins the outer transaction.

        Every commit survives a process crash. A `durable` commit also survives a power failure: at once, or
        as `defer_fsyncs` describes.
        """
        if self._connection.in_transaction:
            yield
            return
        if durable and not self.allows_volatile_commits:
            self._ensure_on_disk()
        connection = self._connection
        should_sync = durable and (self.allows_volatile_commits or not self._deferral.defer_fsync())
        with self._translate_errors():
            if should_sync:
                connection.execute("PRAGMA synchronous = FULL")
            try:
                with connection:
                    connection.execute("BEGIN IMMEDIATE")
                    yield
            finally:
                if should_sync:
                    connection.execute("PRAGMA synchronous = NORMAL")

    def defer_fsyncs[Result](self, job: Job[Result]) -> Job[Result]:
        """Run `job`, and leave the fsyncs of its commits to a worker thread.

        A durable commit is on the disk before `job` resumes from a future, and before its result is returned.
        """
        return self._deferral.run_job(job)

    def sync_commits(self) -> Job[None]:
        """Call before a job deletes the source of its commits. Raises if any deferred fsync has failed."""
        yield from self._sync_wal(is_required=True)
        if self._deferral.last_error:
            raise self._deferral.last_error

    def _sync_wal(self, is_required: bool) -> Job[bool]:
        """Make all commits durable if that `is_required` or a checkpoint is due. Return whether it did."""
        self._ensure_on_disk()
        is_synced = False
        # The log restarts only after a checkpoint during which no request committed.
        for _ in range(_MAX_CHECKPOINT_COUNT):
            with self._translate_errors():
                should_checkpoint = is_checkpoint_due(self._connection)
            if not (should_checkpoint or (is_required and not is_synced)):
                break
            try:
                yield from self._wal_worker.sync_wal(should_checkpoint=should_checkpoint)
            except OSError as error:
                raise self._create_storage_error(error) from error
            is_synced = True
        return is_synced

    def get_meta(self, key: str) -> Any:
        rows = self.execute("SELECT value FROM meta WHERE key = ?", (key,))
        return rows[0][0] if rows else None

    def set_meta(self, key: str, value: object) -> None:
        self.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", (key, value))

    def rebuild_pages(self) -> Job[bool]:
        """Remove the copies of rows that rebalancing leaves in a page's gap, which `secure_delete` misses.

        `VACUUM` blocks writes, so it runs on a copy, which then replaces the file. Run one call at a time.
        Returns false if it had to rebuild in place, which leaves the old rows in the write-ahead log.
        """
        self._discard_rebuilt_copy()  # of a job that was abandoned at exit
        self._ensure_on_disk()
        try:
            yield from self._replace_with_rebuilt_copy()
        except (sqlite3.Error, OSError) as error:
            logger.warning("Rebuilding state.db in place, since a copy cannot replace it: %s", error)
            self._discard_rebuilt_copy()
            self.execute("VACUUM")
            return False
        return True

    def _replace_with_rebuilt_copy(self) -> Job[None]:
        connection, path = self._connection, self.path.resolve()
        # Only another connection's commit changes it.
        data_version = connection.execute("PRAGMA data_version").fetchone()
        self._rebuilt_copy = copy = RebuiltCopy(path)
        self._logged_writes = []

        def pop_writes() -> list[LoggedWrite]:
            if self._logged_writes is None or self._connection is not connection:
                raise sqlite3.OperationalError("a write failed during the rebuild")
            writes, self._logged_writes = self._logged_writes, []
            return writes

        yield from run_on_executor(self._rebuilder, copy.build_file)
        yield from self._wal_worker.sync_wal(should_checkpoint=True)
        for _ in range(_REPLAY_ROUND_COUNT):
            if writes := pop_writes():
                yield from run_on_executor(self._rebuilder, partial(copy.replay_writes, writes))
        if writes := pop_writes():
            copy.replay_writes(writes)
        if connection.execute("PRAGMA data_version").fetchone() != data_version or not self._is_on_disk():
            raise sqlite3.OperationalError("another program changed the database")
        self._wal_worker.wait_until_idle()
        # This deletes the write-ahead log. It fails if another program has the database open.
        if connection.execute("PRAGMA journal_mode = DELETE").fetchone() != ("delete",):
            raise sqlite3.OperationalError("the database is in use")
        connection.close()
        try:
            copy.replace_source()
        finally:
            self._logged_writes = None
            self._connect_database()
            self._apply_pragmas()
            check_schema_version(self._connection, self.path)  # the first read creates the write-ahead log
            self._inodes = self._read_inodes()
        # The first write to a new log needs an fsync, which would wait while `close` frees the old file.
        (version,) = self._connection.execute("PRAGMA user_version").fetchone()
        self._connection.execute(f"PRAGMA user_version = {version}")
        yield from run_on_executor(self._rebuilder, copy.close)
        self._rebuilt_copy = None

    def _log_write(self, statement: str, rows: Sequence[Sequence[object]], previous_count: int) -> None:
        if self._logged_writes is not None and (count := self._connection.total_changes - previous_count):
            self._logged_writes.append(LoggedWrite(statement, rows, count))

    def _discard_rebuilt_copy(self) -> None:
        copy, self._rebuilt_copy, self._logged_writes = self._rebuilt_copy, None, None
        if copy:
            self._rebuilder.submit(copy.close).result()

    def truncate_wal(self) -> bool:
        """Remove deleted text from the write-ahead log.

        Returns false if another program's open transaction prevents it.
        """
        self._ensure_on_disk()
        self._wal_worker.wait_until_idle()
        ((is_busy, *_),) = self.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return not is_busy

    def reset_database(self) -> None:
        """Rename the database to `corrupt_copy_path`, and create an empty one."""
        self.corrupt_copy_path = find_unused_corrupt_path(self.path, self._clock())
        self._close_connection()
        self._delete_wal_files()
        self.path.replace(self.corrupt_copy_path)
        logger.warning("Renamed the corrupt state.db to %s", self.corrupt_copy_path.name)
        self._connect_database()
        self._prepare_database()
        self.on_reset.notify()

    def close(self) -> None:
        self._discard_rebuilt_copy()
        self._close_connection()

    def _close_connection(self) -> None:
        self._wal_worker.wait_until_idle()
        self._connection.close()

    def _open_file(self) -> None:
        self._connect_database()
        try:
            self._prepare_or_reset_database()
        except BaseException:
            self.close()
            raise

    def _load_file_into_memory(self) -> None:
        """Read the file without writing a byte, and migrate the copy."""
        self._connection, self.is_in_memory = _connect_in_memory(), True
        if self.path.exists():
            wal_signature = read_file_signature(get_wal_path(self.path))
            # `immutable` ignores the write-ahead log. With an exclusive lock, its index needs no file.
            query = "" if wal_signature and wal_signature.size else "?immutable=1"
            with closing(sqlite3.connect(self.path.absolute().as_uri() + query, uri=True)) as source:
                source.execute("PRAGMA locking_mode = EXCLUSIVE")
                check_schema_version(source, self.path)
                source.backup(self._connection)
        apply_migrations(self._connection, None)

    def _is_on_disk(self) -> bool:
        return not self.is_in_memory and self._read_inodes() == self._inodes

    def _ensure_on_disk(self) -> None:
        if self._is_on_disk():
            return
        if not self.is_in_memory:
            logger.warning("state.db was deleted or replaced while open; writing it again")
            self._move_into_memory()
            self._delete_wal_files()
        copy, self.is_in_memory = self._connection, False
        try:
            self._open_file()
            self._connection.execute("PRAGMA synchronous = FULL")
            # Without the callback, `backup` would wait indefinitely for another program's write lock.
            copy.backup(self._connection, progress=_raise_if_locked)
        except (sqlite3.Error, OSError, MoonkeepError) as error:
            if self._connection is not copy:
                self._connection.close()
            self._connection, self.is_in_memory = copy, True
            raise self._create_storage_error(error) from error
        copy.close()
        self._inodes = self._read_inodes()

    def _read_inodes(self) -> list[int | None]:
        signatures = map(read_file_signature, (self.path, get_wal_path(self.path)))
        return [signature.inode if signature else None for signature in signatures]

    def _delete_wal_files(self) -> None:
        for path in list_wal_files(self.path):
            path.unlink(missing_ok=True)

    def _connect_database(self) -> None:
        if not self.path.exists():
            self.path.touch(0o600)
        self._connection = sqlite3.connect(self.path, isolation_level=None, timeout=0.1)

    def _prepare_or_reset_database(self) -> None:
        try:
            self._prepare_database()
        except sqlite3.Error as error:
            if not _is_corruption_error(error):
                raise
            logger.warning("Could not open state.db: %s", error)
            self.reset_database()

    def _apply_pragmas(self) -> None:
        for pragma in _PRAGMAS:
            self._connection.execute(f"PRAGMA {pragma}")

    def _prepare_database(self) -> None:
        check_schema_version(self._connection, self.path)
        self._apply_pragmas()
        if self._connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise _IntegrityCheckError("the integrity check failed")
        apply_migrations(self._connection, self.path)
        self._inodes = self._read_inodes()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        is_outermost = not self._connection.in_transaction
        try:
            yield
        except BaseException as error:
            self._logged_writes = None  # some of them may be rolled back
            if not (is_outermost and isinstance(error, sqlite3.DatabaseError)):
                raise
            if _is_corruption_error(error):
                self.reset_database()
                raise StorageError(tr("state.db was damaged and has been replaced. Try again.")) from error
            if isinstance(error, sqlite3.OperationalError):
                raise self._create_storage_error(error) from error
            raise

    def _create_storage_error(self, error: Exception) -> StorageError:
        return StorageError(
            tr(
                "Cannot write in {directory}: {cause}. Check its free space and permissions.",
                directory=self.path.parent,
                cause=error,
            )
        )


def _connect_in_memory() -> sqlite3.Connection:
    connection = sqlite3.connect(":memory:", isolation_level=None)
    connection.execute("PRAGMA secure_delete = ON")  # its free pages are copied to the file too
    return connection


def _raise_if_locked(status: int, *_: int) -> None:
    if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
        raise sqlite3.OperationalError("database is locked")


def _is_corruption_error(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith(_CORRUPTION_ERRORS)
