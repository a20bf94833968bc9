"""Joining two memories into one that has the text, triggers and scope of both."""

import copy
from datetime import datetime

from moonkeep.core.duplicates import reinforce_memory
from moonkeep.core.memory import Memory
from moonkeep.core.scope import widen_scope
from moonkeep.core.statements import is_same_statement, parse_statement


def join_texts(first: str, second: str) -> str:
    """Return the more detailed text if both make the same statement, and otherwise both, a line each."""
    if is_same_statement(first, second):
        return max(first, second, key=lambda text: len(parse_statement(text).words))
    return f"{first}\n{second}"


def join_memories(first: Memory, second: Memory, now: datetime) -> Memory:
    """Return `first`, with its id, extended by `second`."""
    joined = widen_scope(reinforce_memory(first, second, now).after, second)
    return copy.replace(
        joined,
        content=join_texts(first.content, second.content),
        title=first.title or second.title,
        layer=second.layer if first.layer == "fact" else first.layer,
    )
