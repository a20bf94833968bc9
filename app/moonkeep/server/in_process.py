"""A client that calls a `Service` in the same process, for commands that run while the server is stopped."""

import json
from collections.abc import Callable
from typing import Any

from moonkeep.api.client import extract_result
from moonkeep.api.events import Event
from moonkeep.api.request import Request
from moonkeep.server.methods import build_method_table
from moonkeep.server.rpc import RpcConnection
from moonkeep.service.app import Service
from moonkeep.service.runtime.local_loop import LocalLoop


class InProcessClient:
    """Requests pass through JSON-RPC, so validation, results and errors equal those of the socket client."""

    def __init__(
        self, service: Service, loop: LocalLoop, on_event: Callable[[Event], None] | None = None
    ) -> None:
        self._loop, self._on_event = loop, on_event
        self._connection = RpcConnection(build_method_table(service), loop, self._receive_line)
        self._responses: list[dict[str, Any]] = []

    def send[Result](self, request: Request[Result]) -> Result:
        """Run the loop until `request` completes, and return its result. Raises `ApiError`."""
        result: Result = self.call(request.method, **request.to_params())
        return result

    def call(self, method: str, /, **params: Any) -> Any:
        """The untyped form of `send`."""
        self._connection.receive_line(json.dumps({"id": 1, "method": method, "params": params}).encode())
        self._loop.run_until(lambda: self._responses)
        return extract_result(self._responses.pop())

    def _receive_line(self, chunks: list[bytes], is_response: bool) -> None:
        frame = json.loads(b"".join(chunks))
        if is_response:
            self._responses.append(frame)
        elif self._on_event and frame["method"] == "event":
            self._on_event(frame["params"])
