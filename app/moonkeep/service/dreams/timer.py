"""The timer of automatic dreams."""

from collections.abc import Callable
from datetime import datetime

from moonkeep.service.state.context import ServiceContext

# Timers do not advance while the machine is suspended, so the wall clock is polled at least this often.
_MAX_POLL_INTERVAL_SECONDS = 60
_MIN_POLL_INTERVAL_SECONDS = 0.05


class DreamTimer:
    """Calls `callback` every `dream.check_minutes` of wall-clock time."""

    def __init__(self, context: ServiceContext, callback: Callable[[], object]) -> None:
        self._context, self._callback = context, callback
        self._last_fired_at: datetime | None = None
        self._generation = 0

    def restart_polling(self) -> None:
        """Schedule the next poll. Polls of earlier generations cannot be cancelled, so they do nothing."""

        def on_timeout() -> None:
            if generation == self._generation:
                self.restart_polling()
                self._run_callback_if_due()

        generation = self._generation = self._generation + 1
        delay_seconds = max(
            min(self._interval_seconds, _MAX_POLL_INTERVAL_SECONDS), _MIN_POLL_INTERVAL_SECONDS
        )
        self._context.scheduler.schedule_callback(delay_seconds, on_timeout)

    @property
    def _interval_seconds(self) -> float:
        return self._context.settings.current.dream.check_minutes * 60

    def _run_callback_if_due(self) -> None:
        now = self._context.clock()
        # `abs`, because the clock may have been set back.
        if (
            not self._last_fired_at
            or abs(now - self._last_fired_at).total_seconds() >= self._interval_seconds
        ):
            self._last_fired_at = now
            self._callback()
