"""Two services that sync through two real Syncthing instances."""

import re
from contextlib import ExitStack, suppress

from tests.support.local_app import find_files_containing, make_repository
from tests.support.running_service import RunningService
from tests.support.syncthing import Syncthing
from tests.support.waiting import wait_until

TIMEOUT_SECONDS = 120


def list_contents(service, state="all"):
    return sorted(item["content"] for item in service.call("memory.list", state=state)["items"])


def is_text_gone(text, directory):
    with suppress(FileNotFoundError):  # a temporary file was renamed meanwhile
        return not find_files_containing(text, directory)
    return False


def test_saves_conflicts_and_erases_travel_through_syncthing(tmp_path):
    with ExitStack() as stack:
        first, second = transports = [Syncthing(tmp_path / name) for name in ("desktop", "laptop")]
        desktop, laptop = services = [RunningService(t.directory.parent / "home") for t in transports]
        for service, transport, peer in zip(services, transports, reversed(transports), strict=True):
            stack.callback(transport.stop)
            stack.callback(service.stop)
            transport.start(peer)
            enabled = service.start().run_cli("sync", "enable", str(transport.directory), "--yes")
            assert enabled.returncode == 0, enabled.stderr

        clones = [make_repository(tmp_path / name, "git@example.invalid:team/shop.git") for name in "ab"]
        port_id = desktop.add_memory("Staging listens on port 8080", workspace=str(clones[0]))
        erased_id = laptop.add_memory("The client is called Quokka")
        wait_until(lambda: len(list_contents(desktop)) == len(list_contents(laptop)) == 2, TIMEOUT_SECONDS)
        session = {"id": "one", "cwd": str(clones[1])}
        reply = laptop.call("session.prompt", session=session, text="which port does staging listen on?")
        assert port_id in reply["recalled"]

        second.stop()
        desktop.call("memory.update", ids=[port_id], fields={"content": "Staging listens on port 1"})
        desktop.call("memory.erase", ids=[erased_id])
        laptop.call("memory.update", ids=[port_id], fields={"content": "Staging listens on port 2"})
        laptop.call("memory.update", ids=[erased_id], fields={"pinned": True})
        second.start(first)
        expected_contents = ["Staging listens on port 1", "Staging listens on port 2"]
        wait_until(
            lambda: list_contents(desktop) == list_contents(laptop) == expected_contents, TIMEOUT_SECONDS
        )
        assert list_contents(desktop, "active") == list_contents(laptop, "active") == expected_contents[1:]
        wait_until(lambda: is_text_gone("Quokka", tmp_path), TIMEOUT_SECONDS)
        for service in services:
            status = service.call("sync.status")
            assert (len(status["machines"]), status["skipped"], service.call("status")["inbox"]) == (2, [], 1)

    assert list(tmp_path.rglob("*.sync-conflict-*")) == []
    for transport in transports:
        log = transport.log_path.read_text()
        assert set(re.findall(r"(\d+\.\d+\.\d+\.\d+):\d+", log)) == {"127.0.0.1"}
        assert not re.search(r"discovery mechanism|Relay listener|\bNAT\b", log)
