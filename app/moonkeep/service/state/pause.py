"""The timed pause of injection, tools and dreams."""

import logging
from datetime import datetime, timedelta

from moonkeep.api.methods.service import PauseMemory, PauseResult
from moonkeep.api.serialization import serialize_time
from moonkeep.common.listeners import Listeners
from moonkeep.service.runtime.rpc_method import register_rpc_method
from moonkeep.service.runtime.scheduler import Clock, Scheduler
from moonkeep.storage.state_db import StateDb

logger = logging.getLogger(__name__)

_META_KEY = "paused_until"
# Timers do not advance during system sleep, so one long timer would fire late.
_MAX_CHECK_INTERVAL_SECONDS = 60


class Pause:
    def __init__(self, db: StateDb, clock: Clock, scheduler: Scheduler) -> None:
        self.on_change = Listeners[[]]()
        self._db, self._clock, self._scheduler = db, clock, scheduler
        stored_time = db.get_meta(_META_KEY)
        self._end_time = datetime.fromisoformat(stored_time) if stored_time else None
        self._schedule_expiry_check()

    @property
    def end_time(self) -> datetime | None:
        """The end of the current pause, or `None` if memory is not paused."""
        return self._end_time if self._end_time and self._end_time > self._clock() else None

    @register_rpc_method(PauseMemory)
    def pause_memory(self, request: PauseMemory) -> PauseResult:
        end_time = self._clock() + timedelta(minutes=request.minutes) if request.minutes else None
        self._db.set_meta(_META_KEY, end_time and end_time.isoformat())
        self._end_time = end_time
        logger.info("Pause set to %g minutes", request.minutes)
        self.on_change.notify()
        self._schedule_expiry_check()
        return {"paused_until": self.serialize_end_time()}

    def serialize_end_time(self) -> str | None:
        return serialize_time(end_time) if (end_time := self.end_time) else None

    def _schedule_expiry_check(self) -> None:
        if end_time := self.end_time:
            delay_seconds = min((end_time - self._clock()).total_seconds(), _MAX_CHECK_INTERVAL_SECONDS)
            self._scheduler.schedule_callback(delay_seconds, lambda: self._check_expiry(end_time))

    def _check_expiry(self, expected_end_time: datetime) -> None:
        if expected_end_time != self._end_time:  # a later request replaced this pause
            return
        if self.end_time:
            self._schedule_expiry_check()
        else:
            self.on_change.notify()
