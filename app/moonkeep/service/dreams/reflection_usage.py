"""The number of reflections and of their tokens on the current day."""

import logging

import msgspec

from moonkeep.common.errors import suppress_storage_error
from moonkeep.core.dreams.schedule import get_day_start
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.state.erasure_registry import ErasedMemories

logger = logging.getLogger(__name__)

_META_KEY = "reflection_usage"


class DailyUsage(msgspec.Struct):
    """The field names are keys in state.db."""

    day: str = ""
    # Only reflections in forks count against `reflection.daily_cap`.
    fork_count: int = 0
    token_count: int = 0


class ReflectionUsage:
    def __init__(self, context: ServiceContext) -> None:
        self._context = context
        stored = context.db.get_meta(_META_KEY)
        self._usage = msgspec.json.decode(stored, type=DailyUsage) if stored else DailyUsage()
        # Why the latest reflection failed. It is not stored, since a provider's error may quote a memory.
        self.last_error = ""
        context.erasure_registry.register_store(self)

    def scrub_erased(self, erased: ErasedMemories) -> None:
        if erased.quotes.has_quote(self.last_error):
            self.last_error = ""

    def get_daily_usage(self) -> DailyUsage:
        day = get_day_start(self._context.clock()).isoformat()
        if self._usage.day != day:
            self._usage = DailyUsage(day)
        return self._usage

    def add_usage(self, *, fork_count: int = 0, token_count: int = 0) -> None:
        usage = self.get_daily_usage()
        usage.fork_count += fork_count
        usage.token_count += token_count
        with suppress_storage_error(logger, "save the usage of reflections"):
            self._context.db.set_meta(_META_KEY, msgspec.json.encode(usage))
        self._context.events.publish({"type": "dream", "run": None})
