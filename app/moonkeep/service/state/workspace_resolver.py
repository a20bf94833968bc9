"""Resolving directories and names to workspaces. A workspace is stored only once a memory is saved in it."""

import logging
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from moonkeep.common.errors import NotFoundError, StorageError, ValidationError
from moonkeep.common.i18n import tr
from moonkeep.core.ids import SHORT_ID_LENGTH
from moonkeep.core.memory import GLOBAL_WORKSPACE_ID
from moonkeep.core.workspace import GIT_DIR_PREFIX, LocatedWorkspace, Workspace, locate_workspace
from moonkeep.service.runtime.scheduler import Clock
from moonkeep.service.state.repository_tracker import RepositoryTracker
from moonkeep.service.state.workspace_index import WorkspaceIndex
from moonkeep.storage.git_repository import Checkout, find_checkout, find_superproject, get_repository
from moonkeep.storage.notices import Notices
from moonkeep.storage.state_db import StateDb
from moonkeep.storage.store import Store

logger = logging.getLogger(__name__)

GLOBAL_WORKSPACE = Workspace(id=GLOBAL_WORKSPACE_ID)
# The workspace of sessions without a `cwd`, whose writes must not apply everywhere.
_NO_DIRECTORY_ID = "no-directory"


class WorkspaceResolver:
    def __init__(self, store: Store, db: StateDb, notices: Notices, clock: Clock) -> None:
        self._store, self._index = store, WorkspaceIndex(store)
        self._tracker = RepositoryTracker(store, self._index, db, notices, clock)
        self._home_directory = Path.home().resolve()

    def resolve_directory(self, directory: str | None) -> Workspace:
        """Return the workspace of `directory`. A missing or foreign-OS path counts as a non-git directory."""
        if not directory:
            return self._index.find_by_id(_NO_DIRECTORY_ID) or Workspace(
                id=_NO_DIRECTORY_ID, name=tr("No directory")
            )
        if "\0" in directory:
            raise ValidationError(
                tr("The path {directory!r} contains a null character. Remove it.", directory=directory[:80])
            )
        directory = os.path.expanduser(directory)  # noqa: PTH111 - pathlib raises on an unknown user
        if Path(directory).is_absolute():
            with suppress(UnicodeEncodeError):  # the file system encoding cannot represent the path
                directory = os.path.realpath(directory)
                if checkout := find_checkout(Path(directory), self._home_directory):
                    return self._resolve_checkout(checkout)
        return self._resolve_plain_directory(directory)

    def resolve_workspace(self, reference: str) -> Workspace:
        """Resolve `reference`, which is `*`, a current, former or short id, a name or an absolute path."""
        stored = self._store.workspaces
        if reference in (GLOBAL_WORKSPACE_ID, ""):
            return GLOBAL_WORKSPACE
        if workspace := self._index.find_by_id(reference):
            return workspace
        if reference in self._index.by_path or reference.startswith("~") or Path(reference).is_absolute():
            return self.resolve_directory(reference)
        matches = [workspace for workspace in stored.values() if workspace.name == reference] or [
            workspace for workspace in stored.values() if workspace.id[-SHORT_ID_LENGTH:] == reference
        ]
        if not matches:
            raise NotFoundError(
                tr(
                    "Workspace {name} not found. Use a name, an id, an absolute path, or * for everywhere.",
                    name=reference[:80],
                )
            )
        if len(matches) > 1:
            raise ValidationError(
                tr("Several workspaces are named {name}. Use an id or an absolute path.", name=reference[:80])
            )
        return matches[0]

    def is_project_directory(self, directory: str) -> bool:
        """Return whether `directory` is in a repository or a stored workspace, other than the home."""
        workspace = self.resolve_directory(directory)
        if not (isinstance(workspace, LocatedWorkspace) and self._can_be_parent(workspace.directory)):
            return False
        return (
            bool(workspace.fingerprints or workspace.inherited_ids) or workspace.id in self._store.workspaces
        )

    def select_nested_workspaces(self, parent: Workspace, workspaces: Iterable[Workspace]) -> list[Workspace]:
        """Return the `workspaces` that are submodules of `parent`, or lie below its non-git directory."""
        if not (isinstance(parent, LocatedWorkspace) and self._can_be_parent(parent.directory)):
            return []
        prefix, is_repository = parent.directory + os.sep, bool(parent.get_fingerprints(GIT_DIR_PREFIX))
        nested = [
            (workspace, path)
            for workspace in workspaces
            for path in workspace.paths
            if path.startswith(prefix) and workspace.id != parent.id
        ]
        return [
            workspace
            for workspace, path in nested
            if not is_repository
            or (Path(path, ".git").exists() and parent.id in self.resolve_directory(path).get_visible_ids())
        ]

    def is_within_scope(self, scope: str, workspace: Workspace) -> bool:
        """Return whether `scope` refers to `workspace` or to a parent directory of it."""
        try:
            resolved = self.resolve_workspace(scope)
        except NotFoundError, ValidationError:  # the name is not stored yet, or is ambiguous
            return scope == workspace.name
        return resolved.id == workspace.id or any(
            Path(path).is_relative_to(parent) for path in workspace.paths for parent in resolved.paths
        )

    def register_workspace(self, workspace: Workspace) -> str:
        """Store `workspace` if it is new, and return its id."""
        if workspace.id != GLOBAL_WORKSPACE_ID:
            self._tracker.store_workspace(workspace)
        return workspace.id

    def record_directory(self, workspace: Workspace, memory_ids: Iterable[str]) -> None:
        self._tracker.record_directory(workspace, memory_ids)

    def build_unstored_workspace(self, directory: str, fingerprints: tuple[str, ...]) -> Workspace:
        return self._index.build_unstored_workspace(directory, fingerprints)

    def _can_be_parent(self, directory: str) -> bool:
        """The home directory and those above it hold unrelated projects, so they claim nothing below them."""
        return Path(directory).is_absolute() and not self._home_directory.is_relative_to(directory)

    def _resolve_plain_directory(self, directory: str) -> LocatedWorkspace:
        stored = self._index.by_path.get(directory)
        # A repository that was moved or deleted does not own the directory that took its place.
        if stored and _is_clone_path(stored, directory) and os.path.isdir(directory):  # noqa: PTH112 - never raises
            stored = None
        inherited_ids = frozenset(
            alias
            for path in map(str, Path(directory).parents)
            if (parent := self._index.by_path.get(path))
            and self._can_be_parent(path)
            and not _is_clone_path(parent, path)
            for alias in parent.get_aliases()
        )
        return locate_workspace(
            stored or self._index.build_unstored_workspace(directory), directory, inherited_ids
        )

    def _resolve_checkout(self, checkout: Checkout) -> LocatedWorkspace:
        superproject = find_superproject(checkout, self._home_directory)
        inherited_ids = (
            self._resolve_checkout(superproject).get_visible_ids() if superproject else frozenset()
        )
        repository = get_repository(checkout)
        try:
            workspace = self._tracker.resolve_repository(repository)
        except StorageError as error:  # a split was not stored, so the stored workspace may be another's
            logger.warning("Could not update the workspace of %s: %s", repository.root, error)
            workspace = self._index.build_unstored_workspace(str(repository.root))
        return locate_workspace(workspace, str(checkout.directory), inherited_ids)


def _is_clone_path(workspace: Workspace, path: str) -> bool:
    return GIT_DIR_PREFIX + str(Path(path, ".git")) in workspace.fingerprints
