"""Merging records, deletions and workspaces from another copy of the store."""

from collections.abc import Generator
from copy import replace
from datetime import datetime
from functools import partial
from itertools import batched

from moonkeep.common.slices import filter_in_slices, map_in_slices, run_in_slices
from moonkeep.core.changes import Change, Edit
from moonkeep.core.memory import Memory
from moonkeep.core.merge import KnownVersion, is_conflict_copy, merge_memory
from moonkeep.core.workspace import FORMER_ID_PREFIX, REMOTE_PREFIX, Workspace
from moonkeep.storage.change_set_writer import MAX_DELETION_COUNT, ChangeSetWriter
from moonkeep.storage.document import Document
from moonkeep.storage.store import Store

FILE_ACTOR, SYNC_ACTION = "file", "sync"


def merge_record(
    store: Store, theirs: Memory, now: datetime, *, base: Memory | None = None, is_import: bool = False
) -> list[Change]:
    """Return the changes that merge `theirs` into the stored memory of the same ID. See `merge_memory`."""
    if theirs == store.memories[theirs.id]:
        return []
    actions_and_versions = [
        (version.change_set.action if version.change_set else "", version.memory)
        for version in store.log.list_versions(theirs.id, limit=1 if base else -1)
        if version.memory
    ]
    # An import that was undone may be repeated, so the undo must not count as a newer edit.
    while is_import and len(actions_and_versions) > 2:
        if [action for action, _ in actions_and_versions[:2]] != ["undo", "import"]:
            break
        del actions_and_versions[:2]
    history = [KnownVersion(memory, action == "import") for action, memory in actions_and_versions]
    return [
        change
        for change in merge_memory(theirs, history, now, base)
        if change.before != change.after
        and (change.before or change.after.id not in store.memories)
        and change.after.id not in store.erased_ids
    ]


def merge_deletions(store: Store, document: Document, actor: str) -> Generator[None]:
    """Erase what `document` lists as erased, and remove what it lists as removed."""
    erased_ids = set(document.erased_ids) - store.erased_ids
    if erased_ids:  # this machine may have conflict copies that the other never had
        conflict_copies = yield from filter_in_slices(
            lambda memory: memory.superseded_by in erased_ids and is_conflict_copy(memory),
            list(store.memories.values()),
        )
        erased_ids |= {memory.id for memory in conflict_copies}
    split_items = partial(batched, n=MAX_DELETION_COUNT, strict=False)
    yield from run_in_slices(lambda ids: store.erase_memories(ids, actor), split_items(erased_ids))
    yield from run_in_slices(
        lambda ids: store.merge_removals({i: document.removal_stamps[i] for i in ids}, actor),
        split_items(document.removal_stamps),
    )


def unify_workspaces(store: Store, document: Document) -> Generator[None]:
    """Merge workspaces that are the same repository under different IDs, in `store` and in `document`.

    The smaller ID wins, so both machines converge on the same file.
    """
    document_ids = {workspace.id for workspace in document.workspaces}
    local_only = [workspace for workspace in store.workspaces.values() if workspace.id not in document_ids]
    replacements: dict[str, Workspace] = {}
    by_former_id = {
        workspace_id: workspace
        for workspace in store.workspaces.values()
        for workspace_id in workspace.get_fingerprints(FORMER_ID_PREFIX)
    }
    for theirs in document.workspaces:
        if theirs.id in store.workspaces:
            continue
        if theirs.id in by_former_id:
            replacements[theirs.id] = replacements[by_former_id[theirs.id].id] = by_former_id[theirs.id]
        elif ours := next(
            (
                candidate
                for candidate in local_only
                if set(candidate.get_fingerprints(REMOTE_PREFIX))
                & set(theirs.get_fingerprints(REMOTE_PREFIX))
            ),
            None,
        ):
            winner, loser = sorted((ours, theirs), key=lambda workspace: workspace.id)
            replacements[ours.id] = replacements[theirs.id] = winner.merge_identifiers(loser).add_former_id(
                loser.id
            )
            local_only.remove(ours)
    if replacements:
        unified = {workspace.id: workspace for workspace in replacements.values()}
        edits = [
            Edit(store.workspaces.get(workspace_id), unified.get(workspace_id))
            for workspace_id in replacements
        ]
        former_ids = replacements.keys() - unified.keys()
        writer = ChangeSetWriter(store, actor=FILE_ACTOR, action=SYNC_ACTION, workspace_edits=edits)
        yield from writer.commit_in_slices(
            [Change(memory, _remap_workspace(replacements, memory))]
            if memory and memory.workspace in former_ids
            else []
            for memory in map(store.memories.get, list(store.memories))
        )
        document.workspaces = [
            workspace for workspace in document.workspaces if workspace.id not in replacements
        ]
        document.memories = yield from map_in_slices(
            partial(_remap_workspace, replacements), document.memories
        )


def _remap_workspace(replacements: dict[str, Workspace], memory: Memory) -> Memory:
    workspace = replacements.get(memory.workspace)
    return replace(memory, workspace=workspace.id) if workspace else memory
