"""Keeping a repository in its workspace when it is cloned, moved or given another remote."""

import copy
import logging
from collections.abc import Iterable
from pathlib import Path

from moonkeep.common.errors import suppress_storage_error
from moonkeep.core.changes import Edit
from moonkeep.core.workspace import (
    GIT_DIR_PREFIX,
    REMOTE_PREFIX,
    ROOT_COMMIT_PREFIX,
    LocatedWorkspace,
    Workspace,
    remove_location,
)
from moonkeep.service.runtime.scheduler import Clock
from moonkeep.service.state.clones import CloneRegistry
from moonkeep.service.state.root_commits import RootCommitCache
from moonkeep.service.state.workspace_index import WorkspaceIndex
from moonkeep.service.state.workspace_reconciler import WorkspaceReconciler, read_live_clones, remove_clones
from moonkeep.storage.git_repository import Clone, GitRepository, read_clone
from moonkeep.storage.notices import Notices
from moonkeep.storage.state_db import StateDb
from moonkeep.storage.store import Store

logger = logging.getLogger(__name__)


class RepositoryTracker:
    def __init__(
        self, store: Store, index: WorkspaceIndex, db: StateDb, notices: Notices, clock: Clock
    ) -> None:
        self._store, self._index = store, index
        self._clones, self._root_commits = CloneRegistry(db), RootCommitCache(clock)
        self._reconciler = WorkspaceReconciler(store, clock, notices, self._clones, self._root_commits, index)

    def resolve_repository(self, repository: GitRepository) -> Workspace:
        """Return the workspace of `repository`, updating it after a move, clone or change of remote."""
        root, git_dir = str(repository.root), str(repository.common_dir)
        if stored := self._index.by_fingerprint.get(GIT_DIR_PREFIX + git_dir):
            self._reconciler.reconcile_workspace(stored)
        if stored := self._index.by_fingerprint.get(GIT_DIR_PREFIX + git_dir):
            if stored.get_fingerprints(ROOT_COMMIT_PREFIX):
                return stored
            return self._update_workspace(
                stored, _add_root_commit(stored, self._root_commits.find_root_commit(git_dir))
            )
        clone = read_clone(repository.common_dir) or Clone(None, None)
        fingerprints = (GIT_DIR_PREFIX + git_dir, *([REMOTE_PREFIX + clone.remote] if clone.remote else []))
        candidate = self._index.build_unstored_workspace(root, fingerprints)
        if not self._store.workspaces:
            return candidate
        candidate = _add_root_commit(candidate, self._root_commits.find_root_commit(git_dir))
        if moved := self._follow_move(candidate, git_dir, clone):
            self._reconciler.reconcile_workspace(moved)
            return self._index.by_fingerprint.get(GIT_DIR_PREFIX + git_dir, moved)
        if related := self._find_related_workspace(candidate):
            # Without a remote the match is a move, which leaves no clone at the old path.
            old_git_dirs = (
                set()
                if clone.remote
                else set(related.get_fingerprints(GIT_DIR_PREFIX)) - read_live_clones(related).keys()
            )
            updated = self._update_workspace(
                related, remove_clones(related, old_git_dirs).merge_identifiers(candidate)
            )
            self._clones.save_clones(updated.id, {git_dir: clone})
            return updated
        return candidate

    def store_workspace(self, workspace: Workspace) -> None:
        """Store `workspace` if it is new, and add its root commit if it lacks one."""
        stored = self._store.workspaces.get(workspace.id)
        updated = stored or remove_location(workspace)
        if not updated.get_fingerprints(ROOT_COMMIT_PREFIX):
            for git_dir in read_live_clones(updated):
                updated = _add_root_commit(
                    updated, self._root_commits.find_root_commit(git_dir, force_refresh=True)
                )
        self._commit_workspace(stored, updated)
        if stored is None and isinstance(workspace, LocatedWorkspace):
            self._clones.save_clones(updated.id, read_live_clones(updated))

    def record_directory(self, workspace: Workspace, memory_ids: Iterable[str]) -> None:
        """Record the clone in which new memories were saved, so that they follow it if `workspace` splits."""
        if isinstance(workspace, LocatedWorkspace) and len(workspace.get_fingerprints(GIT_DIR_PREFIX)) > 1:
            self._clones.save_memory_directory(memory_ids, workspace.directory)

    def _follow_move(self, candidate: Workspace, git_dir: str, clone: Clone) -> Workspace | None:
        """If `clone` was recorded at another path and has left it, move it to `git_dir` in its workspace."""
        for workspace_id, old_git_dir in self._clones.find_by_creation_time(clone.created_ns):
            stored, occupant = self._index.find_by_id(workspace_id), read_clone(Path(old_git_dir))
            is_copy = old_git_dir != git_dir and occupant and occupant.created_ns == clone.created_ns
            # An archive may give unrelated repositories one timestamp.
            if (
                stored is None
                or is_copy
                or not (
                    _shares_fingerprint(stored, candidate) or not stored.get_fingerprints(ROOT_COMMIT_PREFIX)
                )
            ):
                continue
            # The clone keeps its index: the first one is the oldest.
            old_fingerprint, new_fingerprint = GIT_DIR_PREFIX + old_git_dir, GIT_DIR_PREFIX + git_dir
            moved = copy.replace(
                remove_clones(stored, [old_git_dir]),
                fingerprints=tuple(
                    new_fingerprint if value == old_fingerprint else value for value in stored.fingerprints
                ),
            ).merge_identifiers(copy.replace(candidate, fingerprints=(new_fingerprint,)))
            self._clones.move_clone(workspace_id, old_git_dir, git_dir)
            return self._update_workspace(stored, moved)
        return None

    def _find_related_workspace(self, candidate: Workspace) -> Workspace | None:
        """Find the workspace of a new clone: by remote, by root commit, or by the path of a `git init`."""
        for workspace in list(self._store.workspaces.values()):
            if _shares_fingerprint(workspace, candidate) and (
                current := self._store.workspaces.get(workspace.id)
            ):
                self._reconciler.reconcile_workspace(current)
        remotes = candidate.get_fingerprints(REMOTE_PREFIX)
        if remotes and (remote_match := self._index.by_fingerprint.get(REMOTE_PREFIX + remotes[0])):
            return remote_match
        for workspace in self._store.workspaces.values():
            # Projects from one template share a root commit, so it counts only if nothing else is known.
            if _shares_fingerprint(workspace, candidate) and not (
                remotes
                or workspace.get_fingerprints(REMOTE_PREFIX)
                or read_live_clones(workspace)
                or any(clone.created_ns for clone in self._clones.get_clones(workspace.id).values())
            ):
                return workspace
        path_match = self._index.by_path.get(candidate.paths[0])
        is_repository = path_match and any(
            map(path_match.get_fingerprints, (REMOTE_PREFIX, ROOT_COMMIT_PREFIX))
        )
        return None if is_repository else path_match

    def _update_workspace(self, before: Workspace, after: Workspace) -> Workspace:
        with suppress_storage_error(logger, "update a workspace"):  # recall must work on a full disk
            self._commit_workspace(before, after)
        return after

    def _commit_workspace(self, before: Workspace | None, after: Workspace) -> None:
        """Commit the edit, and take each path that `after` gained from the workspace that had it."""
        edits = {after.id: Edit(before, after)}
        for path in set(after.paths).difference(before.paths if before else ()):
            owner = self._index.by_path.get(path)
            if owner and owner.id not in edits:
                released = remove_clones(owner, [str(Path(path, ".git"))])
                edits[owner.id] = Edit(owner, released)
        self._store.commit_changes([], action="workspace", workspaces=edits.values())


def _add_root_commit(workspace: Workspace, commit: str | None) -> Workspace:
    return workspace.add_fingerprints([ROOT_COMMIT_PREFIX + commit] if commit else [])


def _shares_fingerprint(first: Workspace, second: Workspace) -> bool:
    return not set(first.fingerprints).isdisjoint(second.fingerprints)
