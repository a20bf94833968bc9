"""Sync through a directory."""

import json
import shutil
from datetime import timedelta

import pytest

from moonkeep.api.client import ApiError
from moonkeep.storage.sync.shards import get_shard_index
from tests.support.local_app import extract_ids, find_files_containing, make_repository, run_git
from tests.support.running_service import RunningService
from tests.support.sync_machines import SyncMachine, deliver_files, sync_until_idle
from tests.support.waiting import wait_until

SECRET_TEXT = "Connect with postgres://app:Xk92mvQ7pw@db.example.invalid/shop"


@pytest.fixture
def create_machine(tmp_path):
    """Start a machine on the shared directory. It has not joined yet."""
    machines = []

    def start_machine(name):
        machines.append(SyncMachine(tmp_path / name, tmp_path / "shared").start())
        return machines[-1]

    yield start_machine
    for machine in machines:
        machine.stop()


@pytest.fixture
def desktop(create_machine):
    return create_machine("desktop").enable_sync()


@pytest.fixture
def laptop(create_machine):
    return create_machine("laptop").enable_sync()


@pytest.fixture
def shared_id(desktop, laptop):
    memory_id = desktop.add_memory("The server uses port 8080")
    sync_until_idle(desktop, laptop)
    return memory_id


def list_file_statuses(directory):
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in directory.rglob("*.json")}


def list_visible_ids(machine, directory):
    return set(extract_ids(machine.open_conversation(directory, str(directory)).call_tool("search")))


def test_one_save_writes_one_file_and_idle_machines_write_none(desktop, laptop):
    desktop.call("memory.add", memories=[{"content": f"Note {number}"} for number in range(300)])
    sync_until_idle(desktop, laptop)
    before = list_file_statuses(desktop.directory)
    sync_until_idle(desktop.restart(), laptop.restart())
    assert list_file_statuses(desktop.directory) == before
    desktop.add_memory("One more")
    sync_until_idle(desktop, laptop)
    (changed_path,) = (path for path, _ in list_file_statuses(desktop.directory).items() - before.items())
    assert changed_path.parent == desktop.own_directory
    assert len(laptop.list_contents()) == 301


def test_different_fields_both_hold_and_a_rewritten_text_is_asked_on_both(desktop, laptop, shared_id):
    desktop.update_memory(shared_id, content="The server uses port 1", pinned=True)
    laptop.update_memory(shared_id, content="The server uses port 2", importance=4)
    sync_until_idle(desktop, laptop)
    for machine in (desktop, laptop):
        assert (machine.get_memory(shared_id)["pinned"], machine.get_memory(shared_id)["importance"]) == (
            True,
            4,
        )
        assert machine.list_contents("all") == ["The server uses port 1", "The server uses port 2"]
        (item,) = machine.call("inbox.list")["items"]
    laptop.call("inbox.accept", id=item["id"])
    sync_until_idle(desktop, laptop)
    assert (desktop.list_contents(), desktop.call("inbox.list")["items"]) == (["The server uses port 1"], [])


def test_erase_clears_the_directory_and_an_absent_machine_revives_nothing(
    desktop, laptop, shared_id, tmp_path
):
    desktop.call("memory.erase", ids=[shared_id])
    assert find_files_containing("8080", desktop.directory) == []
    laptop.clock_offset = timedelta(days=365)
    laptop.update_memory(shared_id, content="The server uses port 8080, still")
    laptop.stop()
    assert [
        machine["pending_erasures"] for machine in desktop.run_sync()["machines"] if not machine["is_local"]
    ] == [1]
    sync_until_idle(laptop.start(), desktop)
    assert desktop.list_contents("all") == laptop.list_contents("all") == []
    assert [machine["pending_erasures"] for machine in desktop.run_sync()["machines"]] == [0, 0]
    assert find_files_containing("port 8080", tmp_path) == []


def test_locked_memories_stay_local_and_a_lock_still_travels(desktop, laptop, shared_id, create_machine):
    secret_id = desktop.add_memory(SECRET_TEXT)
    laptop.update_memory(shared_id, pinned=True)
    sync_until_idle(desktop, laptop)
    desktop.update_memory(shared_id, content="The admin password is Xk92mvQ7pw!")
    desktop.run_sync()
    # The newcomer receives the lock and the laptop's older, unlocked version.
    assert create_machine("newcomer").enable_sync().get_memory(shared_id)["locked"]
    sync_until_idle(desktop, laptop)
    assert (laptop.list_contents(), laptop.get_memory(shared_id)["locked"]) == (
        ["The server uses port 8080"],
        True,
    )
    laptop.update_memory(shared_id, locked=False)
    sync_until_idle(laptop, desktop)
    assert desktop.get_memory(shared_id)["locked"]
    assert find_files_containing("Xk92mvQ7pw", desktop.directory) == []

    desktop.update_memory(secret_id, locked=False)
    sync_until_idle(desktop, laptop)
    assert not laptop.get_memory(secret_id)["locked"]


def test_settings_choose_what_is_sent(desktop, laptop, repo):
    desktop.call("settings.set", key="sync.local_workspaces", value=[str(repo)])
    desktop.open_conversation(repo).save_memory("The client is called Quokka")
    desktop.add_memory(SECRET_TEXT)
    sync_until_idle(desktop, laptop)
    assert laptop.list_contents("all") == find_files_containing("shop", desktop.directory) == []
    desktop.call("settings.set", key="sync.include_locked", value=True)
    sync_until_idle(desktop, laptop)
    assert [(record["content"], record["locked"]) for record in laptop.list_records().values()] == [
        (SECRET_TEXT, True)
    ]
    assert laptop.call("settings.get")["values"]["sync"] == {"include_locked": False, "local_workspaces": []}
    desktop.call("settings.set", key="sync.include_locked", value=False)
    desktop.run_sync()
    assert find_files_containing("Xk92mvQ7pw", desktop.directory) == []


def test_workspaces_match_by_remote_and_split_when_remotes_part(desktop, laptop, create_machine, tmp_path):
    first = make_repository(tmp_path / "first", "git@example.invalid:team/shop.git")
    second = make_repository(tmp_path / "second", "https://example.invalid/Team/shop")
    saved = {
        desktop.open_conversation(first).save_memory("We use pnpm"),
        laptop.open_conversation(second).save_memory("We deploy on Fridays"),
    }
    sync_until_idle(desktop, laptop)
    newcomer = create_machine("newcomer").enable_sync()
    assert list_visible_ids(desktop, first) == list_visible_ids(laptop, second) == saved
    assert list_visible_ids(newcomer, second) == saved
    assert find_files_containing(str(tmp_path), desktop.directory) == []

    run_git(first, "remote", "set-url", "origin", "git@example.invalid:team/other.git")
    desktop.open_conversation(first).save_memory("The other project uses yarn")
    sync_until_idle(desktop, laptop, newcomer)
    assert list_visible_ids(laptop, second) == list_visible_ids(newcomer, second) == saved


def test_one_instruction_file_imported_on_both_machines_is_not_duplicated(desktop, laptop, tmp_path):
    for machine, name in ((desktop, "first"), (laptop, "second")):
        clone = make_repository(tmp_path / name, "git@example.invalid:team/shop.git")
        (clone / "AGENTS.md").write_text("- Install packages with pnpm\n- Deploy only on Fridays\n")
        machine.call("import.run", path=str(clone / "AGENTS.md"))
    sync_until_idle(desktop, laptop)
    assert len(desktop.list_contents("all")) == len(laptop.list_contents("all")) == 2


def test_importing_synced_notes_again_changes_only_the_edited_one(desktop, laptop, tmp_path):
    def import_notes(machine, text):
        path = tmp_path / f"clone-{machine is desktop}" / "AGENTS.md"
        if not path.exists():
            make_repository(path.parent, "git@example.invalid:team/shop.git")
        path.write_text(f"- Install packages with pnpm\n- {text}\n")
        report = machine.call("import.run", path=str(path))
        sync_until_idle(desktop, laptop)
        return report["added"], report["updated"]

    assert import_notes(desktop, "Deploy only on Fridays") == (2, 0)
    assert import_notes(laptop, "Deploy only on Fridays") == (0, 0)
    assert import_notes(laptop, "Deploy only on Mondays") == (0, 1)
    assert import_notes(desktop, "Deploy only on Mondays") == (0, 0)


def test_plain_workspaces_with_one_name_and_a_common_memory_match(desktop, laptop, tmp_path):
    directories = {machine: machine.home.parent / "notes" for machine in (desktop, laptop)}
    for number, (machine, path) in enumerate(directories.items()):
        machine.add_memory("Imported on both", id="common", workspace=str(path))
        machine.add_memory(f"Saved on machine {number}", workspace=str(path))
    sync_until_idle(desktop, laptop)
    for machine, path in directories.items():
        assert (len(list_visible_ids(machine, path)), len(machine.call("workspace.list")["items"])) == (3, 1)


def test_merging_plain_workspaces_on_one_machine_joins_them_on_both(desktop, laptop, tmp_path):
    directories = {desktop: tmp_path / "notes-a", laptop: tmp_path / "notes-b"}
    saved = {
        machine.open_conversation(path).save_memory(f"Saved in {path.name}")
        for machine, path in directories.items()
    }
    sync_until_idle(desktop, laptop)
    assert len(list_visible_ids(desktop, directories[desktop])) == 1
    desktop.call("workspace.merge", source="notes-b", target="notes-a")
    sync_until_idle(desktop, laptop)
    assert [list_visible_ids(machine, path) for machine, path in directories.items()] == [saved, saved]


@pytest.mark.parametrize(
    ("damage_data", "reason"),
    [
        (lambda data: data[: len(data) // 2], "damaged"),
        (lambda data: b"", "damaged"),
        (lambda data: data.replace(b"9090", b"9091"), "damaged"),
        (lambda data: data.replace(b'"version":1', b'"version":2', 1), "newer"),
    ],
    ids=["truncated", "empty", "altered", "newer"],
)
def test_unreadable_file_is_skipped_with_a_notice_until_its_machine_rewrites_it(
    desktop, laptop, shared_id, damage_data, reason
):
    desktop.update_memory(shared_id, content="The server uses port 9090")
    desktop.run_sync()
    path = desktop.own_directory / f"{get_shard_index(shared_id):02x}.json"
    path.write_bytes(damage_data(path.read_bytes()))
    (skipped,) = laptop.run_sync()["skipped"]
    assert (skipped["path"], reason in skipped["reason"]) == (str(path), True)
    assert str(path) in laptop.list_notices()[0]
    assert laptop.list_contents() == ["The server uses port 8080"]
    deliver_files(desktop, laptop)
    assert (laptop.list_contents(), laptop.list_notices()) == (["The server uses port 9090"], [])


@pytest.mark.parametrize("method", ["disable", "forget"])
def test_memories_of_a_machine_that_left_are_still_synced_to_new_machines(
    desktop, laptop, shared_id, create_machine, method
):
    if method == "disable":
        desktop.call("sync.disable")
        laptop.run_sync()
    else:
        laptop.call("sync.forget", machine=desktop.machine_id)
    assert not desktop.own_directory.exists()
    assert create_machine("newcomer").enable_sync().list_contents() == desktop.list_contents()


def test_copied_home_gets_its_own_machine_id(desktop, shared_id, create_machine, tmp_path):
    desktop.stop()
    shutil.copytree(desktop.home, tmp_path / "copy" / "home")
    copy = create_machine("copy").enable_sync()
    assert copy.machine_id != desktop.start().run_sync()["machine"] == desktop.machine_id
    copy.add_memory("From the copy")
    desktop.add_memory("From the original")
    sync_until_idle(copy, desktop)
    assert len(copy.list_contents()) == len(desktop.list_contents()) == 3
    assert find_files_containing("8080", copy.own_directory) == []


def test_preview_counts_without_changing_anything(desktop, create_machine):
    edited, conflicting, erased = (desktop.add_memory(text) for text in ("One", "Two", "Three"))
    desktop.read_memory_file()
    laptop = create_machine("laptop")
    laptop.call("import.run", path=str(desktop.file))
    desktop.update_memory(edited, pinned=True)
    desktop.update_memory(conflicting, content="Two, said the desktop")
    laptop.update_memory(conflicting, content="Two, said the laptop")
    desktop.add_memory("New")
    desktop.call("memory.erase", ids=[erased])
    laptop.add_memory(SECRET_TEXT)
    before = laptop.list_records(), list_file_statuses(desktop.directory)
    preview = laptop.call("sync.preview", directory=str(desktop.directory))
    counts = {name: value for name, value in preview.items() if isinstance(value, int)}
    assert counts == {"added": 1, "updated": 1, "conflicts": 1, "erased": 1, "sent": 1, "kept_local": 1}
    assert (laptop.list_records(), list_file_statuses(desktop.directory)) == before


def test_enable_rejects_unusable_directories(desktop, create_machine, tmp_path):
    laptop = create_machine("laptop")
    expected_errors = {
        "relative": "absolute",
        laptop.home / "sync": "data directory",
        tmp_path / "a" / "b": "not a writable",
    }
    for directory, expected_error in expected_errors.items():
        with pytest.raises(ApiError, match=expected_error):
            laptop.call("sync.enable", directory=str(directory))
    with pytest.raises(ApiError, match="already on"):
        desktop.call("sync.enable", directory=str(tmp_path))


def test_missing_directory_is_reported_and_changes_wait(desktop, laptop, shared_id, tmp_path):
    unmounted = desktop.directory.rename(tmp_path / "unmounted")
    desktop.add_memory("Saved meanwhile")
    assert "is missing" in desktop.run_sync()["error"]
    with pytest.raises(ApiError, match="is missing"):
        desktop.call("memory.erase", ids=[shared_id])
    assert (find_files_containing("port 8080", desktop.home), desktop.directory.exists()) == ([], False)
    desktop.stop()
    unmounted.rename(desktop.directory)
    deliver_files(desktop.start(), laptop)
    assert (laptop.list_contents("all"), desktop.list_notices()) == (["Saved meanwhile"], [])


def test_commands_sync_with_and_without_a_running_service(running_service, tmp_path):
    directory, laptop = tmp_path / "shared", RunningService(tmp_path / "laptop")
    running_service.add_memory("From the desktop")
    assert "Sent from here: 1" in running_service.run_cli("sync", "enable", str(directory)).stdout
    declined = laptop.run_cli("sync", "enable", str(directory), input="n\n")
    assert (declined.returncode, "New here: 1" in declined.stdout) == (1, True)
    assert not json.loads(laptop.run_cli("sync", "--json").stdout)["enabled"]
    assert "this machine" in laptop.run_cli("sync", "enable", str(directory), input="y\n").stdout
    laptop.run_cli("add", "From the laptop", cwd=tmp_path)
    wait_until(lambda: running_service.call("memory.list")["total"] == 2)
    assert "From the desktop" in laptop.run_cli("list", cwd=tmp_path).stdout
    directory.rename(tmp_path / "unmounted")
    assert f"{directory} is missing" in running_service.run_cli("doctor").stdout
