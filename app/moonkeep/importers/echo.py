"""Reads dsh-echo-memory's memory.json, versions 1 to 3, and its memory.json.corrupt-* copies."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw

from moonkeep.common.errors import UnsupportedVersionError, ValidationError
from moonkeep.common.i18n import tr
from moonkeep.common.jobs import finish_job
from moonkeep.core.memory import GLOBAL_WORKSPACE_ID, Memory
from moonkeep.core.records import parse_memory
from moonkeep.importers.source import ImportSource, SkippedRecord, parse_epoch_milliseconds, parse_records
from moonkeep.storage.json_slices import split_leading_records
from moonkeep.storage.salvage import find_intact_records

MAX_SUPPORTED_VERSION = 3
_LAYER_BY_KIND = {"preference": "user", "project": "project", "session": "topic"}
_SIGNATURE_PATTERN = re.compile(rb'"(?:unit"\s*:\s*\{|tables"\s*:\s*\{|createdAt"\s*:)')
# echo truncates text at 500 UTF-16 code units, which can leave a lone high surrogate.
_LONE_SURROGATE_PATTERN = re.compile(rb'\\ud[89ab][0-9a-f]{2}(?=")')


class _Unit(msgspec.Struct):
    name: str = "memory"
    version: int = 1


class _Tables(msgspec.Struct):
    memories: dict[str, Raw] = {}


class _File(msgspec.Struct):
    unit: _Unit
    tables: _Tables = msgspec.field(default_factory=_Tables)


class _Record(msgspec.Struct, rename="camel"):
    content: str
    id: str = ""
    workspace: str | None = None
    kind: str | None = None
    tags: Any = None
    strength: int | None = None
    sensitive: bool | None = None
    created_at: float | None = None
    updated_at: float | None = None
    deleted_at: float | None = None


def is_echo(data: bytes) -> bool:
    return _SIGNATURE_PATTERN.search(data) is not None


def read_echo(path: Path, data: bytes) -> ImportSource:
    repaired_data = _LONE_SURROGATE_PATTERN.sub(_remove_unescaped_surrogate, data)
    split = finish_job(split_leading_records(repaired_data, b"}}}"))
    try:
        file = msgspec.json.decode(split.remainder, type=_File, strict=False)
    except (ValueError, RecursionError) as error:
        return _salvage_records(path, repaired_data, error)
    if file.unit.name != "memory":
        raise ValidationError(
            tr(
                "{path} is DSH's {name} storage, not echo's. Import memory.json from that directory.",
                path=path,
                name=file.unit.name,
            )
        )
    if file.unit.version > MAX_SUPPORTED_VERSION:
        raise UnsupportedVersionError(
            tr(
                "{path} has echo's format version {version}. Moonkeep reads versions 1 to {newest}."
                " Update Moonkeep.",
                path=path,
                version=file.unit.version,
                newest=MAX_SUPPORTED_VERSION,
            )
        )
    records = dict(zip(split.keys, split.records, strict=True)) | file.tables.memories
    memories = parse_records(records.items(), lambda raw: _parse_record(msgspec.json.decode(raw)))
    return ImportSource("echo", memories, len(records))


def _remove_unescaped_surrogate(match: re.Match[bytes]) -> bytes:
    """Keep a match that follows a backslash: it is literal text, not an escape sequence."""
    return match[0] if match.string[match.start() - 1] == ord("\\") else b""


def _salvage_records(path: Path, data: bytes, error: Exception) -> ImportSource:
    def iter_intact_records() -> Iterator[tuple[str, dict[str, Any]]]:
        # Start at the first record: the enclosing objects are damaged, and each would be parsed to its end.
        for record in find_intact_records(data[max(data.find(b'"mem-'), 0) :]):
            yield str(record.get("id", path.name)), record

    damage_notice = SkippedRecord(
        path.name, tr("damaged ({problem}); only intact records are read", problem=error)
    )
    return ImportSource(
        "echo",
        chain([damage_notice], parse_records(iter_intact_records(), _parse_record)),
        data.count(b'"content"'),
    )


def _parse_record(raw_record: object) -> Memory:
    record = msgspec.convert(raw_record, _Record, strict=False)
    created_at = record.created_at or record.updated_at or 0
    kind = (record.kind or "").strip().lower()
    return parse_memory(
        {
            "id": record.id,
            "content": record.content,
            "keywords": record.tags,
            "layer": _LAYER_BY_KIND.get(kind, "fact"),
            "subcategory": "overview" if kind == "project" else "",
            "workspace": record.workspace or GLOBAL_WORKSPACE_ID,
            "strength": max(record.strength or 1, 1),
            "state": "active" if record.deleted_at is None else "trashed",
            "locked": record.sensitive,
            "source": "import:echo",
            "created_at": parse_epoch_milliseconds(created_at),
            "updated_at": parse_epoch_milliseconds(record.updated_at or created_at),
        }
    )
