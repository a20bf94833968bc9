import os
import shutil
import sqlite3
import sys
import zlib
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from moonkeep.api.client import ApiError
from tests.support.waiting import wait_until

SECRET_RECORD = b'{"id":"a","content":"sshpass -p Xk92mvQ7pw ssh db","created_at":"2027-01-01T00:00:00Z"},\n'


def limit_file_size(service, size):
    """Writes past the limit fail in the kernel, as on a full disk."""
    psutil.Process(service.process.pid).rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))


@pytest.mark.skipif(sys.platform != "linux", reason="prlimit")
def test_full_disk_fails_writes_but_not_recall_or_later_writes(running_service):
    first_id = running_service.add_memory("Deploys go through Ansible playbooks")
    session = {"id": "one", "cwd": str(running_service.home)}
    limit_file_size(running_service, 1)
    with pytest.raises(ApiError, match="Cannot write in"):
        running_service.add_memory("Lost on purpose")
    saved = running_service.call(
        "tool.call", name="memory_save", arguments={"content": "Me too"}, session=session
    )
    assert saved["is_error"]
    assert running_service.call("session.prompt", session=session, text="ansible playbooks")["recalled"] == [
        first_id
    ]
    assert running_service.call("memory.list", state="all")["total"] == 1

    limit_file_size(running_service, psutil.RLIM_INFINITY)
    second_id = running_service.add_memory("There is room again")
    wait_until(
        lambda: [record["id"] for record in running_service.read_stored_memories()] == [first_id, second_id]
    )
    running_service.kill()
    assert running_service.start().call("memory.list", state="all")["total"] == 2


def test_acknowledged_write_survives_kill(running_service):
    saved = running_service.add_memory("Saved a moment ago")
    running_service.kill()
    assert running_service.start().call("memory.get", id=saved)["content"] == "Saved a moment ago"


@pytest.mark.skipif(sys.platform == "win32", reason="an open file cannot be deleted")
@pytest.mark.parametrize("pattern", ["state.db", "state.db-wal", "state.db*"])
def test_acknowledged_write_survives_deletion_of_the_database(running_service, pattern):
    running_service.add_memory("Saved before")
    for path in running_service.home.glob(pattern):
        path.unlink()
    running_service.add_memory("Saved after")
    running_service.kill()
    (running_service.home / "memory.json").unlink(missing_ok=True)
    assert running_service.start().call("memory.list")["total"] == 2


@pytest.mark.skipif(sys.platform != "linux", reason="prlimit")
@pytest.mark.parametrize("home_state", ["version_1", "killed", "no_database", "unscanned_secret"])
def test_service_starts_and_recalls_on_a_full_disk(stopped_service, home_state):
    service = stopped_service
    shutil.copytree(Path(__file__).parents[1] / "data" / "home-v1", service.home)
    expected_count = 9
    if home_state == "killed":
        service.start().add_memory("Only in the write-ahead log")
        service.kill()
        expected_count += 1
    elif home_state == "no_database":
        (service.home / "state.db").unlink()
    elif home_state == "unscanned_secret":  # the first release did not recognize this form
        with closing(sqlite3.connect(service.home / "state.db", autocommit=True)) as connection:
            path = service.home / "memory.json"
            path.write_bytes(
                data := path.read_bytes().replace(b'"memories":[\n', b'"memories":[\n' + SECRET_RECORD)
            )
            connection.execute(
                "UPDATE meta SET value = ? WHERE key = 'written'", (f"{len(data)}:{zlib.crc32(data)}",)
            )
        expected_count += 1
    # Child processes inherit the limit.
    previous_limits = psutil.Process().rlimit(psutil.RLIMIT_FSIZE)
    psutil.Process().rlimit(psutil.RLIMIT_FSIZE, (1, previous_limits[1]))
    try:
        searched = service.run_cli("search", "pnpm")
        service.start()
    finally:
        psutil.Process().rlimit(psutil.RLIMIT_FSIZE, previous_limits)
    assert (searched.returncode, "pnpm" in searched.stdout) == (0, True)
    assert service.call("memory.list", state="all")["total"] == expected_count
    found = service.call("tool.call", name="memory_search", arguments={}, session={"id": "one"})
    assert (found["is_error"], "Xk92mvQ7pw" in found["text"]) == (False, False)
    with pytest.raises(ApiError, match="Cannot write in"):
        service.add_memory("Rejected")
    limit_file_size(service, psutil.RLIM_INFINITY)
    service.add_memory("There is room again")
    service.kill()
    assert service.start().call("memory.list", state="all")["total"] == expected_count + 1


def test_write_fails_when_data_directory_is_missing(app):
    moved_home = app.home.rename(app.home.with_name("unmounted"))
    with pytest.raises(ApiError, match="read-only or gone"):
        app.add_memory("Rejected")
    moved_home.rename(app.home)
    app.add_memory("Accepted")
    assert app.list_contents("all") == ["Accepted"]


def test_failed_file_write_is_reported_and_retried(app):
    blocking_directory = app.home / ".memory.json.tmp"
    (blocking_directory / "inner").mkdir(parents=True)
    app.add_memory("Safe in the log")
    app.context.memory_file.flush()
    assert "could not be updated" in app.list_notices()[0]
    os.removedirs(blocking_directory / "inner")
    assert len(app.read_memory_file()["memories"]) == 1
    assert app.list_notices() == []
