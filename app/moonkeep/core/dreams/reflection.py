"""Decides which turns are followed by a reflection."""

from collections.abc import Sequence
from itertools import groupby


def should_reflect(tool_calls: Sequence[str], min_call_count: int, has_lesson: bool = False) -> bool:
    """Return whether a turn `has_lesson`, or made `min_call_count` consecutive calls of non-memory tools.

    Returns false if the last call was to a memory tool, since the agent has then saved its results.
    """
    groups = [
        (is_memory_group, len(list(calls))) for is_memory_group, calls in groupby(tool_calls, _is_memory_tool)
    ]
    is_long = any(not is_memory_group and length >= min_call_count for is_memory_group, length in groups)
    return (has_lesson or is_long) and not (groups and groups[-1][0])


def _is_memory_tool(name: str) -> bool:
    return name.startswith("memory_")
