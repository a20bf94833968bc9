"""Splitting a workspace when its clones turn out to be different projects."""

import copy
import os
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from moonkeep.common.i18n import tr
from moonkeep.core.changes import Edit, revise_memory
from moonkeep.core.memory import Memory
from moonkeep.core.workspace import (
    FORMER_ID_PREFIX,
    GIT_DIR_PREFIX,
    REMOTE_PREFIX,
    ROOT_COMMIT_PREFIX,
    Workspace,
)
from moonkeep.service.runtime.scheduler import Clock
from moonkeep.service.state.clones import CloneRegistry
from moonkeep.service.state.root_commits import RootCommitCache
from moonkeep.service.state.workspace_index import WorkspaceIndex
from moonkeep.storage.git_repository import Clone, find_checkout, read_clone
from moonkeep.storage.notices import Notices
from moonkeep.storage.store import Store


@dataclass(frozen=True)
class WorkspaceReconciler:
    store: Store
    clock: Clock
    notices: Notices
    clones: CloneRegistry
    root_commits: RootCommitCache
    index: WorkspaceIndex

    def reconcile_workspace(self, workspace: Workspace) -> None:
        """Update `workspace` if one of its clones was replaced or changed its remote since it was last seen.

        Clones whose remotes now differ become separate workspaces. Each takes the memories that were saved
        in it, and the oldest keeps the rest.
        """
        recorded, live = self.clones.get_clones(workspace.id), read_live_clones(workspace)
        remotes = workspace.get_fingerprints(REMOTE_PREFIX)
        if live.items() <= recorded.items() and (recorded or len(remotes) < 2):
            return
        replaced = [
            git_dir
            for git_dir, clone in live.items()
            if recorded
            and clone.remote not in remotes
            and self._is_replaced(workspace, git_dir, clone, recorded)
        ]
        if replaced:
            workspace = self._commit_workspace(workspace, remove_clones(workspace, replaced))
            live = {git_dir: clone for git_dir, clone in live.items() if git_dir not in replaced}
        if not (recorded or workspace.get_fingerprints(FORMER_ID_PREFIX)):
            self._split_predecessor(workspace, live)
            workspace = self.store.workspaces[workspace.id]
        self._split_by_remote(workspace, recorded, live)
        if workspace.get_fingerprints(FORMER_ID_PREFIX):  # the user merged memories into it
            return
        for git_dir, clone in live.items():
            if git_dir in recorded and recorded[git_dir].remote not in (None, clone.remote):
                self._return_inherited_memories(git_dir, recorded[git_dir].remote)

    def _return_inherited_memories(self, git_dir: str, former_remote: str | None) -> None:
        """Leave with `former_remote` the memories that the clone `git_dir` had only through that remote."""
        workspace = self.index.by_fingerprint.get(GIT_DIR_PREFIX + git_dir)
        if not workspace or not (memories := self._list_older_memories(workspace)):
            return
        owner = self.index.by_fingerprint.get(f"{REMOTE_PREFIX}{former_remote}")
        roots = workspace.get_fingerprints(ROOT_COMMIT_PREFIX)
        target = owner or self._build_predecessor(workspace, [former_remote], roots)
        self._commit_moves([Edit(owner, target)], [(memory, target.id) for memory in memories])
        self._report_split(target, workspace)

    def _list_older_memories(self, workspace: Workspace) -> list[Memory]:
        """Return the memories that are older than every clone of `workspace`, so were saved in none."""
        clones = read_live_clones(workspace).values()
        creation_times = [clone.created_ns / 1e9 for clone in clones if clone.created_ns]
        if not clones or len(creation_times) < len(workspace.get_fingerprints(GIT_DIR_PREFIX)):
            return []
        # An import keeps the timestamps of its source.
        return [
            memory
            for memory in self._list_memories(workspace)
            if memory.created_at.timestamp() < min(creation_times) and not memory.source.startswith("import")
        ]

    def _build_predecessor(
        self, workspace: Workspace, remotes: Iterable[str | None], roots: Iterable[str]
    ) -> Workspace:
        name = tr("{name} (earlier)", name=workspace.name)
        return _set_identity(
            copy.replace(self.index.build_unstored_workspace(name), name=name, paths=()), remotes, roots
        )

    def _is_replaced(
        self, workspace: Workspace, git_dir: str, clone: Clone, recorded: dict[str, Clone]
    ) -> bool:
        """Return whether `clone` is not the repository that `workspace` had at `git_dir`."""
        if git_dir in recorded:
            return recorded[git_dir].created_ns != clone.created_ns
        roots = workspace.get_fingerprints(ROOT_COMMIT_PREFIX)
        return bool(roots) and self.root_commits.find_root_commit(git_dir) not in roots

    def _split_predecessor(self, workspace: Workspace, live: dict[str, Clone]) -> None:
        """Separate the memories that are older than every clone, if the workspace has had several identities.

        This repairs a workspace without clone records, in which a repository took the place of another.
        """
        if not (memories := self._list_older_memories(workspace)):
            return
        remotes, roots = map(workspace.get_fingerprints, (REMOTE_PREFIX, ROOT_COMMIT_PREFIX))
        live_remotes, live_roots = [clone.remote for clone in live.values()], self._list_root_commits(live)
        former_remotes = [remote for remote in remotes if remote not in live_remotes]
        former_roots = [root for root in roots if root not in live_roots]
        if former_remotes or former_roots:
            predecessor = self._build_predecessor(workspace, former_remotes[-1:], former_roots or roots)
            renamed = (
                copy.replace(workspace, name=Path(workspace.paths[-1]).name) if workspace.paths else workspace
            )
            edits = [Edit(None, predecessor), Edit(workspace, renamed)]
            self._commit_moves(edits, [(memory, predecessor.id) for memory in memories])
            self._report_split(predecessor, renamed)

    def _split_by_remote(
        self, workspace: Workspace, recorded: dict[str, Clone], live: dict[str, Clone]
    ) -> None:
        groups = _group_clones(workspace, recorded, live)
        memories = self._list_memories(workspace) if len(groups) > 1 else []
        git_dirs_by_memory = self._find_git_dirs(memories, workspace) if memories else {}
        edits: list[Edit[Workspace]] = []
        moves: list[tuple[Memory, str]] = []
        targets: list[Workspace] = []
        for index, group in enumerate(groups):
            other_git_dirs = set(workspace.get_fingerprints(GIT_DIR_PREFIX)) - group.keys()
            group_memories = [memory for memory in memories if git_dirs_by_memory.get(memory.id) in group]
            roots = self._list_root_commits(group.keys() & live.keys())
            target = _set_identity(
                remove_clones(workspace, other_git_dirs),
                group.values() if group else workspace.get_fingerprints(REMOTE_PREFIX)[-1:],
                roots or workspace.get_fingerprints(ROOT_COMMIT_PREFIX),
            )
            if index:
                target = self._build_branch(target, group)
            has_new_remote = any(
                recorded[git_dir].remote != remote for git_dir, remote in group.items() if git_dir in recorded
            )
            if has_new_remote and (match := self._find_same_project(target, workspace)):
                if index == 0:
                    target = target.add_former_id(workspace.id)
                    edits.append(Edit(workspace, None))
                    moves += [(memory, match.id) for memory in self._list_memories(workspace)]
                target = match.merge_identifiers(target)
            if index == 0 or group_memories or group.keys() & live.keys():
                edits.append(Edit(self.store.workspaces.get(target.id), target))
                moves += [(memory, target.id) for memory in group_memories]
            targets.append(target)
        self._commit_moves(edits, moves)
        for group, target in zip(groups, targets, strict=True):
            known = recorded | live
            self.clones.save_clones(
                target.id, {git_dir: known[git_dir] for git_dir in group if git_dir in known}
            )
            if target is not targets[0] and target.id in self.store.workspaces:
                self._report_split(target, targets[0])

    def _build_branch(self, workspace: Workspace, git_dirs: Collection[str]) -> Workspace:
        """Return a new workspace with the git fingerprints of `workspace` and the paths of `git_dirs`."""
        paths = tuple(path for git_dir in git_dirs for path in _list_clone_paths(workspace, git_dir))
        return copy.replace(
            self.index.build_unstored_workspace(next(iter(paths or git_dirs))),
            paths=paths,
            fingerprints=tuple(
                value for value in workspace.fingerprints if not value.startswith(FORMER_ID_PREFIX)
            ),
        )

    def _find_same_project(self, target: Workspace, original: Workspace) -> Workspace | None:
        """Find another workspace with the remote and history of `target`, as after a repository's rename."""
        remotes, roots = (
            set(target.get_fingerprints(prefix)) for prefix in (REMOTE_PREFIX, ROOT_COMMIT_PREFIX)
        )
        matches = (
            other
            for other in self.store.workspaces.values()
            if other.id != original.id
            and remotes.intersection(other.get_fingerprints(REMOTE_PREFIX))
            and roots.intersection(other.get_fingerprints(ROOT_COMMIT_PREFIX))
            and {clone.remote for clone in read_live_clones(other).values()} <= remotes
        )
        return next(matches, None)

    def _find_git_dirs(self, memories: list[Memory], workspace: Workspace) -> dict[str, str | None]:
        """Return, by memory id, the git directory of the clone in which it was saved, if that is known."""
        git_dirs = workspace.get_fingerprints(GIT_DIR_PREFIX)

        @cache
        def find_git_dir(directory: str) -> str | None:
            if (checkout := find_checkout(Path(directory))) and str(checkout.common_dir) in git_dirs:
                return str(checkout.common_dir)
            return next(
                (path for path in git_dirs if Path(directory).is_relative_to(Path(path).parent)), None
            )

        directories = self.clones.get_memory_directories()
        return {
            memory.id: find_git_dir(os.path.realpath(directories[memory.id]))
            for memory in memories
            if memory.id in directories
        }

    def _list_root_commits(self, git_dirs: Iterable[str]) -> list[str]:
        return sorted(set(filter(None, map(self.root_commits.find_root_commit, git_dirs))))

    def _list_memories(self, workspace: Workspace) -> list[Memory]:
        ids = {workspace.id, *workspace.get_fingerprints(FORMER_ID_PREFIX)}
        return [memory for memory in self.store.memories.values() if memory.workspace in ids]

    def _commit_workspace(self, before: Workspace, after: Workspace) -> Workspace:
        self._commit_moves([Edit(before, after)], [])
        return after

    def _commit_moves(self, edits: list[Edit[Workspace]], moves: list[tuple[Memory, str]]) -> None:
        """Commit `edits`, and move each memory in `moves` to the workspace id beside it."""
        now = self.clock()
        changes = [revise_memory(memory, now, workspace=workspace_id) for memory, workspace_id in moves]
        self.store.commit_changes(changes, actor="workspace", action="workspace", workspaces=edits)

    def _report_split(self, separated: Workspace, original: Workspace) -> None:
        self.notices.add_notice(
            "workspace",
            tr(
                "{name} and {other} look like different repositories, so they no longer share memories."
                " To join them, run `moonkeep workspaces merge {id} {other_id}`.",
                name=separated.name,
                other=original.name,
                id=separated.id,
                other_id=original.id,
            ),
        )


def read_live_clones(workspace: Workspace) -> dict[str, Clone]:
    """Return, by git directory, the clones of `workspace` that exist on this computer."""
    git_dirs = workspace.get_fingerprints(GIT_DIR_PREFIX)
    return {git_dir: clone for git_dir in git_dirs if (clone := read_clone(Path(git_dir)))}


def remove_clones(workspace: Workspace, git_dirs: Collection[str]) -> Workspace:
    """Return `workspace` without `git_dirs` and their paths, which an unrelated repository may reuse."""
    fingerprints = {GIT_DIR_PREFIX + git_dir for git_dir in git_dirs}
    paths = {path for git_dir in git_dirs for path in _list_clone_paths(workspace, git_dir)}
    return copy.replace(
        workspace,
        paths=tuple(path for path in workspace.paths if path not in paths),
        fingerprints=tuple(value for value in workspace.fingerprints if value not in fingerprints),
    )


def _list_clone_paths(workspace: Workspace, git_dir: str) -> list[str]:
    """Return the paths of `workspace` that belong to `git_dir`, which for a submodule lies elsewhere."""
    return [
        path
        for path in workspace.paths
        if Path(path, ".git") == Path(git_dir)
        or ((checkout := find_checkout(Path(path))) and checkout == (Path(path), Path(git_dir)))
    ]


def _group_clones(
    workspace: Workspace, recorded: dict[str, Clone], live: dict[str, Clone]
) -> list[dict[str, str | None]]:
    """Group the git directories by project, oldest first. Each maps to its current remote."""
    remotes = workspace.get_fingerprints(REMOTE_PREFIX)
    live_remotes = {clone.remote for clone in live.values()}
    # Remotes were appended, so an unrecorded clone that is gone had the last one that no other clone has.
    missing_remote = next((remote for remote in reversed(remotes) if remote not in live_remotes), None)
    missing_clone = Clone(None, missing_remote or next(iter(remotes), None))
    current = {
        git_dir: (recorded | live).get(git_dir, missing_clone).remote
        for git_dir in workspace.get_fingerprints(GIT_DIR_PREFIX)
    }
    previous_remotes = {
        recorded[git_dir].remote if git_dir in recorded else remote for git_dir, remote in current.items()
    }
    if workspace.get_fingerprints(FORMER_ID_PREFIX) and len(previous_remotes) > 1:
        return [current]  # the user merged different repositories
    groups: dict[str, dict[str, str | None]] = defaultdict(dict)
    for git_dir, remote in current.items():
        # Two clones that each removed the remote of their template are different projects too.
        groups[remote or (git_dir if remotes else "")][git_dir] = remote
    return list(groups.values()) or [{}]


def _set_identity(workspace: Workspace, remotes: Iterable[str | None], roots: Iterable[str]) -> Workspace:
    """Return `workspace` with only these `remotes` and root commits."""
    fingerprints = [
        *(REMOTE_PREFIX + remote for remote in remotes if remote),
        *(ROOT_COMMIT_PREFIX + root for root in roots),
    ]
    retained = (
        value
        for value in workspace.fingerprints
        if value in fingerprints or not value.startswith((REMOTE_PREFIX, ROOT_COMMIT_PREFIX))
    )
    return copy.replace(workspace, fingerprints=tuple(dict.fromkeys((*retained, *fingerprints))))
