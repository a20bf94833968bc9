import json
import shutil
from datetime import timedelta
from pathlib import Path

import pytest

from moonkeep.common.errors import UnsupportedVersionError
from moonkeep.core.changes import Change
from moonkeep.core.secrets import mask_memory
from moonkeep.storage import change_log
from tests.support.local_app import UNRELATED_MEMORIES, LocalApp, find_files_containing

CORRUPTIONS = {
    "truncated": lambda data: data[: len(data) // 2],
    "zeroed": lambda data: bytes(len(data)),
    "emptied": lambda data: b"",
    "overwritten": lambda data: data[:300] + b"\xff\xfe{{" * 20 + data[380:],
    "other_json": lambda data: b"[1, 2, 3]",
}


@pytest.fixture
def populated_app(app):
    for text in UNRELATED_MEMORIES:
        app.add_memory(text)
    return app


def remove_log(app):
    for path in app.home.glob("state.db*"):
        path.unlink()


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_file_is_copied_and_acknowledged_writes_survive(populated_app, corruption):
    populated_app.read_memory_file()
    populated_app.add_memory("Saved after the last write of the file")
    populated_app.crash()
    populated_app.file.write_bytes(corrupt_data := CORRUPTIONS[corruption](populated_app.file.read_bytes()))
    assert populated_app.start().list_contents("all") == sorted(
        [*UNRELATED_MEMORIES, "Saved after the last write of the file"]
    )
    (corrupt_copy,) = populated_app.home.glob("memory.json.corrupt-*")
    assert corrupt_copy.read_bytes() == corrupt_data
    assert len(json.loads(populated_app.file.read_bytes())["memories"]) == 7
    (notice,) = populated_app.restart().list_notices()
    assert corrupt_copy.name in notice
    assert "Memories now: 7" in notice
    populated_app.call("notice.dismiss")
    assert populated_app.restart().list_notices() == []


def test_missing_file_is_rebuilt(populated_app):
    populated_app.stop()
    populated_app.file.unlink()
    assert populated_app.start().list_contents() == sorted(UNRELATED_MEMORIES)
    assert "missing" in populated_app.list_notices()[0]


def test_recovery_without_log_uses_backup_and_intact_records(populated_app):
    populated_app.restart().add_memory("Newer than the good backup")
    populated_app.stop()
    remove_log(populated_app)
    max(populated_app.paths.backups.iterdir()).write_bytes(b"{")
    lines = populated_app.file.read_bytes().splitlines()
    populated_app.file.write_bytes(b"\n".join(lines[-3:]))
    assert populated_app.start().list_contents() == sorted(
        [*UNRELATED_MEMORIES, "Newer than the good backup"]
    )


@pytest.mark.parametrize("indent", [None, 2])
def test_recovery_without_log_or_backup_salvages_intact_records(populated_app, indent):
    text = json.dumps(populated_app.read_memory_file(), indent=indent)
    populated_app.stop()
    remove_log(populated_app)
    shutil.rmtree(populated_app.paths.backups)
    populated_app.file.write_text(text.replace("Invoices", '"Invoices').rpartition("after an hour")[0])
    assert populated_app.start().list_contents() == sorted(UNRELATED_MEMORIES[i] for i in (0, 2, 3, 4))


@pytest.mark.parametrize(
    "invalid_record", [{"content": 5}, {"content": "x", "layer": "big"}, None, {"id": "a"}]
)
def test_invalid_record_does_not_affect_others(app, invalid_record):
    app.stop()
    app.file.write_text(
        json.dumps({"version": 1, "memories": [{"content": "A"}, invalid_record, {"content": "B"}]})
    )
    assert app.start().list_contents() == ["A", "B"]
    assert "line 1" in app.list_notices()[0]


@pytest.mark.parametrize("corruption", ["zeroed", "truncated", "overwritten"])
def test_corrupt_database_is_renamed_and_replaced(populated_app, corruption):
    populated_app.stop()
    data = populated_app.paths.state_db.read_bytes()
    populated_app.paths.state_db.write_bytes(
        data[:4096] + b"\xff" * (len(data) - 4096)
        if corruption == "overwritten"
        else CORRUPTIONS[corruption](data)
    )
    assert populated_app.start().list_contents() == sorted(UNRELATED_MEMORIES)
    assert next(populated_app.home.glob("state.db.corrupt-*")).name in populated_app.list_notices()[0]
    populated_app.add_memory("It goes on")
    assert len(populated_app.restart().list_contents()) == 7


def test_lookups_by_id_include_changes_after_a_database_reset(app, repo):
    locked_id, erased_id = map(app.add_memory, UNRELATED_MEMORIES[:2])
    app.context.db.reset_database()  # as when a query finds a corrupt page

    added_id = app.add_memory("Saved after the reset")
    assert app.get_memory(added_id)["content"] == "Saved after the reset"
    assert app.add_memory("Saved after the reset") == added_id

    app.update_memory(locked_id, locked=True)
    app.call("memory.erase", ids=[erased_id])
    conversation = app.open_conversation(repo)
    for memory_id in (locked_id, erased_id):
        assert "not found" in conversation.expect_tool_error("read", id=memory_id)


def test_old_database_with_newer_file_loses_nothing(populated_app):
    populated_app.stop()
    old_database = populated_app.paths.state_db.read_bytes()
    populated_app.start().add_memory("Newer")
    populated_app.stop()
    populated_app.paths.state_db.write_bytes(old_database)
    assert populated_app.start().list_contents() == sorted([*UNRELATED_MEMORIES, "Newer"])


@pytest.mark.parametrize("data", [b'{"version": 2, "memories": {}}', b'{"version": 2, "memories": [{"cont'])
def test_newer_format_is_rejected_and_unmodified(populated_app, data):
    populated_app.stop()
    populated_app.file.write_bytes(data)
    with pytest.raises(UnsupportedVersionError, match="newer Moonkeep"):
        populated_app.start()
    assert populated_app.file.read_bytes() == data
    assert not list(populated_app.home.glob("*.corrupt-*"))


def test_memory_file_alone_restores_store_in_new_home(populated_app, repo, tmp_path):
    populated_app.open_conversation(repo).save_memory("We use pnpm")
    before = populated_app.call("memory.list")
    populated_app.stop()
    new_app = LocalApp(tmp_path / "new")
    shutil.copy(populated_app.file, new_app.file)
    assert new_app.start().call("memory.list") == before
    assert "pnpm" in new_app.open_conversation(repo).call_tool("search", query="pnpm")
    new_app.stop()


def test_backups_and_log_stay_bounded_and_rebuild_store(populated_app, monkeypatch):
    monkeypatch.setattr(change_log, "MAX_CHANGE_SETS", 20)
    counter = populated_app.add_memory("Count 0")
    for number in range(1, 301):
        populated_app.clock_offset += timedelta(hours=2)
        populated_app.update_memory(counter, content=f"Count {number}")
        if number % 5 == 0:
            populated_app.read_memory_file()
    assert len(populated_app.call("backup.list")["items"]) <= 12
    assert len(populated_app.call("memory.history", id=counter)["items"]) < 125
    populated_app.crash()
    populated_app.file.unlink()
    assert populated_app.start().list_contents() == sorted([*UNRELATED_MEMORIES, "Count 300"])


def test_version_1_sample_home_opens_with_all_data(tmp_path):
    sample = Path(__file__).parents[1] / "data" / "home-v1"
    app = LocalApp(shutil.copytree(sample, tmp_path / "home")).start()
    stored = json.loads((sample / "memory.json").read_bytes())
    opened = {item["id"]: item for item in app.call("memory.list", state="all")["items"]}
    assert len(opened) == len(stored["memories"]) == 9
    assert all(opened[record["id"]].items() >= record.items() for record in stored["memories"])
    assert [item["content"] for item in app.call("inbox.list")["items"]] == [
        "Releases are tagged on Thursdays"
    ]
    assert max(len(app.call("memory.history", id=memory_id)["items"]) for memory_id in opened) == 2
    assert [item["title"] for item in app.call("conversation.list")["items"]] == [
        "how do we install packages?"
    ]
    assert len(app.call("recall.history")["items"]) == 1
    assert app.call("settings.get")["values"]["recall"]["max_entries"] == 3
    assert app.call("backup.restore", name=app.call("backup.list")["items"][0]["name"])["restored"] == 0
    assert app.list_notices() == []
    app.stop()


@pytest.mark.parametrize("loss", ["reset", "corrupted", "deleted"])
@pytest.mark.parametrize("action", ["erase", "mask"])
def test_unfinished_scrub_survives_the_loss_of_the_database(app, action, loss):
    secret = "Xk29!vbQ7#pLm4"
    memory_id = app.add_memory(f"The staging password is {secret}")
    app.add_memory(UNRELATED_MEMORIES[0])
    store = app.restart().context.store  # stopping makes a backup
    if action == "erase":  # as when another machine's erase arrives
        store.erase_memories([memory_id], "sync")
    else:
        memory = store.memories[memory_id]
        store.commit_changes([Change(memory, mask_memory(memory))], action="mask")
    app.context.memory_file.flush()
    assert find_files_containing(secret, app.paths.backups)

    if loss == "reset":
        app.context.db.reset_database()
        app.stop()
    else:
        app.crash()
        if loss == "corrupted":
            app.paths.state_db.write_bytes(b"\xff" * 100 + app.paths.state_db.read_bytes()[100:])
        else:
            app.paths.state_db.unlink()
    assert UNRELATED_MEMORIES[0] in app.start().list_contents()
    assert not find_files_containing(secret, app.home)


def test_corrupt_database_is_kept_if_every_scrub_has_finished(app):
    app.call("memory.erase", ids=[app.add_memory(UNRELATED_MEMORIES[0])])
    app.context.db.reset_database()
    app.restart()
    assert list(app.home.glob("state.db.corrupt-*"))


def test_scrub_that_overlaps_a_database_reset_keeps_later_tasks(app):
    first_id, second_id = map(app.add_memory, UNRELATED_MEMORIES[:2])
    store = app.context.store
    store.erase_memories([first_id])
    (running_task_id,) = store.scrub_queue.list_task_ids()
    store.erase_memories([second_id])
    app.context.db.reset_database()
    store.scrub_queue.delete_tasks(running_task_id)
    assert any(second_id in store.scrub_queue.load_task(i).ids for i in store.scrub_queue.list_task_ids())
