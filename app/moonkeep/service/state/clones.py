"""What this computer last saw of each clone, and the directory in which each memory was saved.

Both stay in state.db: on a synced computer, the same path holds another clone.
"""

import logging
from collections.abc import Iterable, Mapping

from moonkeep.common.errors import suppress_storage_error
from moonkeep.storage.git_repository import Clone
from moonkeep.storage.state_db import StateDb

logger = logging.getLogger(__name__)


class CloneRegistry:
    def __init__(self, db: StateDb) -> None:
        self._db = db

    def get_clones(self, workspace_id: str) -> dict[str, Clone]:
        """Return the recorded clones of the workspace by git directory, including those that are gone."""
        query = "SELECT git_dir, created_ns, remote FROM clones WHERE workspace = ?"
        return {git_dir: Clone(*state) for git_dir, *state in self._db.execute(query, (workspace_id,))}

    def find_by_creation_time(self, created_ns: int | None) -> list[tuple[str, str]]:
        """Return the workspace id and git directory of each clone that was created at `created_ns`."""
        return self._db.execute("SELECT workspace, git_dir FROM clones WHERE created_ns = ?", (created_ns,))

    def save_clones(self, workspace_id: str, clones: Mapping[str, Clone]) -> None:
        """Record `clones` by git directory, in place of any record of them in another workspace."""
        with suppress_storage_error(logger, "record a clone"), self._db.transaction():
            for git_dir, clone in clones.items():
                self._db.execute(
                    "DELETE FROM clones WHERE git_dir = ? AND created_ns IS ?", (git_dir, clone.created_ns)
                )
                self._db.execute(
                    "INSERT OR REPLACE INTO clones VALUES (?, ?, ?, ?)", (workspace_id, git_dir, *clone)
                )

    def move_clone(self, workspace_id: str, old_git_dir: str, new_git_dir: str) -> None:
        old_root, new_root = (git_dir.removesuffix(".git") for git_dir in (old_git_dir, new_git_dir))
        with suppress_storage_error(logger, "record a moved clone"), self._db.transaction():
            self._db.execute(
                "UPDATE OR REPLACE clones SET git_dir = ? WHERE workspace = ? AND git_dir = ?",
                (new_git_dir, workspace_id, old_git_dir),
            )
            self._db.execute(
                """UPDATE memory_directories SET directory = ?2
                WHERE directory = substr(?1, 1, length(?1) - 1) OR instr(directory, ?1) = 1""",
                (old_root, new_root[:-1]),
            )

    def get_memory_directories(self) -> dict[str, str]:
        return dict(self._db.execute("SELECT memory, directory FROM memory_directories"))

    def save_memory_directory(self, memory_ids: Iterable[str], directory: str) -> None:
        with suppress_storage_error(logger, "record the directory of a memory"), self._db.transaction():
            rows = ((memory_id, directory) for memory_id in memory_ids)
            self._db.execute_many("INSERT OR IGNORE INTO memory_directories VALUES (?, ?)", rows)
