"""Counters of what agents received."""

from typing import Annotated, TypedDict

from msgspec import Meta

from moonkeep.api.request import Count, Request


class DailyUsageRecord(TypedDict):
    """`counts` has `turns`, `recalls`, `guards_held`, `accepted_suggestions` and injected `characters`."""

    day: str
    agent: str
    counts: dict[str, int]


class UsageReport(TypedDict):
    items: list[DailyUsageRecord]


class GetUsage(Request[UsageReport]):
    """List each agent's counters for each of the last `days` local days on which it was active."""

    method = "usage.days"
    days: Annotated[int, Meta(ge=1, le=36500)] = 7


class MemoryUsageRecord(TypedDict):
    """`causes` splits `count` into `prompt`, `command`, `read`, `edit`, `error`, `guard`, `snapshot` and
    `correction`.
    """

    id: str
    count: int
    last_at: str
    causes: dict[str, int]


class MemoryUsageList(TypedDict):
    items: list[MemoryUsageRecord]


class GetMemoryUsage(Request[MemoryUsageList]):
    """List how often memories, or only `id`, were injected, most often first. Unused ones are omitted."""

    method = "usage.memories"
    id: str | None = None
    limit: Count = 50
