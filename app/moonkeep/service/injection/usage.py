"""Counters, without text, of each memory's injections and of what each agent received each day."""

import logging
from collections.abc import Mapping
from datetime import datetime, timedelta

from moonkeep.api.methods.usage import (
    DailyUsageRecord,
    GetMemoryUsage,
    GetUsage,
    MemoryUsageList,
    MemoryUsageRecord,
    UsageReport,
)
from moonkeep.api.serialization import serialize_time
from moonkeep.common.errors import suppress_storage_error
from moonkeep.common.jobs import Job
from moonkeep.core.changes import ChangeSet
from moonkeep.core.memory import AGENT_SOURCE
from moonkeep.service.injection.turns import Injection
from moonkeep.service.runtime.rpc_method import register_rpc_method
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.state.erasure_registry import ErasedMemories
from moonkeep.storage.change_log import Edits

logger = logging.getLogger(__name__)

_DAILY_COUNTERS = ("turns", "recalls", "guards_held", "accepted_suggestions", "characters")


class UsageCounters:
    def __init__(self, context: ServiceContext) -> None:
        self._context, self._db = context, context.db
        context.erasure_registry.register_store(self)
        context.store.on_commit.add(self._count_acceptance)

    def count_injection(self, agent: str, injection: Injection, increment: int = 1) -> None:
        """Count `injection`. An `increment` of -1 reverts that."""
        step, plan, text = injection
        now = serialize_time(self._context.clock())
        rows = [
            (entry.id, step.kind if entry.reason == "relevant" else entry.reason, increment, now)
            for entry in plan.injected.values()
        ]
        with suppress_storage_error(logger, "count an injection"), self._db.transaction():
            self._db.execute_many(
                """INSERT INTO memory_usage VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET
                count = count + excluded.count,
                last_at = iif(excluded.count > 0, excluded.last_at, last_at)""",
                rows,
            )
            counts = {
                "recalls": len(plan.list_ids("relevant", "guard")),
                "guards_held": int(bool(plan.held_guards)),
                "characters": len(text),
            }
            self.add_daily_counts(agent, {name: count * increment for name, count in counts.items()})

    def add_daily_counts(self, agent: str, counts: Mapping[str, int]) -> None:
        day = _format_local_day(self._context.clock())
        with suppress_storage_error(logger, "count usage"):
            self._db.execute_many(
                """INSERT INTO daily_usage VALUES (?, ?, ?, ?)
                ON CONFLICT DO UPDATE SET count = count + excluded.count""",
                [(day, agent, name, count) for name, count in counts.items() if count],
            )

    @register_rpc_method(GetUsage)
    def get_usage(self, request: GetUsage) -> UsageReport:
        first_day = _format_local_day(self._context.clock() - timedelta(days=request.days - 1))
        query = (
            "SELECT day, agent, counter, count FROM daily_usage WHERE day >= ? AND count > 0 ORDER BY 1, 2"
        )
        groups: dict[tuple[str, str], dict[str, int]] = {}
        for day, agent, counter, count in self._db.execute(query, (first_day,)):
            groups.setdefault((day, agent), dict.fromkeys(_DAILY_COUNTERS, 0))[counter] = count
        items: list[DailyUsageRecord] = [
            {"day": day, "agent": agent, "counts": counts} for (day, agent), counts in groups.items()
        ]
        return {"items": items}

    @register_rpc_method(GetMemoryUsage)
    def get_memory_usage(self, request: GetMemoryUsage) -> MemoryUsageList:
        query = "SELECT memory, cause, count, last_at FROM memory_usage WHERE count > 0"
        rows = (
            self._db.execute(
                f"{query} AND memory = ?", (self._context.memory_index.find_memory(request.id).id,)
            )
            if request.id
            else self._db.execute(query)
        )
        records: dict[str, MemoryUsageRecord] = {}
        for memory_id, cause, count, last_at in rows:
            record = records.setdefault(
                memory_id, {"id": memory_id, "count": 0, "last_at": last_at, "causes": {}}
            )
            record["count"] += count
            record["last_at"] = max(record["last_at"], last_at)
            record["causes"][cause] = count
        return {"items": sorted(records.values(), key=lambda record: -record["count"])[: request.limit]}

    def count_by_memory(self) -> dict[str, int]:
        """Return the number of injections by memory id, highest first. Unused memories are omitted."""
        query = "SELECT memory, sum(count) FROM memory_usage WHERE count > 0 GROUP BY 1 ORDER BY 2 DESC, 1"
        return dict(self._db.execute(query))

    def scrub_erased(self, erased: ErasedMemories) -> Job[None]:
        return self._db.execute_in_slices("DELETE FROM memory_usage WHERE memory = ?", zip(erased.ids))

    def _count_acceptance(self, change_set: ChangeSet, edits: Edits) -> None:
        if change_set.action == "accept" and edits.memories:
            writer, _, agent = edits.memories[0].entity.source.partition(":")
            self.add_daily_counts(agent if writer == AGENT_SOURCE else "", {"accepted_suggestions": 1})


def _format_local_day(time: datetime) -> str:
    return time.astimezone().date().isoformat()
