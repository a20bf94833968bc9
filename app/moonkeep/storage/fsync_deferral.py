"""Lets a job commit many times without making prompts wait for the disk each time."""

from collections.abc import Callable

from moonkeep.common.errors import StorageError
from moonkeep.common.jobs import Job


class FsyncDeferral:
    def __init__(self, sync_commits: Callable[[bool], Job[bool]]) -> None:
        """`sync_commits` receives whether an fsync is required, and returns whether it made one."""
        self._sync_commits = sync_commits
        self._is_active, self._deferred_count = False, 0
        # A later fsync may succeed without having written what the failed one lost.
        self.last_error: StorageError | None = None

    def defer_fsync(self) -> bool:
        """Return whether the running job takes over the fsync of the commit that is starting."""
        self._deferred_count += self._is_active
        return self._is_active

    def run_job[Result](self, job: Job[Result]) -> Job[Result]:
        """The first slice defers nothing, so that a short request needs no other thread."""
        is_first_slice, has_unsynced_commits, sync_error = True, False, None
        while True:
            was_active, previous_count = self._is_active, self._deferred_count
            self._is_active, is_first_slice = not is_first_slice, False
            future, outcome = None, None
            try:
                future = next(job)
            except Exception as error:  # `StopIteration`, if the job has succeeded
                outcome = error
            finally:
                self._is_active = was_active
            has_unsynced_commits |= self._deferred_count != previous_count
            try:
                if has_unsynced_commits and (yield from self._sync_commits(bool(future or outcome))):
                    has_unsynced_commits = False
            except StorageError as error:  # raised at the end, since `job` may be unable to stop here
                self.last_error = sync_error = error
            if outcome:
                break
            yield future
        if not isinstance(outcome, StopIteration):
            raise outcome
        if sync_error:
            raise sync_error
        result: Result = outcome.value
        return result
