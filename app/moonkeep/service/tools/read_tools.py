"""The handlers of the read-only tools. Each returns the text for the model."""

import copy
from collections.abc import Iterable
from datetime import timedelta
from itertools import islice

import msgspec

from moonkeep.common.i18n import tr
from moonkeep.core.changes import get_changed_fields
from moonkeep.core.injection import escape_memory_text, format_entry
from moonkeep.core.memory import NO_TRIGGERS, Memory, State
from moonkeep.core.memory_filter import MemoryFilter
from moonkeep.core.records import filter_project_labels
from moonkeep.prompts.tool_arguments import (
    LAYER_BY_KIND,
    FindSimilarArguments,
    IdArguments,
    ProjectArguments,
    SearchArguments,
)
from moonkeep.recall.hits import Hit
from moonkeep.recall.passages import extract_excerpt
from moonkeep.service.conversations.repository import FOUND, INJECTED, SAVED
from moonkeep.service.injection.project_view import build_label_filter, build_project_view, format_label_lines
from moonkeep.service.tools.call import ToolCall

# The top hits are always returned. Lower ones are dropped if the conversation has already seen them.
_UNFILTERED_HIT_COUNT = 5
_EXTRA_HIT_COUNT, _MAX_DATE_FILTERED_HITS = 50, 2000
_MAX_VIEWED_LABELS = 8
_MAX_LISTED_VERSIONS = 10


def search_memories(call: ToolCall, arguments: SearchArguments) -> str:
    call.focus_project(arguments.project)
    memory_filter, context = _build_search_filter(call, arguments), call.context
    hits: Iterable[Hit]
    terms: frozenset[str] = frozenset()
    if arguments.query:
        max_hits = _MAX_DATE_FILTERED_HITS if arguments.days else arguments.limit + _EXTRA_HIT_COUNT
        result = context.recall.run_search(arguments.query, memory_filter, max_hits, context.clock())
        hits, terms = result.hits, result.terms
    else:
        hits = (
            Hit(memory, 0, 0, None, True) for memory in context.memory_index.iter_newest_first(memory_filter)
        )
    if not arguments.status:  # of the done memories, only todos are still useful
        hits = (hit for hit in hits if hit.memory.state == "active" or hit.memory.subcategory == "todo")
    if arguments.days:
        since = context.clock() - timedelta(days=arguments.days)
        hits = (hit for hit in hits if hit.memory.created_at >= since)
    top_or_unseen_hits = (
        hit
        for rank, hit in enumerate(hits)
        if rank < _UNFILTERED_HIT_COUNT
        or not call.get_delivery_flags(hit.memory) & (INJECTED | FOUND | SAVED)
    )
    results = list(islice(top_or_unseen_hits, arguments.limit))
    call.mark_seen(hit.memory for hit in results)
    lines = [
        _format_excerpt(hit.memory, terms, arguments.content_max)
        + (_format_scores(hit) if arguments.explain else "")
        for hit in results
    ]
    # Semantic search always returns its nearest memories, however distant they are.
    if results and not any(hit.is_relevant for hit in results):
        lines.insert(0, tr("Nothing matches closely. The nearest:"))
    return "\n".join(lines) or tr("No memory matches.")


def show_project(call: ToolCall, arguments: ProjectArguments) -> str:
    conversation, memory_index = call.conversation, call.context.memory_index
    call.focus_project([arguments.project] if arguments.project else [])
    label = next(iter(filter_project_labels([arguments.project or conversation.label])), "")
    memory_filter = (
        build_label_filter(call.visible_workspace_ids, label)
        if label
        else conversation.build_memory_filter(call.workspace)
    )
    view = build_project_view(memory_index, memory_filter)
    if label and view.memories and not call.session.subagent:
        other_labels = (other for other in conversation.viewed if other != label)
        conversation.viewed = (*other_labels, label)[-_MAX_VIEWED_LABELS:]
    empty_message = tr("No rules, design notes or todos are stored for this project.")
    return "\n".join(
        [*(view.lines or [empty_message]), *format_label_lines(memory_index, call.visible_workspace_ids)]
    )


def find_similar_memories(call: ToolCall, arguments: FindSimilarArguments) -> str:
    hits = call.context.recall.find_similar(
        call.find_memory(arguments.id), MemoryFilter(workspaces=call.visible_workspace_ids), arguments.limit
    )
    call.mark_seen(hit.memory for hit in hits)
    lines = [
        f"{format_entry(hit.memory, arguments.content_max)} {tr('(similarity {score:.2f})', score=hit.score)}"
        for hit in hits
    ]
    return "\n".join(lines) or tr("No memory is similar.")


def read_memory(call: ToolCall, arguments: IdArguments) -> str:
    memory = call.find_memory(arguments.id)
    call.mark_seen([memory])
    return "\n".join(
        [
            format_entry(memory),
            format_details(call, memory),
            tr("History, newest first:"),
            *_format_history(call, memory),
        ]
    )


def format_details(call: ToolCall, memory: Memory) -> str:
    """Return the metadata of `memory` on one line, without empty fields."""
    workspace = call.context.store.workspaces.get(memory.workspace)
    fields = {
        "workspace": workspace.name if workspace else memory.workspace,
        "status": memory.state,
        "importance": memory.importance,
        "strength": memory.strength,
        "keywords": ", ".join(memory.keywords),
        "project": ", ".join(memory.projects),
        "triggers": memory.triggers != NO_TRIGGERS and msgspec.json.encode(memory.triggers).decode(),
        "guards": ", ".join(memory.guards),
        "origin": memory.origin,
        "pinned": memory.pinned,
        "corrected": memory.corrected,
        "superseded_by": memory.superseded_by,
        "source": memory.source,
        "created": f"{memory.created_at:%Y-%m-%d}",
    }
    return escape_memory_text("; ".join(f"{name}: {value}" for name, value in fields.items() if value))


def _format_history(call: ToolCall, memory: Memory) -> list[str]:
    """List which fields changed, never their earlier values: text may have been removed for privacy."""
    versions = [
        version
        for version in call.context.store.log.list_versions(memory.id, _MAX_LISTED_VERSIONS + 1)
        if version.memory
    ]
    lines = []
    for version, previous_version in zip(
        versions[:_MAX_LISTED_VERSIONS], [*versions[1:], None], strict=False
    ):
        assert version.memory
        change_set, before = version.change_set, previous_version and previous_version.memory
        changed_at = change_set.at if change_set else version.memory.updated_at
        action = f"{change_set.action} by {change_set.actor}" if change_set else ""
        line = f"- {changed_at:%Y-%m-%d %H:%M} {action}"
        if before:
            line += f": {', '.join(get_changed_fields(before, version.memory))}"
        lines.append(escape_memory_text(line))
    return lines


def _build_search_filter(call: ToolCall, arguments: SearchArguments) -> MemoryFilter:
    states: set[State] = {status for status in arguments.status if status != "all"} or {"active", "done"}
    if "all" in arguments.status:
        states |= {"active", "done", "archived"}
    layers = {*arguments.level, *([LAYER_BY_KIND[arguments.kind]] if arguments.kind else [])}
    workspace_ids = call.visible_workspace_ids
    if arguments.workspace:
        # The requested workspace may inherit from one that this agent cannot read.
        requested_ids = call.resolve_workspace(arguments.workspace).get_visible_ids()
        workspace_ids = requested_ids & (workspace_ids or requested_ids)
    memory_filter = MemoryFilter(
        workspaces=workspace_ids,
        states=frozenset(states),
        layers=frozenset(layers) or None,
    )
    labels = frozenset(label.casefold() for label in filter_project_labels(arguments.project))
    return copy.replace(memory_filter, projects=labels) if arguments.project else memory_filter


def _format_excerpt(memory: Memory, terms: frozenset[str], max_chars: int) -> str:
    """Format `memory` with the passage that best matches `terms`. A `max_chars` of 0 keeps all of it."""
    content = extract_excerpt(memory.content, terms, max_chars) if max_chars else memory.content
    return format_entry(copy.replace(memory, content=content))


def _format_scores(hit: Hit) -> str:
    semantic_score = "" if hit.cosine is None else f", meaning {hit.cosine:.2f}"
    weights = f"importance {hit.memory.importance}, strength {hit.memory.strength}"
    return f"\n  (score {hit.score:.2f}: keywords {hit.keyword_score:.2f}{semantic_score}, {weights})"
