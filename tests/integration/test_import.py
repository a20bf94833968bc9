import json
from contextlib import suppress

import pytest

from moonkeep.api.client import ApiError, ServiceUnavailableError
from tests.support.running_service import RunningService
from tests.unit.importers.files import CREATED_AT_MS, MeowStore, make_echo_record, write_echo_store

API_KEY = "sk-" + "a1B2c3D4e5F6" * 3


def get_records(service):
    items = service.call("memory.list", state="all", limit=1000)["items"]
    return {item["id"]: item for item in items}


def get_injected_text(service, cwd, text, conversation="c1"):
    return (
        service.call("session.prompt", session={"id": conversation, "cwd": str(cwd)}, text=text)["text"] or ""
    )


def get_nonzero_counts(report):
    return {
        name: report[name]
        for name in ("added", "updated", "duplicates", "trashed", "conflicts")
        if report[name]
    }


def test_preview_changes_nothing_and_matches_import(running_service, tmp_path):
    running_service.add_memory("Prefers short answers")
    project = tmp_path / "app"
    file = write_echo_store(
        tmp_path / "echo.json",
        [
            make_echo_record(1, "Prefers short answers."),
            make_echo_record(
                2, "Staging listens on port 8085", workspace=str(project), deletedAt=CREATED_AT_MS + 9
            ),
            make_echo_record(3, "Staging listens on port 8085", workspace=str(project)),
            make_echo_record(4, f"The staging key is {API_KEY}", workspace="C:\\work\\ledger"),
            make_echo_record(5, ""),
            make_echo_record(6, "long " * 3000),
        ],
    )
    original_bytes = file.read_bytes()
    preview = running_service.call("import.preview", path=str(file))
    assert (get_nonzero_counts(preview), preview["locked"], preview["skipped"]) == (
        {"added": 4, "duplicates": 1},
        1,
        1,
    )
    assert [
        (workspace["name"], workspace["new"], workspace["memories"]) for workspace in preview["workspaces"]
    ] == [
        ("Everywhere", False, 2),
        ("app", True, 2),
        ("ledger", True, 1),
    ]
    assert API_KEY not in json.dumps(preview)
    assert (len(get_records(running_service)), running_service.call("workspace.list")["items"]) == (1, [])

    report = running_service.call("import.run", path=str(file), digest=preview["digest"])
    assert report | {"change_set": None} == preview
    stored = get_records(running_service)
    assert stored[f"mem-{CREATED_AT_MS + 4}-0"]["locked"]
    assert stored[f"mem-{CREATED_AT_MS + 6}-0"]["content"] == "long " * 3000
    assert "8085" in get_injected_text(running_service, project, "which port does staging listen on?")
    assert "8085" not in get_injected_text(
        running_service, tmp_path, "which port does staging listen on?", "elsewhere"
    )

    second_report = running_service.call("import.run", path=str(file))
    assert (get_nonzero_counts(second_report), second_report["change_set"]) == ({"duplicates": 5}, None)
    assert (get_records(running_service), file.read_bytes()) == (stored, original_bytes)


def test_batched_import_reports_progress_and_undoes_as_one_change_set(running_service, tmp_path):
    file = write_echo_store(tmp_path / "echo.json", [make_echo_record(n, f"note {n}") for n in range(2100)])
    events = []
    with running_service.connect_client(on_event=events.append) as client:
        report = client.call("import.run", path=str(file))
    progress = [(event["done"], event["total"]) for event in events]
    assert 1000 <= progress[0][0] < progress[0][1] == 2100
    assert progress[-1][0] == progress[-1][1]
    assert [change["count"] for change in running_service.call("change.list")["items"]] == [2100]
    running_service.call("change.undo", id=report["change_set"])
    assert get_records(running_service) == {}
    assert running_service.call("import.preview", path=str(file))["added"] == 2100


def test_second_import_completes_one_interrupted_by_crash(running_service, tmp_path):
    file = write_echo_store(tmp_path / "echo.json", [make_echo_record(n, f"note {n}") for n in range(10_000)])
    with (
        running_service.connect_client(on_event=lambda _: running_service.kill()) as client,
        suppress(ServiceUnavailableError),
    ):
        client.call("import.run", path=str(file))
    report = running_service.start().call("import.run", path=str(file))
    assert report["duplicates"] >= 1000
    assert running_service.call("memory.list", limit=1)["total"] == 10_000


def test_reimport_applies_source_edits_but_keeps_local_edits(running_service, tmp_path):
    file = tmp_path / "echo.json"
    originals = [make_echo_record(n, f"note {n}") for n in range(4)]
    edited, erased, deleted, rewritten = (record["id"] for record in originals)
    running_service.call("import.run", path=str(write_echo_store(file, originals)))
    running_service.call("memory.update", ids=[edited], fields={"content": "edited here"})
    running_service.call("memory.erase", ids=[erased])
    originals[2]["deletedAt"] = CREATED_AT_MS + 50
    originals[3] |= {"content": "rewritten in echo", "updatedAt": CREATED_AT_MS + 50}
    assert get_nonzero_counts(
        running_service.call("import.run", path=str(write_echo_store(file, originals)))
    ) == {
        "updated": 2,
        "duplicates": 2,
    }
    assert {
        memory_id: (record["content"], record["state"])
        for memory_id, record in get_records(running_service).items()
    } == {
        edited: ("edited here", "active"),
        deleted: ("note 2", "trashed"),
        rewritten: ("rewritten in echo", "active"),
    }


def test_import_fails_when_file_changed_after_preview(running_service, tmp_path):
    with MeowStore(tmp_path) as meow:
        meow.insert_row("fact", "harmless")
        preview = running_service.call("import.preview", path=str(meow.path))
        meow.insert_row("soul", "pulled in afterwards")
        with pytest.raises(ApiError, match="changed since the preview"):
            running_service.call("import.run", path=str(meow.path), digest=preview["digest"])
    assert get_records(running_service) == {}


def test_meow_import_keeps_workspace_scope_and_switches(running_service, tmp_path):
    user_memory_id = running_service.add_memory("Written by the user")
    with MeowStore(tmp_path / "app") as meow:
        meow.insert_row("user", "Lin reads Chinese")
        meow.insert_row("rules", "Never force-push", project="全局", importance=4)
        meow.insert_row("fact", "Overwritten", id=user_memory_id, updated_at=4_000_000_000_000)
        meow.db.execute("CREATE TABLE dream_skip (session_id, skip_dream, skip_inject, skip_write)")
        meow.db.execute("INSERT INTO dream_skip VALUES ('quiet', 1, 1, 0)")
    assert running_service.call("import.preview", path=str(tmp_path / "app"))["profile"] == 1
    running_service.call("import.run", path=str(tmp_path / "app"), share_profile=True)
    inside, outside = (
        get_injected_text(running_service, tmp_path / "app", "ok"),
        get_injected_text(running_service, tmp_path, "ok", "c2"),
    )
    assert ("Lin reads" in inside, "force-push" in inside) == (True, True)
    assert ("Lin reads" in outside, "force-push" in outside) == (True, False)
    assert get_injected_text(running_service, tmp_path / "app", "ok", "quiet") == ""
    assert get_records(running_service)[user_memory_id]["content"] == "Written by the user"


def test_reimport_does_not_restore_edited_or_erased_notes(running_service, tmp_path):
    file = tmp_path / "AGENTS.md"
    file.write_text("## Build\n- Use uv\n- Use uv\n- Run make\n- Lint first\n## Docs\n- Run make\n")
    assert get_nonzero_counts(running_service.call("import.run", path=str(file))) == {
        "added": 4,
        "duplicates": 1,
    }
    ids = {record["content"]: memory_id for memory_id, record in get_records(running_service).items()}
    running_service.call("memory.update", ids=[ids["Use uv"]], fields={"content": "Use pip"})
    running_service.call("memory.erase", ids=[ids["Lint first"]])
    file.write_text(file.read_text() + "- Spell-check\n")
    assert get_nonzero_counts(running_service.call("import.run", path=str(file))) == {
        "added": 1,
        "duplicates": 5,
    }


def test_remap_sends_memories_to_other_workspace(running_service, tmp_path):
    file = write_echo_store(
        tmp_path / "echo.json", [make_echo_record(1, "Amounts are whole cents", workspace="C:\\ledger")]
    )
    with pytest.raises(ApiError, match="has no workspace D:"):
        running_service.call("import.preview", path=str(file), remap={"D:\\ledger": str(tmp_path)})
    running_service.call("import.run", path=str(file), remap={"C:\\ledger": str(tmp_path)})
    assert running_service.call("import.run", path=str(file))["change_set"] is None
    assert [workspace["paths"] for workspace in running_service.call("workspace.list")["items"]] == [
        [str(tmp_path)]
    ]


def test_two_workspaces_remapped_to_one_are_both_remembered(app, tmp_path):
    target, file, source_ids = str(tmp_path / "target"), tmp_path / "export.json", ("w1", "w2")
    target_id = app.get_memory(app.add_memory("Already here", workspace=target))["workspace"]
    document = {
        "version": 1,
        "workspaces": [{"id": source_id, "name": source_id} for source_id in source_ids],
        "memories": [{"content": f"From {source_id}", "workspace": source_id} for source_id in source_ids],
    }
    file.write_text(json.dumps(document))
    app.call("import.run", path=str(file), remap=dict.fromkeys(source_ids, target))
    assert app.call("import.run", path=str(file))["added"] == 0
    assert [workspace["id"] for workspace in app.call("workspace.list")["items"]] == [target_id]


def test_import_command_finds_sources_previews_and_confirms(tmp_path):
    homes = dict.fromkeys(("HOME", "USERPROFILE", "CLAUDE_CONFIG_DIR", "CODEX_HOME"), str(tmp_path))
    service = RunningService(tmp_path / "moonkeep", DSH_HOME=str(tmp_path / "dsh"), **homes)
    file = write_echo_store(
        tmp_path / "dsh/storages/memory.json", [make_echo_record(1, "[bold]周五\x1b[2J不发版")]
    )
    assert [item["path"] for item in json.loads(service.run_cli("import", "--json").stdout)["items"]] == [
        str(file)
    ]

    declined = service.run_cli("import", "dsh", cwd=tmp_path, input="n\n")
    assert (declined.returncode, service.read_stored_memories()) == (1, [])
    assert "[bold]周五" in declined.stdout
    assert "\x1b" not in declined.stdout
    assert (
        json.loads(service.run_cli("import", str(file), "--dry-run", "--json", "--yes").stdout)["added"] == 1
    )
    assert service.read_stored_memories() == []

    assert service.run_cli("import", str(file), input="y\n").returncode == 0
    assert [record["id"] for record in service.read_stored_memories()] == [f"mem-{CREATED_AT_MS + 1}-0"]
    missing = service.run_cli("import", "absent.md", "--yes")
    assert (missing.returncode, "Cannot read" in missing.stderr) == (1, True)
