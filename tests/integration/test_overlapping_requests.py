"""A request that arrives between the slices of another gives a result that some serial order would give."""

import json

import pytest

from moonkeep.common import slices
from moonkeep.core.merge import create_conflict_copy
from moonkeep.service.notes import sharing
from tests.support.local_app import find_files_containing

MEMORY_COUNT = 120
SECRET = "ghp_" + "a1B2c3D4e5F6" * 3


@pytest.fixture
def ids(app, repo, monkeypatch):
    """After adding the memories, end every slice after one item."""
    records = [{"content": f"Service {n} has a port", "workspace": str(repo)} for n in range(MEMORY_COUNT)]
    added_ids = app.call("memory.add", memories=records)["ids"]
    monkeypatch.setattr(slices, "SLICE_SECONDS", 0)
    return added_ids


def finish_request(app, responses):
    app.loop.run_until(lambda: responses)
    assert "error" not in responses[0], responses[0]
    return responses[0]["result"]


def start_until_commit(app, method, **params):
    revision, responses = app.context.store.revision, app.start_request(method, **params)
    app.loop.run_until(lambda: app.context.store.revision != revision)
    assert not responses
    return responses


def test_edit_of_one_memory_is_not_overtaken(app, ids):
    responses = app.start_request("memory.update", ids=ids[:1], fields={"locked": True})
    assert app.context.store.memories[ids[0]].locked
    finish_request(app, responses)


def test_bulk_edits_apply_in_the_order_of_their_requests(app, ids):
    app.call("memory.update", ids=ids, fields={"locked": True})
    unlock = app.start_request("memory.update", ids=ids, fields={"locked": False})
    app.call("memory.update", ids=ids[-60:], fields={"locked": True})
    finish_request(app, unlock)
    assert all(app.get_memory(memory_id)["locked"] for memory_id in ids[-60:])


@pytest.mark.parametrize("method", ["memory.update", "memory.add", "workspace.merge", "import.run"])
def test_undo_reverts_the_whole_of_a_running_change(app, ids, repo, tmp_path, method):
    def list_records():
        return {(item["id"], item["workspace"]) for item in app.call("memory.list", limit=1000)["items"]}

    records, path = [{"content": f"Note {n}"} for n in range(MEMORY_COUNT)], tmp_path / "export.json"
    path.write_text(json.dumps({"version": 1, "workspaces": [], "memories": records}))
    (other_directory := tmp_path / "other").mkdir()
    params = {
        "memory.update": {"ids": ids, "fields": {"state": "trashed"}},
        "memory.add": {"memories": records},
        "workspace.merge": {"source": str(repo), "target": str(other_directory)},
        "import.run": {"path": str(path)},
    }[method]
    app.add_memory("In the other workspace", workspace=str(other_directory))
    expected = list_records()
    responses = start_until_commit(app, method, **params)
    app.call("change.undo")
    finish_request(app, responses)
    assert list_records() == expected


def test_restoring_a_backup_does_not_bring_back_a_masked_secret(app, ids):
    secret_id = app.add_memory(f"The deploy token is {SECRET}")
    backup_name = app.restart().call("backup.list")["items"][0]["name"]
    app.call("memory.update", ids=ids, fields={"importance": 2})
    responses = start_until_commit(app, "backup.restore", name=backup_name)
    app.loop.run_until(lambda: app.get_memory(ids[-30])["importance"] == 1)
    app.call("memory.mask", ids=[secret_id])
    finish_request(app, responses)
    app.stop()
    assert find_files_containing(SECRET, app.home) == []


def test_erase_includes_a_conflict_copy_that_arrives_meanwhile(app, ids):
    store = app.context.store
    responses = start_until_commit(app, "memory.erase", ids=ids)
    copy_change = create_conflict_copy(next(iter(store.memories.values())))
    store.commit_changes([copy_change], action="sync")
    finish_request(app, responses)
    assert store.memories == {}


def test_sharing_keeps_an_edit_of_the_memory(app, ids, repo):
    responses = app.start_request("share.run", ids=ids[:5])
    app.loop.run_until((repo / "AGENTS.md").exists)
    app.update_memory(ids[4], content="Rewritten meanwhile")
    finish_request(app, responses)
    assert app.get_memory(ids[4])["content"] == "Rewritten meanwhile"


def test_sharing_keeps_an_edit_of_the_file(app, ids, repo, monkeypatch):
    path, insert_notes = repo / "AGENTS.md", sharing.insert_notes

    def save_and_insert_notes(*arguments):
        path.write_text("- Saved in an editor\n")
        return insert_notes(*arguments)

    monkeypatch.setattr(sharing, "insert_notes", save_and_insert_notes)
    responses = app.start_request("share.run", ids=ids[:1])
    app.loop.run_until(lambda: responses)
    assert "has changed" in responses[0].get("error", {}).get("message", "")
    assert path.read_text() == "- Saved in an editor\n"


@pytest.mark.parametrize("method", ["memory.mask", "memory.erase"])
@pytest.mark.parametrize("is_edited", [False, True])
def test_merging_a_hand_edit_does_not_bring_back_removed_text(app, ids, method, is_edited):
    secret_id = app.add_memory(f"The deploy token is {SECRET}")
    document, revision = app.read_memory_file(), app.context.store.revision
    for record in document["memories"] if is_edited else document["memories"][:-1]:
        record["importance"] = 3
    app.file.write_text(json.dumps(document))
    app.context.memory_file.on_file_changed()
    app.loop.run_until(lambda: app.context.store.revision != revision)
    app.call(method, ids=[secret_id])
    assert find_files_containing(SECRET, app.home) == []
    assert app.get_memory(ids[-1])["importance"] == 3


def test_failed_bulk_change_does_not_block_the_next(app, ids):
    responses = app.start_request("memory.update", ids=[*ids, "unknown"], fields={"importance": 2})
    app.call("memory.update", ids=ids, fields={"importance": 3})
    assert "not found" in responses[0]["error"]["message"]
