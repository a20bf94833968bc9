"""Builds the files of echo and meow as those plugins write them."""

import json
import sqlite3

from moonkeep.importers.discovery import SourceDiscovery
from moonkeep.importers.formats import read_source
from moonkeep.importers.source import DroppedText, Note, SkippedRecord

CREATED_AT_MS = 1_780_000_000_000
_COMMON_COLUMNS = """id TEXT PRIMARY KEY, title TEXT, content TEXT NOT NULL, importance INTEGER DEFAULT 1,
    keywords TEXT DEFAULT '[]', status TEXT DEFAULT 'active', source_session TEXT,
    hit_count INTEGER DEFAULT 0, created_at INTEGER, updated_at INTEGER, last_accessed_at INTEGER"""
LATEST_MEOW_COLUMNS = {
    "soul": "",
    "user": "",
    "project": ", project TEXT, subcategory TEXT",
    "fact": ", project TEXT",
    "rules": ", project TEXT",
    "lesson": ", corrected INTEGER DEFAULT 0, project TEXT",
    "topic": ", goal TEXT, project TEXT",
}


def make_echo_record(number, content, **fields):
    return {
        "id": f"mem-{CREATED_AT_MS + number}-0",
        "workspace": "*",
        "kind": "fact",
        "content": content,
        "tags": [],
        "strength": 1,
        "source": "agent",
        "createdAt": CREATED_AT_MS + number,
        "updatedAt": CREATED_AT_MS + number,
        **fields,
    }


def write_echo_store(path, records, version=3):
    tables = {"memories": {record["id"]: record for record in records}}
    document = {"unit": {"name": "memory", "version": version}, "global": None, "tables": tables}
    path.parent.mkdir(parents=True, exist_ok=True)
    # JSON.stringify escapes only lone surrogates.
    path.write_bytes(json.dumps(document, indent=2, ensure_ascii=False).encode(errors="backslashreplace"))
    return path


class MeowStore:
    """A meow database. Until it is closed, its rows are only in the write-ahead log."""

    def __init__(self, workspace, tables=LATEST_MEOW_COLUMNS):
        self.path = workspace / ".dsh-meow" / "memory.db"
        self.path.parent.mkdir(parents=True)
        self.db = sqlite3.connect(self.path, isolation_level=None)
        self.db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF")
        self._row_count = 0
        for name, columns in tables.items():
            self.db.execute(f"CREATE TABLE {name} ({_COMMON_COLUMNS}{columns})")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.db.close()

    def insert_row(self, layer, content, **fields):
        self._row_count += 1
        identity = {
            "id": f"0mtjv82zb-{self._row_count:026x}",
            "created_at": CREATED_AT_MS,
            "updated_at": CREATED_AT_MS,
        }
        row = identity | {"content": content} | fields
        placeholders = ", ".join("?" * len(row))
        self.db.execute(f"INSERT INTO {layer} ({', '.join(row)}) VALUES ({placeholders})", [*row.values()])
        return row["id"]


def read_records(path):
    """Return the memories and the skipped records of `path`."""
    source = read_source(path, SourceDiscovery(path.parent / "home", {}))
    notes = (note for note in source.notes if not isinstance(note, DroppedText))
    records = [*source.records, *(note.memory if isinstance(note, Note) else note for note in notes)]
    skipped = [record for record in records if isinstance(record, SkippedRecord)]
    return [record for record in records if not isinstance(record, SkippedRecord)], skipped


def to_milliseconds(time):
    return round(time.timestamp() * 1000)
