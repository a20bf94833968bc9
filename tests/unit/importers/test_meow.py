import sqlite3
from contextlib import closing

import pytest

from moonkeep.common.errors import ValidationError
from moonkeep.importers.meow import read_meow
from tests.unit.importers.files import CREATED_AT_MS, MeowStore, read_records, to_milliseconds


def test_rows_keep_fields_and_belong_to_enclosing_workspace(tmp_path):
    with MeowStore(tmp_path) as meow:
        meow.insert_row("rules", "rule", project=" Global ", importance=4, keywords="not json")
        meow.insert_row("project", "todo", project="app, 茶语", subcategory="todo", status="stale")
        meow.insert_row("lesson", "lesson", project="全局", corrected=1, keywords='["UTC", "时区"]')
        meow.insert_row("topic", "topic", title="Charts", goal="Fast", status="archived")
    (rule, todo, lesson, topic), skipped = read_records(meow.path)
    assert (rule.layer, rule.projects, rule.importance, rule.keywords) == ("rules", (), 4, ())
    assert (todo.projects, todo.subcategory, todo.state) == (("app", "茶语"), "todo", "done")
    assert (lesson.projects, lesson.corrected, lesson.keywords) == ((), True, ("UTC", "时区"))
    assert (topic.title, topic.goal, topic.state) == ("Charts", "Fast", "archived")
    assert {rule.workspace, topic.workspace} == {str(tmp_path)}
    assert not skipped


def test_oldest_schema_uses_dream_at_as_update_time(tmp_path):
    with MeowStore(
        tmp_path, {"user": ", dream_at INTEGER", "topic": ", goal TEXT, dream_at INTEGER"}
    ) as meow:
        meow.insert_row("user", "dreamed", dream_at=CREATED_AT_MS + 5)
        meow.insert_row("topic", "never dreamed")
    memories, _ = read_records(meow.path)
    assert [to_milliseconds(memory.updated_at) for memory in memories] == [CREATED_AT_MS + 5, CREATED_AT_MS]


def test_open_database_is_read_with_wal_and_not_modified(tmp_path):
    def read_database_files():
        return {
            file.name: file.read_bytes()
            for file in meow.path.parent.glob("memory.db*")
            if "shm" not in file.name
        }

    with MeowStore(tmp_path) as meow:
        meow.insert_row("fact", "only in the log")
        before = read_database_files()
        assert b"only in the log" not in before["memory.db"]
        assert [memory.content for memory in read_records(meow.path)[0]] == ["only in the log"]
        assert read_database_files() == before
    read_records(tmp_path)
    assert [file.name for file in meow.path.parent.iterdir()] == ["memory.db"]


def test_invalid_rows_are_skipped_with_their_ids(tmp_path):
    with MeowStore(tmp_path) as meow:
        invalid_ids = [
            meow.insert_row("fact", ""),
            meow.insert_row("fact", "when", created_at="soon"),
            meow.insert_row("fact", "bytes"),
        ]
        meow.db.execute("UPDATE fact SET content = CAST(x'ff41' AS TEXT) WHERE content = 'bytes'")
        meow.insert_row("fact", "good")
    memories, skipped = read_records(meow.path)
    assert [memory.content for memory in memories] == ["good"]
    assert all(row in item.location for row, item in zip(invalid_ids, skipped, strict=True))


@pytest.mark.parametrize(
    ("columns", "values", "expected"),
    [
        ("", "", (True, True, False)),
        (", skip_dream, skip_inject, skip_write", ", 0, 1, 1", (False, False, True)),
    ],
)
def test_session_switches_are_read_from_both_schemas(tmp_path, columns, values, expected):
    with MeowStore(tmp_path) as meow:
        meow.db.execute(f"CREATE TABLE dream_skip (session_id, created_at{columns})")
        meow.db.execute(f"INSERT INTO dream_skip VALUES ('s1', 1{values})")
    assert read_meow(meow.path).switches == [("s1", *expected)]


def test_foreign_and_damaged_databases_are_rejected(tmp_path):
    other = tmp_path / "shop.db"
    with closing(sqlite3.connect(other)) as db:
        db.execute("CREATE TABLE user (name)")
    with pytest.raises(ValidationError, match="not meow's"):
        read_records(other)
    other.write_bytes(other.read_bytes()[:60])
    with pytest.raises(ValidationError, match="damaged database"):
        read_records(other)
