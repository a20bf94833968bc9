"""The project view: a project's rules, design notes by subcategory, and todos, as text for the model."""

import copy
from itertools import islice
from operator import attrgetter

from moonkeep.common.i18n import tr
from moonkeep.core.injection import (
    BudgetedEntries,
    escape_memory_text,
    select_within_budget,
    sort_by_priority,
    truncate_text,
)
from moonkeep.core.memory import SUBCATEGORIES, Memory
from moonkeep.core.memory_filter import MemoryFilter
from moonkeep.service.state.memory_index import MemoryIndex

MAX_VIEW_CHARS = 6000
_MAX_DONE_TODOS = 5
_MAX_CANDIDATES = 2000
_MAX_LABELS = 40
_SECTIONS = ("rules", *SUBCATEGORIES[:-1], "done", "todo")


def build_project_view(
    index: MemoryIndex, memory_filter: MemoryFilter, budget_chars: int = MAX_VIEW_CHARS
) -> BudgetedEntries:
    """Format the memories that match `memory_filter`. The result's `lines` include section headings."""
    active_filter = copy.replace(memory_filter, layers=frozenset({"rules", "project"}))
    done_filter = copy.replace(memory_filter, layers=frozenset({"project"}), states=frozenset({"done"}))
    active = sort_by_priority(islice(index.iter_newest_first(active_filter), _MAX_CANDIDATES))
    # Rules and open todos take the budget first.
    active.sort(key=lambda memory: _get_section(memory) not in ("rules", "todo"))
    all_done_todos = (
        memory for memory in index.iter_newest_first(done_filter) if memory.subcategory == "todo"
    )
    done_todos = list(islice(all_done_todos, _MAX_DONE_TODOS))
    entries = select_within_budget([*active, *done_todos], budget_chars)
    line_by_id = dict(zip(map(attrgetter("id"), entries.memories), entries.lines, strict=True))
    oldest_first = sorted(entries.memories, key=attrgetter("created_at", "id"))
    lines = []
    for section in _SECTIONS:
        if section_lines := [
            line_by_id[memory.id] for memory in oldest_first if _get_section(memory) == section
        ]:
            lines += [f"### {section}", *section_lines]
    if omitted_count := index.count_memories(active_filter) + len(done_todos) - len(entries.memories):
        lines.append(tr("{count} more did not fit; use memory_search.", count=omitted_count))
    return BudgetedEntries(entries.memories, lines)


def build_label_filter(workspace_ids: frozenset[str] | None, label: str) -> MemoryFilter:
    return MemoryFilter(
        workspaces=workspace_ids, projects=frozenset({label.casefold()}), include_unlabeled=False
    )


def format_label_lines(index: MemoryIndex, workspace_ids: frozenset[str] | None) -> list[str]:
    """Return one line that lists the project labels in `workspace_ids`, or no line if there are none."""
    labels = islice(index.count_project_labels(MemoryFilter(workspaces=workspace_ids)), _MAX_LABELS)
    label_list = ", ".join(truncate_text(" ".join(label.split()), 40) for label in labels)
    return [escape_memory_text(tr("Project labels: {labels}", labels=label_list))] if label_list else []


def _get_section(memory: Memory) -> str:
    if memory.layer == "rules":
        return "rules"
    if memory.state == "done":
        return "done"
    return memory.subcategory if memory.subcategory in SUBCATEGORIES else "overview"
