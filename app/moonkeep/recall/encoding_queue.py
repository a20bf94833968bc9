"""The rows that have no vector yet. The service thread adds them, and the indexer thread takes them."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

# Encoding starts this long after the last row was added, so that it does not slow a series of saves.
_DEBOUNCE_SECONDS = 0.05
# A query waits for this many new rows at most, so that a memory is found by meaning as soon as it is saved.
_MAX_AWAITED_ROWS = 32
# Counted from the start of the query's encoding. A slow encoding still leaves the minimum.
_QUERY_TIMEOUT_SECONDS, _MIN_WAIT_SECONDS = 0.05, 0.025


class EncodingQueue:
    def __init__(self, on_empty: Callable[[], None]) -> None:
        self._on_empty = on_empty
        self._condition = threading.Condition()
        self._rows: list[int] = []
        self._is_encoding = self._is_closed = self._has_unawaited_rows = False
        self._is_started = False  # until the indexer has loaded the model
        self._resume_time = 0.0

    def __len__(self) -> int:
        with self._condition:
            return len(self._rows) + self._is_encoding

    @property
    def has_backlog(self) -> bool:
        return len(self) > _MAX_AWAITED_ROWS

    def add_row(self, row: int) -> None:
        with self._condition:
            self._rows.append(row)
            self._has_unawaited_rows, self._resume_time = True, time.monotonic() + _DEBOUNCE_SECONDS
            if len(self._rows) == 1:
                self._condition.notify_all()

    def add_initial_rows(self, rows: Iterable[int]) -> None:
        """Add `rows`, which are older than every other row."""
        with self._condition:
            self._rows[:0] = rows

    def pop_row(self) -> int | None:
        """Mark the previous row as encoded. Block until there is another, or return None once closed.

        Newest first, because recent memories are the most likely to be queried.
        """
        with self._condition:
            self._is_started, self._is_encoding = True, False
            if not self._rows:
                self._condition.notify_all()
                self._on_empty()
            self._condition.wait_for(lambda: self._rows or self._is_closed)
            while not self._is_closed and (delay := self._resume_time - time.monotonic()) > 0:
                self._condition.wait(delay)
            self._is_encoding = not self._is_closed
            return self._rows.pop() if self._is_encoding else None

    @contextmanager
    def await_new_rows(self) -> Iterator[None]:
        """After the block, which encodes a query, wait for the rows that were added since the last call."""
        deadline = time.monotonic() + _QUERY_TIMEOUT_SECONDS
        yield
        with self._condition:
            if self._has_unawaited_rows and not self.has_backlog:
                self._resume_time = 0.0
                self._condition.notify_all()
                self.wait_until_empty(max(deadline - time.monotonic(), _MIN_WAIT_SECONDS))
            self._has_unawaited_rows = False

    def wait_until_empty(self, timeout_seconds: float) -> None:
        with self._condition:
            self._condition.wait_for(
                lambda: self._is_closed or (self._is_started and not len(self)), timeout_seconds
            )

    def close(self) -> None:
        with self._condition:
            self._is_closed = True
            self._condition.notify_all()
