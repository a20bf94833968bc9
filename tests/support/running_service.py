"""A real `moonkeep serve` process in a temporary home."""

import json
import os
import subprocess
import sys

from moonkeep.api.address import DEFAULT_TIMEOUT_MS, derive_socket_address
from moonkeep.api.client import Client, ServiceUnavailableError
from tests.support.waiting import wait_until

# MOONKEEP_UNDER_TEST names an installed or frozen executable to test instead of the checkout.
_EXECUTABLE = os.environ.get("MOONKEEP_UNDER_TEST")
MOONKEEP_COMMAND = (_EXECUTABLE,) if _EXECUTABLE else (sys.executable, "-m", "moonkeep")


class RunningService:
    def __init__(self, home, **env):
        self.home = home
        self.address = derive_socket_address(str(home))
        self.env = {**os.environ, "MOONKEEP_HOME": str(home), "LC_ALL": "C.UTF-8", **env}
        self.command = MOONKEEP_COMMAND
        self.process = None

    def start(self, *options):
        command = [*self.command, "serve", *options]
        self.process = subprocess.Popen(command, env=self.env, stdout=subprocess.DEVNULL)
        wait_until(self._is_ready)
        return self

    def stop(self):
        if self.process and self.process.poll() is None:
            if sys.platform == "win32":  # where `terminate` kills the process before it writes memory.json
                self.call("quit")
            else:
                self.process.terminate()
            self.process.wait(20)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def connect_client(self, **options):
        return Client(self.address, **options)

    def call(self, method, /, **params):
        with self.connect_client() as client:
            return client.call(method, **params)

    def add_memory(self, content, **fields):
        return self.call("memory.add", memories=[{"content": content, **fields}])["ids"][0]

    def set_adapter_timeout(self, timeout_ms=20_000):
        """The default is long, so that CPU load does not cause a timeout. `None` restores Moonkeep's."""
        try:
            self.call("settings.set", key="agents.timeout_ms", value=timeout_ms)
        except ServiceUnavailableError:
            result = self.run_cli("config", "set", "agents.timeout_ms", str(timeout_ms or DEFAULT_TIMEOUT_MS))
            assert result.returncode == 0, result.stderr
        return self

    def run_cli(self, *args, **options):
        """Run a CLI command on this home, whether or not the service is running."""
        options = {"env": self.env, "capture_output": True, "encoding": "utf-8", "timeout": 60, **options}
        return subprocess.run([*MOONKEEP_COMMAND, *args], check=False, **options)

    def read_stored_memories(self):
        file = self.home / "memory.json"
        return json.loads(file.read_bytes())["memories"] if file.exists() else []

    def _is_ready(self):
        assert self.process.poll() is None, f"the service exited with code {self.process.returncode}"
        try:
            return self.call("status")["running"]
        except ServiceUnavailableError:
            return False
