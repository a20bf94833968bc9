import json

import pytest

from moonkeep.api.client import ApiError
from tests.integration.test_import import API_KEY, get_injected_text, get_nonzero_counts, get_records
from tests.support.local_app import make_repository, run_git
from tests.support.running_service import RunningService


@pytest.fixture
def laptop_service(tmp_path):
    service = RunningService(tmp_path / "laptop")
    yield service.start()
    service.stop()


@pytest.fixture
def transfer_memories(tmp_path):
    def export_and_import(origin, target, name="export.json", **options):
        path = origin.call("export.write", path=str(tmp_path / name), **options)["path"]
        return target.call("import.run", path=path)

    return export_and_import


@pytest.mark.parametrize("name", ["all.json", "all.md"])
def test_export_round_trips_every_field(running_service, laptop_service, transfer_memories, tmp_path, name):
    running_service.add_memory(
        "# 标题\n\n- <b>two</b>\n```", layer="lesson", keywords=["标题"], pinned=True, importance=3
    )
    running_service.add_memory(
        "Plain", workspace=str(tmp_path / "app"), projects=["web"], title="A title", state="archived"
    )
    running_service.add_memory(f"key {API_KEY}")
    assert get_nonzero_counts(transfer_memories(running_service, laptop_service, name, reveal=True)) == {
        "added": 3
    }
    assert get_records(laptop_service) == get_records(running_service)
    assert get_nonzero_counts(transfer_memories(laptop_service, running_service, name, reveal=True)) == {
        "duplicates": 3
    }


@pytest.mark.parametrize("name", ["all.json", "all.md"])
def test_export_omits_locked_memories_and_reimport_keeps_them(
    running_service, transfer_memories, tmp_path, name
):
    running_service.add_memory(f"key {API_KEY}", title="deploy credentials")
    running_service.add_memory("Plain")
    before = get_records(running_service)
    assert get_nonzero_counts(transfer_memories(running_service, running_service, name)) == {"duplicates": 1}
    exported = (tmp_path / name).read_text("utf-8")
    assert API_KEY not in exported
    assert "deploy credentials" not in exported
    assert get_records(running_service) == before


def test_export_used_as_memory_file_deletes_nothing(running_service, tmp_path):
    locked = running_service.add_memory(f"key {API_KEY}")
    running_service.call("export.write", path=str(tmp_path / "all.json"))
    running_service.stop()
    (tmp_path / "all.json").replace(running_service.home / "memory.json")
    assert get_records(running_service.start())[locked]["state"] == "active"


def test_two_stores_merge_by_id_without_losing_text(running_service, laptop_service, transfer_memories):
    edited, conflicting, trashed, erased = (
        running_service.add_memory(text) for text in ("one", "two", "three", "four")
    )
    transfer_memories(running_service, laptop_service)
    laptop_service.call("memory.update", ids=[conflicting], fields={"content": "two, said the laptop"})
    running_service.call("memory.update", ids=[conflicting], fields={"content": "two, said the desktop"})
    laptop_service.call("memory.update", ids=[edited], fields={"content": "one, edited"})
    running_service.call("memory.update", ids=[trashed], fields={"state": "trashed"})
    laptop_service.call("memory.erase", ids=[erased])
    before = get_records(running_service)

    merged = transfer_memories(laptop_service, running_service)
    assert get_nonzero_counts(merged) == {"updated": 1, "conflicts": 1, "trashed": 1, "duplicates": 1}
    assert {record["content"]: record["state"] for record in get_records(running_service).values()} == {
        "one, edited": "active",
        "two, said the desktop": "active",
        "two, said the laptop": "archived",
        "three": "trashed",
        "four": "trashed",
    }
    assert transfer_memories(laptop_service, running_service)["change_set"] is None
    transfer_memories(running_service, laptop_service)
    assert get_records(laptop_service) == {
        memory_id: record for memory_id, record in get_records(running_service).items() if memory_id != erased
    }
    running_service.call("change.undo", id=merged["change_set"])
    assert get_records(running_service) == before


def test_workspace_export_includes_memories_that_name_it_by_path(app, repo, tmp_path):
    app.add_memory("Saved by id", workspace=str(repo))
    app.add_memory("Saved everywhere")
    app.stop()
    document = json.loads((app.home / "memory.json").read_bytes())
    document["memories"].append({"content": "Written in an editor", "workspace": str(repo)})
    (app.home / "memory.json").write_text(json.dumps(document))
    app.start()
    app.call("export.write", path=str(tmp_path / "export.json"), workspace=str(repo))
    memories = json.loads((tmp_path / "export.json").read_bytes())["memories"]
    assert [memory["content"] for memory in memories] == ["Saved by id", "Written in an editor"]


def test_workspaces_are_matched_by_remote_not_by_path_or_name(
    running_service, laptop_service, transfer_memories, tmp_path
):
    laptop_repository = make_repository(tmp_path / "there" / "app", "git@example.com:lin/app.git")
    desktop_repository = make_repository(tmp_path / "here" / "renamed", "https://example.com/lin/app")
    laptop_service.add_memory("Staging listens on port 8085", workspace=str(laptop_repository))
    running_service.add_memory("Tests run with make", workspace=str(desktop_repository))
    run_git(laptop_repository, "remote", "set-url", "origin", "https://example.com/other")
    assert [
        (workspace["name"], workspace["new"])
        for workspace in transfer_memories(laptop_service, running_service)["workspaces"]
    ] == [("renamed", False)]
    assert "8085" in get_injected_text(
        running_service, desktop_repository, "which port does staging listen on?"
    )
    assert "8085" not in get_injected_text(
        running_service, laptop_repository, "which port does staging listen on?", "c2"
    )


def test_export_fails_when_output_path_is_invalid(running_service, tmp_path):
    expected_errors = {
        running_service.home / "memory.json": "own files",
        running_service.home / "state.db-wal": "own files",
        running_service.home / "sync.json": "own files",
        tmp_path: "not a regular file",
        tmp_path / "absent" / "all.json": "Cannot write",
        "all.json": "not an absolute path",
    }
    for path, cause in expected_errors.items():
        with pytest.raises(ApiError, match=cause):
            running_service.call("export.write", path=str(path))


def test_export_command_prints_or_writes_and_confirms_overwrite(running_service, tmp_path):
    running_service.add_memory("周五不发版")
    running_service.add_memory(f"key {API_KEY}")
    printed = running_service.run_cli("export")
    assert [record["content"] for record in json.loads(printed.stdout)["memories"]] == ["周五不发版"]
    assert "--reveal" in printed.stderr
    file = tmp_path / "notes.md"
    file.write_text("mine")
    assert running_service.run_cli("export", "notes.md", cwd=tmp_path, input="").returncode == 1
    assert file.read_text() == "mine"
    assert running_service.run_cli("export", "notes.md", "--yes", "--reveal", cwd=tmp_path).returncode == 0
    assert API_KEY in file.read_text("utf-8")
