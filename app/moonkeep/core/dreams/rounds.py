"""The three rounds of a dream: the memories that each lists, and its prompt."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from itertools import islice
from typing import Literal

from moonkeep.common.i18n import tr
from moonkeep.core.injection import (
    escape_memory_text,
    format_entry,
    render_injection,
    select_within_budget,
    truncate_text,
)
from moonkeep.core.memory import GLOBAL_WORKSPACE_ID, LAYERS, NO_TRIGGERS, Memory
from moonkeep.core.settings.schema import DreamSettings

type Round = Literal["memories", "topics", "projects"]
ROUNDS: tuple[Round, ...] = ("memories", "topics", "projects")

_MAX_LISTING_CHARS = 24_000
# Bounds the search for entries that fit the rest of the listing.
_MAX_CANDIDATES = 1000
_MAX_KEYWORD_CHARS = 200
_MAX_BACKFILL_ENTRIES, _MIN_BACKFILL_AGE = 20, timedelta(days=1)
_MAX_BACKFILL_PROPOSALS = 3


def is_stable_rule(memory: Memory, frozen_at: datetime, settings: DreamSettings) -> bool:
    """Return whether `memory` is a rule that was unchanged for `rules_review_days` before `frozen_at`."""
    review_period = timedelta(days=settings.rules_review_days)
    return memory.layer == "rules" and bool(review_period) and frozen_at - memory.updated_at > review_period


def is_reviewable(memory: Memory, frozen_at: datetime, settings: DreamSettings) -> bool:
    """Return false for a locked or trashed memory, a stable rule, and one updated after `frozen_at`."""
    return (
        memory.updated_at <= frozen_at
        and not memory.locked
        and memory.state != "trashed"
        and not is_stable_rule(memory, frozen_at, settings)
    )


def select_reviewable_memories(
    memories: Iterable[Memory], frozen_at: datetime, settings: DreamSettings
) -> list[Memory]:
    """Return the `memories` that a dream may review: unarchived first, then newest first."""
    return sorted(
        (memory for memory in memories if is_reviewable(memory, frozen_at, settings)),
        key=lambda memory: (memory.state != "archived", memory.updated_at),
        reverse=True,
    )


def select_round_memories(
    round_name: Round,
    seen_memories: Sequence[Memory],
    iter_project_memories: Callable[[frozenset[str]], Iterable[Memory]],
    max_entries: int,
) -> list[Memory] | None:
    """Return the memories that round `round_name` lists, or `None` if the round should be skipped.

    `seen_memories` are those that the conversation created or saw. `iter_project_memories` returns the
    workspace's project memories that have one of the case-folded labels, where "" stands for no label.
    """
    selected: Iterable[Memory]
    if round_name == "projects":
        relevant_labels = frozenset(
            label.casefold()
            for memory in seen_memories
            if memory.projects or memory.layer == "project"
            for label in memory.projects or [""]
        )
        if not relevant_labels:
            return None
        selected = iter_project_memories(relevant_labels)
    else:
        selected = [
            memory for memory in seen_memories if (memory.layer == "topic") == (round_name == "topics")
        ]
        if round_name == "memories" and not selected:
            return None
    listing = select_within_budget(islice(selected, _MAX_CANDIDATES), _MAX_LISTING_CHARS, max_entries)
    return sorted(listing.memories, key=_get_sort_key)


def needs_backfill_approval(memory: Memory) -> bool:
    return memory.workspace == GLOBAL_WORKSPACE_ID or memory.pinned or bool(memory.guards)


def select_backfill_memories(memories: Iterable[Memory], frozen_at: datetime) -> list[Memory]:
    """Return the first of `memories` that have no triggers and are at least a day old."""
    cutoff = frozen_at - _MIN_BACKFILL_AGE
    candidates = (
        memory for memory in memories if memory.updated_at < cutoff and memory.triggers == NO_TRIGGERS
    )
    first_candidates = list(islice(candidates, _MAX_BACKFILL_ENTRIES))
    # Each of these becomes an inbox item. The rest wait for the next dream.
    shared = list(filter(needs_backfill_approval, first_candidates))
    if len(shared) > _MAX_BACKFILL_PROPOSALS:
        del first_candidates[first_candidates.index(shared[_MAX_BACKFILL_PROPOSALS]) :]
    return select_within_budget(first_candidates, _MAX_LISTING_CHARS).memories


def render_round_prompt(
    instructions: str,
    memories: Sequence[Memory],
    frozen_at: datetime,
    backfill_memories: Sequence[Memory] = (),
) -> str:
    """Return the prompt. `instructions` come last, so that no stored text can follow and override them."""
    lines = [
        f"{format_entry(memory)}\n  {escape_memory_text(_format_details(memory))}" for memory in memories
    ]
    listing = render_injection(
        [
            (tr("Memories to review:"), lines),
            (tr("Older memories without triggers:"), list(map(format_entry, backfill_memories))),
        ]
    ) or tr("There are no stored memories for this round.")
    cutoff_notice = tr("Your knowledge ends at {time} UTC.", time=f"{frozen_at:%Y-%m-%d %H:%M}")
    return "\n\n".join([listing, cutoff_notice, instructions])


def _format_details(memory: Memory) -> str:
    keywords = truncate_text(", ".join(memory.keywords), _MAX_KEYWORD_CHARS)
    details = tr(
        "(importance {importance}; keywords: {keywords})", importance=memory.importance, keywords=keywords
    )
    return f"{details} {tr('(no triggers)')}" if memory.triggers == NO_TRIGGERS else details


def _get_sort_key(memory: Memory) -> tuple[bool, tuple[str, ...], int, datetime]:
    return not memory.projects, memory.projects, LAYERS.index(memory.layer), memory.created_at
