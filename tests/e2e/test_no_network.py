"""The model download is the only network access, and no library writes outside Moonkeep's directories."""

import socketserver
import subprocess
import threading
from contextlib import suppress

import psutil
import pytest

from moonkeep.api.client import ServiceUnavailableError
from tests.support.encoder import download_source_files
from tests.support.running_service import MOONKEEP_COMMAND, RunningService
from tests.support.user_home import build_user_environment
from tests.support.waiting import wait_until

MEMORY = "The user dislikes emojis in code, commit messages and docs."
# Shares no term with MEMORY, so a match proves that the model ran.
CHINESE_QUERY = "用户讨厌表情符号吗"


class RecordingHandler(socketserver.StreamRequestHandler):
    """Records the request line and closes the connection. Forwards nothing."""

    def handle(self):
        self.server.request_lines.append(self.rfile.readline().decode(errors="replace"))


@pytest.fixture
def proxy():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), RecordingHandler) as server:
        server.request_lines, server.url = [], f"http://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def proxied_service(tmp_path, proxy, monkeypatch):
    """A stopped service behind `proxy`, whose home, working and temporary directories are `tmp_path`."""
    monkeypatch.chdir(tmp_path)
    service = RunningService(tmp_path / "moonkeep")
    # Inherited opt-outs would hide a missing one in Moonkeep. onnxruntime also treats CI as an opt-out.
    excluded_names = ("PROXY", "TELEMETRY", "DO_NOT_TRACK", "OFFLINE", "GITHUB_ACTIONS")
    service.env = {
        name: value
        for name, value in build_user_environment(tmp_path).items()
        if name != "CI" and not any(part in name.upper() for part in excluded_names)
    }
    service.env |= dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), proxy.url)
    service.env |= dict.fromkeys(("TMPDIR", "TEMP", "LOCALAPPDATA"), str(tmp_path))
    return service


def is_model_ready(service):
    with suppress(ServiceUnavailableError):
        return service.call("status")["semantic"] == "ready"
    return False


def test_download_uses_proxy(proxied_service, proxy):
    """Also shows that `proxy` receives what these processes send."""
    result = proxied_service.run_cli("model", "install", "--mirror", f"{proxy.url}/mirror")
    assert result.returncode == 1
    assert {line.split("/mirror/")[0] for line in proxy.request_lines} == {f"GET {proxy.url}"}


def test_service_tray_and_cli_open_no_connection_and_write_no_outside_file(proxied_service, proxy, tmp_path):
    service = proxied_service
    service.run_cli("model", "install", "--from", download_source_files(), timeout=150).check_returncode()
    service.run_cli("add", MEMORY).check_returncode()

    with subprocess.Popen(MOONKEEP_COMMAND, env=service.env) as tray:
        try:
            wait_until(lambda: is_model_ready(service), timeout=90)
            wait_until(lambda: service.call("desktop.request", action="open_panel")["delivered"])
            session = {"id": "one", "cwd": str(tmp_path)}
            assert service.call("session.prompt", session=session, text=CHINESE_QUERY)["recalled"]
            tray_process = psutil.Process(tray.pid)
            service_process = psutil.Process(service.call("status")["pid"])
            # Catches a client that ignores the proxy variables.
            for process in {tray_process, service_process, *tray_process.children(recursive=True)}:
                with suppress(psutil.NoSuchProcess):
                    assert process.net_connections("inet") == []
        finally:
            # A normal exit, because telemetry clients flush their queue then.
            service.run_cli("quit")
            tray.terminate()

    # With no service running, the command loads the model itself, and finds the memory's vector in the cache.
    assert MEMORY in service.run_cli("search", CHINESE_QUERY, "--json").stdout
    assert proxy.request_lines == []
    assert [path for path in tmp_path.rglob("*") if not path.is_relative_to(service.home)] == []
