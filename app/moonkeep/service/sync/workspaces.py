"""Translating workspaces between machines. Each machine keeps its own IDs, names and paths."""

import copy
import hashlib

from moonkeep.core.changes import Edit
from moonkeep.core.stamps import get_stamp
from moonkeep.core.workspace import FORMER_ID_PREFIX, GIT_DIR_PREFIX, REMOTE_PREFIX, Workspace
from moonkeep.storage.document import Document
from moonkeep.storage.store import Store


def to_portable_workspace(workspace: Workspace) -> Workspace:
    """Return `workspace` without this machine's paths."""
    fingerprints = sorted(value for value in workspace.fingerprints if not value.startswith(GIT_DIR_PREFIX))
    return Workspace(id=workspace.id, name=workspace.name, fingerprints=tuple(fingerprints))


def map_workspaces(store: Store, document: Document) -> tuple[dict[str, str], list[Edit[Workspace]]]:
    """Return the local ID of each workspace in `document`, and the edits that `store` needs for that."""
    stored = store.workspaces
    # Pairs of IDs under which both machines have one memory, as after importing the same file.
    overlaps = {
        (theirs.workspace, ours.workspace)
        for theirs in document.memories
        if (ours := store.memories.get(theirs.id))
        and get_stamp(ours, "workspace") == get_stamp(theirs, "workspace")
    }
    local = dict(stored)
    targets = {theirs.id: _match_workspace(local, theirs, overlaps) for theirs in document.workspaces}
    edits = [Edit(stored.get(i), local.get(i)) for i in stored | local if stored.get(i) != local.get(i)]
    return targets, edits


def _match_workspace(local: dict[str, Workspace], theirs: Workspace, overlaps: set[tuple[str, str]]) -> str:
    """Return the ID of the workspace in `local` that is `theirs`, which is added if there is none."""
    remotes, their_ids = _get_remotes(theirs), _get_ids(theirs)
    # An ID does not prove identity: after a clone's remote changes, it names a different project there.
    linked = [
        ours
        for ours in local.values()
        if (their_ids & _get_ids(ours) or (ours.name == theirs.name and (theirs.id, ours.id) in overlaps))
        and not (remotes and _get_remotes(ours) and remotes.isdisjoint(_get_remotes(ours)))
    ]
    same_remote = [ours for ours in local.values() if remotes & _get_remotes(ours)]
    if not (linked or same_remote):
        taken_ids = {workspace_id for ours in local.values() for workspace_id in _get_ids(ours)}
        if their_ids & taken_ids:
            digest = hashlib.sha256(repr((theirs.id, sorted(remotes))).encode()).hexdigest()
            fingerprints = tuple(
                value for value in theirs.fingerprints if not value.startswith(FORMER_ID_PREFIX)
            )
            theirs = copy.replace(theirs, id=f"w{digest[:11]}", fingerprints=fingerprints)
        return local.setdefault(theirs.id, to_portable_workspace(theirs)).id
    # Several match if the other machine merged workspaces, or if one gained the remote of another.
    matches = linked if any(ours in same_remote for ours in linked) else same_remote[:1] + linked
    target, *sources = sorted(matches, key=lambda ours: not ours.paths)
    for source in sources:
        del local[source.id]
        target = target.merge_identifiers(source).add_former_id(source.id)
    if not same_remote and their_ids.isdisjoint(_get_ids(target)):  # matched by `overlaps` alone
        target = target.add_former_id(theirs.id)
    if not (target.paths or _get_remotes(target)):
        target = target.merge_identifiers(to_portable_workspace(theirs))
    local[target.id] = target
    return target.id


def _get_remotes(workspace: Workspace) -> set[str]:
    return set(workspace.get_fingerprints(REMOTE_PREFIX))


def _get_ids(workspace: Workspace) -> set[str]:
    return {workspace.id, *workspace.get_fingerprints(FORMER_ID_PREFIX)}
