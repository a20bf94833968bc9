"""API access for commands: over the socket, or in process if no service is running."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Protocol

from moonkeep.api.address import get_socket_address
from moonkeep.api.client import Client, ServiceUnavailableError
from moonkeep.cli.output import print_text
from moonkeep.common.paths import Paths

if TYPE_CHECKING:
    from moonkeep.api.events import Event
    from moonkeep.api.request import Request

_REQUEST_TIMEOUT_SECONDS = 60

type EventHandler = Callable[[Event], None]


class ApiClient(Protocol):
    def send[Result](self, request: Request[Result], /) -> Result: ...


@contextmanager
def open_client(on_event: EventHandler | None = None) -> Iterator[ApiClient]:
    """Yield a client of the running service, or else of one that runs in this process.

    Pass `on_event` for long-running requests: it receives their progress events and disables the timeout.
    """
    address, timeout = get_socket_address(), None if on_event else _REQUEST_TIMEOUT_SECONDS
    try:
        client = Client(address, timeout, on_event)
    except ServiceUnavailableError:
        from moonkeep.server.store_lock import acquire_store_lock

        paths = Paths.from_environment()
        if lock := acquire_store_lock(paths, address):
            try:
                yield from _open_in_process_client(paths, on_event)
            finally:
                lock.release()
            return
        client = Client(address, timeout, on_event)
    with client:
        yield client


def send_request[Result](request: Request[Result]) -> Result:
    """Send `request` on a connection of its own."""
    with open_client() as client:
        return client.send(request)


def send_long_request[Result](request: Request[Result]) -> Result:
    """Send `request` with no timeout, and ignore its progress events."""
    with open_client(lambda _event: None) as client:
        return client.send(request)


def _open_in_process_client(paths: Paths, on_event: EventHandler | None) -> Iterator[ApiClient]:
    from moonkeep.common.log_file import configure_logging
    from moonkeep.server.adapter_files import publish_adapter_files
    from moonkeep.server.in_process import InProcessClient
    from moonkeep.service.app import Service
    from moonkeep.service.runtime.local_loop import LocalLoop

    configure_logging(paths.log, "warning")  # or else logged failures would be printed to stderr
    loop = LocalLoop()
    with closing(Service(paths, loop)) as service:
        publish_adapter_files(service.context.settings, get_socket_address())
        # Nothing else would show them: there is no panel, and `status` does not open the store.
        for notice in service.context.notices.added_since_start:
            print_text(notice.text, to_stderr=True)
        yield InProcessClient(service, loop, on_event)
