"""The service process: Qt's event loop, the local socket, OS signals and the file watcher."""

import gc
import logging
import math
import os
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from PySide6.QtCore import QCoreApplication, QObject, Qt, QTimer, Signal
from PySide6.QtNetwork import QLocalServer

from moonkeep import __version__
from moonkeep.common.errors import ConflictError, MoonkeepError
from moonkeep.common.heap import freeze_long_lived_objects, trim_heap, use_single_heap
from moonkeep.common.i18n import tr
from moonkeep.common.log_file import configure_logging
from moonkeep.common.os_signals import quit_on_signals
from moonkeep.common.paths import Paths
from moonkeep.server.adapter_files import publish_adapter_files
from moonkeep.server.methods import build_method_table
from moonkeep.server.socket_connection import SocketConnection
from moonkeep.service.app import Service
from moonkeep.service.runtime.error_log import log_exception
from moonkeep.service.state.context import ServiceContext
from moonkeep.storage.file_watcher import FileWatcher

logger = logging.getLogger(__name__)
# Long enough for memory.json to be written, and for the model to load or to encode a saved memory.
_TRIM_DELAY_MS = 1500


class QtScheduler(QObject):
    """A `Scheduler` that runs callbacks on Qt's event loop."""

    _callback_scheduled = Signal(float, object)

    def __init__(self) -> None:
        super().__init__()
        self._callback_scheduled.connect(self._run_callback, Qt.ConnectionType.QueuedConnection)

    def schedule_callback(self, delay_seconds: float, callback: Callable[[], object]) -> None:
        self._callback_scheduled.emit(delay_seconds, callback)

    def _run_callback(self, delay_seconds: float, callback: Callable[[], object]) -> None:
        if delay_seconds > 0:
            QTimer.singleShot(math.ceil(delay_seconds * 1000), self, lambda: self._run_callback(0, callback))
            return
        try:
            callback()
        except Exception as error:
            log_exception(logger, "Scheduled callback", error)


def run_server(
    paths: Paths, address: str, on_listening: Callable[[], object], log_level: str = "info"
) -> None:
    """Serve on `address` until a `quit` request or a signal. The caller must hold the store lock."""
    configure_logging(paths.log, log_level)
    logger.info("Starting Moonkeep %s, pid %d", __version__, os.getpid())
    try:
        _run_event_loop(paths, address, on_listening)
    except Exception as error:
        log_exception(logger, "Service", error)
        raise
    logger.info("Service stopped")


def _run_event_loop(paths: Paths, address: str, on_listening: Callable[[], object]) -> None:
    start_time = time.perf_counter()
    # A prompt releases the GIL hundreds of times, and each time may wait this long for a worker thread.
    sys.setswitchinterval(0.0001)
    use_single_heap()
    application = QCoreApplication([])
    scheduler = QtScheduler()
    gc.disable()
    service = Service(paths, scheduler, address)
    freeze_long_lived_objects()
    gc.enable()
    context, methods = service.context, build_method_table(service)
    publish_adapter_files(context.settings, address)
    reloaders = {
        paths.memory_file: context.memory_file.on_file_changed,
        paths.settings: context.settings.reload_settings,
    }
    watcher, server = FileWatcher(reloaders, scheduler.schedule_callback), QLocalServer()

    def accept_connections() -> None:
        while server.hasPendingConnections():
            SocketConnection(server.nextPendingConnection(), methods, scheduler, server)

    server.newConnection.connect(accept_connections)
    service.status.on_quit.add(application.quit)
    try:
        with quit_on_signals(), ExitStack() as stack:
            try:
                watcher.start()
            except OSError as error:  # for example, the inotify limit is reached
                logger.warning("Cannot start the file watcher: %s", error)
                text = tr(
                    "Cannot watch files: {cause}. External edits are loaded only at the next save or start.",
                    cause=error,
                )
                context.notices.replace_notice("watching", text)
            # Load any edit made between opening the files and starting the watcher.
            for reload_file in reloaders.values():
                reload_file()
            _start_listening(server, address)
            if sys.platform == "win32":
                from moonkeep.server.pipe_ownership import publish_pipe_ownership

                stack.enter_context(publish_pipe_ownership(address))
            logger.info(
                "Listening on %s with %d memories after %.0f ms",
                address,
                len(context.store.memories),
                (time.perf_counter() - start_time) * 1000,
            )
            scheduler.schedule_callback(0, on_listening)
            _trim_memory_after_writes(context, application)
            application.exec()
    finally:
        watcher.stop()
        service.close()
        server.close()


def _trim_memory_after_writes(context: ServiceContext, parent: QObject) -> None:
    """Prompts do not restart the timer: the next prompt would have to fault its pages in again."""

    def trim_memory() -> None:
        context.db.execute("PRAGMA shrink_memory")
        trim_heap()

    timer = QTimer(parent, singleShot=True, interval=_TRIM_DELAY_MS)
    timer.timeout.connect(trim_memory)
    context.store.on_commit.add(lambda *_: timer.start())
    timer.start()


def _start_listening(server: QLocalServer, address: str) -> None:
    if sys.platform != "win32":
        directory = Path(address).parent
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        if directory.stat().st_uid != os.getuid():
            raise ConflictError(
                tr(
                    "Socket directory {directory} belongs to another user. "
                    "Change its owner, or set MOONKEEP_HOME to another directory.",
                    directory=directory,
                )
            )
    # With this option Qt replaces an existing socket, which is safe only under the store lock.
    server.setSocketOptions(QLocalServer.SocketOption.UserAccessOption)
    server.setListenBacklogSize(256)
    if not server.listen(address):
        raise MoonkeepError(
            tr(
                "Cannot listen on {address}: {cause}. Check the permissions of its directory.",
                address=address,
                cause=server.errorString(),
            )
        )
