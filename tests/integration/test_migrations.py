import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from moonkeep.common.errors import StorageError, UnsupportedVersionError
from moonkeep.storage import migrations
from moonkeep.storage.migrations import MIGRATIONS, Migration, get_backup_path
from moonkeep.storage.state_db import StateDb
from tests.support.local_app import LocalApp, find_files_containing

SAMPLE_HOME = Path(__file__).parents[1] / "data" / "home-v1"
ADD_TAGS = Migration("test_add_tags", ["CREATE TABLE test_tags (name)", "INSERT INTO test_tags VALUES ('a')"])
ADD_LINKS = Migration(
    "test_add_links", [lambda connection: connection.execute("CREATE TABLE test_links (a)")]
)


@pytest.fixture
def database_path(tmp_path):
    """A database written by the format 1 release."""
    return shutil.copytree(SAMPLE_HOME, tmp_path / "home") / "state.db"


@pytest.fixture
def migrate_database(monkeypatch):
    """Open and close a database, as a release that has `extra_migrations` would."""

    def open_database(path, *extra_migrations):
        monkeypatch.setattr(migrations, "MIGRATIONS", [*MIGRATIONS, *extra_migrations])
        StateDb(path, lambda: datetime.now(UTC)).close()

    return open_database


def run_query(path, statement):
    with closing(sqlite3.connect(path, autocommit=True)) as connection:
        return connection.execute(statement).fetchall()


def dump_database(path):
    with closing(sqlite3.connect(path)) as connection:
        return [*connection.iterdump(), *connection.execute("PRAGMA user_version")]


def read_schema(path):
    rows = run_query(path, "SELECT name, sql FROM sqlite_schema")
    return {name: "".join((sql or "").split()) for name, sql in rows}


def test_migration_names_are_unique():
    names = [migration.name for migration in MIGRATIONS]
    assert sorted(names) == sorted(set(names))


def test_new_and_upgraded_databases_have_same_schema(database_path, migrate_database, tmp_path):
    migrate_database(database_path)
    migrate_database(new_path := tmp_path / "new.db")
    assert read_schema(new_path) == read_schema(database_path)
    assert not get_backup_path(new_path).exists()


def test_missing_format_1_table_is_created(database_path, migrate_database):
    run_query(database_path, "DROP TABLE inbox")
    migrate_database(database_path)
    assert "inbox" in read_schema(database_path)


def test_backup_has_previous_content_including_write_ahead_log(database_path, migrate_database):
    with closing(sqlite3.connect(database_path, autocommit=True)) as connection:
        connection.execute("INSERT INTO meta VALUES ('not checkpointed', 1)")
        expected = dump_database(database_path)
        migrate_database(database_path, ADD_TAGS)
    assert dump_database(get_backup_path(database_path)) == expected


def test_current_database_is_neither_migrated_nor_backed_up(database_path, migrate_database):
    migrate_database(database_path, ADD_TAGS)
    get_backup_path(database_path).unlink()
    migrate_database(database_path, ADD_TAGS)
    assert run_query(database_path, "SELECT name FROM test_tags") == [("a",)]
    assert not get_backup_path(database_path).exists()


def test_migration_merged_before_an_applied_one_is_applied(database_path, migrate_database):
    migrate_database(database_path, ADD_TAGS)
    migrate_database(database_path, ADD_LINKS, ADD_TAGS)
    assert "test_links" in read_schema(database_path)
    assert run_query(database_path, "SELECT name FROM test_tags") == [("a",)]


@pytest.mark.parametrize(
    "invalid_migration",
    [
        Migration("invalid_sql", ["DELETE FROM inbox", "DELETE FROM missing_table"]),
        Migration("commits", [lambda connection: connection.executescript("DELETE FROM inbox")]),
        Migration(ADD_TAGS.name, ["DELETE FROM inbox"]),
    ],
    ids=["invalid_sql", "commits", "duplicate_name"],
)
def test_failed_migration_rolls_back_all_pending_ones(database_path, migrate_database, invalid_migration):
    expected = dump_database(database_path)
    with pytest.raises(StorageError):
        migrate_database(database_path, ADD_TAGS, invalid_migration)
    assert dump_database(database_path) == expected


def test_process_exit_during_migration_changes_nothing(database_path):
    expected = dump_database(database_path)
    script = """
import datetime, os, pathlib, sys
from moonkeep.storage.migrations import MIGRATIONS, Migration
from moonkeep.storage.state_db import StateDb
MIGRATIONS.append(Migration("exits", ["DELETE FROM inbox", lambda _: os._exit(9)]))
StateDb(pathlib.Path(sys.argv[1]), datetime.datetime.now)
"""
    assert subprocess.run([sys.executable, "-c", script, database_path], check=False).returncode == 9
    assert dump_database(database_path) == expected


def test_migration_is_not_applied_when_backup_fails(database_path, migrate_database):
    expected = dump_database(database_path)
    get_backup_path(database_path).mkdir()
    migrate_database(database_path, ADD_TAGS)
    assert dump_database(database_path) == expected


@pytest.mark.parametrize("extra_migrations", [(), (ADD_LINKS,)], ids=["older_release", "other_branch"])
def test_database_with_unknown_migration_is_rejected(database_path, migrate_database, extra_migrations):
    migrate_database(database_path, ADD_TAGS)
    expected = database_path.read_bytes()
    with pytest.raises(UnsupportedVersionError, match="newer Moonkeep"):
        migrate_database(database_path, *extra_migrations)
    assert database_path.read_bytes() == expected
    assert run_query(database_path, "PRAGMA user_version") == [(len(MIGRATIONS) + 1,)]


def test_erase_removes_text_from_migration_backup(database_path):
    app = LocalApp(database_path.parent).start()
    memory = app.call("memory.search", query="pnpm")["items"][0]
    assert get_backup_path(database_path).name in find_files_containing(memory["content"], app.home)
    app.call("memory.erase", ids=[memory["id"]])
    app.stop()
    assert find_files_containing(memory["content"], app.home) == []
