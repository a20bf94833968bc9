"""Installs and runs the real model, downloading from a loopback mirror."""

import json
import shutil
import socket
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest

from moonkeep.api.client import ApiError
from moonkeep.recall.model import manifest
from tests.support.encoder import download_source_files, get_model_directory
from tests.support.local_app import UNRELATED_MEMORIES
from tests.support.waiting import wait_until

EMOJI_MEMORY = "The user dislikes emojis in code, commit messages and docs."
CHINESE_QUERY = "用户讨厌表情符号吗"


class MirrorHandler(BaseHTTPRequestHandler):
    """Sends `server.transform_body(name, start, body)`, or status 503 if that returns None."""

    def do_GET(self):
        revision, name = self.path.removeprefix(f"/{manifest.REPOSITORY}/resolve/").split("/")
        if revision != self.server.revision:
            self.send_error(404)
            return
        start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
        self.server.requests.append((name, start))
        body = memoryview((download_source_files() / name).read_bytes())[start:]
        response_body = self.server.transform_body(name, start, body)
        if response_body is None:
            self.send_error(503)
            return
        self.send_response(206)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(response_body)

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror():
    download_source_files()
    with ThreadingHTTPServer(("127.0.0.1", 0), MirrorHandler) as server:
        server.requests, server.transform_body = [], lambda name, start, body: body
        server.revision = manifest.REVISION
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


class SocksHandler(socketserver.StreamRequestHandler):
    """A SOCKS5 proxy without authentication that forwards every HTTP request to the mirror."""

    def handle(self):
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(b"\x05\x00")
        self.rfile.read(10)  # CONNECT to an IPv4 address
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        self.server.connection_count += 1
        with socket.create_connection(self.server.mirror_address) as upstream:
            upstream.sendall(b"".join(iter(self.rfile.readline, b"\r\n")) + b"\r\n")
            while block := upstream.recv(1 << 16):
                self.wfile.write(block)


@pytest.fixture
def socks_proxy(mirror):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), SocksHandler) as server:
        server.mirror_address, server.connection_count = mirror.server_address, 0
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def recall_ids(service, text, conversation="one"):
    session = {"id": conversation, "cwd": str(service.home)}
    return service.call("session.prompt", session=session, text=text)["recalled"]


def wait_for_semantic_state(service, state):
    wait_until(lambda: service.call("status")["semantic"] == state, timeout=90)


def test_interrupted_download_reports_cause_and_resumes(running_service, mirror):
    expected_id, cutoff_bytes = running_service.add_memory(EMOJI_MEMORY), 5_000_000

    def simulate_outage(name, start, body):
        return body if name == manifest.CONFIG.name else None if start else body[:cutoff_bytes]

    mirror.transform_body = simulate_outage
    result = running_service.run_cli(
        "model", "install", env=running_service.env | {"HF_ENDPOINT": mirror.url}
    )
    assert result.returncode == 1
    assert "503" in result.stderr
    assert "--mirror" in result.stderr
    assert recall_ids(running_service, "emojis in commit messages?") == [expected_id]
    assert recall_ids(running_service, CHINESE_QUERY, "two") == []

    mirror.requests, mirror.transform_body, events = [], lambda name, start, body: body, []
    with running_service.connect_client(timeout=150, on_event=events.append) as client:
        client.call("model.install", mirror=mirror.url)
    assert mirror.requests == [(manifest.TOKENIZER.name, cutoff_bytes), (manifest.WEIGHTS.name, 0)]
    byte_counts = [event["done"] for event in events if event["task"] == "model"]
    assert byte_counts == sorted(byte_counts)
    assert byte_counts[-1] > 0.99 * events[-1]["total"]
    wait_for_semantic_state(running_service, "ready")
    assert recall_ids(running_service, CHINESE_QUERY, "three") == [expected_id]
    remaining_files = [file for file in (running_service.home / "model").rglob("*") if file.stat().st_size]
    assert {file.name for file in remaining_files} == {*manifest.BUILT_FILES, manifest.MANIFEST}


def test_download_with_wrong_hash_is_rejected_and_deleted(running_service, mirror):
    mirror.transform_body = lambda name, start, body: b"x" * len(body)
    with pytest.raises(ApiError, match=r"config\.json failed its SHA-256 check"):
        running_service.call("model.install", mirror=mirror.url)
    assert not list((running_service.home / "model").rglob("config.json"))
    assert running_service.call("status")["semantic"] == "off"


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
def test_download_uses_socks_proxy(stopped_service, mirror, socks_proxy, scheme):
    mirror.transform_body = lambda name, start, body: body if name == manifest.CONFIG.name else None
    env = {name: value for name, value in stopped_service.env.items() if not name.lower().endswith("_proxy")}
    env["all_proxy"] = f"{scheme}://127.0.0.1:{socks_proxy.server_address[1]}/"
    assert "503" in stopped_service.run_cli("model", "install", "--mirror", mirror.url, env=env).stderr
    assert socks_proxy.connection_count == len(mirror.requests)
    (downloaded,) = (stopped_service.home / "model").rglob(manifest.CONFIG.name)
    assert downloaded.read_bytes() == (download_source_files() / manifest.CONFIG.name).read_bytes()


def test_download_uses_main_branch_when_pinned_revision_is_missing(running_service, mirror):
    mirror.revision = "main"
    running_service.call("model.install", mirror=mirror.url)
    wait_for_semantic_state(running_service, "ready")


def test_recall_uses_keywords_and_install_says_why_without_onnxruntime(stopped_service, mirror, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['onnxruntime'] = None")
    stopped_service.env |= {"PYTHONPATH": str(tmp_path), "MOONKEEP_MODEL_DIR": str(get_model_directory())}
    service = stopped_service.start()
    memory_id = service.add_memory(EMOJI_MEMORY)
    assert recall_ids(service, "emojis in commit messages?") == [memory_id]
    with pytest.raises(ApiError, match="no build for Intel Macs"):
        service.call("model.install", mirror=mirror.url)
    status = service.call("status")
    assert (status["semantic"], status["notices"], mirror.requests) == ("off", [], [])


def test_service_stop_terminates_installer_process(running_service, mirror):
    unblock_event = threading.Event()
    mirror.transform_body = lambda *_: unblock_event.wait(60) and None
    with ThreadPoolExecutor(1) as pool:
        pool.submit(running_service.call, "model.install", mirror=mirror.url)
        wait_until(lambda: mirror.requests)
        # The installer, and for a moment the refresh of the agents' files.
        children = psutil.Process(running_service.process.pid).children()
        running_service.stop()
        assert children
        assert not any(child.is_running() for child in children)
    mirror.handle_error = lambda *_: None
    unblock_event.set()


def test_install_names_missing_source_file(stopped_service, tmp_path):
    result = stopped_service.run_cli("model", "install", "--from", str(tmp_path))
    assert result.returncode == 1
    assert f"{tmp_path / 'config.json'} is missing" in result.stderr


def test_corrupt_model_notice_clears_after_install_from_directory(stopped_service):
    model = shutil.copytree(get_model_directory(), stopped_service.home / "model")
    (model / manifest.GRAPH).write_bytes(b"damage")
    service = stopped_service.start()
    (notice,) = wait_until(lambda: service.call("status")["notices"])
    assert manifest.GRAPH in notice["text"]
    service.run_cli(
        "model", "install", "--from", str(download_source_files()), timeout=150
    ).check_returncode()
    wait_for_semantic_state(service, "ready")
    assert service.call("status")["notices"] == []


def test_setting_toggles_model_and_cli_search_works_without_service(stopped_service):
    stopped_service.env["MOONKEEP_MODEL_DIR"] = str(get_model_directory())
    service = stopped_service.start()
    expected_id = service.add_memory(EMOJI_MEMORY)
    wait_for_semantic_state(service, "ready")
    service.call("settings.set", key="recall.semantic", value=False)
    assert service.call("status")["semantic"] == "off"
    assert recall_ids(service, CHINESE_QUERY) == []
    service.call("model.install")
    wait_for_semantic_state(service, "ready")
    assert recall_ids(service, CHINESE_QUERY) == [expected_id]
    service.stop()
    assert (
        json.loads(service.run_cli("search", CHINESE_QUERY, "--json").stdout)["items"][0]["id"] == expected_id
    )


def test_keyword_search_imports_no_model_library(stopped_service):
    stopped_service.run_cli("add", EMOJI_MEMORY).check_returncode()
    result = stopped_service.run_cli(
        "search", "emojis", env=stopped_service.env | {"PYTHONPROFILEIMPORTTIME": "1"}
    )
    assert "dislikes" in result.stdout
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"onnx", "onnxruntime", "regex", "huggingface_hub", "safetensors"}


def test_close_only_search_omits_distant_matches(stopped_service):
    stopped_service.env["MOONKEEP_MODEL_DIR"] = str(get_model_directory())
    service = stopped_service.start()
    expected_id, *_ = (service.add_memory(text) for text in (EMOJI_MEMORY, *UNRELATED_MEMORIES))
    wait_for_semantic_state(service, "ready")
    close_matches = service.call("memory.search", query=CHINESE_QUERY, close_only=True)["items"]
    assert close_matches[0]["id"] == expected_id
    assert len(close_matches) < len(service.call("memory.search", query=CHINESE_QUERY)["items"]) == 7
