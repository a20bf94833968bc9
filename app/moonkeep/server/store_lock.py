"""The lock that lets only one process, the service or a CLI command, open the store."""

import os
import time
from typing import TYPE_CHECKING

from moonkeep.api.client import Client, ServiceUnavailableError
from moonkeep.common.errors import ConflictError
from moonkeep.common.i18n import tr
from moonkeep.common.paths import Paths

if TYPE_CHECKING:
    from filelock import BaseFileLock

_LOCK_TIMEOUT_SECONDS = 120


def acquire_store_lock(paths: Paths, address: str) -> BaseFileLock | None:
    """Wait for the lock and return it, or return `None` if its holder is listening on `address`."""
    from filelock import FileLock, Timeout

    os.umask(0o077)
    paths.create_directories()
    lock, deadline = FileLock(paths.lock, mode=0o600), time.monotonic() + _LOCK_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        try:
            lock.acquire(timeout=0.05, poll_interval=0.01)
        except Timeout:
            try:
                Client(address).close()
            except ServiceUnavailableError:
                continue
            return None
        return lock
    raise ConflictError(
        tr(
            "Another Moonkeep process has locked {directory} for {seconds} seconds without responding. "
            "End that process and try again.",
            directory=paths.data,
            seconds=_LOCK_TIMEOUT_SECONDS,
        )
    )
