"""The format of memory.json and of its backups."""

import codecs
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC

import msgspec
from msgspec import Raw

from moonkeep.common.errors import UnsupportedVersionError, ValidationError
from moonkeep.common.i18n import tr
from moonkeep.common.jobs import Job, finish_job
from moonkeep.common.slices import SliceTimer
from moonkeep.core.memory import Memory, Stamp
from moonkeep.core.records import parse_memory, parse_workspace, to_stored_form
from moonkeep.core.workspace import Workspace
from moonkeep.storage.json_slices import SplitDocument, split_leading_records
from moonkeep.storage.salvage import (
    UnreadText,
    salvage_records,
    split_conflict_sides,
)

FORMAT_VERSION = 1
# Encoding holds the GIL. Small chunks let the writer thread release it often.
_RECORDS_PER_CHUNK = 200
_PARSE_ERRORS = (ValueError, RecursionError)
_HEADER_BYTES = 400
_HEADER_FIELD = re.compile(r'"(version|store|revision|nonce)"\s*:\s*"?([\w-]{1,64})')
_DOCUMENT_END = re.compile(r"\][\s,]*\}[\s,}\]]*$")
_encoder = msgspec.json.Encoder()
_memory_decoder = msgspec.json.Decoder(Memory)


@dataclass
class Document:
    store_id: str = ""
    revision: int | None = None
    nonce: str | None = None
    workspaces: Sequence[Workspace] = ()
    erased_ids: Sequence[str] = ()
    removal_stamps: Mapping[str, int] = field(default_factory=dict)
    memories: Sequence[Memory] = ()
    unknown_fields: dict[str, Raw] = field(default_factory=dict)
    # Set if the file is invalid. The document then has only the records that could be parsed.
    parse_error: str | None = None
    unread_texts: list[UnreadText] = field(default_factory=list)
    # False if the beginning or the end of the file is missing.
    is_complete: bool = True
    # The second side of a file that has git conflict markers.
    conflicting_side: Document | None = None


def encode_document(document: Document) -> Iterator[bytes]:
    header = {"version": FORMAT_VERSION, "store": document.store_id, "revision": document.revision}
    if document.nonce:
        header["nonce"] = document.nonce
    yield _encoder.encode(header | document.unknown_fields)[:-1] + b',\n"workspaces":['
    yield from _encode_lines(document.workspaces)
    yield b'\n],\n"erased":' + _encoder.encode(document.erased_ids)
    if document.removal_stamps:
        yield b',\n"removed":' + _encoder.encode(document.removal_stamps)
    yield b',\n"memories":['
    yield from _encode_lines(document.memories)
    yield b"\n]}\n"


def encode_entity(entity: Memory | Workspace) -> bytes:
    return _encoder.encode(to_stored_form(entity))


def decode_memory(data: bytes | Raw) -> Memory:
    try:
        memory = _memory_decoder.decode(data)
        if memory.unknown_fields is None and memory.created_at.tzinfo is memory.updated_at.tzinfo is UTC:
            return memory
    except msgspec.ValidationError:
        pass  # written manually, or by a release that has more fields
    return parse_memory(msgspec.json.decode(data))


def decode_workspace(data: bytes | Raw) -> Workspace:
    return parse_workspace(msgspec.json.decode(data))


def parse_document(data: bytes) -> Document:
    """Raise only `UnsupportedVersionError`. Report every other error in `Document.parse_error`."""
    return finish_job(parse_document_in_slices(data))


def parse_document_in_slices(data: bytes) -> Job[Document]:
    encoding, parsed_data = json.detect_encoding(data), data
    try:
        split = yield from split_leading_records(utf8_data := _convert_to_utf8(data, encoding), b"]}")
        parsed_data = split.remainder
        return (yield from _parse_valid_json(utf8_data, split))
    except _PARSE_ERRORS as error:
        description = _describe_parse_error(parsed_data, error)
    yield None
    sides = split_conflict_sides(data := _convert_to_utf8(data, encoding, errors="replace"))
    if not sides:
        return (yield from _salvage_document(data, description))
    description = _format_line_error(sides.first_line, tr("a git conflict is unresolved"))
    first = yield from _salvage_document(sides.texts[0], description)
    second = yield from _salvage_document(sides.texts[1], description)
    first.conflicting_side, first.is_complete, second.is_complete = second, False, False
    return first


def _convert_to_utf8(data: bytes, encoding: str, errors: str = "strict") -> bytes:
    is_utf8 = encoding.startswith("utf-8")
    return data.removeprefix(codecs.BOM_UTF8) if is_utf8 else data.decode(encoding, errors).encode()


class _RawDocument(msgspec.Struct):
    memories: list[Raw]
    version: int = FORMAT_VERSION
    store: str | None = None
    revision: object = None
    nonce: str | None = None
    workspaces: list[Raw] | None = None
    erased: list[str] | None = None
    removed: dict[str, Stamp] | None = None


def _parse_valid_json(data: bytes, split: SplitDocument) -> Job[Document]:
    fields = msgspec.json.decode(split.remainder, type=dict[str, Raw])
    _check_version(bytes(fields.get("version", b"")).decode())
    raw_document = msgspec.json.decode(split.remainder, type=_RawDocument, strict=False)
    document = Document(
        store_id=raw_document.store or "",
        revision=raw_document.revision
        if isinstance(raw_document.revision, int) and 0 <= raw_document.revision < 2**53
        else None,
        nonce=raw_document.nonce,
        erased_ids=raw_document.erased or (),
        removal_stamps=raw_document.removed or {},
        unknown_fields={
            name: raw.copy() for name, raw in fields.items() if name not in _RawDocument.__struct_fields__
        },
    )

    def decode_valid_records[Record](
        decode: Callable[[Raw], Record], records: Iterable[Raw]
    ) -> Job[list[Record]]:
        decoded, offset, line, timer = [], 0, 1, SliceTimer()
        for raw in records:
            yield from timer.yield_if_expired()
            try:
                decoded.append(decode(raw))
            except (ValidationError, *_PARSE_ERRORS) as error:
                start = data.find(raw, offset)
                offset, line = start + 1, line + data.count(b"\n", offset, start)
                document.parse_error = document.parse_error or _format_line_error(line, error)
                text = bytes(raw).decode(errors="replace")
                document.unread_texts.append(UnreadText(line, line + text.count("\n"), text))
        return decoded

    document.workspaces = yield from decode_valid_records(decode_workspace, raw_document.workspaces or ())
    document.memories = yield from decode_valid_records(decode_memory, split.records + raw_document.memories)
    return document


def _salvage_document(data: bytes, error_description: str) -> Job[Document]:
    """Recover the header and the intact records from `data`, which is not valid JSON."""
    head, tail = (part.decode(errors="replace") for part in (data[:_HEADER_BYTES], data[-_HEADER_BYTES:]))
    header = dict(reversed(_HEADER_FIELD.findall(head + tail)))
    _check_version(header.get("version", ""))
    records, unread_texts = yield from salvage_records(data)
    revision = header.get("revision", "")
    return Document(
        store_id=header.get("store", ""),
        revision=int(revision) if re.fullmatch(r"[0-9]{1,15}", revision) else None,
        nonce=header.get("nonce"),
        workspaces=[record for record in records if isinstance(record, Workspace)],
        memories=[record for record in records if isinstance(record, Memory)],
        parse_error=error_description,
        unread_texts=unread_texts,
        is_complete=b'"memories"' in data and _DOCUMENT_END.search(tail) is not None,
    )


def _check_version(raw_version: str) -> None:
    if (match := re.match(r'"?([0-9]{1,9})', raw_version)) and int(match[1]) > FORMAT_VERSION:
        raise UnsupportedVersionError(
            tr(
                "memory.json has format version {version}, from a newer Moonkeep. It was left untouched;"
                " upgrade to open it.",
                version=match[1],
            )
        )


def _describe_parse_error(data: bytes, error: Exception) -> str:
    if not data.strip(b"\0 \t\r\n"):
        return tr("the file is empty")
    if isinstance(error, msgspec.DecodeError) and not isinstance(error, msgspec.ValidationError):
        # A message without a byte offset means that the input ended early.
        match = re.fullmatch(r"(.*) \(byte (\d+)\)", str(error))
        description, offset = (match[1], int(match[2])) if match else (str(error), len(data))
        return _format_line_error(data.count(b"\n", 0, offset) + 1, description)
    return tr("the text is not UTF-8") if isinstance(error, UnicodeError) else str(error)


def _format_line_error(line: int, error_description: object) -> str:
    cause = (
        tr("the text is not UTF-8")
        if isinstance(error_description, UnicodeError)
        else str(error_description).rstrip(".")
    )
    return tr("line {line}: {problem}", line=line, problem=cause)


def _encode_lines(entities: Sequence[Memory | Workspace]) -> Iterator[bytes]:
    for start in range(0, len(entities), _RECORDS_PER_CHUNK):
        lines = _encoder.encode_lines(
            [to_stored_form(entity) for entity in entities[start : start + _RECORDS_PER_CHUNK]]
        )
        yield (b",\n" if start else b"\n") + lines[:-1].replace(b"\n", b",\n")
