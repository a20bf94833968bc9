"""Clean shutdown of a Qt process on SIGINT, SIGTERM and SIGHUP."""

import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from PySide6.QtCore import QCoreApplication, QSocketNotifier


@contextmanager
def quit_on_signals() -> Iterator[None]:
    """Exit the Qt event loop when a termination signal arrives.

    Python handlers do not run while Qt's loop blocks, so the loop watches the signal wakeup socket.
    """
    write_socket, read_socket = socket.socketpair()
    with write_socket, read_socket:
        write_socket.setblocking(False)
        signal.set_wakeup_fd(write_socket.fileno())
        notifier = QSocketNotifier(read_socket.fileno(), QSocketNotifier.Type.Read)
        notifier.activated.connect(lambda: QCoreApplication.exit(0))
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            signal_number = getattr(signal, name, None)
            # Under nohup, SIGHUP stays ignored.
            if signal_number and (name != "SIGHUP" or signal.getsignal(signal_number) != signal.SIG_IGN):
                signal.signal(signal_number, lambda *_: None)
        try:
            yield
        finally:
            notifier.setEnabled(False)
            signal.set_wakeup_fd(-1)
