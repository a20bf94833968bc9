"""A `Scheduler` without Qt, for a CLI command that opens the store itself."""

import heapq
import itertools
import threading
import time
from collections.abc import Callable


class LocalLoop:
    def __init__(self) -> None:
        # A heap of (due time, sequence number, callback).
        self._queue: list[tuple[float, int, Callable[[], object]]] = []
        self._sequence = itertools.count()
        self._queue_changed = threading.Condition()

    def schedule_callback(self, delay_seconds: float, callback: Callable[[], object]) -> None:
        with self._queue_changed:
            heapq.heappush(self._queue, (time.monotonic() + delay_seconds, next(self._sequence), callback))
            self._queue_changed.notify()

    def run_until(self, is_finished: Callable[[], object]) -> None:
        while not is_finished():
            self._wait_for_callback()()

    def _wait_for_callback(self) -> Callable[[], object]:
        with self._queue_changed:
            while not self._queue or self._queue[0][0] > time.monotonic():
                self._queue_changed.wait(self._queue[0][0] - time.monotonic() if self._queue else None)
            return heapq.heappop(self._queue)[2]
