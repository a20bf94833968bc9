"""Undoing change sets while preserving later edits."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from moonkeep.common.errors import NotFoundError
from moonkeep.common.i18n import tr
from moonkeep.core.changes import Change, ChangeSet, Edit, get_changed_fields, reapply_edit, revise_memory
from moonkeep.core.memory import Memory
from moonkeep.storage.change_set_writer import ChangeSetWriter
from moonkeep.storage.store import Store
from moonkeep.storage.sync.replicas import SYNC_ACTION

# Changes that the user did not make on this machine. Only an undo that names one reverts it.
_AUTOMATIC_ACTOR, _AUTOMATIC_ACTIONS = "workspace", (SYNC_ACTION, "lock")


@dataclass
class UndoOutcome:
    change_set: int | None
    undone: int
    skipped: int


def undo_change_sets(
    store: Store, change_set_ids: Iterable[int], now: datetime
) -> Generator[None, None, UndoOutcome]:
    """A `Job` that reverts `change_set_ids`, newest revision first, as one new change set."""
    requested_ids = list(change_set_ids)
    revisions = sorted(
        (r for change_set_id in requested_ids for r in store.log.list_revisions(change_set_id)), reverse=True
    )
    if not revisions:
        raise NotFoundError(
            tr(
                "Change {id} is not in the history. Run `moonkeep history` to list the changes.",
                id=", ".join(map(str, requested_ids)),
            )
        )
    writer = ChangeSetWriter(store, action="undo", reason=" ".join(map(str, requested_ids)))
    skipped_count = 0
    for revision in revisions:
        should_delete = _is_repeatable_import(store.log.get_change_set(revision))
        for edits in store.log.iter_edit_pages(revision):
            reverts = [
                _revert_edit(edit, store.memories.get(edit.entity.id), now, should_delete)
                for edit in edits.memories
            ]
            # Creating a workspace is not reverted: other memories may refer to it by now.
            writer.workspace_edits = [
                Edit(edit.after, edit.before)
                for edit in edits.workspaces
                if edit.before and store.workspaces.get(edit.before.id) == edit.after
            ]
            writer.commit_changes([revert for revert in reverts if revert])
            skipped_count += reverts.count(None)
            yield
    if writer.change_set_id is None:  # without a record of the attempt, every later undo would repeat it
        store.commit_marker("undo", writer.reason)
    return UndoOutcome(writer.change_set_id, writer.changed_count, skipped_count)


def find_latest_undoable(store: Store, interrupted_id: int | None) -> ChangeSet | None:
    """Return the newest change set that is neither an undo nor undone, so repeated undos step back.

    `interrupted_id` is a change set whose undo did not finish. It counts as not undone.
    """
    undone_ids: set[int] = set()
    for undo_id, reverted_ids in store.log.list_undone_ids():
        if undo_id not in undone_ids:
            undone_ids.update(reverted_ids)
    for change_set in store.log.list_change_sets():
        is_skipped = (
            change_set.id in undone_ids
            or change_set.action in ("undo", *_AUTOMATIC_ACTIONS)
            or change_set.actor == _AUTOMATIC_ACTOR
        )
        if change_set.id == interrupted_id or (not is_skipped and store.log.has_versions(change_set.id)):
            return change_set
    return None


def restore_memory(store: Store, memory: Memory, now: datetime) -> Change:
    """Return the change that restores `memory` to its last state of `active` or `done`."""
    earlier_states = (
        version.memory.state for version in store.log.list_versions(memory.id) if version.memory
    )
    last_state = next((state for state in earlier_states if state in ("active", "done")), "active")
    return revise_memory(memory, now, state=last_state)


def _is_repeatable_import(change_set: ChangeSet | None) -> bool:
    """Return whether `change_set` imported a file that still exists, and so still has the text."""
    return bool(
        change_set
        and change_set.action == "import"
        and change_set.reason
        and Path(change_set.reason).exists()
    )


def _revert_edit(
    edit: Edit[Memory], current: Memory | None, now: datetime, should_delete: bool
) -> Edit[Memory] | None:
    """Return the edit that reverts `edit` on `current`, or `None` if a later edit conflicts with it."""
    if edit.after is None:
        return None if current else Edit(None, edit.before)
    if current is None:
        return None
    if edit.before:
        restored = reapply_edit(edit.after, edit.before, current)
        return Edit(current, restored) if restored else None
    if get_changed_fields(edit.after, current).keys() - {"workspace", "strength", "locked"}:
        return None
    # Trashed copies of imported records would block a second import.
    return Edit(current, None if should_delete else revise_memory(current, now, state="trashed").after)
