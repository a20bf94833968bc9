"""JSON-RPC 2.0 on one connection, independent of the transport."""

import logging
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial
from types import GeneratorType
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import UNSET, Raw, UnsetType

from moonkeep.api.request import Request
from moonkeep.common.errors import MoonkeepError
from moonkeep.common.i18n import tr
from moonkeep.common.jobs import Job
from moonkeep.server.framing import MAX_REQUEST_BYTES
from moonkeep.server.methods import RpcMethod
from moonkeep.server.response_encoding import encode_result_line
from moonkeep.service.runtime.error_log import log_exception
from moonkeep.service.runtime.jobs import run_job
from moonkeep.service.runtime.scheduler import Scheduler

logger = logging.getLogger(__name__)

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
# An expected failure, whose message is meant for the user.
APPLICATION_ERROR = 1000
_DECODE_ERRORS = (msgspec.DecodeError, UnicodeError, RecursionError)
_EMPTY_PARAMS = (b"", b"null", b"[]")
_MAX_MESSAGE_CHARS = 2000
_RequestId = int | float | str | None


class _Frame(msgspec.Struct):
    """A request, a notification (`id` is unset), or the response to a request from the server."""

    jsonrpc: Literal["2.0"] = "2.0"
    id: _RequestId | UnsetType = UNSET
    method: str | None = None
    params: Raw = Raw()
    result: Any = UNSET
    error: dict[str, Any] | None = None


class _FrameId(msgspec.Struct):
    id: _RequestId = None


class _Invocation(NamedTuple):
    request_id: _RequestId | UnsetType
    method_name: str
    start_time: float


_frame_decoder = msgspec.json.Decoder(_Frame)


class RpcConnection:
    """Dispatches one client's requests, and implements the `Caller` that handlers receive."""

    def __init__(
        self,
        methods: Mapping[str, RpcMethod],
        scheduler: Scheduler,
        write_line: Callable[[list[bytes], bool], None],
    ) -> None:
        """`write_line` receives the chunks of each output line, and whether that line is a response."""
        self.pending_job_count = 0
        self._methods, self._scheduler, self._write_line = methods, scheduler, write_line
        self._pending_responses: dict[_RequestId, Future[Any]] = {}
        self._sent_request_count = 0
        self._close_callbacks: list[Callable[[], object]] = []
        self._is_closed = False

    def receive_line(self, line: bytes) -> None:
        if not line.strip():
            return
        try:
            frame = _frame_decoder.decode(line)
        except msgspec.ValidationError as error:
            self._reject_request(_find_request_id(line), INVALID_REQUEST, str(error))
        except _DECODE_ERRORS as error:
            self._reject_request(None, PARSE_ERROR, _describe_decode_error(error))
        else:
            if frame.method is not None:
                self._dispatch_request(frame.id, frame.method, frame.params)
            elif frame.id is not UNSET and (frame.result is not UNSET or frame.error is not None):
                self._resolve_response(frame.id, frame)
            else:
                message = tr("The request has no `method` field. See docs/api.md for the format.")
                self._reject_request(_find_request_id(line), INVALID_REQUEST, message)

    def reject_oversized_request(self) -> None:
        message = tr(
            "The request exceeds the limit of {limit} MiB. Split it into smaller requests.",
            limit=MAX_REQUEST_BYTES >> 20,
        )
        self._reject_request(None, INVALID_REQUEST, message)

    def send_notification(self, method: str, params: Mapping[str, object]) -> None:
        self._write_frame({"method": method, "params": params}, is_response=False)

    def send_request(self, method: str, params: Mapping[str, object]) -> Future[Any]:
        self._sent_request_count += 1
        request_id = f"s{self._sent_request_count}"
        self._pending_responses[request_id] = response = Future[Any]()
        self._write_frame({"id": request_id, "method": method, "params": params}, is_response=False)
        if self._is_closed:
            self.close()
        return response

    def add_close_callback(self, callback: Callable[[], object]) -> None:
        self._close_callbacks.append(callback)
        if self._is_closed:
            self._scheduler.schedule_callback(0, self.close)

    def close(self) -> None:
        self._is_closed = True
        while self._pending_responses:
            _, response = self._pending_responses.popitem()
            response.set_exception(MoonkeepError(tr("The agent has disconnected.")))
        while self._close_callbacks:
            self._close_callbacks.pop(0)()

    def _dispatch_request(self, request_id: _RequestId | UnsetType, method_name: str, params: Raw) -> None:
        invocation = _Invocation(request_id, method_name, time.perf_counter())
        method = self._methods.get(method_name)
        if method is None:
            message = tr("Method {name} not found. See docs/api.md for the methods.", name=method_name[:80])
            self._reject_request(request_id, METHOD_NOT_FOUND, message)
            return
        try:
            # The length check avoids copying large params.
            request = method.decode_request(
                b"{}" if len(params) < 5 and bytes(params) in _EMPTY_PARAMS else params
            )
        except _DECODE_ERRORS as error:
            self._reject_request(request_id, INVALID_PARAMS, _describe_decode_error(error))
            return
        self.pending_job_count += 1
        job = self._handle_request(invocation, method, request)
        run_job(job, self._scheduler).add_done_callback(partial(self._on_job_done, invocation))

    def _handle_request(self, invocation: _Invocation, method: RpcMethod, request: Request[Any]) -> Job[None]:
        result = method.call_handler(request, self)
        if isinstance(result, GeneratorType):
            result = yield from result
        if invocation.request_id is not UNSET:
            chunks = yield from encode_result_line(invocation.request_id, result)
            if not self._is_closed:
                self._write_line(chunks, True)

    def _on_job_done(self, invocation: _Invocation, future: Future[None]) -> None:
        self.pending_job_count -= 1
        if error := future.exception():
            self._report_exception(invocation, error)
        else:
            elapsed_ms = (time.perf_counter() - invocation.start_time) * 1000
            logger.debug("%s completed in %.1f ms", invocation.method_name, elapsed_ms)

    def _resolve_response(self, request_id: _RequestId, frame: _Frame) -> None:
        if response := self._pending_responses.pop(request_id, None):
            if frame.error is None:
                response.set_result(frame.result)
            else:
                response.set_exception(MoonkeepError(str(frame.error.get("message"))))

    def _report_exception(self, invocation: _Invocation, error: BaseException) -> None:
        log_exception(logger, invocation.method_name, error)
        if isinstance(error, MoonkeepError | OSError):
            self._send_error(invocation.request_id, APPLICATION_ERROR, str(error))
        else:
            message = tr(
                "Internal error {kind} in {method}. See moonkeep.log for the stack trace.",
                kind=type(error).__name__,
                method=invocation.method_name,
            )
            self._send_error(invocation.request_id, INTERNAL_ERROR, message)

    def _reject_request(self, request_id: _RequestId | UnsetType, code: int, message: str) -> None:
        # `message` may quote the request, so only the code is logged.
        logger.warning("Rejected an invalid request with JSON-RPC error %d", code)
        self._send_error(request_id, code, message)

    def _send_error(self, request_id: _RequestId | UnsetType, code: int, message: str) -> None:
        if request_id is not UNSET:
            # `message` may contain a file name with surrogate escapes, which JSON cannot encode.
            text = message[:_MAX_MESSAGE_CHARS].encode(errors="replace").decode()
            self._write_frame({"id": request_id, "error": {"code": code, "message": text}})

    def _write_frame(self, frame: dict[str, Any], *, is_response: bool = True) -> None:
        if not self._is_closed:
            self._write_line([msgspec.json.encode({"jsonrpc": "2.0", **frame}) + b"\n"], is_response)


def _find_request_id(line: bytes) -> _RequestId:
    """Return the id of an invalid request, or `None` if it has no valid one."""
    try:
        return msgspec.json.decode(line, type=_FrameId).id
    except _DECODE_ERRORS:
        return None


def _describe_decode_error(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return tr("The request's JSON is nested too deeply. Flatten it.")
    if isinstance(error, UnicodeError):
        return tr("The request is not valid UTF-8. Encode it as UTF-8.")
    return str(error)
