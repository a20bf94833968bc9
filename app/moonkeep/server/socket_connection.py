"""One client's socket, with flow control so that a flooding or stalled client cannot delay the others."""

import logging
import sys
import time
from collections import deque
from collections.abc import Mapping

from PySide6.QtCore import QObject
from PySide6.QtNetwork import QLocalSocket

from moonkeep.common.request_priority import request_lock
from moonkeep.server.framing import LineBuffer, LineTooLongError
from moonkeep.server.methods import RpcMethod
from moonkeep.server.rpc import RpcConnection
from moonkeep.service.runtime.scheduler import Scheduler

logger = logging.getLogger(__name__)

_READ_BUFFER_BYTES = 256 * 1024
_MAX_UNREAD_RESPONSE_BYTES = 1024 * 1024
_MAX_UNREAD_EVENT_BYTES = 8 * 1024 * 1024
_WRITE_CHUNK_BYTES = 2 * _MAX_UNREAD_RESPONSE_BYTES
_MAX_PENDING_JOBS = 32
_TIME_SLICE_SECONDS = 0.003
_BUSY_RETRY_SECONDS = 0.05


class SocketConnection(QObject):
    def __init__(
        self, socket: QLocalSocket, methods: Mapping[str, RpcMethod], scheduler: Scheduler, parent: QObject
    ) -> None:
        super().__init__(parent)
        self._socket, self._scheduler = socket, scheduler
        self._connection = RpcConnection(methods, scheduler, self._write_line)
        self._lines = LineBuffer()
        self._unread_event_bytes = 0
        # The output that the socket has not yet been given, since copying a long line would delay prompts.
        self._output: deque[memoryview] = deque()
        self._is_scheduled = self._is_processing = self._is_disconnected = self._is_closed = False
        socket.setParent(self)
        socket.setReadBufferSize(_READ_BUFFER_BYTES)
        socket.readyRead.connect(self._process_input)
        socket.bytesWritten.connect(self._on_bytes_written)
        socket.disconnected.connect(self._on_disconnected)
        if self._has_kernel_input():  # otherwise the request would wait for another slice of each job
            socket.waitForReadyRead(0)

    def _process_input(self) -> None:
        if self._is_processing or self._is_scheduled:
            return
        self._is_processing = True
        try:
            with request_lock:
                self._run_time_slice()
        finally:
            self._is_processing = False

    def _run_time_slice(self) -> None:
        """Dispatch lines until the input is empty, the time slice ends or a flow-control limit is reached."""
        deadline = time.monotonic() + _TIME_SLICE_SECONDS
        while not self._is_closed and (
            self._is_disconnected or self._socket.bytesToWrite() < _MAX_UNREAD_RESPONSE_BYTES
        ):
            is_busy = self._connection.pending_job_count >= _MAX_PENDING_JOBS
            if is_busy or time.monotonic() > deadline:
                self._schedule_processing(_BUSY_RETRY_SECONDS if is_busy else 0)
                return
            try:
                line = self._lines.pop_line()
            except LineTooLongError:
                self._connection.reject_oversized_request()
                continue
            if line is not None:
                self._connection.receive_line(line)
            elif not self._read_socket():
                if self._is_disconnected:
                    self._close_connection()
                return

    def _read_socket(self) -> bool:
        """Move the available bytes into the line buffer. Return whether there were any."""
        has_input = self._socket.isOpen() and self._socket.bytesAvailable() > 0
        if has_input:
            self._lines.append_bytes(bytes(self._socket.readAll().data()))
        return has_input

    def _schedule_processing(self, delay_seconds: float) -> None:
        def resume_processing() -> None:
            self._is_scheduled = False
            if not self._is_closed:
                self._process_input()

        self._is_scheduled = True
        self._scheduler.schedule_callback(delay_seconds, resume_processing)

    def _write_line(self, chunks: list[bytes], is_response: bool) -> None:
        if self._is_processing and is_response and not self._is_disconnected and self._has_kernel_input():
            # A write to a closed peer makes Qt discard unread input, such as the peer's `undelivered` event.
            self._socket.waitForReadyRead(0)
        if self._is_disconnected:
            return
        if not self._socket.bytesToWrite():
            self._unread_event_bytes = 0
        self._unread_event_bytes += 0 if is_response else sum(map(len, chunks))
        if self._unread_event_bytes > _MAX_UNREAD_EVENT_BYTES:
            logger.warning("Disconnecting a client with %d bytes of unread events", self._unread_event_bytes)
            self._socket.abort()
        else:
            self._output.extend(map(memoryview, chunks))
            self._fill_write_buffer()
            self._socket.flush()

    def _fill_write_buffer(self) -> None:
        while self._output and self._socket.bytesToWrite() < _WRITE_CHUNK_BYTES and not self._is_disconnected:
            data = self._output.popleft()
            if len(data) > _WRITE_CHUNK_BYTES:
                self._output.appendleft(data[_WRITE_CHUNK_BYTES:])
            self._socket.write(bytes(data[:_WRITE_CHUNK_BYTES]))

    def _has_kernel_input(self) -> bool:
        """Return whether reading is safe: at end of input Qt closes the socket, even if it is half-closed."""
        if sys.platform == "win32":
            return True  # a pipe cannot be half-closed
        import fcntl
        import termios

        return any(fcntl.ioctl(self._socket.socketDescriptor(), termios.FIONREAD, bytes(4)))

    def _on_bytes_written(self) -> None:
        self._fill_write_buffer()
        if not self._is_processing and not self._is_scheduled:
            self._schedule_processing(0)

    def _on_disconnected(self) -> None:
        """Still dispatch the buffered requests: a client may notify and exit without waiting."""
        self._is_disconnected = True
        self._read_socket()
        if not self._is_scheduled:
            self._schedule_processing(0)

    def _close_connection(self) -> None:
        self._is_closed = True
        self._connection.close()
        self.deleteLater()
