"""The schema of state.db, as an ordered list of migrations.

To change the schema or the stored data, append a `Migration` to `MIGRATIONS`. Never edit, rename or remove
one that is on main. Write each as literal SQL or a function of the connection, without the application's
classes or constants, which change later.

A database records the names of its applied migrations, not an index into the list. Branches may therefore
append concurrently: keep both entries when merging, in either order, and each is still applied exactly once.
"""

import logging
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from moonkeep.common.atomic_file import write_file_atomically
from moonkeep.common.errors import StorageError, UnsupportedVersionError
from moonkeep.common.i18n import tr

logger = logging.getLogger(__name__)


class Migration(NamedTuple):
    """`name` is unique and permanent. Each step is one SQL statement, or a function that does not commit."""

    name: str
    steps: list[str | Callable[[sqlite3.Connection], object]]


MIGRATIONS = [
    # A format 1 database has some or all of these tables, and no record of this migration.
    Migration(
        "create_format_1_tables",
        [
            "CREATE TABLE IF NOT EXISTS meta (key TEXT PRIMARY KEY, value) WITHOUT ROWID",
            """CREATE TABLE IF NOT EXISTS revisions (
                revision INTEGER PRIMARY KEY, change_set INTEGER, at TEXT, actor TEXT, action TEXT, run TEXT,
                reason TEXT, count INTEGER)""",
            "CREATE TABLE IF NOT EXISTS versions (revision INTEGER, kind INTEGER, id TEXT, body BLOB)",
            "CREATE INDEX IF NOT EXISTS versions_by_revision ON versions (revision)",
            "CREATE INDEX IF NOT EXISTS versions_by_id ON versions (id, revision)",
            "CREATE TABLE IF NOT EXISTS erased (id TEXT PRIMARY KEY) WITHOUT ROWID",
            "CREATE TABLE IF NOT EXISTS conversations (id TEXT PRIMARY KEY, last_active REAL, body BLOB)",
            "CREATE INDEX IF NOT EXISTS conversations_by_time ON conversations (last_active)",
            """CREATE TABLE IF NOT EXISTS marks (
                conversation TEXT, memory TEXT, how INTEGER, digest INTEGER,
                PRIMARY KEY (conversation, memory)) WITHOUT ROWID""",
            "CREATE TABLE IF NOT EXISTS inbox (id TEXT PRIMARY KEY, digest BLOB UNIQUE, body BLOB)",
            "CREATE TABLE IF NOT EXISTS rejected (digest BLOB UNIQUE)",
            "CREATE TABLE IF NOT EXISTS recalls (id INTEGER PRIMARY KEY AUTOINCREMENT, body BLOB)",
            "CREATE TABLE IF NOT EXISTS irrelevant (memory TEXT, prompt TEXT, UNIQUE (memory, prompt))",
            """CREATE TABLE IF NOT EXISTS dream_runs (
                id TEXT UNIQUE, conversation TEXT, running INTEGER, body BLOB)""",
            "CREATE INDEX IF NOT EXISTS dream_runs_by_conversation ON dream_runs (conversation)",
        ],
    ),
    Migration(
        "record_clones",
        [
            """CREATE TABLE clones (
                workspace TEXT, git_dir TEXT, created_ns INTEGER, remote TEXT,
                PRIMARY KEY (workspace, git_dir)) WITHOUT ROWID""",
            "CREATE TABLE memory_directories (memory TEXT PRIMARY KEY, directory TEXT) WITHOUT ROWID",
            # Flag 8 marks the conversations that wrote a memory. The earliest one wins.
            """INSERT OR IGNORE INTO memory_directories
                SELECT memory, json_extract(CAST(body AS TEXT), '$.cwd') AS cwd
                FROM marks JOIN conversations ON id = conversation
                WHERE how & 8 AND CASE WHEN json_valid(CAST(body AS TEXT)) THEN cwd != '' END
                ORDER BY last_active""",
        ],
    ),
    Migration(
        "record_feedback_and_usage",
        [
            "CREATE TABLE feedback (id INTEGER PRIMARY KEY AUTOINCREMENT, memory TEXT, body BLOB)",
            "CREATE INDEX feedback_by_memory ON feedback (memory)",
            """INSERT INTO feedback (memory, body)
                SELECT memory, json_object('kind', 'irrelevant', 'memory', memory, 'prompt', prompt)
                FROM irrelevant ORDER BY rowid""",
            "DROP TABLE irrelevant",
            """CREATE TABLE memory_usage (
                memory TEXT, cause TEXT, count INTEGER, last_at TEXT,
                PRIMARY KEY (memory, cause)) WITHOUT ROWID""",
            """CREATE TABLE daily_usage (
                day TEXT, agent TEXT, counter TEXT, count INTEGER,
                PRIMARY KEY (day, agent, counter)) WITHOUT ROWID""",
        ],
    ),
    Migration(
        "follow_files",
        [
            "CREATE TABLE followed_sources (key TEXT PRIMARY KEY, body BLOB)",
            """CREATE TABLE note_links (
                workspace TEXT, memory_id TEXT, body BLOB, UNIQUE (workspace, memory_id))""",
            """CREATE TABLE file_references (
                memory_id TEXT, name TEXT, workspace TEXT, path TEXT,
                PRIMARY KEY (memory_id, name)) WITHOUT ROWID""",
        ],
    ),
    Migration(
        "add_merge_evidence_and_scrub_queue",
        [
            "ALTER TABLE revisions ADD COLUMN nonce TEXT",
            "CREATE TABLE removed (id TEXT PRIMARY KEY, stamp INTEGER) WITHOUT ROWID",
            "CREATE TABLE scrub_tasks (id INTEGER PRIMARY KEY AUTOINCREMENT, body BLOB)",
        ],
    ),
    Migration(
        "add_sync_ledger",
        [
            """CREATE TABLE sync_files (
                machine TEXT, shard INTEGER, signature TEXT, heard_at REAL, name TEXT,
                PRIMARY KEY (machine, shard)) WITHOUT ROWID""",
            """CREATE TABLE sync_holdings (
                shard INTEGER, id TEXT, machine TEXT, digest INTEGER,
                PRIMARY KEY (shard, id)) WITHOUT ROWID""",
            """CREATE TABLE sync_locks (
                shard INTEGER, id TEXT, stamp INTEGER, PRIMARY KEY (shard, id)) WITHOUT ROWID""",
        ],
    ),
    Migration(
        "learn_from_transcripts",
        [
            "CREATE TABLE transcripts (path TEXT PRIMARY KEY, version TEXT, body BLOB)",
            "CREATE TABLE handled_findings (id TEXT PRIMARY KEY) WITHOUT ROWID",
        ],
    ),
]


def get_backup_path(database_path: Path) -> Path:
    """Return the path of the copy made before the latest migration. An erase deletes it."""
    return database_path.with_name(f"{database_path.name}.before-migration")


def check_schema_version(connection: sqlite3.Connection, path: Path) -> None:
    """Raise `UnsupportedVersionError` if the database at `path` has a migration that this release lacks."""
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > len(MIGRATIONS) or _read_applied_names(connection) - {name for name, _ in MIGRATIONS}:
        raise UnsupportedVersionError(tr("{path} is from a newer Moonkeep. Upgrade to open it.", path=path))


def apply_migrations(connection: sqlite3.Connection, path: Path | None) -> None:
    """Back up the database if it has a `path`, then apply all pending migrations in one transaction."""
    applied_names = _read_applied_names(connection)
    pending = [migration for migration in MIGRATIONS if migration.name not in applied_names]
    if not pending:
        return
    if path and connection.execute("SELECT count(*) FROM sqlite_schema").fetchone() != (0,):
        _create_backup(connection, path)
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        connection.execute("CREATE TABLE IF NOT EXISTS migrations (name TEXT PRIMARY KEY) WITHOUT ROWID")
        for migration in pending:
            _run_migration(connection, migration)
        # The format 1 release checks only this number.
        connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
    logger.info(
        "Migrated %s: %s",
        path.name if path else "a copy in memory",
        ", ".join(migration.name for migration in pending),
    )


def _read_applied_names(connection: sqlite3.Connection) -> set[str]:
    if not connection.execute("SELECT 1 FROM sqlite_schema WHERE name = 'migrations'").fetchall():
        return set()
    return {name for (name,) in connection.execute("SELECT name FROM migrations")}


def _create_backup(connection: sqlite3.Connection, path: Path) -> None:
    try:
        # Unlike a copy of the file, `serialize` includes the commits in the write-ahead log.
        write_file_atomically(get_backup_path(path), connection.serialize())
    except OSError as error:
        message = tr(
            "Cannot back up {path} before upgrading it: {cause}. Check free space and permissions.",
            path=path,
            cause=error.strerror,
        )
        raise StorageError(message) from error


def _run_migration(connection: sqlite3.Connection, migration: Migration) -> None:
    # A step that commits, as `executescript` does, would leave a failed upgrade partly applied.
    connection.set_authorizer(
        lambda action, *_: sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_TRANSACTION else sqlite3.SQLITE_OK
    )
    try:
        connection.execute("INSERT INTO migrations VALUES (?)", (migration.name,))
        for step in migration.steps:
            if isinstance(step, str):
                connection.execute(step)
            else:
                step(connection)
    except Exception as error:
        logger.error("Migration %s failed: %s", migration.name, error)
        raise
    finally:
        connection.set_authorizer(None)
