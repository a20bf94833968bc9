"""A copy of state.db with rebuilt pages, made on a worker thread while the original stays in use."""

import os
import sqlite3
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from moonkeep.common.atomic_file import create_temporary_path, replace_file


class LoggedWrite(NamedTuple):
    statement: str
    parameter_rows: Sequence[Sequence[object]]
    changed_row_count: int


class RebuiltCopy:
    """Use it from one thread at a time. Its methods raise `sqlite3.Error` or `OSError`."""

    def __init__(self, source_path: Path) -> None:
        """Start the read transaction that fixes the state which `build_file` copies."""
        self.path = create_temporary_path(source_path)
        self._source_path, self._descriptors = source_path, ExitStack()
        self._source = sqlite3.connect(source_path, isolation_level=None, check_same_thread=False)
        try:
            self._source.executescript("BEGIN; SELECT count(*) FROM sqlite_schema")
        except sqlite3.Error:
            self._source.close()
            raise

    def build_file(self) -> None:
        self.path.touch(0o600)
        with closing(self._source), closing(self._connect_file()) as connection:
            self._source.backup(connection)
        with closing(self._connect_file()) as connection:
            # It keeps the rowids of tables that have an index or an integer key, which later writes rely on.
            connection.execute("VACUUM")

    def replay_writes(self, writes: Sequence[LoggedWrite]) -> None:
        """Durably apply `writes`, which the original has committed since the previous call."""
        with closing(self._connect_file()) as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            for statement, parameter_rows, changed_row_count in writes:
                expected_count = connection.total_changes + changed_row_count
                for parameters in parameter_rows:
                    connection.execute(statement, parameters).fetchall()
                if connection.total_changes != expected_count:
                    raise sqlite3.IntegrityError("a replayed statement changed a different number of rows")

    def replace_source(self) -> None:
        if sys.platform == "linux":
            # Leaves the slow freeing of the old file to `close`. Closing this descriptor releases no lock.
            self._descriptors.callback(os.close, os.open(self._source_path, os.O_PATH))
        replace_file(self.path, self._source_path)

    def close(self) -> None:
        """Delete the copy, unless it has been renamed."""
        self._source.close()
        self._descriptors.close()
        self.path.unlink(missing_ok=True)

    def _connect_file(self) -> sqlite3.Connection:
        connection = sqlite3.connect(f"{self.path.as_uri()}?mode=rw", uri=True, isolation_level=None)
        # A copy that was interrupted is never used, so it needs no journal.
        for pragma in ("journal_mode = OFF", "synchronous = FULL", "fullfsync = ON", "secure_delete = ON"):
            connection.execute(f"PRAGMA {pragma}")
        return connection
