"""The changes that accepting an inbox item makes."""

import copy

from moonkeep.api.methods.inbox import AcceptInboxItem
from moonkeep.common.errors import ConflictError, NotFoundError, ValidationError
from moonkeep.common.i18n import tr
from moonkeep.core.changes import Change, reapply_edit, supersede_memory
from moonkeep.core.duplicates import is_duplicate
from moonkeep.core.limits import validate_memory_limits
from moonkeep.core.memory import Memory
from moonkeep.core.memory_joining import join_memories
from moonkeep.core.recall_fields import parse_guards
from moonkeep.core.records import UNSET_TIMESTAMP, parse_memory, validate_content_length
from moonkeep.core.scope import widen_scope
from moonkeep.service.inbox.items import InboxItem, get_similar_memory
from moonkeep.service.memories.save_batch import SaveBatch
from moonkeep.service.state.context import ServiceContext


def plan_acceptance(context: ServiceContext, item: InboxItem, request: AcceptInboxItem) -> list[Change]:
    if item.memory:
        return _plan_suggestion_changes(context, item, item.memory, request)
    has_edits = any(value is not None for value in (request.content, request.workspace, request.guards))
    if has_edits or request.replace or request.merge:
        raise ValidationError(
            tr("Inbox item {id} is a proposed change and cannot be edited. Accept or reject it.", id=item.id)
        )
    return [_merge_moved_duplicate(context, _rebase_change(context, change)) for change in item.changes]


def _plan_suggestion_changes(
    context: ServiceContext, item: InboxItem, memory: Memory, request: AcceptInboxItem
) -> list[Change]:
    """Return the change that saves `memory`, followed by the one that archives the replaced memory."""
    if request.replace and request.merge:
        raise ValidationError(tr("replace and merge exclude each other. Pass one of them."))
    content = memory.content
    if request.content is not None:
        content = parse_memory({"content": request.content.strip()}).content
    workspace = context.workspaces.resolve_workspace(request.workspace or memory.workspace)
    accepted = copy.replace(
        memory,
        id="",
        created_at=UNSET_TIMESTAMP,
        updated_at=UNSET_TIMESTAMP,
        content=content,
        guards=memory.guards if request.guards is None else parse_guards(request.guards),
        workspace=context.workspaces.register_workspace(workspace),
    )
    if not (target := request.replace or request.merge):
        return [SaveBatch(context).add_memory(accepted)]
    replaced = (
        context.memory_index.find_memory(target)
        if isinstance(target, str)
        else get_similar_memory(item, context.store)
    )
    if replaced is None or (request.merge and replaced.state != "active"):
        raise NotFoundError(
            tr("Inbox item {id} has no active similar memory. Accept it as a new memory.", id=item.id)
        )
    widened = (
        join_memories(replaced, accepted, context.clock())
        if request.merge
        else widen_scope(accepted, replaced)
    )
    if workspace.id != context.workspaces.resolve_workspace(memory.workspace).id:  # the user chose it
        widened = copy.replace(widened, workspace=workspace.id)
    if request.merge:
        validate_content_length(widened.content)
        validate_memory_limits(widened)
        return [Change(replaced, widened)]
    save_change = SaveBatch(context).add_memory(widened)
    if replaced.id == save_change.after.id:
        return [save_change]
    return [save_change, supersede_memory(replaced, save_change.after.id, context.clock())]


def _rebase_change(context: ServiceContext, change: Change) -> Change:
    """Apply a proposed `change` to the memory's current version, or raise `ConflictError`."""
    before = change.before
    if before is None:
        return change
    current = context.store.memories.get(before.id)
    # The proposal depends on the memory's content and state, even if it sets only other fields.
    is_unchanged = current and (current.content, current.state) == (before.content, before.state)
    after = reapply_edit(before, change.after, current) if current and is_unchanged else None
    if after is None:
        raise ConflictError(
            tr("Memory {id} has changed since this was proposed. Reject the proposal.", id=before.id)
        )
    return Change(current, after if after == current else copy.replace(after, updated_at=context.clock()))


def _merge_moved_duplicate(context: ServiceContext, change: Change) -> Change:
    """Archive a memory instead of moving it to a workspace that already has its duplicate."""
    before, after = change
    if before and before.workspace != after.workspace:
        for other in context.memory_index.find_by_content(after.content):
            if other.state == "active" and not other.locked and is_duplicate(other, after):
                return supersede_memory(before, other.id, context.clock())
    return change
