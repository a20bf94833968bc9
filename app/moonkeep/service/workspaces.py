"""Handlers for listing, merging, splitting and renaming workspaces."""

import copy
from pathlib import Path

from moonkeep.api.methods.workspaces import (
    ListWorkspaces,
    MergeResult,
    MergeWorkspaces,
    RenameWorkspace,
    SplitResult,
    SplitWorkspace,
    WorkspaceList,
)
from moonkeep.common.errors import NotFoundError, ValidationError
from moonkeep.common.i18n import tr
from moonkeep.core.changes import Edit, revise_memory
from moonkeep.core.memory_filter import MemoryFilter
from moonkeep.core.workspace import GIT_DIR_PREFIX, REMOTE_PREFIX, Workspace
from moonkeep.service.runtime.rpc_method import register_rpc_method
from moonkeep.service.runtime.scheduler import Job
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.state.workspace_reconciler import read_live_clones
from moonkeep.storage.change_set_writer import ChangeSetWriter


class WorkspaceMethods:
    def __init__(self, context: ServiceContext) -> None:
        self._context, self._store = context, context.store

    @register_rpc_method(ListWorkspaces)
    def list_workspaces(self, request: ListWorkspaces) -> WorkspaceList:
        counts = self._context.memory_index.count_by_key(
            lambda facet: [facet.workspace], MemoryFilter(include_locked=True)
        )
        workspaces = sorted(self._store.workspaces.values(), key=lambda workspace: workspace.name.casefold())
        return {
            "items": [
                {
                    "id": workspace.id,
                    "name": workspace.name or workspace.id,
                    "paths": list(workspace.paths),
                    "memories": counts[workspace.id],
                }
                for workspace in workspaces
            ]
        }

    @register_rpc_method(MergeWorkspaces)
    def merge_workspaces(self, request: MergeWorkspaces) -> Job[MergeResult]:
        return self._context.bulk_changes.run_exclusively(self._merge_workspaces(request))

    def _merge_workspaces(self, request: MergeWorkspaces) -> Job[MergeResult]:
        resolver = self._context.workspaces
        source, target = (
            self._find_stored_workspace(request.source),
            resolver.resolve_workspace(request.target),
        )
        if target.id == source.id or not (target.paths or target.id in self._store.workspaces):
            raise ValidationError(
                tr(
                    "Cannot merge {source} into {target}. The target must be another workspace, and not *.",
                    source=request.source[:200],
                    target=request.target[:200],
                )
            )
        target = self._store.workspaces[resolver.register_workspace(target)]
        merged = target.merge_identifiers(source).add_former_id(source.id)
        source_filter = MemoryFilter(workspaces=frozenset({source.id}), states=None, include_locked=True)
        stored, clock = self._store.memories, self._context.clock
        writer = ChangeSetWriter(self._store, action="merge")
        writer.workspace_edits = [Edit(source, None), Edit(target, merged)]
        yield from writer.commit_in_slices(
            [revise_memory(memory, clock(), workspace=target.id)]
            for listed in self._context.memory_index.iter_newest_first(source_filter)
            if (memory := stored.get(listed.id)) and memory.workspace == source.id
        )
        return {"change_set": writer.change_set_id, "moved": writer.changed_count}

    @register_rpc_method(SplitWorkspace)
    def split_workspace(self, request: SplitWorkspace) -> SplitResult:
        original, path = self._find_stored_workspace(request.id), request.path
        if path not in original.paths or len(original.paths) < 2:
            raise ValidationError(
                tr(
                    "Cannot split {path} from workspace {name}. The workspace must have that directory and "
                    "at least one other; run `moonkeep workspaces` to list them.",
                    path=path[:200],
                    name=original.name or original.id,
                )
            )
        moved_fingerprints = tuple(
            GIT_DIR_PREFIX + git_dir
            for git_dir in original.get_fingerprints(GIT_DIR_PREFIX)
            if Path(git_dir).is_relative_to(path)
        )
        # A remote that only the departing clone has must not bring its future clones back.
        clones = read_live_clones(original)
        moved_remotes = {
            clone.remote
            for git_dir, clone in clones.items()
            if GIT_DIR_PREFIX + git_dir in moved_fingerprints
        }
        kept_remotes = {
            clone.remote
            for git_dir, clone in clones.items()
            if GIT_DIR_PREFIX + git_dir not in moved_fingerprints
        }
        moved_fingerprints += tuple(
            REMOTE_PREFIX + remote for remote in moved_remotes - kept_remotes if remote
        )
        remainder = copy.replace(
            original,
            paths=tuple(other_path for other_path in original.paths if other_path != path),
            fingerprints=tuple(
                fingerprint for fingerprint in original.fingerprints if fingerprint not in moved_fingerprints
            ),
        )
        created = self._context.workspaces.build_unstored_workspace(path, moved_fingerprints)
        edits = [Edit(original, remainder), Edit(None, created)]
        self._store.commit_changes([], action="workspace", workspaces=edits)
        return {"id": created.id}

    @register_rpc_method(RenameWorkspace)
    def rename_workspace(self, request: RenameWorkspace) -> None:
        workspace = self._find_stored_workspace(request.id)
        renamed = copy.replace(workspace, name=request.name)
        self._store.commit_changes([], action="workspace", workspaces=[Edit(workspace, renamed)])

    def _find_stored_workspace(self, reference: str) -> Workspace:
        workspace = self._store.workspaces.get(self._context.workspaces.resolve_workspace(reference).id)
        if workspace is None:
            raise NotFoundError(
                tr(
                    "Nothing has been saved in workspace {name}. Run `moonkeep workspaces` to list them.",
                    name=reference[:200],
                )
            )
        return workspace
