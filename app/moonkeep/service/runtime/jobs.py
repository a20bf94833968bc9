"""Running a long operation in steps, interleaved with other requests."""

from concurrent.futures import Future

from moonkeep.service.runtime.scheduler import Job, Scheduler


def run_job[Result](job: Job[Result], scheduler: Scheduler) -> Future[Result]:
    """Run the first step of `job` now and schedule the rest. The future completes on the service thread."""
    future: Future[Result] = Future()

    def run_step() -> None:
        try:
            awaited_future = next(job)
        except StopIteration as stop:
            future.set_result(stop.value)
        except Exception as error:
            future.set_exception(error)
        else:
            if awaited_future is None:
                scheduler.schedule_callback(0, run_step)
            else:
                awaited_future.add_done_callback(lambda _: scheduler.schedule_callback(0, run_step))

    run_step()
    return future


def create_timer(scheduler: Scheduler, delay_seconds: float) -> Future[None]:
    """Return a future that completes after `delay_seconds`, for a job to yield."""
    timer = Future[None]()
    scheduler.schedule_callback(delay_seconds, lambda: timer.set_result(None))
    return timer
