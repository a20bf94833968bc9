"""Long operations yield to prompts, and stay correct when other requests run between their slices."""

import json
import sqlite3
import threading
from contextlib import closing

import pytest

from moonkeep.common import request_priority, slices
from moonkeep.common.errors import StorageError
from moonkeep.common.jobs import finish_job
from moonkeep.storage import change_log, json_slices
from moonkeep.storage.document import parse_document
from tests.support.local_app import find_files_containing
from tests.support.waiting import wait_until
from tests.unit.importers.files import make_echo_record, write_echo_store

MEMORY_COUNT = 600


@pytest.fixture
def ids(app, repo):
    records = [
        {"content": f"Service {n} listens on its own port", "workspace": str(repo)}
        for n in range(MEMORY_COUNT)
    ]
    return app.call("memory.add", memories=records)["ids"]


@pytest.fixture
def commit_sizes(app, ids):
    sizes = []
    app.context.store.on_commit.add(lambda _, edits: sizes.append(len(edits.memories)))
    return sizes


@pytest.fixture
def short_slices(ids, monkeypatch):
    """End every slice after one item."""
    monkeypatch.setattr(slices, "SLICE_SECONDS", 0)


def finish_request(app, responses):
    app.loop.run_until(lambda: responses)
    assert "error" not in responses[0], responses[0]
    return responses[0]["result"]


@pytest.mark.usefixtures("short_slices")
@pytest.mark.parametrize(
    "method",
    ["memory.list", "memory.select", "memory.search", "memory.restore", "share.preview", "export.write"],
)
def test_prompt_is_answered_before_a_long_request(app, repo, ids, tmp_path, method):
    params = {
        "memory.list": {"limit": MEMORY_COUNT},
        "memory.search": {"query": "port"},
        "memory.restore": {"ids": ids},
        "share.preview": {"ids": ids[:5]},
        "export.write": {"path": str(tmp_path / "export.md")},
    }.get(method, {})
    responses = app.start_request(method, **params)
    app.open_conversation(repo).send_prompt("Which port does service 7 listen on?")
    assert not responses
    assert finish_request(app, responses)


def test_bulk_edit_is_one_undo_step_of_small_commits(app, ids, commit_sizes):
    result = app.call("memory.update", ids=ids, fields={"state": "archived"})
    assert [(item["id"], item["state"]) for item in result["items"]] == [(i, "archived") for i in ids]
    assert app.call("change.undo")["undone"] == len(app.list_contents()) == MEMORY_COUNT
    assert sum(commit_sizes) == 2 * MEMORY_COUNT
    assert max(commit_sizes) <= 150


@pytest.mark.usefixtures("short_slices")
def test_request_for_50_memories_is_one_commit(app, ids, commit_sizes):
    app.call("memory.update", ids=ids[:50], fields={"importance": 3})
    app.call("memory.add", memories=[{"content": f"Note {n}"} for n in range(50)])
    assert commit_sizes == [50, 50]


def test_long_texts_make_smaller_commits(app, commit_sizes, tmp_path):
    records = [make_echo_record(n, f"Note {n} " + "word " * 1000) for n in range(20)]
    app.call("import.run", path=str(write_echo_store(tmp_path / "echo.json", records)))
    assert sum(commit_sizes) == 20
    assert max(commit_sizes) <= 4


def test_bulk_edit_keeps_the_writes_between_its_slices(app, ids, commit_sizes):
    responses = app.start_request("memory.update", ids=ids, fields={"state": "archived"})
    app.loop.run_until(lambda: commit_sizes)
    app.update_memory(ids[-1], content="Rewritten meanwhile")
    app.context.store.erase_memories(ids[-2:-1])
    assert len(finish_request(app, responses)["items"]) == MEMORY_COUNT - 1
    assert "Rewritten meanwhile" in app.list_contents("archived")
    assert app.list_contents() == []


def test_undo_reverts_a_bulk_edit_that_a_kill_interrupted(app, ids, commit_sizes):
    app.start_request("memory.update", ids=ids, fields={"state": "trashed"})
    app.loop.run_until(lambda: commit_sizes)
    app.crash()
    assert 0 < len(app.start().list_contents("trashed")) < MEMORY_COUNT
    app.call("change.undo")
    assert len(app.list_contents()) == MEMORY_COUNT


def test_memory_file_is_written_after_a_bulk_edit(running_service):
    running_service.call("memory.add", memories=[{"content": f"Note {n}"} for n in range(MEMORY_COUNT)])
    assert wait_until(lambda: len(running_service.read_stored_memories()) == MEMORY_COUNT)


def test_pruning_a_bulk_edit_takes_several_commits(app, ids, monkeypatch):
    app.call("memory.update", ids=ids, fields={"importance": 2})
    app.add_memory("Newest")
    monkeypatch.setattr(change_log, "MAX_CHANGE_SETS", 1)
    log = app.context.store.log
    assert log.prune_revisions()
    while log.prune_revisions():
        pass
    assert len(log.list_versions(ids[0])) == 1


def test_history_counts_a_bulk_edit_as_one_change(app, ids, monkeypatch):
    app.call("memory.update", ids=ids, fields={"importance": 2})
    app.add_memory("Newest")
    monkeypatch.setattr(change_log, "MAX_CHANGE_SETS", 3)
    app.context.store.log.prune_revisions()
    pages = [app.call("change.list", limit=1, offset=offset)["items"] for offset in range(3)]
    assert [change["count"] for (change,) in pages] == [1, MEMORY_COUNT, MEMORY_COUNT]


def test_worker_thread_pauses_during_a_request(monkeypatch):
    monkeypatch.setattr(request_priority, "_MAX_PAUSE_SECONDS", 60)
    items = []
    worker = threading.Thread(target=items.extend, args=(request_priority.iter_between_requests(range(3)),))
    with request_priority.request_lock:
        worker.start()
        assert wait_until(lambda: items) == [0]
    worker.join()
    assert items == [0, 1, 2]


def dump_rows(path):
    with closing(sqlite3.connect(path)) as connection:
        return [*connection.iterdump(), *connection.execute("SELECT rowid, id FROM versions")]


def test_rebuild_keeps_the_rows_and_rowids(app, ids):
    app.context.store.erase_memories(ids[:100])
    rows, inode = dump_rows(app.paths.state_db), app.paths.state_db.stat().st_ino
    finish_job(app.context.db.rebuild_pages())
    assert app.paths.state_db.stat().st_ino != inode
    assert dump_rows(app.paths.state_db) == rows


@pytest.mark.parametrize("interruption", ["none", "rollback", "open_connection", "external_write"])
def test_rebuild_keeps_the_writes_between_its_slices(app, interruption):
    db, path, count = app.context.db, app.paths.state_db, 0
    inode = path.stat().st_ino
    with closing(sqlite3.connect(path, isolation_level=None)) as other_program:
        if interruption == "none":  # Windows does not replace a file that is open, even if it is unused
            other_program.close()
        for count, future in enumerate(db.rebuild_pages(), 1):
            db.set_meta(f"test{count}", count)
            future.result()
            if count == 1 and interruption == "rollback":
                with pytest.raises(StorageError), db.transaction():  # noqa: PT012
                    db.set_meta("test1", 0)
                    raise StorageError("simulated")
            elif count == 1 and interruption == "open_connection":
                other_program.execute("SELECT * FROM meta").fetchall()
            elif count == 1 and interruption == "external_write":
                other_program.execute("INSERT INTO meta VALUES ('external', 1)")
                other_program.close()
    assert (path.stat().st_ino != inode) == (interruption == "none")
    app.add_memory("Saved afterwards")
    app.crash()
    db = app.start().context.db
    assert [db.get_meta(f"test{number + 1}") for number in range(count)] == list(range(1, count + 1))
    assert db.get_meta("external") == (1 if interruption == "external_write" else None)
    assert app.list_contents() == ["Saved afterwards"]
    assert list(app.home.glob(".*.tmp*")) == []


@pytest.mark.parametrize("should_stop", [False, True])
def test_overlapping_erasures_leave_no_text(app, should_stop):
    first_id, second_id = app.add_memory("Zanzibar quokka one"), app.add_memory("Zanzibar quokka two")
    app.start_request("memory.erase", ids=[first_id])
    app.loop.run_until(lambda: app.context.db._rebuilt_copy)
    responses = app.start_request("memory.erase", ids=[second_id])
    app.stop() if should_stop else finish_request(app, responses)
    assert find_files_containing("quokka", app.home) == []


def test_long_response_arrives_whole_and_in_order(running_service):
    contents = [f"Note {n} " + "lorem " * 1000 for n in range(700)]
    with running_service.connect_client(timeout=None) as client:
        client.call("events.subscribe")
        client.call("memory.add", memories=[{"content": content} for content in contents])
        page = client.call("memory.list", limit=1000)
        assert [item["content"] for item in page["items"]] == [text.strip() for text in reversed(contents)]
        assert client.call("status")["memories"] == page["total"] == 700


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("damage", [b"", b"oops", b"\xff"])
def test_document_parses_the_same_in_chunks(monkeypatch, indent, damage):
    memories = [
        {"id": f"id{n}", "content": f'Note {n} 部署 }},{{"a": 1', "extra": [{"a": 1}, {"b": 2}]}
        for n in range(60)
    ]
    data = json.dumps({"store": "s", "memories": memories, "erased": ["x"]}, indent=indent).encode()
    data = data.replace(b'"id40"', b'"id40"' + damage)
    expected = parse_document(data)
    monkeypatch.setattr(json_slices, "_CHUNK_BYTES", 400)
    assert len(finish_job(json_slices.split_leading_records(data, b"]}")).records) > 30
    assert parse_document(data) == expected
    assert len(expected.memories) == (59 if damage else 60)


def test_echo_store_imports_whole_in_chunks(app, tmp_path, monkeypatch):
    monkeypatch.setattr(json_slices, "_CHUNK_BYTES", 1000)
    path = write_echo_store(tmp_path / "echo.json", [make_echo_record(n, f"Note {n}") for n in range(60)])
    assert finish_job(json_slices.split_leading_records(path.read_bytes(), b"}}}")).records
    assert app.call("import.run", path=str(path))["added"] == 60
