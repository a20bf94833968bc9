"""Waits for the disk on a worker thread, for the write-ahead log of state.db."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

from moonkeep.common.atomic_file import sync_file
from moonkeep.common.jobs import Job, run_on_executor
from moonkeep.storage.files import get_wal_path

# Before this version, a checkpoint on a second connection can lose commits: sqlite.org/wal.html#walresetbug
_HAS_SAFE_CHECKPOINTS = sqlite3.sqlite_version_info >= (3, 51, 3)
# At 1,000 pages, SQLite itself runs a checkpoint in the thread that commits.
_MAX_PENDING_PAGES = 700


def is_checkpoint_due(connection: sqlite3.Connection) -> bool:
    if not _HAS_SAFE_CHECKPOINTS:
        return False
    _, page_count, copied_count = connection.execute("PRAGMA wal_checkpoint(NOOP)").fetchone()
    return bool(page_count >= _MAX_PENDING_PAGES and copied_count < page_count)


class WalWorker:
    def __init__(self, database_path: Path) -> None:
        self._path = database_path
        self._executor = ThreadPoolExecutor(1, "state-db-wal")

    def sync_wal(self, *, should_checkpoint: bool) -> Job[None]:
        """Make every earlier commit durable. Raises `OSError`."""

        def sync_and_checkpoint() -> None:
            path = self._path.resolve()
            # SQLite holds no lock on this file, so closing it releases none.
            with get_wal_path(path).open("r+b") as file:
                sync_file(file.fileno())
            if should_checkpoint and _HAS_SAFE_CHECKPOINTS:
                _try_checkpoint(path)

        return run_on_executor(self._executor, sync_and_checkpoint)

    def wait_until_idle(self) -> None:
        """Call before closing, replacing or truncating the files."""
        self._executor.submit(int).result()


def _try_checkpoint(path: Path) -> None:
    """After a failure, the automatic checkpoint does the work."""
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, timeout=0)) as connection,
    ):
        connection.executescript("PRAGMA fullfsync = ON; PRAGMA wal_checkpoint(PASSIVE)")
