"""Loops that yield by elapsed time, so that a request waits equally long whatever each item costs."""

import time
from collections.abc import Callable, Collection, Generator, Iterable, Sized

# A request on a new connection waits for about two slices of each running job.
SLICE_SECONDS = 0.005
_RELEASED_ITEM_COUNT = 1000


class SliceTimer:
    """Measures the current slice of a job. The first slice starts with the timer."""

    def __init__(self) -> None:
        self._start_time = time.perf_counter()

    @property
    def is_expired(self) -> bool:
        return time.perf_counter() - self._start_time >= SLICE_SECONDS

    def yield_if_expired(self) -> Generator[None]:
        if self.is_expired:
            yield
            self._start_time = time.perf_counter()


def run_in_slices[Item](function: Callable[[Item], object], items: Iterable[Item]) -> Generator[None]:
    """Call `function` on each of `items`, which other requests must not modify meanwhile.

    There is no yield after the last item of a collection, so nothing overtakes a request for one memory.
    """
    timer, item_count = SliceTimer(), len(items) if isinstance(items, Sized) else None
    for number, item in enumerate(items, 1):
        function(item)
        if timer.is_expired and number != item_count:
            yield from timer.yield_if_expired()


def map_in_slices[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Generator[None, None, list[Result]]:
    results: list[Result] = []
    yield from run_in_slices(lambda item: results.append(function(item)), items)
    return results


def filter_in_slices[Item](
    predicate: Callable[[Item], object], items: Iterable[Item]
) -> Generator[None, None, list[Item]]:
    results: list[Item] = []
    yield from run_in_slices(lambda item: results.append(item) if predicate(item) else None, items)
    return results


def release_in_slices(items: Collection[object]) -> Generator[None]:
    """Empty `items` if it is a list or a set. Freeing 100,000 records at once would take ten slices."""
    timer = SliceTimer()
    while isinstance(items, list | set) and items:
        for _ in range(min(len(items), _RELEASED_ITEM_COUNT)):
            items.pop()
        yield from timer.yield_if_expired()
