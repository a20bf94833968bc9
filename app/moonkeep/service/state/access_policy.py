"""The one policy for what an agent may read and change. An agent changes only its own workspace unasked."""

import os
from dataclasses import dataclass
from pathlib import Path

from moonkeep.common.i18n import tr
from moonkeep.core.changes import Change
from moonkeep.core.memory import GLOBAL_WORKSPACE_ID
from moonkeep.core.workspace import GIT_DIR_PREFIX, Workspace
from moonkeep.service.state.pause import Pause
from moonkeep.service.state.secret_scan import SecretScan
from moonkeep.service.state.workspace_resolver import WorkspaceResolver
from moonkeep.storage.settings_file import SettingsFile
from moonkeep.storage.store import Store


@dataclass(frozen=True)
class AccessPolicy:
    settings: SettingsFile
    pause: Pause
    workspaces: WorkspaceResolver
    store: Store
    secret_scan: SecretScan

    def get_disabled_reason(self, workspace: Workspace) -> str | None:
        """Return why agents get no memory in `workspace`, or `None` if memory is enabled."""
        if self.pause.end_time:
            return tr("The user has paused memory.")
        if self.secret_scan.is_pending:
            return tr("Memory is being checked for secrets after an upgrade. Try again in a few seconds.")
        disabled_scopes = self.settings.current.agents.disabled_workspaces
        if any(self.workspaces.is_within_scope(scope, workspace) for scope in disabled_scopes):
            return tr("The user has turned memory off in this workspace.")
        return None

    def get_readable_workspace_ids(self, workspace: Workspace) -> frozenset[str] | None:
        """Return the workspace ids that the tools of an agent in `workspace` may read. `None` allows all."""
        settings = self.settings.current.agents
        if settings.other_workspaces and not settings.disabled_workspaces:
            return None
        others = (
            list(self.store.workspaces.values())
            if settings.other_workspaces
            else self.workspaces.select_nested_workspaces(workspace, self.store.workspaces.values())
        )
        return workspace.get_visible_ids().union(
            *(other.get_aliases() for other in others if not self.get_disabled_reason(other))
        )

    def is_writable(self, workspace: Workspace, workspace_id: str) -> bool:
        """Return whether an agent in `workspace` may write in `workspace_id` without approval."""
        return workspace_id != GLOBAL_WORKSPACE_ID and (
            self.settings.current.agents.other_workspaces or workspace_id in workspace.get_aliases()
        )

    def needs_approval(self, workspace: Workspace, change: Change) -> bool:
        """Return whether the user must accept `change`, which an agent in `workspace` requested."""
        return change.before != change.after and any(
            version.pinned or version.guards or not self.is_writable(workspace, version.workspace)
            for version in change
            if version
        )

    def resolve_action_workspace(self, workspace: Workspace, cwd: str, path: str) -> Workspace:
        """Return the repository nested in `workspace` that holds `path`, or else `workspace`.

        `path` may be relative to `cwd`, the directory of `workspace`.
        """
        directory = Path(os.path.normpath(Path(cwd, path))).parent
        if "\0" in path or not directory.is_absolute() or directory == Path(cwd):
            return workspace
        holder = self.workspaces.resolve_directory(str(directory))
        is_nested = self.workspaces.select_nested_workspaces(workspace, [holder])
        is_project = holder.id in self.store.workspaces or holder.get_fingerprints(GIT_DIR_PREFIX)
        return holder if is_nested and is_project else workspace
