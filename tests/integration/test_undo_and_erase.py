import json
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

from moonkeep.api.client import ApiError
from moonkeep.core.changes import revise_memory
from moonkeep.core.records import parse_memory
from tests.support.local_app import UNRELATED_MEMORIES, find_files_containing


def test_undo_preserves_later_edits(app):
    first, second = app.add_memory("One"), app.add_memory("Two")
    change_set = app.call("memory.update", ids=[first, second], fields={"importance": 4})["change_set"]
    app.update_memory(first, content="One, reworded")
    app.update_memory(second, importance=2)
    result = app.call("change.undo", id=change_set)
    assert (result["undone"], result["skipped"]) == (1, 1)
    assert (app.get_memory(first)["content"], app.get_memory(first)["importance"]) == ("One, reworded", 1)
    assert app.get_memory(second)["importance"] == 2


def test_undo_of_add_trashes_memory_and_can_be_undone(app):
    undone = app.call("change.undo", id=app.call("memory.add", memories=[{"content": "One"}])["change_set"])
    assert app.list_contents("trashed") == ["One"]
    app.call("change.undo", id=undone["change_set"])
    assert app.list_contents() == ["One"]


def test_revert_restores_earlier_version(app):
    memory = app.add_memory("First version")
    app.update_memory(memory, content="Second version")
    app.call(
        "memory.revert", id=memory, revision=app.call("memory.history", id=memory)["items"][1]["revision"]
    )
    versions = app.call("memory.history", id=memory)["items"]
    assert [(v["action"], v["record"]["content"][:5]) for v in versions] == [
        ("revert", "First"),
        ("edit", "Secon"),
        ("add", "First"),
    ]


def test_backup_restore_preserves_newer_memories_and_erasures(app):
    edited, erased = app.add_memory("As it was"), app.add_memory("To be erased")
    (backup,) = app.restart().call("backup.list")["items"]
    app.update_memory(edited, content="As it became")
    app.add_memory("Newer")
    app.call("memory.erase", ids=[erased])
    restored = app.call("backup.restore", name=backup["name"])
    assert app.list_contents("all") == ["As it was", "Newer"]
    app.call("change.undo", id=restored["change_set"])
    assert app.list_contents() == ["As it became", "Newer"]


def test_batch_with_invalid_record_saves_nothing(app):
    with pytest.raises(ApiError, match=r"Memory 2: .*8,000"):
        app.call("memory.add", memories=[{"content": "Fine"}, {"content": "x" * 8001}])
    assert app.list_contents("all") == []


def test_erase_removes_text_from_every_file(app, repo):
    for text in UNRELATED_MEMORIES:
        app.add_memory(text)
    id_to_erase = app.add_memory("Zanzibar quokka is the old codename", keywords=["wombatword"])
    conversation = app.open_conversation(repo)
    assert conversation.send_prompt("So: zanzibar, QUOKKA is the old codename?")["recalled"] == [id_to_erase]
    app.update_memory(id_to_erase, content="Zanzibar quokka was renamed")
    conversation.call_tool(
        "update", id=id_to_erase, content="Zanzibar quokka was retired", reason="quokka is outdated"
    )
    conversation.call_tool("suggest", content="Zanzibar quokka was renamed in May")
    app.restart().stop()
    app.file.write_bytes(json.dumps(json.loads(app.file.read_bytes()), indent=2).encode()[:-30])
    app.clock_offset = timedelta(hours=2)
    app.start()
    assert len(find_files_containing("quokka", app.home)) >= 4

    app.call("memory.erase", ids=[id_to_erase])
    for _ in range(2):
        assert [
            name
            for word in ("quokka", "QUOKKA", "anzibar", "wombat")
            for name in find_files_containing(word, app.home)
        ] == []
        assert app.list_contents("all") == sorted(UNRELATED_MEMORIES)
        app.restart()
    assert all(json.loads(path.read_bytes())["memories"] for path in app.paths.backups.iterdir())


def test_erased_memory_is_not_restored_by_stale_buffer_or_undo(app):
    added = app.call("memory.add", memories=[{"content": "Regretted"}])
    buffer = app.read_memory_file()
    app.call("memory.erase", ids=added["ids"])
    app.write_external_edit(buffer)
    app.call("change.undo", id=added["change_set"])
    assert app.list_contents("all") == app.read_memory_file()["memories"] == []


def test_undo_without_id_steps_back_through_history(app):
    for text in ("One", "Two", "Three"):
        app.add_memory(text)
    for expected_contents in (["One", "Two"], ["One"], []):
        assert app.call("change.undo")["of"]["action"] == "add"
        assert app.list_contents() == expected_contents
    with pytest.raises(ApiError, match="nothing to undo"):
        app.call("change.undo")


def test_undo_steps_past_erased_and_overwritten_changes(app):
    app.add_memory("One")
    app.call("memory.erase", ids=[app.add_memory("Two")])
    app.call("change.undo")
    assert app.list_contents() == []
    app.call("memory.erase", ids=[item["id"] for item in app.call("memory.list", state="all")["items"]])
    with pytest.raises(ApiError, match="nothing to undo"):
        app.call("change.undo")


@pytest.mark.parametrize("step_count", range(0, 14, 2))
def test_undo_after_a_kill_finishes_the_interrupted_undo(app, tmp_path, step_count):
    app.add_memory("Unrelated note")
    (notes := tmp_path / "notes.md").write_text("".join(f"- Quokka number {n}\n" for n in range(1100)))
    app.call("import.run", path=str(notes))
    if app.restart().crash_during("change.undo", step_count):
        app.start().call("change.undo")
    assert app.list_contents("all") == app.list_contents() == ["Unrelated note"]
    assert find_files_containing("Quokka", app.home) == []


def test_undo_of_import_trashes_memories_whose_source_is_gone(app, tmp_path):
    (notes := tmp_path / "notes.md").write_text("- The only copy\n")
    app.call("import.run", path=str(notes))
    notes.unlink()
    app.call("change.undo")
    assert app.list_contents("trashed") == ["The only copy"]


@pytest.mark.parametrize("step_count", range(12))
def test_erase_resumes_after_a_kill(app, repo, step_count):
    memory_id = app.add_memory("Zanzibar quokka is the old codename")
    app.open_conversation(repo).send_prompt("Zanzibar quokka is the old codename?")
    app.stop()
    app.file.write_bytes(json.dumps(json.loads(app.file.read_bytes()), indent=2).encode()[:-30])
    for name in (
        ".memory.json.corrupt-1.0123abcd.tmp",
        ".state.db.before-migration.0123abcd.tmp",
        "backups/.a.tmp",
    ):
        (app.home / name).write_text("Zanzibar quokka")
    if app.start().crash_during("memory.erase", step_count, ids=[memory_id]):
        app.start()
    assert find_files_containing("quokka", app.home) == []


def test_erase_fails_while_a_reader_keeps_the_text_in_the_write_ahead_log(app):
    memory_id = app.add_memory("Zanzibar quokka")
    with closing(sqlite3.connect(app.paths.state_db, autocommit=False)) as reader:
        reader.execute("SELECT * FROM versions").fetchall()
        with pytest.raises(ApiError, match="Another program has"):
            app.call("memory.erase", ids=[memory_id])
        assert "still contains" in app.list_notices()[0]
        reader.rollback()
        app.call("memory.erase", ids=[memory_id])
        assert (find_files_containing("quokka", app.home), app.list_notices()) == ([], [])


def test_erase_holds_after_an_older_database_is_restored(app):
    memory_id = app.add_memory("Zanzibar quokka")
    app.stop()
    old_database = app.paths.state_db.read_bytes()
    app.start().call("memory.erase", ids=[memory_id])
    app.stop()
    app.paths.state_db.write_bytes(old_database)
    assert app.start().list_contents("all") == find_files_containing("quokka", app.home) == []


def test_erase_removes_quotations_from_inbox_reasons_and_titles(app, repo):
    text = "Our partner is called Zanzibar Quokka Holdings these days"
    memory_id, quoting_id = app.add_memory(text), app.add_memory(f"Note: {text}")
    conversation, inbox = app.open_conversation(repo), app.service.inbox
    for content in ("Use tabs", "Use make"):
        suggestion = parse_memory({"content": content})
        item = inbox.suggest_memory(suggestion, "It is called Zanzibar Quokka Holdings")
    app.call("inbox.accept", id=item.id)
    inbox.propose_changes(
        [revise_memory(app.context.store.memories[quoting_id], app.context.clock(), content="Short")], ""
    )
    app.open_conversation(repo, "orphan", subagent=True, title=text).send_prompt("hello")
    conversation.send_prompt("hello")
    app.service.conversations.get_conversation("one").title = text  # as after a failed save
    app.call("memory.erase", ids=[memory_id])
    app.call("memory.erase", ids=[quoting_id])
    conversation.send_prompt("hello again")
    assert [item["content"] for item in app.call("inbox.list")["items"]] == ["Use tabs"]
    app.stop()
    assert find_files_containing("Quokka", app.home) == []


def test_mask_removes_the_secret_from_history_backups_and_stale_buffers(app):
    memory_id = app.add_memory("Connect with postgres://app:Xk92mvQ7pw@db.example.invalid/shop")
    app.update_memory(memory_id, importance=3)
    buffer = app.restart().read_memory_file()
    (masked,) = app.call("memory.mask", ids=[memory_id])["items"]
    assert find_files_containing("Xk92mvQ7pw", app.home) == []
    assert find_files_containing(masked["content"], app.paths.backups)
    app.write_external_edit(buffer)
    app.call("change.undo")
    assert app.list_contents("all") == [masked["content"]]


def test_restore_preserves_done_state(app):
    todo = app.add_memory("Write the docs", state="done")
    app.update_memory(todo, state="trashed")
    assert app.call("memory.restore", ids=[todo])["items"][0]["state"] == "done"


def test_erase_of_short_text_keeps_suggestions_that_contain_it(app, repo):
    app.open_conversation(repo).call_tool("suggest", content="Use tabs in Go")
    app.call("memory.erase", ids=[app.add_memory("tabs")])
    assert len(app.call("inbox.list")["items"]) == 1
