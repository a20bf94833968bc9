"""The section "Where we left off": the open todos and latest topics of a workspace."""

import heapq
from collections.abc import Iterable
from typing import NamedTuple

from moonkeep.common.i18n import tr
from moonkeep.core.changes import Edit
from moonkeep.core.injection import BudgetedEntries, format_entry
from moonkeep.core.memory import GLOBAL_WORKSPACE_ID, Memory
from moonkeep.core.memory_filter import MemoryFilter, get_facet
from moonkeep.service.injection.plan import InjectionPlan
from moonkeep.storage.store import Store


class _ViewLimits(NamedTuple):
    topic_count: int
    todo_count: int
    done_count: int
    topic_chars: int
    todo_chars: int
    budget_chars: int


_BRIEF_LIMITS = _ViewLimits(1, 5, 0, topic_chars=300, todo_chars=160, budget_chars=1500)
_FULL_LIMITS = _ViewLimits(2, 30, 3, topic_chars=1200, todo_chars=600, budget_chars=6000)


class OpenWork:
    """Indexes todos and topics by workspace, so that no prompt scans the store."""

    def __init__(self, store: Store) -> None:
        self._memories: dict[str, dict[str, Memory]] = {}
        for memory in store.memories.values():
            self._insert_memory(memory)
        store.on_commit.add(lambda _, edits: self._apply_edits(edits.memories))

    def add_brief_view(self, plan: InjectionPlan, memory_filter: MemoryFilter, budget_chars: int) -> None:
        limits = _BRIEF_LIMITS._replace(budget_chars=min(budget_chars, _BRIEF_LIMITS.budget_chars))
        view = self._build_view(plan, memory_filter, limits)
        plan.add_section(tr("Where we left off"), view.lines, view.memories, "snapshot")

    def add_full_view(self, plan: InjectionPlan, memory_filter: MemoryFilter) -> None:
        view = self._build_view(plan, memory_filter, _FULL_LIMITS)
        plan.add_section(tr("Where we left off"), view.lines, view.memories, "relevant")

    def _build_view(
        self, plan: InjectionPlan, memory_filter: MemoryFilter, limits: _ViewLimits
    ) -> BudgetedEntries:
        topics, todos, done_todos = groups = list[Memory](), list[Memory](), list[Memory]()
        for workspace_id in memory_filter.workspaces or ():
            for memory in self._memories.get(workspace_id, {}).values():
                is_in_scope = memory_filter.matches_facet(get_facet(memory)._replace(state="active"))
                if is_in_scope and memory.id not in plan.injected and not plan.is_loaded(memory):
                    open_group = todos if memory.subcategory == "todo" else topics
                    (done_todos if memory.state == "done" else open_group).append(memory)
        view, budget_chars = BudgetedEntries([], []), limits.budget_chars
        max_counts = limits.topic_count, limits.todo_count, limits.done_count
        for group, max_count in zip(groups, max_counts, strict=True):
            max_chars = limits.topic_chars if group is topics else limits.todo_chars
            for memory in heapq.nlargest(max_count, group, key=_get_sort_key):
                line = format_entry(memory, max_chars)
                if len(memory.content) > max_chars:
                    line += " " + tr("(memory_read has the rest)")
                if len(line) < budget_chars:
                    budget_chars -= len(line) + 1
                    view.memories.append(memory)
                    view.lines.append(line)
        listed_count = sum(m.subcategory == "todo" and m.state == "active" for m in view.memories)
        if view.lines and (omitted_count := len(todos) - listed_count):
            view.lines.append(tr("{count} more open todos; use memory_project.", count=omitted_count))
        return view

    def _apply_edits(self, edits: Iterable[Edit[Memory]]) -> None:
        for before, after in edits:
            if before:
                self._memories.get(before.workspace, {}).pop(before.id, None)
            if after:
                self._insert_memory(after)

    def _insert_memory(self, memory: Memory) -> None:
        is_todo = memory.subcategory == "todo" and memory.state in ("active", "done")
        if is_todo or (memory.layer == "topic" and memory.state == "active"):
            self._memories.setdefault(memory.workspace, {})[memory.id] = memory


def _get_sort_key(memory: Memory) -> tuple[object, ...]:
    """Rank the workspace's own memories first, then important open todos, then the most recent."""
    importance = memory.importance if memory.subcategory == "todo" and memory.state == "active" else 0
    return memory.workspace != GLOBAL_WORKSPACE_ID, importance, memory.updated_at, memory.id
