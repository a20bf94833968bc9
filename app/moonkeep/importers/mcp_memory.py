"""Reads the knowledge graph of the MCP memory server: one JSON object on each line."""

import re
from collections.abc import Iterator

import msgspec

from moonkeep.common.i18n import tr
from moonkeep.core.memory import Memory
from moonkeep.importers.notes import split_note_lines
from moonkeep.importers.source import NOTES_SOURCE, Note, NoteFile, NoteRecord, SkippedRecord

_RECORD_PATTERN = re.compile(r'"type"\s*:\s*"(?:entity|relation)"')
_HEAD_CHARS = 65_536


class _Entity(msgspec.Struct, tag="entity", rename="camel"):
    name: str
    entity_type: str = ""
    observations: tuple[str, ...] = ()


class _Relation(msgspec.Struct, tag="relation", rename="camel"):
    source: str = msgspec.field(name="from")
    target: str = msgspec.field(name="to")
    relation_type: str


def is_mcp_memory(text: str) -> bool:
    """Check the first two lines, so that one damaged record does not hide the format."""
    lines = text[:_HEAD_CHARS].lstrip().splitlines()[:2]
    return all(line[:1] in "{" for line in lines) and any(map(_RECORD_PATTERN.search, lines))


def read_mcp_memory(file: NoteFile) -> Iterator[NoteRecord]:
    """Yield a note for each observation, each entity that has none, and each relation."""
    decoder = msgspec.json.Decoder(_Entity | _Relation)
    for number, line in enumerate(split_note_lines(file.text), 1):
        if not line.strip():
            continue
        try:
            record = decoder.decode(line)
        except (msgspec.DecodeError, RecursionError) as error:
            yield SkippedRecord(tr("line {number}", number=number), str(error), file.path)
            continue
        if isinstance(record, _Relation):
            contents = [f"{record.source} {record.relation_type.replace('_', ' ')} {record.target}"]
        else:
            subject = f"{record.name} ({record.entity_type})" if record.entity_type else record.name
            contents = [f"{subject}: {text}" for text in record.observations if text.strip()] or [subject]
        for content in filter(str.strip, contents):
            memory = Memory(
                id="",
                content=content,
                workspace=file.workspace,
                origin=str(file.path),
                source=NOTES_SOURCE,
                created_at=file.modified_at,
                updated_at=file.modified_at,
            )
            yield Note(memory, range(0))
