import pytest

from moonkeep.service.app import Service
from moonkeep.service.runtime.local_loop import LocalLoop
from moonkeep.service.state import secret_scan
from moonkeep.storage import store
from tests.support.local_app import UNRELATED_MEMORIES, find_files_containing

API_KEY = "sk-" + "made0up1" * 4
DOUBTFUL_TEXT = "The staging wifi password is purplemonkey"


@pytest.fixture
def conversation(app, repo):
    return app.open_conversation(repo, title=f"Use {API_KEY}")


def test_agent_secrets_are_masked_before_reaching_disk(app, conversation):
    app.add_memory("Prefers Chinese", layer="user")
    conversation.send_prompt(f"my key is {API_KEY}")
    arguments = {
        "content": f"The API key is {API_KEY}",
        "keywords": [API_KEY],
        "project": API_KEY,
        "reason": API_KEY,
    }
    assert "masked" in conversation.call_tool("suggest", **arguments)
    assert "masked" in conversation.call_tool("save", **arguments, title=API_KEY, goal=API_KEY)
    assert "masked" in conversation.call_tool(
        "update", id=conversation.save_memory("Plain"), content=f"Now {API_KEY}"
    )
    conversation.call_tool("project", project=API_KEY)
    conversation.call_tool("forget", id=conversation.save_memory("Other"), reason=API_KEY)
    assert "The API key is [secret]" in app.list_contents()
    assert find_files_containing(API_KEY, app.home) == []
    app.stop()
    assert find_files_containing(API_KEY, app.home) == []


def test_user_secret_is_stored_but_withheld_from_agents(app, conversation):
    app.call("memory.add", memories=[{"content": text} for text in UNRELATED_MEMORIES])
    text = f"The billing gateway key is {API_KEY}"
    locked = app.add_memory(text, pinned=True, layer="project", projects=["billing"])
    similar_save_reply = conversation.call_tool("save", content="The billing gateway key is in the vault")
    assert (app.get_memory(locked)["content"], app.get_memory(locked)["locked"]) == (text, True)
    replies = [
        similar_save_reply,
        conversation.send_prompt("what is the billing gateway key?")["text"] or "",
        conversation.call_tool("search", query="billing gateway", status="all"),
        conversation.call_tool("search"),
        conversation.call_tool("project", project="billing"),
        conversation.call_tool(
            "find_similar", id=conversation.save_memory("The billing gateway key is rotated")
        ),
        conversation.expect_tool_error("save", content="x", supersedes=locked),
        *(
            conversation.expect_tool_error(tool, id=locked)
            for tool in ("read", "update", "forget", "restore", "find_similar")
        ),
    ]
    assert not [reply for reply in replies if API_KEY in reply or f"[{locked}]" in reply]


def test_every_write_path_locks_secrets(app):
    edited, externally_edited = app.add_memory("One"), app.add_memory("Two")
    app.update_memory(edited, title=API_KEY)
    document = app.read_memory_file()
    document["memories"][1]["content"] = f"password = {API_KEY}"
    document["memories"].append({"content": f"token: {API_KEY}"})
    app.write_external_edit(document)
    assert [item["locked"] for item in app.call("memory.list")["items"]] == [True] * 3
    app.update_memory(externally_edited, locked=False)
    app.update_memory(externally_edited, importance=2)
    assert not app.restart().get_memory(externally_edited)["locked"]


def test_masking_unlocks_memory_without_exposing_history(app, conversation):
    memory = app.add_memory(f"The key is {API_KEY}")
    app.call("memory.mask", ids=[memory])
    read = conversation.call_tool("read", id=memory)
    assert "The key is [secret]" in read
    assert API_KEY not in read


def test_harmless_code_is_neither_masked_nor_locked(app, conversation):
    line = 'key = os.environ["KEY"]'
    assert app.get_memory(conversation.save_memory(line))["content"] == line
    assert not app.get_memory(app.add_memory(line))["locked"]


def test_secret_in_file_is_locked_when_database_is_missing(app):
    memory = app.add_memory("Harmless")
    app.stop()
    app.file.write_text(app.file.read_text().replace("Harmless", API_KEY))
    app.paths.state_db.unlink()
    assert app.start().get_memory(memory)["locked"]


def test_backup_restore_and_revert_preserve_lock(app):
    memory = app.add_memory("Private plans")
    (backup,) = app.restart().call("backup.list")["items"]
    app.update_memory(memory, locked=True)
    app.call("backup.restore", name=backup["name"])
    app.call(
        "memory.revert", id=memory, revision=app.call("memory.history", id=memory)["items"][-1]["revision"]
    )
    assert app.get_memory(memory)["locked"]


@pytest.mark.parametrize(
    "text",
    [
        "Database password:\n- hunter22\n",
        "Database password:\n\nhunter22\n",
        "- Database password:\n- hunter22\n",
        "## Database password\n\nhunter22\n",
    ],
)
def test_import_locks_a_value_that_follows_its_label(app, tmp_path, text):
    (path := tmp_path / "notes.md").write_text(f"{text}\n## Other\n\n- Deploy on Fridays\n")
    app.call("import.run", path=str(path))
    items = app.call("memory.list")["items"]
    assert [item["locked"] for item in items] == ["hunter22" in item["content"] for item in items]
    assert any(item["locked"] for item in items)


@pytest.mark.parametrize(
    "fields", [{"content": DOUBTFUL_TEXT}, {"title": "Wifi password", "content": "otter42"}]
)
def test_doubtful_agent_write_is_kept_whole_and_locked_until_accepted(app, conversation, fields):
    assert "locked" in conversation.call_tool("save", **fields)
    (item,) = app.call("inbox.list")["items"]
    assert (item["kind"], item["content"], item["locked"]) == ("secret", fields["content"], True)
    assert fields["content"] not in conversation.call_tool("search", query="wifi password")
    memory = app.call("inbox.accept", id=item["id"])["id"]
    assert fields["content"] in conversation.call_tool("read", id=memory)
    assert app.restart().call("inbox.list")["items"] == []
    assert not app.get_memory(memory)["locked"]


@pytest.mark.parametrize("method", ["inbox.reject", "memory.mask", "memory.erase"])
def test_other_answers_remove_the_question_without_exposing_the_secret(app, conversation, method):
    conversation.call_tool("save", content=DOUBTFUL_TEXT)
    (item,) = app.call("inbox.list")["items"]
    app.call(
        method, **{"id": item["id"]} if method == "inbox.reject" else {"ids": [item["targets"][0]["id"]]}
    )
    assert app.call("inbox.list")["items"] == []
    assert "purplemonkey" not in conversation.call_tool("search", query="wifi password")


def test_accepted_suggestion_with_a_doubtful_secret_is_locked_and_questioned(app, conversation):
    conversation.call_tool("suggest", content=DOUBTFUL_TEXT)
    (suggestion,) = app.call("inbox.list")["items"]
    assert suggestion["locked"]
    assert app.get_memory(app.call("inbox.accept", id=suggestion["id"])["id"])["locked"]
    assert [item["kind"] for item in app.call("inbox.list")["items"]] == ["secret"]


def add_with_older_rules(app, monkeypatch, *contents):
    with monkeypatch.context() as patch:
        patch.setattr(store, "lock_if_secret_added", lambda _before, after: after)
        ids = [app.add_memory(content) for content in contents]
    app.context.db.set_meta("secret_rules", None)
    return ids


def test_upgrade_locks_missed_secrets_once_and_respects_unlocks(app, monkeypatch):
    unlocked = app.add_memory(f"The demo key is {API_KEY}")
    app.update_memory(unlocked, locked=False)
    missed, harmless = add_with_older_rules(app, monkeypatch, DOUBTFUL_TEXT, "Deploy on Fridays")
    app.restart()
    assert [app.get_memory(memory)["locked"] for memory in (unlocked, missed, harmless)] == [
        False,
        True,
        False,
    ]
    assert any(missed in notice for notice in app.list_notices())
    app.update_memory(missed, locked=False)
    assert not app.restart().get_memory(missed)["locked"]


def test_agents_get_nothing_until_a_background_scan_completes(app, monkeypatch):
    _, missed = add_with_older_rules(app, monkeypatch, "Deploy on Fridays", DOUBTFUL_TEXT)
    app.stop()
    monkeypatch.setattr(secret_scan, "_FIRST_SLICE_CHARS", 1)
    loop = LocalLoop()
    app.service = Service(app.paths, loop, socket_address="unused")
    context = app.service.context
    workspace = context.workspaces.resolve_workspace("*")
    assert "secrets" in context.access_policy.get_disabled_reason(workspace)
    loop.run_until(lambda: context.access_policy.get_disabled_reason(workspace) is None)
    assert context.store.memories[missed].locked


def test_upgrade_masks_stored_titles_excerpts_and_reasons(app, repo):
    memory_id = app.add_memory("Deploy on Fridays", triggers={"commands": ["deploy"]})
    conversation = app.open_conversation(repo)
    conversation.send_prompt("Use PLACEHOLDER")
    conversation.send_action("command", "deploy PLACEHOLDER")
    conversation.call_tool("suggest", content="Staging is in Frankfurt", reason="PLACEHOLDER")
    app.call("recall.irrelevant", recall=app.call("recall.history")["items"][0]["id"], memory=memory_id)
    for table in ("conversations", "inbox", "feedback", "recalls"):
        statement = f"UPDATE {table} SET body = CAST(replace(body, 'PLACEHOLDER', ?) AS BLOB)"
        app.context.db.execute(statement, (API_KEY,))
    app.context.db.set_meta("excerpt_secret_rules", None)
    app.restart()
    for method in ("conversation.list", "inbox.list", "recall.feedback", "recall.history"):
        assert "[secret]" in str(app.call(method))
    assert find_files_containing(API_KEY, app.home) == []


@pytest.mark.parametrize("method", ["memory.mask", "memory.erase"])
def test_removed_secret_leaves_prompts_that_held_it_without_a_label(app, repo, method):
    memory_id = app.add_memory(DOUBTFUL_TEXT)
    app.open_conversation(repo).send_prompt("try purplemonkey on the router")
    assert find_files_containing("try purplemonkey", app.home)
    app.call(method, ids=[memory_id])
    assert find_files_containing("purplemonkey", app.home) == []
