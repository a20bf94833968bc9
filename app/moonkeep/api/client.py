"""A blocking client of the socket API. At run time it imports only the standard library."""

import json
import os
import sys

# `typing` takes as long to import as the rest of the hook together.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Self

    from moonkeep.api.events import Event
    from moonkeep.api.request import Request

_NO_RESPONSE_MESSAGE = "Moonkeep did not answer."


class ServiceUnavailableError(Exception):
    """The service is not running, or the connection failed or timed out."""


class ApiError(Exception):
    """The service returned a JSON-RPC error with this `code`."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


def extract_result(response: dict[str, Any]) -> Any:
    """Return the result of a JSON-RPC `response`, or raise its error as `ApiError`."""
    if error := response.get("error"):
        raise ApiError(error["code"], error["message"])
    return response.get("result")


class Client:
    """One connection. `on_event` receives the events that arrive while a request is pending.

    `timeout` limits each read and write, in seconds.
    """

    def __init__(
        self, address: str, timeout: float | None = 30, on_event: Callable[[Event], None] | None = None
    ) -> None:
        self._on_event = on_event
        self._last_request_id = 0
        try:
            if sys.platform == "win32":
                import io

                from moonkeep.api.windows_pipe import PipeStream

                pipe = PipeStream(address, timeout)
                self._stream = io.BufferedRWPair(pipe, pipe)
            else:
                import socket

                if os.stat(address).st_uid != os.getuid():
                    raise PermissionError(f"socket {address} is owned by another user")
                with socket.socket(socket.AF_UNIX) as connection:
                    connection.settimeout(timeout)
                    connection.connect(address)
                    self._stream = connection.makefile("rwb")
        except OSError as error:
            raise ServiceUnavailableError("Moonkeep is not running.") from error

    def send[Result](self, request: Request[Result]) -> Result:
        """Send `request` and return its result. Raises `ApiError` or `ServiceUnavailableError`."""
        result: Result = self.call(request.method, **request.to_params())
        return result

    def call(self, method: str, /, **params: Any) -> Any:
        """The untyped form of `send`, for callers that cannot import the request types."""
        self._last_request_id += 1
        self._write_frame({"id": self._last_request_id, "method": method, "params": params})
        while True:
            frame = self.receive_frame()
            if "method" in frame:
                if self._on_event and frame["method"] == "event":
                    self._on_event(frame["params"])
            elif frame.get("id") in (self._last_request_id, None):
                return extract_result(frame)

    def notify(self, method: str, /, **params: Any) -> None:
        """Send a JSON-RPC notification, which gets no response."""
        self._write_frame({"method": method, "params": params})

    def receive_frame(self) -> dict[str, Any]:
        """Block until the service sends a JSON object, and return it."""
        try:
            frame = json.loads(self._stream.readline())
        except (OSError, ValueError) as error:
            raise ServiceUnavailableError(_NO_RESPONSE_MESSAGE) from error
        if not isinstance(frame, dict):
            raise ServiceUnavailableError(_NO_RESPONSE_MESSAGE)
        return frame

    def close(self) -> None:
        try:
            self._stream.close()
        except OSError:  # closing flushes, which fails if the service has exited
            return

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _write_frame(self, frame: dict[str, Any]) -> None:
        try:
            self._stream.write(json.dumps({"jsonrpc": "2.0", **frame}).encode() + b"\n")
            self._stream.flush()
        except OSError as error:
            raise ServiceUnavailableError(_NO_RESPONSE_MESSAGE) from error
