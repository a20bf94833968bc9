"""Reads dsh-meow-memory's memory.db. It has no version number, so tables and columns are read by name."""

import hashlib
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from moonkeep.common.atomic_file import read_file_signature
from moonkeep.common.errors import ConflictError, ValidationError
from moonkeep.common.i18n import tr
from moonkeep.core.memory import LAYERS, MAX_WEIGHT, Memory
from moonkeep.core.records import parse_memory
from moonkeep.importers.source import (
    ConversationSwitches,
    ImportSource,
    SkippedRecord,
    check_size,
    parse_epoch_milliseconds,
    parse_records,
)

SQLITE_HEADER = b"SQLite format 3\0"
MEOW_DIRECTORY_NAME = ".dsh-meow"
_STATE_ALIASES = {"stale": "done"}
_MAX_COPY_ATTEMPTS = 5


class _Row(msgspec.Struct):
    id: str
    content: str
    title: str | None = None
    keywords: Any = None
    importance: float | None = None
    status: str | None = None
    project: str | None = None
    subcategory: str | None = None
    goal: str | None = None
    corrected: int | None = None
    created_at: float | None = None
    updated_at: float | None = None
    dream_at: float | None = None  # up to 0.6, a dream's edit set this instead of `updated_at`


def read_meow(path: Path) -> ImportSource:
    # Even a read-only connection leaves -wal and -shm files beside a database, so only a copy is opened.
    with TemporaryDirectory(prefix="moonkeep-") as temporary_directory:
        copy_path = Path(temporary_directory, "memory.db")
        digest = _copy_database_with_wal(path, copy_path)
        try:
            with closing(sqlite3.connect(copy_path)) as db:
                db.row_factory = sqlite3.Row
                # An invalid byte then fails only its own record, not the whole query.
                db.text_factory = partial(str, encoding="utf-8", errors="surrogateescape")
                source = _read_database(path, db)
        except sqlite3.DatabaseError as error:
            raise ValidationError(
                tr("{path} is a damaged database: {cause}. Import a backup of it.", path=path, cause=error)
            ) from None
    source.digest = digest
    return source


def _copy_database_with_wal(path: Path, copy_path: Path) -> str:
    """Copy a consistent snapshot of the database and its write-ahead log, and return their digest.

    While meow runs, its newest memories are only in the log.
    """
    resolved_path = path.resolve()
    pairs = [(resolved_path, copy_path), (Path(f"{resolved_path}-wal"), Path(f"{copy_path}-wal"))]
    for _ in range(_MAX_COPY_ATTEMPTS):
        signatures = [read_file_signature(original) for original, _ in pairs]
        check_size(path, sum(signature.size for signature in signatures if signature))
        digest = hashlib.sha256()
        for (original, target), signature in zip(pairs, signatures, strict=True):
            target.unlink(missing_ok=True)
            if signature and signature.size:
                with shutil.copyfile(original, target).open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
        if signatures == [read_file_signature(original) for original, _ in pairs]:
            return digest.hexdigest()
    raise ConflictError(tr("{path} keeps changing. Wait until the agent is idle, then try again.", path=path))


def _read_database(path: Path, db: sqlite3.Connection) -> ImportSource:
    tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
    content_column_query = "SELECT 1 FROM pragma_table_info(?) WHERE name = 'content'"
    layers = [
        layer for layer in LAYERS if layer in tables and db.execute(content_column_query, (layer,)).fetchone()
    ]
    if not layers:
        raise ValidationError(
            tr("{path} is an SQLite database, but not meow's. Choose .dsh-meow/memory.db.", path=path)
        )
    rows: dict[str, list[sqlite3.Row]] = {layer: [] for layer in layers}
    damage_notices = []
    for layer in layers:
        try:
            rows[layer].extend(db.execute(f'SELECT * FROM "{layer}"'))
        except sqlite3.DatabaseError as error:
            damage_notices.append(
                SkippedRecord(layer, tr("damaged ({problem}); only intact records are read", problem=error))
            )
    # The directory name is configurable in meow, and a copy of the file may be anywhere.
    workspace = str(path.parent.parent if path.parent.name.startswith(".") else path.parent)
    records = (
        parse_records(_label_rows(layer, rows[layer]), partial(_parse_row, layer, workspace))
        for layer in layers
    )
    switch_rows = db.execute("SELECT * FROM dream_skip") if "dream_skip" in tables else ()
    switches = [_parse_switches(dict(row)) for row in switch_rows]
    return ImportSource(
        "meow", chain(damage_notices, *records), sum(map(len, rows.values())), switches=switches
    )


def _label_rows(layer: str, rows: list[sqlite3.Row]) -> Iterator[tuple[str, dict[str, Any]]]:
    for row_number, row in enumerate(rows, 1):
        fields = dict(zip(row.keys(), row, strict=True))
        yield f"{layer} {fields.get('id') or row_number!r}", fields


def _parse_row(layer: str, workspace: str, fields: dict[str, Any]) -> Memory:
    row = msgspec.convert(fields, _Row, strict=False)
    created_at = row.created_at or row.updated_at or 0
    return parse_memory(
        {
            "id": row.id,
            "content": row.content,
            "title": row.title,
            "keywords": _parse_keywords(row.keywords),
            "layer": layer,
            "subcategory": row.subcategory,
            "goal": row.goal,
            "corrected": bool(row.corrected),
            "workspace": workspace,
            "projects": row.project,
            "importance": 1 if row.importance is None else min(max(round(row.importance), 0), MAX_WEIGHT),
            "state": _STATE_ALIASES.get(row.status or "", row.status),
            "source": "import:meow",
            "created_at": parse_epoch_milliseconds(created_at),
            "updated_at": parse_epoch_milliseconds(max(row.updated_at or created_at, row.dream_at or 0)),
        }
    )


def _parse_keywords(raw_keywords: Any) -> object:
    """Treat anything but a JSON list as no keywords, as meow does."""
    try:
        return msgspec.json.decode(raw_keywords, type=list[str | int | float])
    except ValueError, TypeError:
        return ()


def _parse_switches(row: dict[str, Any]) -> ConversationSwitches:
    return ConversationSwitches(
        str(row.get("session_id")),
        recall=not row.get("skip_inject"),
        writing=not row.get("skip_write"),
        consolidation=not row.get("skip_dream", True),  # before 0.30 the row itself meant this
    )
