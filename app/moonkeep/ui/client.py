"""A non-blocking client of the socket API: replies and events arrive through Qt's event loop."""

import json
import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtNetwork import QLocalSocket
from shiboken6 import isValid

from moonkeep.api.request import Request
from moonkeep.common.i18n import tr

_QUEUE_TIMEOUT_MS = 8000
_CONNECT_TIMEOUT_MS = 200
_FLUSH_TIMEOUT_MS = 1000

logger = logging.getLogger(__name__)


class Reply[Result]:
    """The pending result of a request. An error with no callback goes to `on_unhandled_error`."""

    def __init__(self, on_unhandled_error: Callable[[str], object]) -> None:
        self._owner: QObject | None = None
        self._on_result: Callable[[Result], object] | None = None
        self._on_error = self._on_unhandled_error = on_unhandled_error

    def add_callbacks(
        self,
        owner: QObject,
        on_result: Callable[[Result], object] | None,
        on_error: Callable[[str], object] | None = None,
    ) -> None:
        """Pass the result to `on_result`, or the error message to `on_error`, unless `owner` is deleted."""
        self._owner, self._on_result = owner, on_result
        self._on_error = on_error or self._on_unhandled_error

    def set_result(self, result: Result) -> None:
        if self._on_result and isValid(self._owner):
            self._on_result(result)

    def set_error(self, message: str) -> None:
        (self._on_error if isValid(self._owner) else self._on_unhandled_error)(message)


class ServiceClient(QObject):
    """Requests sent while disconnected are queued, and fail if no connection follows within a timeout."""

    connected = Signal()
    disconnected = Signal()
    event_received = Signal(object)  # an `api.events.Event`
    request_failed = Signal(str)  # the message of an error that has no callback

    def __init__(self, address: str, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self._address = address
        self._last_request_id = 0
        self._pending_replies: dict[int, Reply[Any]] = {}
        self._queued_lines: list[bytes] = []
        self._queue_timer = QTimer(self, singleShot=True, interval=_QUEUE_TIMEOUT_MS)
        self._queue_timer.timeout.connect(self._fail_pending_replies)
        self._socket = QLocalSocket(self)
        self._socket.connected.connect(self._on_connected)
        self._socket.disconnected.connect(self._on_disconnected)
        self._socket.readyRead.connect(self._read_frames)

    @property
    def is_connected(self) -> bool:
        return self._socket.state() == QLocalSocket.LocalSocketState.ConnectedState

    def try_connect(self) -> bool:
        if not self.is_connected and _is_owned_by_current_user(self._address):
            self._socket.connectToServer(self._address)
            self._socket.waitForConnected(_CONNECT_TIMEOUT_MS)
        return self.is_connected

    def send[Result](self, request: Request[Result]) -> Reply[Result]:
        self._last_request_id += 1
        frame = {
            "jsonrpc": "2.0",
            "id": self._last_request_id,
            "method": request.method,
            "params": request.to_params(),
        }
        # Dropped or pasted text can hold a lone surrogate, which UTF-8 cannot encode.
        line = json.dumps(frame, ensure_ascii=False).encode(errors="replace") + b"\n"
        reply: Reply[Result] = Reply(self.request_failed.emit)
        self._pending_replies[self._last_request_id] = reply
        if self.is_connected:
            self._socket.write(line)
        else:
            self._queued_lines.append(line)
            if not self._queue_timer.isActive():
                self._queue_timer.start()
        return reply

    def flush_requests(self) -> None:
        if self.is_connected:
            self._socket.waitForBytesWritten(_FLUSH_TIMEOUT_MS)

    def close(self) -> None:
        self._queue_timer.stop()
        self.flush_requests()
        self._pending_replies.clear()
        self.blockSignals(True)
        self._socket.abort()

    def _on_connected(self) -> None:
        logger.info("Connected to the service at %s", self._address)
        self._queue_timer.stop()
        self._socket.write(b"".join(self._queued_lines))
        self._queued_lines.clear()
        self.connected.emit()

    def _on_disconnected(self) -> None:
        logger.info("Disconnected from the service with %d pending requests", len(self._pending_replies))
        self._fail_pending_replies()
        self.disconnected.emit()

    def _fail_pending_replies(self) -> None:
        replies, self._pending_replies, self._queued_lines = self._pending_replies, {}, []
        for reply in replies.values():
            reply.set_error(tr("The memory service is not running. Try again after it has restarted."))

    def _read_frames(self) -> None:
        while self._socket.canReadLine():
            frame = json.loads(bytes(self._socket.readLine().data()))
            if frame.get("method") == "event":
                self.event_received.emit(frame["params"])
                continue
            # The error for a request that the service could not parse has no id.
            request_id = frame.get("id") or max(self._pending_replies, default=0)
            if reply := self._pending_replies.pop(request_id, None):
                if "error" in frame:
                    reply.set_error(frame["error"]["message"])
                else:
                    reply.set_result(frame["result"])


def _is_owned_by_current_user(address: str) -> bool:
    try:
        if sys.platform == "win32":
            from moonkeep.api.windows_pipe import PipeStream

            with PipeStream(address, timeout=0):  # raises for another user's pipe
                return True
        else:
            return Path(address).stat().st_uid == os.getuid()
    except OSError:
        return False
