"""Two machines whose memory.json is synchronized by a program that copies the file."""

from datetime import timedelta

import pytest

from tests.support.local_app import LocalApp, extract_ids, find_files_containing, make_repository
from tests.support.shared_file import copy_memory_file, sync_until_stable


@pytest.fixture
def second_app(tmp_path):
    second = LocalApp(tmp_path / "second").start()
    second.clock_offset = timedelta(seconds=1)  # clock skew
    yield second
    second.stop()


@pytest.fixture
def shared_id(app, second_app):
    memory = app.add_memory("The server uses port 8080")
    sync_until_stable(app, second_app)
    return memory


@pytest.mark.parametrize("first", [0, 1])
def test_edits_to_different_fields_are_both_kept(app, second_app, shared_id, first):
    app.update_memory(shared_id, content="The server uses port 9090", locked=True)
    second_app.update_memory(shared_id, pinned=True)
    sync_until_stable(*((app, second_app) if first else (second_app, app)))
    (record,) = app.call("memory.list", state="all")["items"]
    assert (record["content"], record["locked"], record["pinned"]) == (
        "The server uses port 9090",
        True,
        True,
    )


def test_edits_on_one_machine_cause_no_conflict(app, second_app, shared_id):
    for port in (1, 2, 3):
        app.update_memory(shared_id, content=f"The server uses port {port}")
        copy_memory_file(app, second_app)
    assert second_app.list_contents("all") == ["The server uses port 3"]


def test_conflict_keeps_both_texts_until_erase(app, second_app, shared_id):
    app.update_memory(shared_id, content="The server uses port 1")
    second_app.update_memory(shared_id, content="The server uses port 2")
    sync_until_stable(app, second_app)
    assert (app.list_contents(), app.list_contents("archived")) == (
        ["The server uses port 2"],
        ["The server uses port 1"],
    )
    app.update_memory(shared_id, locked=True)
    assert extract_ids(app.open_conversation(app.home).call_tool("search", status="all")) == []
    app.call("memory.erase", ids=[shared_id])
    assert app.list_contents("all") == []


def test_undo_is_not_reverted_by_sync(app, second_app, shared_id):
    app.update_memory(shared_id, state="trashed")
    copy_memory_file(app, second_app)
    app.call("change.undo")
    sync_until_stable(second_app, app)
    assert app.list_contents() == ["The server uses port 8080"]


def test_writes_survive_when_revision_is_ahead_of_both_clocks(app, second_app, shared_id):
    app.write_external_edit(app.read_memory_file() | {"revision": 4_000_000_000_000})
    sync_until_stable(app, second_app)
    app.add_memory("Saved on the first")
    second_app.add_memory("Saved on the second")
    assert app.read_memory_file()["revision"] == second_app.read_memory_file()["revision"]
    sync_until_stable(app, second_app)
    assert app.list_contents() == ["Saved on the first", "Saved on the second", "The server uses port 8080"]


def test_equal_file_with_the_same_revision_number_is_adopted_and_can_be_edited(app, shared_id):
    document = app.read_memory_file() | {"store": "other", "nonce": "other"}
    app.write_external_edit(document)
    assert app.read_memory_file() == document
    app.write_external_edit(document | {"memories": []})
    assert app.list_contents() == []


def test_edit_outranks_the_version_it_was_made_on_whatever_the_clocks_say(app, second_app, shared_id):
    app.clock_offset, second_app.clock_offset = timedelta(days=400), timedelta(days=-400)
    app.update_memory(shared_id, content="The server uses port 1", pinned=True)
    sync_until_stable(app, second_app)
    second_app.update_memory(shared_id, content="The server uses port 2", pinned=False)
    sync_until_stable(app, second_app)
    assert (app.list_contents("all"), app.get_memory(shared_id)["pinned"]) == (
        ["The server uses port 2"],
        False,
    )


def test_conflict_is_asked_in_inbox_and_answered_once(app, second_app, shared_id):
    app.update_memory(shared_id, content="The server uses port 1")
    second_app.update_memory(shared_id, content="The server uses port 2")
    sync_until_stable(app, second_app)
    (item,) = app.call("inbox.list")["items"]
    app.call("inbox.accept", id=item["id"])
    sync_until_stable(app, second_app)
    assert second_app.list_contents() == ["The server uses port 1"]
    assert second_app.list_contents("archived") == ["The server uses port 2"]
    assert second_app.call("inbox.list")["items"] == []


def test_erase_reaches_the_other_machine(app, second_app, shared_id):
    second_app.restart().update_memory(shared_id, pinned=True)
    app.call("memory.erase", ids=[shared_id])
    sync_until_stable(second_app, app)
    for machine in (app, second_app):
        machine.stop()
        assert find_files_containing("port 8080", machine.home) == []


def test_mask_reaches_the_other_machine(app, second_app):
    memory_id = app.add_memory("Connect with postgres://app:Xk92mvQ7pw@db.example.invalid/shop")
    sync_until_stable(app, second_app)
    app.call("memory.mask", ids=[memory_id])
    sync_until_stable(second_app.restart(), app)
    assert not second_app.get_memory(memory_id)["locked"]
    second_app.stop()
    assert find_files_containing("Xk92mvQ7pw", second_app.home) == []


def test_undone_import_does_not_return_but_can_be_repeated(app, second_app, tmp_path):
    (notes := tmp_path / "notes.md").write_text("- Alpha note\n- Beta note\n")
    app.call("import.run", path=str(notes))
    sync_until_stable(app, second_app)
    edited_id = second_app.call("memory.search", query="Beta")["items"][0]["id"]
    second_app.update_memory(edited_id, content="Beta note, corrected")
    app.call("change.undo")
    sync_until_stable(second_app, app)
    assert app.list_contents("all") == ["Beta note, corrected"]
    app.call("import.run", path=str(notes))
    sync_until_stable(second_app, app)
    assert second_app.list_contents("all") == ["Alpha note", "Beta note, corrected"]


def test_clones_of_one_repository_become_one_workspace(app, second_app, tmp_path):
    clones = [make_repository(tmp_path / name, "git@example.invalid:team/shop.git") for name in "ab"]
    saved = {
        app.open_conversation(clones[0]).save_memory("We use pnpm"),
        second_app.open_conversation(clones[1]).save_memory("We deploy on Fridays"),
    }
    sync_until_stable(app, second_app)
    for machine, clone in zip((app, second_app), clones, strict=True):
        assert set(extract_ids(machine.open_conversation(clone).call_tool("search"))) == saved
        assert len(machine.call("workspace.list")["items"]) == 1
