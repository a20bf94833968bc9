"""Lets a request run ahead of the worker threads.

A prompt releases the GIL hundreds of times, in numpy and SQLite, and each time would have to wait for a busy
worker to return it.
"""

import threading
from collections.abc import Iterable, Iterator

# Held by the service thread while it dispatches requests.
request_lock = threading.RLock()
# Bounds each pause, in case the request is waiting for the worker.
_MAX_PAUSE_SECONDS = 0.1


def wait_for_requests() -> None:
    """Block a worker thread while a request is being dispatched. On the service thread, return at once."""
    if request_lock.acquire(timeout=_MAX_PAUSE_SECONDS):
        request_lock.release()


def iter_between_requests[Item](items: Iterable[Item]) -> Iterator[Item]:
    for item in items:
        yield item
        wait_for_requests()
