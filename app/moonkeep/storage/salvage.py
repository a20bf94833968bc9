"""Recovering intact records from invalid JSON, regardless of indentation.

The input is UTF-8, and is decoded one record at a time: decoding a whole file would delay a prompt.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from moonkeep.common.errors import ValidationError
from moonkeep.common.jobs import Job
from moonkeep.common.slices import SliceTimer
from moonkeep.core.memory import Memory
from moonkeep.core.records import parse_memory, parse_workspace
from moonkeep.core.workspace import Workspace

_OBJECT_START = re.compile(rb'\{\s*"')
_MEMORIES_KEY = re.compile(r'"memories"\s*:\s*\[\s*\{')
_RECORD_KEYS = {"content", "paths", "fingerprints"}
_INITIAL_WINDOW_BYTES = 2048
_PUNCTUATION = " \t\r\n,[]{}"
# What a document has besides its records.
_HEADER_PART = re.compile(
    r'"(?:version|store|revision|nonce)"\s*:\s*"?[\w-]*"?|"(?:memories|workspaces)"\s*:'
    r'|"erased"\s*:\s*\[[^\[\]{}]*\]|"removed"\s*:\s*\{[^{}]*\}'
)
_CONFLICT_MARKER = re.compile(rb"\n([<|=>])\1{6}(?: [^\n]*|\r)?(?=\n|$)")
_decoder = json.JSONDecoder()


class UnreadText(NamedTuple):
    first_line: int
    last_line: int
    text: str


class ConflictSides(NamedTuple):
    first_line: int
    texts: tuple[bytes, bytes]


def find_intact_records(data: bytes) -> Iterator[dict[str, Any]]:
    """Yield each memory and workspace that still parses and has no undecodable byte."""
    return (fields for fields, _, _ in _find_intact_spans(data))


def salvage_records(data: bytes) -> Job[tuple[list[Memory | Workspace], list[UnreadText]]]:
    """Return the records that are valid and have no undecodable byte, and the text between them."""
    records: list[Memory | Workspace] = []
    unread_texts: list[UnreadText] = []
    gap_start = counted_offset = 0
    line = 1

    def add_unread_text(gap_end: int) -> None:
        nonlocal line, counted_offset
        gap = _HEADER_PART.sub(
            lambda match: "\n" * match[0].count("\n"), data[gap_start:gap_end].decode(errors="replace")
        )
        line, counted_offset = line + data.count(b"\n", counted_offset, gap_start), gap_start
        if unread := gap.strip(_PUNCTUATION):
            first_line = line + gap.count("\n", 0, gap.index(unread[0]))
            unread_texts.append(UnreadText(first_line, first_line + unread.count("\n"), unread))

    timer = SliceTimer()
    for fields, start, end in _find_intact_spans(data):
        yield from timer.yield_if_expired()
        try:
            records.append(parse_memory(fields) if "content" in fields else parse_workspace(fields))
        except ValidationError:
            continue
        add_unread_text(start)
        gap_start = end
    add_unread_text(len(data))
    return records, unread_texts


def split_conflict_sides(data: bytes) -> ConflictSides | None:
    """Return the two texts that git's conflict markers combine. Line numbers are preserved in both."""
    if b"<" * 7 not in data:
        return None
    # The text before the first marker, then alternately a marker's character and the text after it.
    prefix, *parts = _CONFLICT_MARKER.split(b"\n" + data)
    sections = list(zip(parts[::2], parts[1::2], strict=True))
    if not any(marker == b"<" for marker, _ in sections):
        return None

    def join_side(side_marker: bytes) -> bytes:
        selected = (
            section if marker in (side_marker, b">") else b"\n" * section.count(b"\n")
            for marker, section in sections
        )
        return b"\n".join([prefix, *selected])[1:]

    return ConflictSides(prefix.count(b"\n") + 1, (join_side(b"<"), join_side(b"=")))


def _find_intact_spans(data: bytes) -> Iterator[tuple[dict[str, Any], int, int]]:
    position = 0
    while match := _OBJECT_START.search(data, position):
        fields, position = _parse_record_at(data, match.start())
        if fields is not None and "\ufffd" not in data[match.start() : position].decode(errors="replace"):
            yield fields, match.start(), position


def _parse_record_at(data: bytes, start: int) -> tuple[dict[str, Any] | None, int]:
    """Return the record at offset `start`, or `None`, and the offset at which to continue."""
    # `JSONDecodeError` counts the preceding lines, so parsing within the whole text would be quadratic.
    window_bytes = _INITIAL_WINDOW_BYTES
    while True:
        window = data[start : start + window_bytes].decode(errors="surrogateescape")
        try:
            record, length = _decoder.raw_decode(window)
        except json.JSONDecodeError as error:
            is_truncated = error.msg.startswith("Unterminated") or error.pos > len(window) - 16
            # Parsing the enclosing document would take one long slice, only to fail.
            if start + window_bytes > len(data) or not is_truncated or _MEMORIES_KEY.search(window):
                return None, start + 1
            window_bytes *= 8
        except RecursionError, ValueError:
            return None, start + _INITIAL_WINDOW_BYTES // 4
        else:
            end = start + len(window[:length].encode(errors="surrogateescape"))
            return (record, end) if _RECORD_KEYS & record.keys() else (None, start + 1)
