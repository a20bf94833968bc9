"""A memory that recall, search or similarity returns, with the reason."""

from typing import NamedTuple

from moonkeep.core.memory import Memory
from moonkeep.recall.steps import Evidence


class Hit(NamedTuple):
    memory: Memory
    # Comparable only within one call. From 0 to 1, except in a search.
    score: float
    keyword_score: float
    cosine: float | None
    # In recall, whether to inject the memory. In a search, whether it matches or is merely the nearest.
    is_relevant: bool
    # The probability that the memory is relevant. Injection starts at 0.5.
    probability: float = 0.0
    evidence: Evidence = Evidence()
