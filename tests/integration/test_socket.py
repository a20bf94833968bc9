import json
import socket
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from tests.support.running_service import RunningService
from tests.support.waiting import wait_until

MIB = 1 << 20
requires_posix = pytest.mark.skipif(sys.platform == "win32", reason="descriptors, modes and socket paths")


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    shared_service = RunningService(tmp_path_factory.mktemp("socket") / "moonkeep").start()
    yield shared_service
    shared_service.stop()
    assert " ERROR " not in (shared_service.home / "moonkeep.log").read_text("utf-8")


@pytest.fixture
def raw_connection(service):
    if sys.platform == "win32":
        pytest.skip("Unix sockets")
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(30)
        connection.connect(service.address)
        with connection.makefile("rb") as responses:
            yield connection, lambda: json.loads(responses.readline())


def encode_request(method, request_id=1, **params):
    frame = {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}
    return json.dumps(frame, ensure_ascii=False).encode() + b"\n"


INVALID_REQUESTS = {
    "json": (b"{nope", -32700),
    "utf-8": (b'{"id":1,"method":"memory.search","params":{"query":"\xff"}}', -32602),
    "utf-8 method": (b'{"id":1,"method":"\xff"}', -32700),
    "surrogate": (b'{"id":1,"method":"memory.add","params":{"memories":[{"content":"\\ud83d x"}]}}', -32700),
    "nesting": (b'{"id":1,"method":"memory.add","params":{"memories":' + b"[" * 200_000, -32700),
    "batch": (b"[]", -32600),
    "no method": (b'{"id":1}', -32600),
    "version": (b'{"jsonrpc":"1.0","id":1,"method":"status"}', -32600),
    "unknown method": (b'{"id":1,"method":"nope"}', -32601),
    "unknown param": (b'{"id":1,"method":"memory.list","params":{"nope":1}}', -32602),
    "wrong type": (b'{"id":1,"method":"memory.list","params":{"limit":-1}}', -32602),
    "too long": (b" " * (9 * MIB) + b"{}", -32600),
}


@pytest.mark.parametrize("line", [b'{"id":0}', b'{"id":0,"method":7}', b'{"jsonrpc":2,"id":0,"method":"a"}'])
def test_invalid_request_is_answered_with_its_id(raw_connection, line):
    connection, read_response = raw_connection
    connection.sendall(line + b"\n")
    assert read_response()["id"] == 0


@pytest.mark.parametrize("case", INVALID_REQUESTS)
def test_invalid_request_returns_error_and_connection_stays_usable(raw_connection, case):
    (connection, read_response), (line, code) = raw_connection, INVALID_REQUESTS[case]
    connection.sendall(
        line + b"\n" + encode_request("memory.add", 2, memories=[{"content": f"After {case}"}])
    )
    assert read_response()["error"]["code"] == code
    assert len(read_response()["result"]["ids"]) == 1


def test_multibyte_character_survives_split_across_writes(raw_connection, service):
    connection, read_response = raw_connection
    data = encode_request("memory.add", memories=[{"content": "中文 Đ 🎉"}])
    split_index = data.index("🎉".encode()) + 2
    connection.sendall(data[:split_index])
    assert service.call("status")["running"]
    connection.sendall(data[split_index:])
    assert service.call("memory.get", id=read_response()["result"]["ids"][0])["content"] == "中文 Đ 🎉"


def test_response_arrives_after_client_shuts_down_writing(raw_connection):
    connection, read_response = raw_connection
    connection.sendall(encode_request("status"))
    connection.shutdown(socket.SHUT_WR)
    assert read_response()["result"]["running"]


def test_buffered_requests_run_after_client_disconnects(service):
    with service.connect_client() as client:
        for number in range(50):
            client.notify("memory.add", memories=[{"content": f"Notification {number}", "layer": "topic"}])
    wait_until(lambda: service.call("memory.list", layer="topic")["total"] == 50)


def test_service_stays_responsive_and_bounded_when_client_never_reads(raw_connection, service):
    service.call("memory.add", memories=[{"content": f"{n} " + "long " * 1000} for n in range(50)])
    connection, read_response = raw_connection
    process = psutil.Process(service.process.pid)
    initial_rss = process.memory_info().rss
    connection.settimeout(0.5)
    with suppress(TimeoutError):  # without flow control, the responses would take 50 GB
        connection.sendall(encode_request("memory.list") * 200_000)
    assert service.call("status")["running"]
    assert process.memory_info().rss - initial_rss < 30 * MIB
    connection.settimeout(30)
    assert [len(read_response()["result"]["items"]) for _ in range(20)] == [50] * 20


def test_subscriber_is_disconnected_when_it_never_reads(raw_connection, service):
    connection, read_response = raw_connection
    connection.sendall(encode_request("events.subscribe", desktop=True))
    read_response()
    ids = service.call("memory.add", memories=[{"content": f"{n} " + "事件" * 3900} for n in range(5)])["ids"]
    with service.connect_client() as client:
        for importance in range(100):
            client.call("memory.update", ids=ids, fields={"importance": importance})
    assert not service.call("status")["desktop"]


def test_all_writes_persist_with_twenty_concurrent_clients(running_service):
    def save_memories(writer):
        with running_service.connect_client() as client:
            notes = ([{"content": f"Note {number} of writer {writer}"}] for number in range(50))
            return [client.call("memory.add", memories=note)["ids"][0] for note in notes]

    with ThreadPoolExecutor(20) as pool:
        acknowledged_ids = {memory_id for ids in pool.map(save_memories, range(20)) for memory_id in ids}
    running_service.stop()
    assert len(acknowledged_ids) == 1000
    assert {record["id"] for record in running_service.read_stored_memories()} == acknowledged_ids


@requires_posix
def test_closed_connections_release_descriptors_and_subscriptions(service):
    process = psutil.Process(service.process.pid)
    initial_fd_count = process.num_fds()
    for _ in range(500):
        with service.connect_client() as client:
            client.call("events.subscribe", desktop=True)
    wait_until(lambda: process.num_fds() <= initial_fd_count and not service.call("status")["desktop"])
    assert process.children() == []


def test_second_server_exits_and_first_keeps_socket(service):
    second_process = service.run_cli("serve")
    assert (second_process.returncode, second_process.stderr) == (1, "Moonkeep is already running.\n")
    assert service.call("status")["pid"] == service.process.pid


@requires_posix
def test_files_are_owner_only_and_no_port_is_open(service):
    service.add_memory("So that the files exist")
    service.call("settings.set", key="max_entries", value=4)
    wait_until(service.read_stored_memories)
    modes = {
        path.name: stat.S_IMODE(path.stat().st_mode) for path in (service.home, *service.home.rglob("*"))
    }
    assert {"moonkeep.sock", "memory.json", "state.db", "settings.toml"} <= modes.keys()
    assert [name for name, mode in modes.items() if mode & 0o077] == []
    assert psutil.Process(service.process.pid).net_connections("inet") == []


@requires_posix
def test_service_works_when_home_exceeds_socket_path_limit(tmp_path):
    service = RunningService(tmp_path / ("长" * 60) / ("x" * 100)).start()
    try:
        service.add_memory("Stored in a long path")
        assert "Stored in a long path" in service.run_cli("list").stdout
    finally:
        service.stop()
