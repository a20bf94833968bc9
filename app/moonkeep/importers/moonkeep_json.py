"""Reads Moonkeep's memory.json: from another machine, a backup or an export."""

import re
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Raw

from moonkeep.common.errors import MoonkeepError
from moonkeep.common.i18n import tr
from moonkeep.common.jobs import finish_job
from moonkeep.core.memory import Memory
from moonkeep.importers.source import ImportSource, SkippedRecord, parse_records
from moonkeep.storage.document import FORMAT_VERSION, decode_memory, decode_workspace, parse_document
from moonkeep.storage.json_slices import split_leading_records

_SIGNATURE_PATTERN = re.compile(rb'"(?:memories"\s*:\s*\[|revision"\s*:)')


class _File(msgspec.Struct):
    memories: list[Raw]
    version: int = FORMAT_VERSION
    workspaces: list[Raw] = []
    erased: list[str] = []


def is_moonkeep_json(data: bytes) -> bool:
    return _SIGNATURE_PATTERN.search(data) is not None


def read_moonkeep_json(path: Path, data: bytes) -> ImportSource:
    """Split a valid file into lazily parsed records. Other files go to the store's salvaging parser."""
    split = finish_job(split_leading_records(data, b"]}"))
    try:
        file = msgspec.json.decode(split.remainder, type=_File)
        workspaces = {workspace.id: workspace for workspace in map(decode_workspace, file.workspaces)}
    except MoonkeepError, ValueError, RecursionError:
        return _salvage_records(path, data)
    if file.version != FORMAT_VERSION:
        return _salvage_records(path, data)
    file.memories[:0] = split.records
    records = parse_records(_label_records(file.memories), decode_memory)
    return ImportSource("moonkeep", records, len(file.memories), workspaces, file.erased)


def _label_records(records: list[Raw]) -> Iterator[tuple[str, Raw]]:
    for number, raw_record in enumerate(records, 1):
        yield tr("record {number}", number=number), raw_record


def _salvage_records(path: Path, data: bytes) -> ImportSource:
    document = parse_document(data)
    reason = tr("damaged ({problem}); only intact records are read", problem=document.parse_error)
    damage_notices = [SkippedRecord(path.name, reason)] if document.parse_error else []
    workspaces = {workspace.id: workspace for workspace in document.workspaces}
    records: list[Memory | SkippedRecord] = [*damage_notices, *document.memories]
    return ImportSource("moonkeep", records, len(document.memories), workspaces, document.erased_ids)
