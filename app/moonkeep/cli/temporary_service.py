"""Running the service for the duration of one command."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from moonkeep.api.address import get_socket_address
from moonkeep.api.client import Client, ServiceUnavailableError
from moonkeep.api.methods.service import QuitService
from moonkeep.common.entry_points import build_module_command
from moonkeep.common.errors import MoonkeepError

_TIMEOUT_SECONDS, _POLL_INTERVAL_SECONDS = 30, 0.05


@contextmanager
def ensure_service() -> Iterator[None]:
    """Start the service unless one is running, and quit it on exit. Raises its error if it cannot start."""
    if _is_listening():
        yield
        return
    command = build_module_command("serve")
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, encoding="utf-8"
    ) as process:
        try:
            while not _is_listening():
                if process.poll() is not None:
                    raise MoonkeepError(process.communicate()[1].strip())
                time.sleep(_POLL_INTERVAL_SECONDS)
            yield
        finally:
            if process.poll() is None:
                _quit_service(process)


def _is_listening() -> bool:
    with suppress(ServiceUnavailableError), Client(get_socket_address(), _TIMEOUT_SECONDS):
        return True
    return False


def _quit_service(process: subprocess.Popen[str]) -> None:
    try:
        with Client(get_socket_address(), _TIMEOUT_SECONDS) as client:
            client.send(QuitService())
    except ServiceUnavailableError:
        process.terminate()
    process.communicate()
