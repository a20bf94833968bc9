"""The real DeepSeek Harness in a scratch home, with a clean environment and a scripted model."""

import contextlib
import json
import os
import re
import subprocess
from importlib.metadata import version
from pathlib import Path
from unittest import mock

from deepseek_harness import DeepSeekHarness
from deepseek_harness_runtime import resolve_bundled_launch_args

from moonkeep.api.client import Client
from tests.support.waiting import wait_until

IS_DSH_0_1 = version("deepseek-harness-runtime-bin").startswith("0.1.")
# Rows that report to, or search through, the vendor's servers.
_ONLINE_ROW_IDS = [
    "session-telemetry-otel",
    "session-log-deepseek",
    "plugin-package-inventory-deepseek",
    "web-search-deepseek",
]


class Dsh:
    """`socket_directory` must have a short path, because the length of a Unix socket path is limited."""

    def __init__(self, root, socket_directory, model_url):
        self.root, self.home, self.working_directory = root, root / "dsh-home", root / "work"
        self.home.mkdir(parents=True, exist_ok=True)
        self.working_directory.mkdir(exist_ok=True)
        self._socket_directory = socket_directory
        self._launch_count = 0
        self._rows = [{"id": row, "disabled": True} for row in _ONLINE_ROW_IDS]
        if IS_DSH_0_1:  # its wheel lacks a package that this row imports
            self._rows.append({"id": "session-title-llm", "disabled": True})
        else:
            account = {"platformOrigin": model_url, "inferenceOrigin": model_url, "allowLoopbackHttp": True}
            self._rows += [
                {"id": "web-deepseek-api", "disabled": True},
                {"id": "deepseek-account", "config": account},
            ]
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(root),
            "DSH_HOME": str(self.home),
            "DSH_TELEMETRY_DISABLED": "1",
            "DEEPSEEK_BASE_URL": model_url,
            "DEEPSEEK_API_KEY": "dummy",
        }

    def connect(self, service, timeout_ms=20_000):
        """Install the relay as a user does."""
        service.set_adapter_timeout(timeout_ms)
        result = service.run_cli("connect", "dsh", "--yes", env={**service.env, **self.get_home_variables()})
        assert result.returncode == 0, result.stderr
        return self

    @contextlib.contextmanager
    def start_sdk(self):
        """Start DSH's SDK profile, and yield its `SdkUser`."""
        patch, probe_socket = self._write_patch()
        harness = DeepSeekHarness(
            dsh_home=str(self.home),
            cwd=str(self.working_directory),
            patches=(patch,),
            initialize_timeout_seconds=90,
            request_timeout_seconds=90,
        )
        with mock.patch.dict(os.environ, self.env, clear=True):  # the SDK copies os.environ
            harness.client.start()
        # The SDK leaves the pipes of its process open.
        with harness.client._proc, harness:
            yield SdkUser(probe_socket, harness)

    @contextlib.contextmanager
    def start_web(self, program=None):
        """Start DSH's web profile on a free loopback port, and yield its `WebUser`.

        `program` is the command that replaces the wheel's executable.
        """
        patch, probe_socket = self._write_patch()
        log = probe_socket.with_suffix(".log")
        with log.open("w") as output:
            arguments = ("--profile", "web", "--patch", patch, "--no-open", "--port", "0")
            command = [*program, *arguments] if program else _build_dsh_command(*arguments)
            process = subprocess.Popen(command, stdout=output, stderr=output, **self._get_launch_options())
        try:
            wait_until(lambda: process.poll() is not None or "dsh web: http" in log.read_text(), 90)
            assert process.poll() is None, log.read_text()
            url = re.search(r"dsh web: (\S+)", log.read_text())[1]
            yield WebUser(probe_socket, self.working_directory, process, url)
        finally:
            process.terminate()
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    def run_headless(self, task):
        command = _build_dsh_command("--profile", "headless", "--patch", self._write_patch()[0], task)
        options = self._get_launch_options()
        return subprocess.run(command, capture_output=True, text=True, timeout=90, check=False, **options)

    def get_home_variables(self):
        return {name: self.env[name] for name in ("HOME", "DSH_HOME")}

    def _get_launch_options(self):
        return {"env": self.env, "cwd": self.working_directory, "stdin": subprocess.DEVNULL}

    def _write_patch(self):
        """Write the patch file of one launch, and return its path and the probe's socket path."""
        self._launch_count += 1
        probe_socket = self._socket_directory / f"probe{self._launch_count}"
        plugin = str(Path(__file__).with_name("dsh_probe.mjs"))
        row = {"insert": [{"id": "probe", "name": plugin, "config": {"socket": str(probe_socket)}}]}
        patch = self.root / f"test{self._launch_count}.patch.yml"
        patch.write_text(json.dumps([*self._rows, row]))  # JSON is YAML
        return str(patch), probe_socket


class User:
    """The user's actions that every profile supports, performed through `dsh_probe.mjs`."""

    def __init__(self, probe_socket):
        self._probe_socket = str(probe_socket)

    def run_command(self, session, line):
        return self._call_probe("runCommand", id=session, line=line)

    def press_stop(self, session):
        self._call_probe("cancelTurn", id=session)

    def wait_until_idle(self, session):
        wait_until(lambda: self._call_probe("isIdle", id=session))

    def _call_probe(self, method, **params):
        with Client(self._probe_socket) as client:
            return client.call(method, **params)


class SdkUser(User):
    def __init__(self, probe_socket, harness):
        super().__init__(probe_socket)
        self.harness = harness

    def run_turn(self, session, text):
        """Run a whole turn, which must complete, and return its answer."""
        result = self.harness.run(text, session_id=session)
        assert result.finish_reason == "completed", result.events[-1]
        return result.final_response

    def send_prompt(self, session, text):
        self.harness.client.session_prompt(session, [{"type": "text", "text": text}])


class WebUser(User):
    def __init__(self, probe_socket, working_directory, process, url):
        super().__init__(probe_socket)
        self.process, self.url = process, url
        self._working_directory = working_directory

    def create_session(self):
        return self._call_probe("createSession", cwd=str(self._working_directory))

    def send_prompt(self, session, text, mode="queue"):
        self._call_probe("sendPrompt", id=session, text=text, mode=mode)

    def run_turn(self, session, text):
        self.send_prompt(session, text)
        self.wait_until_idle(session)


def _build_dsh_command(*args):
    return [*resolve_bundled_launch_args(), *args]
