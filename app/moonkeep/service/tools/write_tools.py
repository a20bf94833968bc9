"""The handlers of the tools that write. Each returns the text for the model; secrets are already masked."""

import copy
from functools import reduce

from moonkeep.common.errors import ConflictError, ValidationError
from moonkeep.common.i18n import tr
from moonkeep.core.changes import Change, get_changed_fields, revise_memory, supersede_memory
from moonkeep.core.duplicates import canonicalize_text, is_duplicate
from moonkeep.core.injection import find_quoted_ids, format_entry, strip_injections
from moonkeep.core.memory import CONVERSATION_ORIGIN_PREFIX, GLOBAL_WORKSPACE_ID, Memory
from moonkeep.core.memory_filter import MemoryFilter
from moonkeep.core.recall_fields import merge_items
from moonkeep.core.records import UNSET_TIMESTAMP, filter_project_labels
from moonkeep.core.scope import widen_scope
from moonkeep.core.workspace import Workspace
from moonkeep.prompts.tool_arguments import (
    LAYER_BY_KIND,
    ForgetArguments,
    IdArguments,
    SaveArguments,
    SuggestArguments,
    UpdateArguments,
)
from moonkeep.service.conversations.repository import AUTHORED, INJECTED, DeliveryState
from moonkeep.service.memories.erasure import Erasure
from moonkeep.service.memories.save_batch import SaveBatch
from moonkeep.service.runtime.scheduler import Job
from moonkeep.service.state.workspace_resolver import GLOBAL_WORKSPACE
from moonkeep.service.tasks.suggestion_writer import SuggestionWriter
from moonkeep.service.tools.call import ToolCall
from moonkeep.service.tools.read_tools import format_details
from moonkeep.storage.undo import restore_memory

_MAX_SIMILAR_MEMORIES = 3
_MAX_ECHO_CHARS = 300


def save_memory(call: ToolCall, arguments: SaveArguments) -> str:
    superseded = [call.find_memory(memory_id) for memory_id in arguments.supersedes]
    memory, workspace = _build_draft(call, arguments)
    if not memory.content:
        return tr("That text came from memory, so nothing was added.")
    memory = copy.replace(
        memory,
        title=arguments.title,
        goal=arguments.goal,
        corrected=arguments.corrected,
    )
    workspace = _select_successor_workspace(call, workspace, superseded)
    # A correction may differ from the superseded text only in a full stop, and is then no duplicate.
    corrected_ids = {predecessor.id for predecessor in superseded if predecessor.content != memory.content}
    change, is_move_requested = _plan_save(
        call,
        copy.replace(memory, workspace=workspace.id),
        workspace,
        corrected_ids,
        is_explicit=bool(arguments.workspace or superseded),
    )
    stored, now = change.after, call.context.clock()
    archive_changes = [
        supersede_memory(predecessor, stored.id, now)
        for predecessor in superseded
        if predecessor.id != stored.id
    ]
    # A task's writer takes the whole call. Otherwise the part that needs no approval takes effect at once.
    proposed_changes = [] if call.writer else list(filter(call.needs_approval, archive_changes))
    archive_changes = [archive for archive in archive_changes if archive not in proposed_changes]
    if reply := call.commit_changes([change, *archive_changes], "add", arguments.reason):
        return reply
    call.focus_project(arguments.project)
    if change.before is None:
        headline = tr("Saved.")
    elif change.before is stored:
        headline = tr("That text is already in memory, so nothing was added.")
    else:
        headline = tr("Already stored, and now reinforced.")
    lines = [headline, format_entry(stored, _MAX_ECHO_CHARS), format_details(call, stored)]
    if is_move_requested or proposed_changes:
        saved = call.context.store.memories[stored.id]
        requested = copy.replace(saved, workspace=workspace.id) if is_move_requested else saved
        widened = reduce(widen_scope, (archive.after for archive in proposed_changes), requested)
        move = revise_memory(saved, now, **get_changed_fields(saved, widened))
        lines.append(call.request_approval([move, *proposed_changes], arguments.reason))
    if set(arguments.guards) - set(stored.guards):
        saved = call.context.store.memories[stored.id]
        guard_change = revise_memory(saved, now, guards=merge_items(saved.guards, arguments.guards))
        lines.append(call.request_approval([guard_change], arguments.reason))
    if archive_changes:
        lines.append(
            tr(
                "Archived as replaced: {ids}",
                ids=", ".join(archived_change.after.id for archived_change in archive_changes),
            )
        )
    if similar := call.context.recall.find_lexical_neighbors(
        stored, MemoryFilter(workspaces=call.visible_workspace_ids), _MAX_SIMILAR_MEMORIES
    ):
        lines.append(tr("Similar memories. If the new one replaces any, archive it with memory_update:"))
        lines += [format_entry(hit.memory, _MAX_ECHO_CHARS) for hit in similar]
    return "\n".join(lines)


def suggest_memory(call: ToolCall, arguments: SuggestArguments) -> str:
    memory, workspace = _build_draft(call, arguments)
    if not memory.content:
        return tr("That text came from memory, so nothing was added.")
    labels = {label.casefold() for label in memory.projects}
    for duplicate in _find_exact_duplicates(call, memory):
        if not duplicate.projects or labels <= {label.casefold() for label in duplicate.projects}:
            return tr("Already stored as [{id}], so nothing was added.", id=duplicate.id)
    call.context.workspaces.register_workspace(workspace)
    now = call.context.clock()
    suggestion = copy.replace(memory, guards=arguments.guards, created_at=now, updated_at=now)
    if isinstance(call.writer, SuggestionWriter):
        return call.writer.add_suggestion(suggestion, arguments.reason)
    if (item := call.inbox.suggest_memory(suggestion, arguments.reason)) and item.count == 1:
        return tr("Suggested as {id}. The user will decide; go on without waiting.", id=item.id)
    return tr("The user has already been asked about this. Do not suggest it again.")


def update_memory(call: ToolCall, arguments: UpdateArguments) -> str:
    memory = call.find_memory(arguments.id)
    if memory.state == "trashed":
        raise ConflictError(tr("[{id}] is in the trash. Use memory_restore first.", id=memory.id))
    fields = {
        "content": arguments.content or None,
        "state": arguments.status,
        "importance": arguments.importance,
        "keywords": arguments.keywords or None,
        "projects": None if arguments.project is None else filter_project_labels(arguments.project),
        "layer": arguments.level,
        "subcategory": arguments.subcategory,
        "title": arguments.title,
        "goal": arguments.goal,
        "triggers": arguments.triggers,
        "applies_to": arguments.applies_to,
        "guards": arguments.guards,
        "origin": arguments.origin,
    }
    change = revise_memory(
        memory, call.context.clock(), **{name: value for name, value in fields.items() if value is not None}
    )
    call.focus_project(arguments.project or ())
    if change.after == memory:
        return tr("[{id}] is unchanged.", id=memory.id)
    success_reply = "\n".join(
        [tr("Updated."), format_entry(change.after, _MAX_ECHO_CHARS), format_details(call, change.after)]
    )
    return call.commit_changes([change], "edit", arguments.reason) or success_reply


def forget_memory(call: ToolCall, arguments: ForgetArguments, erasure: Erasure) -> str | Job[str]:
    memory = call.find_memory(arguments.id)
    # An insertion of `memory` needs approval exactly when its deletion does, even if it is already trashed.
    is_erasable = not (call.writer or call.needs_approval(Change(None, memory)))
    if is_erasable and call.context.settings.current.agents.deletion == "erase":
        return _erase_memory(call, memory, erasure)
    change = revise_memory(memory, call.context.clock(), state="trashed")
    success_reply = tr("[{id}] is in the trash. memory_restore brings it back.", id=memory.id)
    return call.commit_changes([change], "forget", arguments.reason) or success_reply


def restore_from_trash(call: ToolCall, arguments: IdArguments) -> str:
    change = restore_memory(call.context.store, call.find_memory(arguments.id), call.context.clock())
    if change.after == change.before:
        return tr("[{id}] is unchanged.", id=change.after.id)
    return (
        call.commit_changes([change], "restore")
        or f"{tr('Restored.')}\n{format_entry(change.after, _MAX_ECHO_CHARS)}"
    )


def _select_successor_workspace(call: ToolCall, requested: Workspace, superseded: list[Memory]) -> Workspace:
    """Return the workspace that must not lose one of the `superseded` memories, or else `requested`."""
    workspace_ids = {memory.workspace for memory in superseded} - call.workspace.get_aliases()
    if GLOBAL_WORKSPACE_ID in workspace_ids | {requested.id}:
        return GLOBAL_WORKSPACE
    return call.context.workspaces.resolve_workspace(min(workspace_ids)) if workspace_ids else requested


def _plan_save(
    call: ToolCall, memory: Memory, workspace: Workspace, excluded_ids: set[str], *, is_explicit: bool
) -> tuple[Change, bool]:
    """Return the change that saves `memory`, and whether moving it to `workspace` then needs approval.

    Unless the workspace `is_explicit`, repeating an injected memory of any workspace changes nothing.
    """
    for duplicate in _find_exact_duplicates(call, memory):
        is_recalled = call.get_delivery_flags(duplicate) & INJECTED and (
            not is_explicit or duplicate.workspace == memory.workspace
        )
        is_protected = is_duplicate(duplicate, memory) and call.needs_approval(Change(None, duplicate))
        if duplicate.id not in excluded_ids and (is_recalled or is_protected):
            return Change(duplicate, duplicate), False
    is_direct = bool(call.writer) or call.context.access_policy.is_writable(call.workspace, workspace.id)
    destination = workspace if is_direct else call.workspace
    batch = SaveBatch(call.context, include_locked=False, excluded_ids=excluded_ids)
    change = batch.add_memory(copy.replace(memory, workspace=destination.id))
    call.context.workspaces.register_workspace(destination)
    if change.before and change.before.pinned:
        change = Change(change.before, change.before)
    return change, not is_direct


def _erase_memory(call: ToolCall, memory: Memory, erasure: Erasure) -> Job[str]:
    call.conversations.set_delivery_states(call.conversation.id, {memory.id: DeliveryState(AUTHORED)})
    yield from erasure.erase_memories({memory.id}, call.actor)
    return tr("[{id}] was erased for good.", id=memory.id)


def _build_draft(call: ToolCall, arguments: SuggestArguments) -> tuple[Memory, Workspace]:
    """Return an unsaved memory and its workspace. Its content is empty if it only repeated injected text."""
    if not arguments.content:
        raise ValidationError(tr("The argument content is empty. Pass the text to remember."))
    layer = arguments.level or LAYER_BY_KIND[arguments.kind or "fact"]
    default_workspace = GLOBAL_WORKSPACE if layer in ("soul", "user") else call.workspace
    workspace = call.resolve_workspace(arguments.workspace) if arguments.workspace else default_workspace
    has_injected_text = any(
        memory_id in call.context.store.memories for memory_id in find_quoted_ids(arguments.content)
    )
    memory = Memory(
        id="",
        content=strip_injections(arguments.content) if has_injected_text else arguments.content,
        keywords=arguments.keywords,
        triggers=arguments.triggers,
        applies_to=arguments.applies_to,
        origin=arguments.origin or CONVERSATION_ORIGIN_PREFIX + call.session.conversation_id,
        layer=layer,
        subcategory=arguments.subcategory or "",
        workspace=workspace.id,
        projects=filter_project_labels(arguments.project),
        importance=arguments.importance,
        source=call.actor,
        created_at=UNSET_TIMESTAMP,
        updated_at=UNSET_TIMESTAMP,
    )
    return memory, workspace


def _find_exact_duplicates(call: ToolCall, memory: Memory) -> list[Memory]:
    """Return the active, unlocked memories in scope with the same content and, if it has one, title."""
    workspace_ids = call.workspace.get_visible_ids() | {memory.workspace, GLOBAL_WORKSPACE_ID}
    matches = call.context.memory_index.find_by_content(memory.content)
    return [
        duplicate
        for duplicate in matches
        if duplicate.state == "active"
        and not duplicate.locked
        and duplicate.workspace in workspace_ids
        and canonicalize_text(memory.title) in ("", canonicalize_text(duplicate.title))
    ]
