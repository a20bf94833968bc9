"""Changes to an agent's files: previewed first, then applied all together or rolled back."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import takewhile
from pathlib import Path

from moonkeep.common.atomic_file import write_file_atomically
from moonkeep.common.errors import StorageError
from moonkeep.common.i18n import tr
from moonkeep.common.paths import Paths

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class FileChange:
    """`before` or `after` is `None` if the file does not exist.

    A file with a `backup_path` belongs to the user. Any other is one that Moonkeep installs.
    """

    path: Path
    before: bytes | None
    after: bytes | None
    backup_path: Path | None = None
    # Whether Moonkeep writes the whole file, although it has a backup. The preview then has no diff.
    is_generated: bool = False

    def format_preview(self) -> str:
        if self.is_generated or self.backup_path is None:
            if self.after is None:
                return tr("Remove {path}", path=self.path)
            return tr("Write {path}", path=self.path)
        before, after = ((content or b"").decode().splitlines() for content in (self.before, self.after))
        return "\n".join([tr("Edit {path}", path=self.path), *_diff_lines(before, after)])


class ChangePlan:
    """`preview` is empty if nothing would change. `next_step` is what the user must do after `apply`."""

    def __init__(self, build_changes: Callable[[], Sequence[FileChange]], next_step: str = "") -> None:
        self._build_changes = build_changes
        self.next_step = next_step
        changes = self._compute_changes()
        self.paths = [change.path for change in changes]
        self.preview = "\n".join(change.format_preview() for change in changes)

    def apply(self) -> None:
        """Write every change, or raise `StorageError` after restoring the files that were written."""
        from filelock import FileLock  # slow to import

        paths = Paths.from_environment()
        try:
            paths.create_directories()
            # Without the lock, the service's refresh at start could reinstall what a command is removing.
            with FileLock(paths.data / "agents.lock", mode=0o600):
                self._write_changes()
        except OSError as error:
            raise _create_write_error(error.filename or paths.data, error) from error

    def _write_changes(self) -> None:
        applied: list[FileChange] = []
        # Computed again, because a running agent rewrites its files while the user reads the preview.
        for change in self._compute_changes():
            try:
                if change.backup_path:
                    _write_optional_file(change.backup_path, change.before)
                _write_optional_file(change.path, change.after)
            except OSError as error:
                for applied_change in reversed(applied):
                    _write_optional_file(applied_change.path, applied_change.before)
                raise _create_write_error(change.path, error) from error
            applied.append(change)
        for change in applied:
            logger.info("%s %s", "Removed" if change.after is None else "Wrote", change.path)
        for directory in {change.path.parent for change in applied if change.backup_path is None}:
            if not any(directory.iterdir()):
                directory.rmdir()

    def _compute_changes(self) -> list[FileChange]:
        return [change for change in self._build_changes() if change.before != change.after]


def read_optional_file(path: Path) -> bytes | None:
    """Return the content of `path`, or `None` if it does not exist."""
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        message = tr("Cannot read {path}: {reason}. Check its permissions.", path=path, reason=error.strerror)
        raise StorageError(message) from error


def _create_write_error(path: Path, error: OSError) -> StorageError:
    return StorageError(
        tr(
            "Cannot write {path}: {reason}. Check its permissions and the free disk space.",
            path=path,
            reason=error.strerror,
        )
    )


def _write_optional_file(path: Path, content: bytes | None) -> None:
    """Write `content`, or delete the file if it is `None`. Preserves a symlink at `path`, and the mode."""
    if content is None:
        path.resolve().unlink(missing_ok=True)
    else:
        write_file_atomically(path, content, create_parents=True, preserve_mode=True)


def _diff_lines(before: list[str], after: list[str]) -> Iterator[str]:
    """Yield a diff without context lines, because adjacent lines often hold API keys."""
    # difflib is quadratic and Claude Code's state file has megabytes, so strip the common prefix and suffix.
    prefix_length = _count_common_prefix(before, after)
    before, after = before[prefix_length:], after[prefix_length:]
    suffix_length = _count_common_prefix(reversed(before), reversed(after))
    before, after = before[: len(before) - suffix_length], after[: len(after) - suffix_length]
    for tag, old_start, old_end, new_start, new_end in SequenceMatcher(None, before, after).get_opcodes():
        if tag != "equal":
            yield f"@@ {prefix_length + new_start + 1} @@"
            yield from (f"-{line}" for line in before[old_start:old_end])
            yield from (f"+{line}" for line in after[new_start:new_end])


def _count_common_prefix(first: Iterable[str], second: Iterable[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, first, second, strict=False)))
