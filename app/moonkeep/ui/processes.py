"""Starts and supervises the service, the tray's child process."""

import logging
import time

from PySide6.QtCore import QObject, QProcess, QTimer, Signal

from moonkeep import __version__
from moonkeep.api.events import Event
from moonkeep.api.methods.service import GetStatus, QuitService, ServiceStatus
from moonkeep.common.entry_points import build_module_command
from moonkeep.common.i18n import tr
from moonkeep.ui.client import ServiceClient

_MIN_RETRY_DELAY_MS, _MAX_RETRY_DELAY_MS = 250, 30_000
_MIN_STABLE_UPTIME_SECONDS = 30
_MAX_STDERR_BYTES = 400
_SERVICE_EXIT_TIMEOUT_MS = 15_000

logger = logging.getLogger(__name__)


class _ChildProcess(QProcess):
    """A child process that emits `exited` with the tail of its standard error, or with its start error."""

    exited = Signal(str)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._stderr_tail = b""
        self.readyReadStandardError.connect(self._read_stderr)
        self.finished.connect(self._on_finished)
        self.errorOccurred.connect(self._on_error)

    @property
    def is_running(self) -> bool:
        return self.state() != QProcess.ProcessState.NotRunning

    def start_command(self, command: list[str]) -> None:
        self._stderr_tail = b""
        self.start(command[0], command[1:])
        logger.info("Starting the child process %s", command)

    def stop_process(self, timeout_ms: int) -> None:
        """Wait up to `timeout_ms` for the process to exit, then kill it. `exited` is not emitted."""
        self.blockSignals(True)
        if self.is_running and not self.waitForFinished(timeout_ms):
            logger.info("Killing child process %d after %d ms", self.processId(), timeout_ms)
            self.kill()
            self.waitForFinished()
        self.blockSignals(False)

    def _read_stderr(self) -> None:
        self._stderr_tail = (self._stderr_tail + bytes(self.readAllStandardError().data()))[
            -_MAX_STDERR_BYTES:
        ]

    def _on_finished(self) -> None:
        level = logging.WARNING if self.exitCode() else logging.INFO
        logger.log(level, "The child process %s exited with code %d", self.arguments(), self.exitCode())
        self.exited.emit(self._stderr_tail.decode(errors="replace").strip())

    def _on_error(self, error: QProcess.ProcessError) -> None:
        if error == QProcess.ProcessError.FailedToStart:
            logger.error("Could not start %s: %s", self.program(), self.errorString())
            self.exited.emit(self.errorString())


class ServiceSupervisor(QObject):
    """Keeps `client` connected: uses a running service or starts one, and restarts it with backoff."""

    error_changed = Signal()
    quit_requested = Signal()

    def __init__(self, client: ServiceClient, parent: QObject) -> None:
        super().__init__(parent)
        self.error_message = ""  # why the service failed to start
        self._client = client
        self._is_replacing = self._is_stopped = False
        self._connected_at: float | None = None
        self._retry_delay_ms = _MIN_RETRY_DELAY_MS
        self._child = _ChildProcess(self)
        self._child.setStandardOutputFile(QProcess.nullDevice())
        self._child.exited.connect(self._on_child_exited)
        self._retry_timer = QTimer(self, singleShot=True)
        self._retry_timer.timeout.connect(self.start_service)
        self._connect_timer = QTimer(self, interval=40)  # active only while the child process starts
        self._connect_timer.timeout.connect(client.try_connect)
        client.connected.connect(self._on_connected)
        client.disconnected.connect(self._schedule_retry)
        client.event_received.connect(self._on_event)

    def start_service(self) -> None:
        if self._is_stopped or self._client.try_connect():
            return
        if not self._child.is_running:
            self._connected_at = None
            self._child.start_command(build_module_command("serve"))
        self._connect_timer.start()

    def stop_service(self) -> None:
        """Disconnect, and stop the service only if it is this process's child."""
        self._is_stopped = True
        self._retry_timer.stop()
        self._connect_timer.stop()
        if self._child.is_running:
            if self._client.is_connected:
                self._client.send(QuitService())
            else:
                self._child.terminate()
        self._client.close()
        self._child.stop_process(timeout_ms=_SERVICE_EXIT_TIMEOUT_MS)

    def _on_connected(self) -> None:
        self._connect_timer.stop()
        self._connected_at = time.monotonic()
        self._is_replacing = False
        self._set_error_message("")
        self._client.send(GetStatus()).add_callbacks(self, self._replace_outdated_service)

    def _replace_outdated_service(self, status: ServiceStatus) -> None:
        # A child's version differs only if it is newer than this tray, and a restart would not change it.
        if status["version"] != __version__ and not self._child.is_running:
            logger.info("Replacing service version %s with %s", status["version"], __version__)
            self._is_replacing = True
            # The service may close the connection before it replies, so an error is expected.
            self._client.send(QuitService()).add_callbacks(self, None, lambda _message: None)

    def _on_event(self, event: Event) -> None:
        if event["type"] == "quit" and not self._is_replacing:
            self._is_stopped = True
            self.quit_requested.emit()

    def _on_child_exited(self, stderr_tail: str) -> None:
        self._connect_timer.stop()
        if self._connected_at is None and not self._client.try_connect():
            self._set_error_message(
                stderr_tail or tr("It exited with no error message. Run `moonkeep doctor` to find the cause.")
            )
        self._schedule_retry()

    def _schedule_retry(self) -> None:
        if self._retry_timer.isActive():
            return
        if self._connected_at and time.monotonic() - self._connected_at > _MIN_STABLE_UPTIME_SECONDS:
            self._retry_delay_ms = _MIN_RETRY_DELAY_MS
        self._retry_timer.start(self._retry_delay_ms)
        self._retry_delay_ms = min(self._retry_delay_ms * 2, _MAX_RETRY_DELAY_MS)

    def _set_error_message(self, message: str) -> None:
        if message != self.error_message:
            self.error_message = message
            self.error_changed.emit()
