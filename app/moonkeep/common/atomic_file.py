"""Atomic, durable file replacement: after a crash, the file has either its old or its new content."""

import errno
import os
import re
import stat
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO, NamedTuple

from moonkeep.common.request_priority import iter_between_requests

# One large fsync would occupy the disk, and the database's commits would wait behind it.
_MAX_UNSYNCED_BYTES = 2 << 20
_RENAME_RETRY_DELAYS_SECONDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.8)
_WINDOWS_FILE_IN_USE_ERRORS = (5, 32)  # ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION
_UNSUPPORTED_ERRNOS = (errno.EINVAL, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY)


class FileSignature(NamedTuple):
    """Metadata that changes whenever the file is written or replaced."""

    inode: int
    size: int
    modified_ns: int


def read_file_signature(path: Path) -> FileSignature | None:
    """Return `None` if `path` does not exist."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return FileSignature(status.st_ino, status.st_size, status.st_mtime_ns)


def write_file_atomically(
    path: Path,
    content: bytes | Iterable[bytes],
    *,
    create_parents: bool = False,
    preserve_mode: bool = False,
    should_abort: Callable[[], bool] = lambda: False,
) -> FileSignature | None:
    """Replace `path`, or the target of a symlink at `path`, and return the new file's signature.

    The file is owner-only, unless it exists and `preserve_mode` is set. `create_parents` creates missing
    directories, owner-only. `should_abort` is called just before the rename: if it returns true, `path` is
    not modified and the result is `None`. Raises `OSError`.
    """
    target = path.resolve()
    if create_parents:
        _create_parent_directories(target)
    temporary = create_temporary_path(target)
    try:
        with open(temporary, "xb", opener=open_owner_only) as file:
            _write_chunks(file, [content] if isinstance(content, bytes) else iter_between_requests(content))
            file.flush()
            sync_file(file.fileno())
        if preserve_mode and target.exists():
            temporary.chmod(stat.S_IMODE(target.stat().st_mode))
        signature = read_file_signature(temporary)
        if should_abort():
            return None
        replace_file(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)
    return signature


def replace_file(source: Path, target: Path) -> None:
    """Durably rename `source` to `target`, in the same directory."""
    _rename_file(source, target)
    _sync_directory(target.parent)


def create_temporary_path(target: Path) -> Path:
    """Return an unused path next to `target`, after deleting the temporary files of earlier writers."""
    _remove_temporary_files(target)
    return target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")


def open_owner_only(path: str, flags: int) -> int:
    """An `opener` for `open` that creates the file with mode 0600."""
    return os.open(path, flags, 0o600)


def _create_parent_directories(path: Path) -> None:
    # `mkdir(parents=True)` applies the mode to the last directory only.
    for directory in reversed(path.parents):
        if not directory.exists():
            directory.mkdir(mode=0o700, exist_ok=True)


def _remove_temporary_files(target: Path) -> None:
    """Delete the temporary files that killed writers of `target` left, since they may hold erased text.

    A concurrent writer of `target` then fails at its rename; it never installs a partial file.
    """
    pattern = re.compile(rf"\.{re.escape(target.name)}(\.[0-9a-f]{{8}})?\.tmp")
    for path in target.parent.glob(".*.tmp"):
        if pattern.fullmatch(path.name):
            path.unlink(missing_ok=True)


def _write_chunks(file: BinaryIO, chunks: Iterable[bytes]) -> None:
    unsynced_bytes = 0
    for chunk in chunks:
        unsynced_bytes += file.write(chunk)
        if unsynced_bytes > _MAX_UNSYNCED_BYTES:
            file.flush()
            sync_file(file.fileno())
            unsynced_bytes = 0


def sync_file(descriptor: int) -> None:
    if sys.platform == "darwin":  # its fsync leaves the data in the drive's cache
        import fcntl

        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:  # SMB and other network file systems support only fsync
            if error.errno not in _UNSUPPORTED_ERRNOS:
                raise
    os.fsync(descriptor)


def _sync_directory(directory: Path) -> None:
    """Make a rename in `directory` durable, where the platform and file system support that."""
    if sys.platform != "win32":
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in _UNSUPPORTED_ERRNOS:
                raise
        finally:
            os.close(descriptor)


def _rename_file(source: Path, target: Path) -> None:
    # On Windows the rename fails while a virus scanner, an indexer or an editor has `target` open.
    for delay in _RENAME_RETRY_DELAYS_SECONDS:
        try:
            source.replace(target)
            return
        except PermissionError as error:
            if getattr(error, "winerror", None) not in _WINDOWS_FILE_IN_USE_ERRORS:
                raise
            time.sleep(delay)
    source.replace(target)
