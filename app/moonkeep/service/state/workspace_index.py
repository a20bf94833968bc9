"""Lookups of the stored workspaces by id, path and fingerprint."""

import hashlib
import itertools

from moonkeep.core.workspace import FORMER_ID_PREFIX, Workspace
from moonkeep.storage.store import Store


class WorkspaceIndex:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._rebuild_lookups()
        store.on_commit.add(lambda _, edits: self._rebuild_lookups() if edits.workspaces else None)

    def find_by_id(self, workspace_id: str) -> Workspace | None:
        return self._store.workspaces.get(workspace_id) or self.by_fingerprint.get(
            FORMER_ID_PREFIX + workspace_id
        )

    def build_unstored_workspace(self, directory: str, fingerprints: tuple[str, ...] = ()) -> Workspace:
        """Build a workspace for `directory`. Its id is the same on every call until it is stored."""
        seeds = (f"{self._store.id}:{attempt}:{directory}" for attempt in itertools.count())
        candidate_ids = ("w" + hashlib.sha256(seed.encode()).hexdigest()[:11] for seed in seeds)
        unused_id = next(
            candidate_id
            for candidate_id in candidate_ids
            if candidate_id not in self._store.workspaces
            and FORMER_ID_PREFIX + candidate_id not in self.by_fingerprint
        )
        name = directory.replace("\\", "/").rstrip("/").rpartition("/")[2] or directory
        return Workspace(id=unused_id, name=name, paths=(directory,), fingerprints=fingerprints)

    def _rebuild_lookups(self) -> None:
        # In this order, the oldest workspace wins a shared fingerprint or path.
        newest_first = list(reversed(self._store.workspaces.values()))
        self.by_fingerprint = {
            fingerprint: workspace for workspace in newest_first for fingerprint in workspace.fingerprints
        }
        self.by_path = {path: workspace for workspace in newest_first for path in workspace.paths}
