"""The context of one tool call: its session, the workspaces it can access, and the target of its writes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from moonkeep.api.types import Session
from moonkeep.common.errors import ConflictError, ValidationError
from moonkeep.common.i18n import tr
from moonkeep.core.changes import Change
from moonkeep.core.memory import AGENT_SOURCE, GLOBAL_WORKSPACE_ID, Memory
from moonkeep.core.memory_filter import MemoryFilter
from moonkeep.core.records import filter_project_labels
from moonkeep.core.workspace import Workspace
from moonkeep.service.conversations.repository import (
    AUTHORED,
    FOUND,
    SAVED,
    Conversation,
    ConversationRepository,
    DeliveryState,
)
from moonkeep.service.inbox.submissions import Inbox
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.tasks.protocols import ChangeWriter


@dataclass
class ToolCall:
    context: ServiceContext
    conversations: ConversationRepository
    session: Session
    conversation: Conversation
    workspace: Workspace
    writer: ChangeWriter | None
    inbox: Inbox
    # Whether the store locked a memory that this call wrote.
    has_locked_write: bool = False

    @property
    def actor(self) -> str:
        return f"{AGENT_SOURCE}:{self.conversation.agent}" if self.conversation.agent else AGENT_SOURCE

    @cached_property
    def visible_workspace_ids(self) -> frozenset[str] | None:
        """`None` means every workspace."""
        return self.context.access_policy.get_readable_workspace_ids(self.workspace)

    def find_memory(self, id_or_prefix: str) -> Memory:
        """Look up a memory. One that is locked or in an inaccessible workspace is reported as not found."""
        return self.context.memory_index.find_memory(
            id_or_prefix, MemoryFilter(workspaces=self.visible_workspace_ids, states=None)
        )

    def resolve_workspace(self, name: str) -> Workspace:
        if name in (".", self.workspace.id, self.workspace.name):
            return self.workspace
        workspace = self.context.workspaces.resolve_workspace(name)
        if self.visible_workspace_ids is not None and workspace.id not in self.visible_workspace_ids:
            raise ValidationError(
                tr(
                    "Workspace {name} is closed to agents in this workspace. Omit workspace, or pass *.",
                    name=name[:200],
                )
            )
        if reason := self.context.access_policy.get_disabled_reason(workspace):
            raise ConflictError(reason)
        return workspace

    def focus_project(self, project_names: Sequence[str]) -> None:
        """Focus the conversation's recall on a project, if `project_names` holds exactly one label."""
        labels = filter_project_labels(project_names)
        if len(labels) == 1 and not self.session.subagent and not self.writer:
            self.conversation.label = labels[0]

    def get_delivery_flags(self, memory: Memory) -> int:
        """Return how the model received `memory`: 0 for a subagent, which lacks its parent's context."""
        return 0 if self.session.subagent else self._delivery_states.get(memory.id, DeliveryState()).flags

    def mark_seen(self, memories: Iterable[Memory]) -> None:
        if not self.session.subagent:
            self.conversations.mark_delivered(self.conversation.id, memories, FOUND)

    def needs_approval(self, change: Change) -> bool:
        return self.context.access_policy.needs_approval(self.workspace, change)

    def request_approval(self, changes: list[Change], reason: str) -> str:
        """Add `changes` to the inbox as one item, and return the reply for the model."""
        if any(before and before.workspace != after.workspace for before, after in changes):
            is_global = changes[0].after.workspace == GLOBAL_WORKSPACE_ID
            explanation = (
                tr("An agent in {name} wants this to apply everywhere.", name=self.workspace.name)
                if is_global
                else tr(
                    "An agent in {name} wants this to apply in another workspace.", name=self.workspace.name
                )
            )
            subject = (
                tr("It applies in this workspace now. Applying it everywhere needs the user's approval.")
                if is_global
                else tr("It applies in this workspace now. Applying it in another needs the user's approval.")
            )
        elif any(version and version.guards for change in changes for version in change):
            explanation = tr("An agent in {name} wants to set or change a guard.", name=self.workspace.name)
            subject = tr("A guard, or a change to a memory that has one, needs the user's approval.")
        else:
            explanation = tr(
                "An agent in {name} wants to change a pinned or shared memory.", name=self.workspace.name
            )
            subject = tr("Changing a memory that is pinned or applies elsewhere needs the user's approval.")
        try:
            item = self.inbox.propose_changes(changes, f"{explanation} {reason}".strip(), self.actor)
        except ConflictError as error:  # the inbox is full, which must not fail the rest of the call
            return f"{subject} {error}"
        outcome = (
            tr("The request is in the inbox as {id}; go on without waiting.", id=item.id)
            if item
            else tr("The user has already been asked.")
        )
        return f"{subject} {outcome}"

    def commit_changes(self, changes: list[Change], action: str, reason: str = "") -> str | None:
        """Return `None` if `changes` were committed as given, and otherwise the reply for the model."""
        needs_approval = any(map(self.needs_approval, changes))
        if self.writer:
            if reply := self.writer.commit_changes(
                changes, action=action, reason=reason, needs_approval=needs_approval
            ):
                return reply
        elif needs_approval:
            return self.request_approval(changes, reason) + " " + tr("Nothing has changed yet.")
        else:
            self.context.store.commit_changes(changes, actor=self.actor, action=action, reason=reason)
        self.context.workspaces.record_directory(
            self.workspace, (after.id for before, after in changes if before is None)
        )
        written_memories = [self.context.store.memories[change.after.id] for change in changes]
        self.has_locked_write |= any(memory.locked for memory in written_memories)
        if self.session.subagent:  # the parent has not seen the text, so recall may still inject it
            states = {
                memory.id: self._delivery_states.get(memory.id, DeliveryState())
                for memory in written_memories
            }
            self.conversations.set_delivery_states(
                self.conversation.id,
                {
                    memory_id: state._replace(flags=state.flags | AUTHORED)
                    for memory_id, state in states.items()
                },
            )
        else:
            self.conversations.mark_delivered(self.conversation.id, written_memories, SAVED | AUTHORED)
        return None

    @property
    def _delivery_states(self) -> dict[str, DeliveryState]:
        return self.conversations.get_delivery_states(self.conversation.id)
