"""Long operations that run in slices on the service thread."""

from collections.abc import Callable, Generator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any

from moonkeep.common.request_priority import wait_for_requests

# A job yields `None` to let other requests run, or a future to await.
type Job[Result] = Generator[Future[Any] | None, None, Result]


def finish_job[Result](job: Job[Result]) -> Result:
    """Run the rest of `job` without interruption. Its futures must complete on other threads."""
    while True:
        try:
            if future := next(job):
                wait([future])
            wait_for_requests()
        except StopIteration as stop:
            result: Result = stop.value
            return result


def run_on_executor[Result](executor: Executor, function: Callable[[], Result]) -> Job[Result]:
    yield (future := executor.submit(function))
    return future.result()


def run_in_thread[Result](function: Callable[[], Result]) -> Job[Result]:
    """Run `function`, which does blocking I/O, on a new thread. Return its result."""
    executor = ThreadPoolExecutor(1, "job")
    try:
        return (yield from run_on_executor(executor, function))
    finally:
        executor.shutdown(wait=False)


class JobQueue:
    """Runs jobs one after another, in the order in which they start."""

    def __init__(self) -> None:
        self._last_completion: Future[None] | None = None

    @property
    def is_busy(self) -> bool:
        return bool(self._last_completion and not self._last_completion.done())

    def run_exclusively[Result](self, job: Job[Result]) -> Job[Result]:
        previous_completion = self._last_completion if self.is_busy else None
        self._last_completion = completion = Future[None]()
        try:
            if previous_completion:
                yield previous_completion
            return (yield from job)
        finally:
            completion.set_result(None)


class JobSlot:
    """Runs one job at a time in slices, and lets its owner finish that job early."""

    def __init__(self, schedule_callback: Callable[[float, Callable[[], object]], None]) -> None:
        self._schedule_callback = schedule_callback
        self._job: Job[None] | None = None
        self._awaited_future: Future[Any] | None = None

    @property
    def is_busy(self) -> bool:
        return self._job is not None

    def start_job(self, job: Job[None]) -> None:
        """Run the first slice of `job` now, and schedule the rest. The slot must not be busy."""
        self._job, self._awaited_future = job, None
        self._run_slice(job)

    def finish_now(self) -> None:
        job, self._job = self._job, None
        if job:
            finish_job(job)

    def wait_until_idle(self) -> Job[None]:
        """Also works under `finish_job`, which runs no scheduled callback."""
        while job := self._job:
            yield self._awaited_future
            self._run_slice(job, should_reschedule=False)

    def _run_slice(self, job: Job[None], *, should_reschedule: bool = True) -> None:
        if job is not self._job:
            return
        if self._awaited_future is None or self._awaited_future.done():
            self._job = None  # also if `job` raises
            try:
                self._awaited_future = next(job)
            except StopIteration:
                return
            self._job = job
        if should_reschedule:
            resume = partial(self._schedule_callback, 0, partial(self._run_slice, job))
            if self._awaited_future:
                self._awaited_future.add_done_callback(lambda _: resume())
            else:
                resume()
