"""Selecting the memories for one step of a turn. Planning records nothing, so `recall.why` reuses it."""

from operator import attrgetter

from moonkeep.common.i18n import tr
from moonkeep.core.injection import (
    escape_memory_text,
    select_within_budget,
)
from moonkeep.core.resume_requests import is_resume_request
from moonkeep.core.workspace import Workspace
from moonkeep.service.conversations.repository import (
    AUTHORED,
    Conversation,
    ConversationRepository,
    DeliveryState,
)
from moonkeep.service.injection.corrections import build_corrections
from moonkeep.service.injection.open_work import OpenWork
from moonkeep.service.injection.path_scope import LocatedStep
from moonkeep.service.injection.plan import InjectionPlan
from moonkeep.service.injection.project_view import (
    MAX_VIEW_CHARS,
    build_label_filter,
    build_project_view,
    format_label_lines,
)
from moonkeep.service.injection.selection import MemorySelector
from moonkeep.service.injection.snapshots import SnapshotCache
from moonkeep.service.injection.turns import Turn
from moonkeep.service.notes.file_context import FileContext
from moonkeep.service.state.context import ServiceContext

_MAX_AUTHORED_ENTRIES = 20


class InjectionPlanner:
    def __init__(
        self,
        context: ServiceContext,
        conversations: ConversationRepository,
        snapshots: SnapshotCache,
        selector: MemorySelector,
        files: FileContext,
    ) -> None:
        self._context, self._conversations = context, conversations
        self._snapshots, self._selector, self._files = snapshots, selector, files
        self._open_work = OpenWork(context.store)

    def get_disabled_reason(self, conversation: Conversation, workspace: Workspace) -> str | None:
        """Return why `conversation` gets no injection, or `None` if injection is enabled."""
        if not self._context.settings.current.recall.enabled:
            return tr("Recall is turned off in the settings.")
        if not conversation.recall:
            return tr("The user has turned recall off in this conversation.")
        return self._context.access_policy.get_disabled_reason(workspace)

    def plan_injection(self, turn: Turn, located: LocatedStep) -> InjectionPlan:
        conversation, step, workspace = turn.recipient, located.step, located.workspace
        cwd = conversation.cwd or located.cwd
        plan = InjectionPlan(self._files.build_loaded_predicate(conversation.agent, cwd, workspace))
        delivery_states = self._conversations.get_delivery_states(conversation.id)
        self._selector.track_paths(turn, located)
        if step.kind == "command":
            self._selector.add_guards(plan, turn, located)
        if conversation.snapshot_due and conversation.subagent:
            self._add_pinned_memories(plan, workspace.get_visible_ids())
        elif conversation.snapshot_due and step.kind == "prompt":
            self._add_snapshot(plan, workspace.get_visible_ids())
        if conversation.compacted and step.kind == "prompt":
            self._add_compacted_memories(plan, conversation, workspace.get_visible_ids(), delivery_states)
        is_resuming = step.kind == "prompt" and is_resume_request(step.text)
        if is_resuming:
            self._open_work.add_full_view(plan, conversation.build_memory_filter(workspace))
        if step.text or step.command:
            self._selector.add_relevant_memories(plan, turn, located, delivery_states)
        # After the recall, which sends a relevant todo or topic whole.
        if conversation.snapshot_due and step.kind == "prompt" and not is_resuming:
            budget_chars = self._context.settings.current.recall.snapshot_chars
            self._open_work.add_brief_view(plan, conversation.build_memory_filter(workspace), budget_chars)
        corrections = build_corrections(
            delivery_states,
            self._context.store.memories,
            self._context.access_policy.get_readable_workspace_ids(workspace),
            plan.injected,
            self._context.settings.current.recall.max_chars,
        )
        plan.add_section(tr("Corrections"), corrections.lines, corrections.memories, "correction")
        plan.reset_states = corrections.reset_states
        self._mark_missing_files(plan, cwd)
        return plan

    def _mark_missing_files(self, plan: InjectionPlan, cwd: str) -> None:
        for memory_id in plan.injected:
            if remark := self._files.format_missing_files(self._context.store.memories[memory_id], cwd):
                # New lists, since a section's lines may belong to the snapshot cache.
                plan.sections = [
                    (
                        heading,
                        [line + remark if line.startswith(f"- [{memory_id}] (") else line for line in lines],
                    )
                    for heading, lines in plan.sections
                ]

    def _add_snapshot(self, plan: InjectionPlan, workspace_ids: frozenset[str]) -> None:
        snapshot = self._snapshots.get_snapshot(workspace_ids, plan.is_loaded)
        lines = snapshot.lines + format_label_lines(self._context.memory_index, workspace_ids)
        plan.add_section(tr("Always applies"), lines, snapshot.memories, "snapshot")

    def _add_pinned_memories(self, plan: InjectionPlan, workspace_ids: frozenset[str]) -> None:
        memories = self._snapshots.get_snapshot(workspace_ids, plan.is_loaded).memories
        budget_chars = self._context.settings.current.recall.snapshot_chars
        entries = select_within_budget(
            (memory for memory in memories if memory.pinned and memory.id not in plan.injected), budget_chars
        )
        plan.add_section(tr("Always applies"), entries.lines, entries.memories, "snapshot")

    def _add_compacted_memories(
        self,
        plan: InjectionPlan,
        conversation: Conversation,
        workspace_ids: frozenset[str],
        delivery_states: dict[str, DeliveryState],
    ) -> None:
        """Add what compaction removed from the context: requested project views and authored memories."""
        for label in conversation.viewed:
            view = build_project_view(
                self._context.memory_index,
                build_label_filter(workspace_ids, label),
                MAX_VIEW_CHARS // len(conversation.viewed),
            )
            heading = escape_memory_text(tr("Project {label}", label=label))
            plan.add_section(heading, view.lines, view.memories, "snapshot")
        memories = self._context.store.memories
        authored = (
            memories[memory_id]
            for memory_id, state in delivery_states.items()
            if state.flags & AUTHORED and memory_id in memories and memory_id not in plan.injected
        )
        visible = (
            memory
            for memory in authored
            if memory.state == "active" and not memory.locked and memory.workspace in workspace_ids
        )
        entries = select_within_budget(
            sorted(visible, key=attrgetter("updated_at"), reverse=True),
            self._context.settings.current.recall.snapshot_chars,
            _MAX_AUTHORED_ENTRIES,
        )
        plan.add_section(
            tr("Saved earlier in this conversation"), entries.lines, entries.memories, "snapshot"
        )
