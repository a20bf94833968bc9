"""Maps the workspaces of an imported file to local workspaces."""

import copy
from collections.abc import Mapping
from contextlib import suppress

from moonkeep.common.errors import NotFoundError, ValidationError
from moonkeep.core.memory import GLOBAL_WORKSPACE_ID
from moonkeep.core.workspace import (
    FORMER_ID_PREFIX,
    GIT_DIR_PREFIX,
    REMOTE_PREFIX,
    ROOT_COMMIT_PREFIX,
    Workspace,
)
from moonkeep.service.state.context import ServiceContext


class WorkspaceMapper:
    """A `key` is an imported record's `workspace` field. `target_name`, if set, receives every record."""

    def __init__(
        self,
        context: ServiceContext,
        source_workspaces: Mapping[str, Workspace],
        target_name: str | None,
        remap: Mapping[str, str],
    ) -> None:
        self._resolver, self._stored = context.workspaces, context.store.workspaces
        self._source_workspaces = source_workspaces
        self._target = self._resolver.resolve_workspace(target_name) if target_name else None
        self._remap = {
            source_name: self._resolver.resolve_workspace(local_name)
            for source_name, local_name in remap.items()
        }
        self._resolved: dict[str, Workspace] = {}
        self._registered_keys: set[str] = set()

    def map_workspace(self, key: str) -> Workspace:
        if key not in self._resolved:
            self._resolved[key] = self._target or self._find_remap(key) or self._match_workspace(key)
        return self._resolved[key]

    def get_overrides(self) -> tuple[str | None, dict[str, str]]:
        """Return the arguments `target_name` and `remap`, with each workspace as its id."""
        remap = {name: workspace.id for name, workspace in self._remap.items()}
        return self._target.id if self._target else None, remap

    def is_new(self, workspace: Workspace) -> bool:
        return workspace.id != GLOBAL_WORKSPACE_ID and workspace.id not in self._stored

    def get_source_name(self, key: str) -> str:
        """Return the name of a source workspace that the user sees, and that `remap` accepts."""
        return next(iter(self._source_workspaces[key].paths), key) if key in self._source_workspaces else key

    def list_unused_remaps(self) -> list[str]:
        return sorted(
            self._remap.keys() - {name for key in self._resolved for name in self._get_aliases(key)}
        )

    def register_destination(self, key: str) -> Workspace | None:
        """Store the workspace that `key` maps to, once.

        Returns it if it needs `key` as a former id, by which the next import finds the same workspace.
        """
        if key in self._registered_keys:
            return None
        self._registered_keys.add(key)
        local = self._stored.get(self._resolver.register_workspace(self.map_workspace(key)))
        needs_former_id = key in self._source_workspaces and key not in self._stored and not self._target
        return local if needs_former_id else None

    def _get_aliases(self, key: str) -> tuple[str, ...]:
        imported = self._source_workspaces.get(key)
        return (key, *imported.paths, imported.name) if imported else (key,)

    def _find_remap(self, key: str) -> Workspace | None:
        return next((self._remap[name] for name in self._get_aliases(key) if name in self._remap), None)

    def _match_workspace(self, key: str) -> Workspace:
        imported = self._source_workspaces.get(key)
        for identifier in (key, *(imported.get_fingerprints(FORMER_ID_PREFIX) if imported else ())):
            with suppress(NotFoundError, ValidationError):
                return self._resolver.resolve_workspace(identifier)
        return self._match_by_repository(imported) if imported else self._resolver.resolve_directory(key)

    def _match_by_repository(self, imported: Workspace) -> Workspace:
        """Match by remote, then path, then root commit. With no match, keep `imported` as a workspace."""
        at_same_paths = [self._resolver.resolve_directory(path) for path in imported.paths]
        candidates = [
            *(
                local
                for local in self._stored.values()
                if _has_shared_fingerprint(REMOTE_PREFIX, local, imported)
            ),
            *(local for local in at_same_paths if local.id in self._stored),
            *(
                local
                for local in self._stored.values()
                if _has_shared_fingerprint(ROOT_COMMIT_PREFIX, local, imported)
            ),
        ]
        if match := next((local for local in candidates if not _is_different_project(local, imported)), None):
            return match
        if any(_is_different_project(local, imported) for local in at_same_paths):
            # On this computer the path belongs to another project.
            portable_fingerprints = tuple(
                fingerprint
                for fingerprint in imported.fingerprints
                if not fingerprint.startswith(GIT_DIR_PREFIX)
            )
            return copy.replace(imported, paths=(), fingerprints=portable_fingerprints)
        return imported


def _has_shared_fingerprint(prefix: str, first: Workspace, second: Workspace) -> bool:
    return not set(first.get_fingerprints(prefix)).isdisjoint(second.get_fingerprints(prefix))


def _is_different_project(first: Workspace, second: Workspace) -> bool:
    """Compare remotes before root commits, since projects from one template share a root commit."""
    prefix = next(
        (
            prefix
            for prefix in (REMOTE_PREFIX, ROOT_COMMIT_PREFIX)
            if first.get_fingerprints(prefix) and second.get_fingerprints(prefix)
        ),
        None,
    )
    return prefix is not None and not _has_shared_fingerprint(prefix, first, second)
