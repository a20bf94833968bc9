"""The record fields `triggers`, `applies_to`, `guards` and `origin`, through each way of writing a record."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from moonkeep.api.client import ApiError
from tests.support.local_app import LocalApp

FIELDS = {
    "triggers": {
        "tasks": ["add a, b"],
        "paths": ["*.{ts,js}"],
        "commands": ["npm i"],
        "errors": ["ERESOLVE"],
    },
    "applies_to": ["web/**/*.{ts,tsx}", "package.json"],
    "guards": ["npm install"],
    "origin": "https://example.org/rules",
}
LENIENT_FIELDS = {
    "triggers": '{"task": "add a, b", "paths": "*.{ts,js}", "commands": ["npm i", ""], "errors": "ERESOLVE"}',
    "applies_to": "web/**/*.{ts,tsx}, package.json",
    "guards": "`npm install`",
    "origin": " https://example.org/rules",
}


def get_recall_fields(app, memory_id):
    record = app.get_memory(memory_id)
    return {name: record[name] for name in FIELDS}


@pytest.mark.parametrize("fields", [FIELDS, LENIENT_FIELDS])
def test_fields_are_accepted_by_add_update_reinforcement_and_a_hand_edit(app, fields):
    added_id, updated_id, edited_id = (
        app.add_memory("a", applies_to=FIELDS["applies_to"]),
        app.add_memory("b"),
        app.add_memory("c"),
    )
    app.update_memory(updated_id, **fields)
    assert app.add_memory("a", **fields) == added_id
    document = app.read_memory_file()
    next(record for record in document["memories"] if record["id"] == edited_id).update(fields)
    app.write_external_edit(document)
    app.restart()
    for memory_id in (added_id, updated_id, edited_id):
        assert get_recall_fields(app, memory_id) == FIELDS


@pytest.mark.parametrize(
    "fields",
    [
        {"triggers": {"when": []}},
        {"guards": True},
        {"origin": {}},
        {"applies_to": ["a"] * 101},
        {"guards": "a" * 1001},
    ],
)
def test_request_with_a_malformed_field_is_rejected(app, fields):
    with pytest.raises(ApiError, match=next(iter(fields))):
        app.add_memory("a", **fields)


def test_stored_field_of_another_shape_is_kept(app):
    custom = {
        "triggers": {"cron": "0 9 * * *"},
        "applies_to": "all teams",
        "guards": 3,
        "origin": {"tool": "x"},
    }
    app.stop()
    app.file.write_text(json.dumps({"version": 1, "memories": [{"id": "old", "content": "Text", **custom}]}))
    app.start().update_memory("old", title="Title")
    (stored,) = app.read_memory_file()["memories"]
    assert {name: stored[name] for name in custom} == custom
    assert app.get_memory("old")["guards"] == []
    app.update_memory("old", guards=["npm"])
    (stored,) = app.restart().read_memory_file()["memories"]
    assert (stored["guards"], stored["guards_unparsed"]) == (["npm"], 3)


@pytest.mark.parametrize("file_name", ["export.json", "export.md"])
def test_fields_survive_export_and_import(app, tmp_path, file_name):
    memory_id = app.add_memory("Use pnpm", **FIELDS)
    app.call("export.write", path=str(tmp_path / file_name))
    other = LocalApp(tmp_path / "other").start()
    try:
        other.call("import.run", path=str(tmp_path / file_name))
        assert get_recall_fields(other, memory_id) == FIELDS
    finally:
        other.stop()


@pytest.mark.parametrize("tool", ["save", "suggest", "update"])
def test_guard_from_an_agent_holds_only_after_the_user_accepts_it(app, repo, tool):
    conversation = app.open_conversation(repo)
    target = {"id": conversation.save_memory("Use pnpm")} if tool == "update" else {"content": "Use pnpm"}
    conversation.call_tool(tool, **target, **LENIENT_FIELDS)
    assert not conversation.send_action("command", "npm install package.json")["hold"]
    (item,) = app.call("inbox.list")["items"]
    assert get_recall_fields(app, app.call("inbox.accept", id=item["id"])["id"]) == FIELDS
    assert conversation.send_action("command", "npm install package.json")["hold"]


def test_agent_cannot_remove_a_guard_unasked(app, repo):
    memory_id = app.add_memory("Use pnpm", guards=["npm"], workspace=str(repo))
    assert "approval" in app.open_conversation(repo).call_tool("update", id=memory_id, guards=[])
    assert app.get_memory(memory_id)["guards"] == ["npm"]


def test_accepting_a_suggestion_can_add_a_guard(app, repo):
    app.open_conversation(repo).call_tool("suggest", content="Never run npm install")
    result = app.call("inbox.accept", id=app.call("inbox.list")["items"][0]["id"], guards=["npm install"])
    assert app.get_memory(result["id"])["guards"] == ["npm install"]


def test_commands_offer_a_guard_and_edit_one_trigger_list(running_service):
    result = running_service.run_cli("add", "Never run npm install", "--trigger-task", "add a, b")
    assert "--guard 'npm install'" in result.stderr
    memory_id = running_service.call("memory.list")["items"][0]["id"]
    running_service.run_cli("edit", memory_id, "--guard", "npm install", "--trigger-error", "ERESOLVE")
    running_service.run_cli("feedback", "missed", memory_id, "--command", "yarn add")
    assert running_service.call("memory.get", id=memory_id)["triggers"] == {
        "tasks": ["add a, b"],
        "paths": [],
        "commands": ["yarn add"],
        "errors": ["ERESOLVE"],
    }
    assert "Blocks this command" in running_service.run_cli("why", "--command", "CI=1 npm install").stdout


def test_format_1_feedback_is_migrated(tmp_path):
    home = shutil.copytree(Path(__file__).parents[1] / "data" / "home-v1", tmp_path / "old")
    with closing(sqlite3.connect(home / "state.db", autocommit=True)) as connection:
        connection.execute("INSERT INTO irrelevant VALUES ('old', 'deploy it')")
    app = LocalApp(home).start()
    try:
        newest = app.call("recall.feedback")["items"][0]
        assert (newest["kind"], newest["memory"], newest["prompt"]) == ("irrelevant", "old", "deploy it")
    finally:
        app.stop()


def test_why_lists_only_the_two_best_memories_of_other_workspaces(app, repo, tmp_path):
    for name in ("orders", "users", "invoices", "carts"):
        app.add_memory(f"Migrations of {name} are written by hand", workspace=str(repo))
    items = app.call("recall.why", text="write migrations by hand", cwd=str(tmp_path))["items"]
    assert [item["reason"] for item in items] == ["other_workspace"] * 2


def test_why_accounts_for_the_files_that_an_agent_loads(app, repo):
    (repo / "CLAUDE.md").write_text("The staging server listens on port 8085")
    app.call("import.run", path=str(repo))
    for agent, expected_reason in (("claude-code", "already_loaded"), ("codex", "injected")):
        (item,) = app.call("recall.why", text="staging server port", cwd=str(repo), agent=agent)["items"]
        assert item["reason"] == expected_reason
