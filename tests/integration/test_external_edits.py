import json
import re
import sys

import pytest

from moonkeep.api.client import ApiError
from moonkeep.core.merge import create_conflict_copy
from tests.support.waiting import wait_until


@pytest.fixture
def memory_ids(app):
    return app.add_memory("First note"), app.add_memory("第二条笔记")


@pytest.mark.skipif(sys.platform == "win32", reason="symlinks need a privilege, and Wine lacks them")
def test_service_merges_edits_through_symlink(stopped_service, tmp_path):
    target = tmp_path / "dotfiles" / "memories.json"
    target.parent.mkdir()
    target.write_text('{"memories": [{"content": "From the dotfiles"}]}')
    stopped_service.home.mkdir()
    (stopped_service.home / "memory.json").symlink_to(target)
    service = stopped_service.start()
    service.add_memory("From the app")
    wait_until(lambda: "From the app" in target.read_text())
    swap_file = target.with_suffix(".swap")
    swap_file.write_text(target.read_text().replace("the dotfiles", "an editor"))
    swap_file.replace(target)
    wait_until(lambda: service.call("memory.search", query="editor")["items"])
    assert (stopped_service.home / "memory.json").is_symlink()


def test_stale_buffer_preserves_concurrent_changes(app, memory_ids):
    buffer = app.read_memory_file()
    app.add_memory("Added meanwhile")
    app.update_memory(memory_ids[0], importance=3)
    app.read_memory_file()
    buffer["memories"][0]["content"] = "First note, edited"
    del buffer["memories"][1]
    buffer["memories"].append({"content": "Typed by hand"})
    for _ in range(2):
        app.write_external_edit(buffer)
        assert app.list_contents() == ["Added meanwhile", "First note, edited", "Typed by hand"]
        assert app.list_contents("trashed") == ["第二条笔记"]
        assert app.get_memory(memory_ids[0])["importance"] == 3
        assert len(app.read_memory_file()["memories"]) == 4


def test_content_conflict_keeps_both_versions(app, memory_ids):
    buffer = app.read_memory_file()
    app.update_memory(memory_ids[0], content="The app's version")
    buffer["memories"][0]["content"] = "The editor's version"
    app.write_external_edit(buffer)
    assert app.get_memory(memory_ids[0])["content"] == "The editor's version"
    assert app.list_contents("archived") == ["The app's version"]


def test_offline_edit_is_merged_and_can_be_undone(app, memory_ids):
    document = app.read_memory_file()
    app.stop()
    document["memories"] = []
    app.file.write_text(json.dumps(document))
    assert app.start().list_contents() == []
    app.call("change.undo", id=app.call("change.list")["items"][0]["id"])
    assert len(app.list_contents()) == 2


def test_file_from_unknown_store_removes_nothing(app, memory_ids):
    app.write_external_edit(
        {"store": "other", "revision": 5, "memories": [{"content": "First note."}, {"content": "New"}]}
    )
    assert len(app.list_contents()) == 3
    assert app.list_contents("trashed") == []


def test_invalid_file_is_unmodified_until_next_write(app, memory_ids):
    app.read_memory_file()
    invalid_data = (
        app.file.read_bytes().replace(b"First note", b"First, edited").replace(b"\n]}", b',\n{"cont\n]}')
    )
    app.write_external_edit(invalid_data)
    assert "line 8" in app.list_notices()[0]
    assert app.list_contents() == ["First note", "第二条笔记"]
    assert app.file.read_bytes() == invalid_data
    app.add_memory("A later save")
    assert {record["content"] for record in app.read_memory_file()["memories"]} == {
        "First, edited",
        "第二条笔记",
        "A later save",
    }
    assert next(app.home.glob("memory.json.corrupt-*")).read_bytes() == invalid_data


def repair_edited_file(app, edit_data):
    """Save the file as `edit_data` changes it while the service is stopped. Return the notice."""
    app.stop()
    app.file.write_bytes(edit_data(app.file.read_bytes()))
    return app.start().list_notices()[0]


def test_syntax_error_of_the_same_length_keeps_intact_edits(app, memory_ids):
    notice = repair_edited_file(
        app, lambda data: data.replace(b"First", b"Fixed").replace('记",'.encode(), '记";'.encode())
    )
    assert app.list_contents("all") == app.list_contents() == ["Fixed note", "第二条笔记"]
    assert "not applied: 7." in notice


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'Z"},\n', b'Z"}\n'),
        (b'"First note"', b'"First note'),
        (b"\n]}", b',\n{"cont\n]}'),
        (b"\n]}", b",\n]}"),
    ],
)
def test_deleted_line_is_trashed_despite_a_syntax_error(app, memory_ids, old, new):
    app.add_memory("Third note")
    repair_edited_file(app, lambda data: re.sub(".*第二条.*\n", "", data.decode()).encode().replace(old, new))
    assert (app.list_contents(), app.list_contents("trashed")) == (
        ["First note", "Third note"],
        ["第二条笔记"],
    )


def test_records_lost_inside_damaged_text_are_kept(app, memory_ids):
    app.add_memory("Third note")
    notice = repair_edited_file(
        app, lambda data: data[: data.index(b"First")] + b'"' + data[data.index(b"Third") :]
    )
    assert app.list_contents() == ["First note", "Third note", "第二条笔记"]
    assert "were kept: 3" in notice


def test_file_in_another_encoding_keeps_edits_of_intact_lines(app):
    app.add_memory("Port 8080")
    app.add_memory("Café opens at nine")
    notice = repair_edited_file(app, lambda data: data.decode().replace("8080", "9090").encode("cp1252"))
    assert app.list_contents("all") == app.list_contents() == ["Café opens at nine", "Port 9090"]
    assert "not applied: 7." in notice


@pytest.mark.parametrize("ports", [("8080", "9090"), ("9090", "8080"), ("7070", "9090")])
def test_git_conflict_leaves_one_active_value_and_keeps_the_other(app, ports):
    app.add_memory("Port 8080")

    def add_conflict(data):
        line = re.search(".*8080.*\n", text := data.decode())[0]
        first, second = (line.replace("Port 8080", f"Port {port}") for port in ports)
        return text.replace(
            line, f"<<<<<<< HEAD\n{first}||||||| base\n{line}=======\n{second}>>>>>>> main\n"
        ).encode()

    assert "line 6: a git conflict" in repair_edited_file(app, add_conflict)
    assert app.list_contents() == ["Port 9090"]
    assert app.list_contents("all") == sorted(f"Port {port}" for port in ports)


def test_large_file_is_merged_in_slices_around_other_writes(app):
    ids = app.call("memory.add", memories=[{"content": f"Note {n} " + "word " * 200} for n in range(1200)])[
        "ids"
    ]
    document = app.read_memory_file()
    document["memories"][-1]["content"] = "Edited by hand"
    del document["memories"][0]
    app.file.write_text(json.dumps(document))
    app.context.memory_file.on_file_changed()
    app.update_memory(ids[-1], pinned=True)
    assert app.get_memory(ids[0])["state"] == "active"
    added_id = app.add_memory("Saved during the merge")
    app.loop.run_until(lambda: app.context.store.memories[ids[0]].state == "trashed")
    records = {record["id"]: record for record in app.read_memory_file()["memories"]}
    assert (records[ids[-1]]["content"], records[ids[-1]]["pinned"]) == ("Edited by hand", True)
    assert "state" not in records[added_id]


def test_valid_save_clears_invalid_file_notice(app, memory_ids):
    document = app.read_memory_file()
    app.write_external_edit(b"{")
    app.write_external_edit(document)
    assert app.list_notices() == []
    assert not list(app.home.glob("*.corrupt-*"))


@pytest.mark.parametrize(
    "encode_document",
    [
        lambda document: b"\xef\xbb\xbf" + json.dumps(document, ensure_ascii=False).encode(),
        lambda document: json.dumps(document, indent="\t").replace("\n", "\r\n").encode(),
        lambda document: json.dumps(document, indent=4, sort_keys=True).encode(),
        lambda document: json.dumps(document, ensure_ascii=False).encode("utf-16"),
    ],
    ids=["bom", "crlf", "sorted", "utf-16"],
)
def test_encoding_and_formatting_do_not_change_memories(app, memory_ids, encode_document):
    before = app.call("memory.list", state="all")
    app.write_external_edit(encode_document(app.read_memory_file()))
    assert (app.call("memory.list", state="all"), app.list_notices()) == (before, [])
    assert len(app.call("change.list")["items"]) == 2


def test_copied_line_becomes_new_memory(app, memory_ids):
    document = app.read_memory_file()
    document["memories"].insert(0, document["memories"][0] | {"content": "A copy, reworded"})
    app.write_external_edit(document)
    assert app.get_memory(memory_ids[0])["content"] == "First note"
    assert len(app.list_contents()) == 3


@pytest.mark.parametrize("index", [0, 1])
def test_two_versions_of_one_record_give_the_newer(app, memory_ids, index):
    older = app.read_memory_file()["memories"][0]
    app.update_memory(memory_ids[0], content="First note, corrected")
    document = app.read_memory_file()
    document["memories"].insert(index, older)
    app.write_external_edit(document)
    assert app.list_contents("all") == ["First note, corrected", "第二条笔记"]


def test_unknown_fields_are_preserved(app, memory_ids):
    document = app.read_memory_file() | {"comment": "mine"}
    document["memories"][0]["colour"] = {"name": "blue"}
    app.write_external_edit(document)
    app.update_memory(memory_ids[0], importance=2)
    app.crash()
    written = app.start().read_memory_file()
    assert (written["comment"], written["memories"][0]["colour"]) == ("mine", {"name": "blue"})


def test_file_has_one_record_per_line_with_id_first_and_no_defaults(app, memory_ids):
    app.read_memory_file()
    line = app.file.read_text("utf-8").splitlines()[-2]
    assert line.startswith(f'{{"id":"{memory_ids[1]}","content":"第二条笔记",')
    assert list(json.loads(line)) == ["id", "content", "created_at", "updated_at"]


def test_newer_format_is_not_overwritten_while_running(app, memory_ids):
    app.read_memory_file()
    app.write_external_edit(newer := b'{"version": 2, "memories": []}')
    with pytest.raises(ApiError, match="newer Moonkeep"):
        app.add_memory("Third")
    app.stop()
    assert app.file.read_bytes() == newer


def test_repeated_saves_of_one_buffer_merge_against_previous_save(app, memory_ids):
    buffer = app.read_memory_file()
    first, second = (dict(record) for record in buffer["memories"])

    def save_records(*records):
        app.write_external_edit(buffer | {"memories": list(records)})
        return app.list_contents()

    assert save_records(first | {"content": "Changed"}, {"content": "Meet on Mondy"}) == [
        "Changed",
        "Meet on Mondy",
    ]
    record_without_id = {"content": "Meet on Monday"}
    assert save_records(first, second, record_without_id) == ["First note", "Meet on Monday", "第二条笔记"]
    save_records(first | {"content": "Changed"}, record_without_id)
    app.update_memory(memory_ids[0], content="Corrected in the app")
    app.call("memory.restore", ids=[memory_ids[1]])
    app.call("memory.erase", ids=[app.call("memory.search", query="Monday")["items"][0]["id"]])
    save_records(first | {"content": "Changed"}, record_without_id)
    assert app.list_contents("all") == app.list_contents() == ["Corrected in the app", "第二条笔记"]


def test_older_copy_adds_notice_and_can_be_restored(app, memory_ids, tmp_path):
    app.stop()
    (old_copy := tmp_path / "yesterday.json").write_bytes(app.file.read_bytes())
    app.start().update_memory(memory_ids[0], state="trashed")
    app.stop()
    app.file.write_bytes(old_copy.read_bytes())
    assert "backups restore" in app.start().list_notices()[0]
    assert app.call("backup.restore", name=str(old_copy))["restored"] == 1
    assert len(app.list_contents()) == 2


def test_lock_in_the_file_also_locks_conflict_copies(app):
    memory_id = app.add_memory("The launch is in May")
    copy_change = create_conflict_copy(app.context.store.memories[memory_id])
    app.context.store.commit_changes([copy_change], action="sync")
    app.stop()
    document = json.loads(app.file.read_bytes())
    document["memories"][0]["locked"] = True
    app.file.write_text(json.dumps(document))
    assert app.start().get_memory(copy_change.after.id)["locked"]
