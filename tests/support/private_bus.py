"""A D-Bus session bus for one test, and the base class of the mock services on it."""

import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread

from jeepney import MessageType, message_bus
from jeepney.io.threading import ReceiveStopped, open_dbus_connection

_BUS_CONFIG = """<busconfig><type>session</type><listen>unix:dir={directory}</listen>
<servicedir>{directory}</servicedir>
<policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy>
</busconfig>"""


@contextmanager
def run_bus(commands_by_name, environment=None):
    """Yield the address of a bus that can start only the services in `commands_by_name`."""
    with tempfile.TemporaryDirectory() as directory:
        for name, command in commands_by_name.items():
            Path(directory, f"{name}.service").write_text(f"[D-BUS Service]\nName={name}\nExec={command}\n")
        config_path = Path(directory, "bus.conf")
        config_path.write_text(_BUS_CONFIG.format(directory=directory))
        arguments = ["dbus-daemon", f"--config-file={config_path}", "--nofork", "--print-address"]
        with subprocess.Popen(arguments, env=environment, stdout=subprocess.PIPE, text=True) as bus:
            try:
                yield bus.stdout.readline().strip()
            finally:
                bus.terminate()


class BusService:
    """Owns `name`. As a context manager, it passes method calls to `handle_call` on a thread."""

    def __init__(self, address, name):
        self.address = address
        self.connection = open_dbus_connection(address)
        self.connection.send(message_bus.RequestName(name))
        while self.connection.receive().header.message_type != MessageType.method_return:
            pass
        self._thread = Thread(target=self._serve_calls)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.connection.interrupt()
        self._thread.join()
        self.connection.close()

    def handle_call(self, call):
        raise NotImplementedError

    def _serve_calls(self):
        with suppress(ReceiveStopped):
            while True:
                call = self.connection.receive()
                if call.header.message_type == MessageType.method_call:
                    self.handle_call(call)
