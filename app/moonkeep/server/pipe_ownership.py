"""Windows: verifies that the user owns the service's pipe, and shows that to clients that cannot check it."""

import _winapi
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from moonkeep.api import windows_pipe
from moonkeep.api.address import get_adapter_file_path
from moonkeep.common.errors import ConflictError, StorageError
from moonkeep.common.i18n import tr

assert sys.platform == "win32"

_NO_SHARING = 0
_OPEN_ALWAYS = 4
_FILE_FLAG_DELETE_ON_CLOSE = 0x0400_0000


@contextmanager
def publish_pipe_ownership(address: str) -> Iterator[None]:
    """Hold the `.listening` file of `address` open without sharing. Call this after `listen`.

    Node.js cannot read a pipe's owner, so DSH's relay connects only while that file is busy. The file is in
    the user's profile, and Windows closes it even if this process is killed.
    """
    _check_pipe_owner(address)
    path = Path(get_adapter_file_path(address, "listening"))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        handle = _winapi.CreateFile(
            str(path), _winapi.GENERIC_READ, _NO_SHARING, 0, _OPEN_ALWAYS, _FILE_FLAG_DELETE_ON_CLOSE, 0
        )
    except OSError as error:
        message = tr("Cannot create {path}: {cause}. Check its permissions.", path=path, cause=error.strerror)
        raise StorageError(message) from error
    try:
        yield
    finally:
        _winapi.CloseHandle(handle)


def _check_pipe_owner(address: str) -> None:
    """`listen` also succeeds on an existing pipe, which keeps its creator's owner and permissions."""
    try:
        windows_pipe.PipeStream(address, timeout=0).close()
    except OSError as error:
        message = tr(
            "Pipe {address} is in use by another user. "
            "End that user's process, or set MOONKEEP_HOME to another directory.",
            address=address,
        )
        raise ConflictError(message) from error
