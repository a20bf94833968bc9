"""A timer that coalesces a burst of requests for the same work."""

from collections.abc import Callable


class DebounceTimer:
    def __init__(
        self,
        schedule_callback: Callable[[float, Callable[[], object]], None],
        callback: Callable[[], object],
        delay_seconds: float,
        max_postponement_count: int,
    ) -> None:
        self._schedule_callback, self._callback = schedule_callback, callback
        self._delay_seconds, self._max_postponement_count = delay_seconds, max_postponement_count
        self.is_active = self._should_postpone = False
        self._postponement_count = 0

    def start_timer(self, delay_seconds: float | None = None, *, postpone: bool = False) -> None:
        """Start the timer unless it is active. `postpone` adds one more delay when it expires."""
        self._should_postpone |= postpone
        if not self.is_active:
            self.is_active = True
            self._schedule_callback(delay_seconds or self._delay_seconds, self._on_timeout)

    def _on_timeout(self) -> None:
        should_postpone = self._should_postpone and self._postponement_count < self._max_postponement_count
        self._postponement_count = self._postponement_count + 1 if should_postpone else 0
        self.is_active = self._should_postpone = False
        if should_postpone:
            self.start_timer()
        else:
            self._callback()
