"""Starts one desktop app per home. Slow imports are deferred, so that the anchor appears early."""

import logging
import os
import sys
import time
from typing import TYPE_CHECKING

from moonkeep import __version__
from moonkeep.api.address import get_socket_address
from moonkeep.api.client import ApiError, Client, ServiceUnavailableError
from moonkeep.common.errors import ConflictError, StorageError
from moonkeep.common.i18n import tr
from moonkeep.common.paths import Paths
from moonkeep.common.qt_loader import load_qt
from moonkeep.desktop.session import get_qt_environment

if TYPE_CHECKING:
    from moonkeep.api.methods.service import DesktopAction


_LOCK_TIMEOUT_SECONDS = 30
_REQUEST_TIMEOUT_SECONDS = 5

logger = logging.getLogger(__name__)


def send_tray_request(action: DesktopAction) -> bool:
    """Return whether `action` was delivered to a running tray."""
    from moonkeep.api.methods.service import RequestDesktopAction

    try:
        with Client(get_socket_address(), timeout=_REQUEST_TIMEOUT_SECONDS) as client:
            return client.send(RequestDesktopAction(action=action))["delivered"]
    except ServiceUnavailableError, ApiError:
        return False


def run_desktop() -> int:
    """Run the app and return its exit code. If an instance is already running, open its panel instead."""
    load_qt()
    from PySide6.QtCore import QLockFile

    from moonkeep.api.upgrade import stop_other_version

    os.umask(0o077)
    paths = Paths.from_environment()
    paths.create_directories()
    lock = QLockFile(str(paths.data / "desktop.lock"))
    lock.setStaleLockTime(0)  # stale only after its process has exited, regardless of age
    deadline = time.monotonic() + _LOCK_TIMEOUT_SECONDS
    # The lock's holder may still be starting its service, or may be exiting.
    while not lock.tryLock(0):
        if lock.error() != QLockFile.LockError.LockFailedError:
            raise StorageError(
                tr(
                    "Cannot create the lock file {path}. Check the permissions and free disk space.",
                    path=lock.fileName(),
                )
            )
        if not stop_other_version(get_socket_address()) and send_tray_request("open_panel"):
            return 0
        if time.monotonic() > deadline:
            raise ConflictError(
                tr(
                    "Another Moonkeep instance holds {path} and did not respond within {seconds} seconds. "
                    "End that process and try again.",
                    path=lock.fileName(),
                    seconds=_LOCK_TIMEOUT_SECONDS,
                )
            )
        time.sleep(0.1)
    try:
        return _run_application(paths)
    finally:
        lock.unlock()


def _run_application(paths: Paths) -> int:
    from PySide6.QtWidgets import QApplication

    from moonkeep.ui.anchor import Anchor
    from moonkeep.ui.window_state import WindowState

    os.environ.update(get_qt_environment())
    application = QApplication(sys.argv[:1])
    application.setApplicationName("Moonkeep")
    application.setQuitOnLastWindowClosed(False)
    window_state = WindowState(paths)
    anchor = Anchor(window_state)
    if window_state.get_flag("anchor_shown", default=True):
        anchor.show_and_wait_for_paint()

    from moonkeep.common.log_file import configure_logging
    from moonkeep.common.os_signals import quit_on_signals
    from moonkeep.ui.application import DesktopApp

    configure_logging(paths.desktop_log, "info")
    desktop = DesktopApp(anchor, window_state, get_socket_address())
    desktop.quit_requested.connect(lambda: application.exit(0))
    logger.info("Started the desktop app %s on %s", __version__, application.platformName())
    with quit_on_signals():
        try:
            return application.exec()
        finally:
            desktop.close()
            logger.info("Stopped the desktop app")
