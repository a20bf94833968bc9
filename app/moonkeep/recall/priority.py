"""A memory's priority, which orders equally relevant ones. It never decides what is injected."""

from datetime import datetime, timedelta

from moonkeep.core.memory import Memory

_HALF_RECENCY_AGE = timedelta(days=90)


def compute_priority(memory: Memory, now: datetime) -> float:
    """Return the mean of recency, strength and importance, from 0 to 1. Rules have no age decay."""
    age = 0 if memory.layer == "rules" else max((now - memory.updated_at) / _HALF_RECENCY_AGE, 0)
    strength, importance = memory.strength, memory.importance
    return (1 / (1 + age) + strength / (strength + 2) + importance / (importance + 2)) / 3
