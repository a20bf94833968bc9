"""What the files on disk mean for an injection: which notes to withhold, and which to mark as outdated."""

from collections.abc import Callable
from dataclasses import dataclass

from moonkeep.common.i18n import tr
from moonkeep.core.injection import escape_memory_text
from moonkeep.core.memory import Memory
from moonkeep.core.workspace import Workspace
from moonkeep.service.notes.file_references import FileReferences
from moonkeep.service.notes.follower import Follower
from moonkeep.service.notes.loaded_files import LoadedFiles

_MAX_NAMED_FILES = 3


@dataclass(frozen=True)
class FileContext:
    follower: Follower
    references: FileReferences

    def build_loaded_predicate(self, agent: str, cwd: str, workspace: Workspace) -> Callable[[Memory], bool]:
        """Return a test of whether `agent` has a memory's text from a file that it loads itself."""
        return LoadedFiles(agent, cwd, workspace, self.follower.discovery).has_memory

    def format_missing_files(self, memory: Memory, cwd: str) -> str:
        """Return the line to append to the entry of `memory`, or an empty string if its files exist."""
        if not (paths := self.references.list_missing_files(memory, cwd)):
            return ""
        remark = tr(
            "(May be outdated: {files} no longer exists; it was moved or deleted.)",
            files=", ".join(paths[:_MAX_NAMED_FILES]),
        )
        return f"\n  {escape_memory_text(remark)}"
