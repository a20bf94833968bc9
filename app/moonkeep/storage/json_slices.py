"""Splitting the large container of a JSON file, since decoding it in one call holds the GIL for too long."""

import re
from collections.abc import Generator
from itertools import islice
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

_CHUNK_BYTES = 1 << 20
_CONTAINER_START = re.compile(rb'"memories"\s*:\s*([\[{])')
# The end of an object, where another object follows: in an array, or as a dictionary's next value.
_CANDIDATE_BOUNDARY = re.compile(rb'\}\s*,(?=\s*(?:"[^"\n]{0,200}"\s*:\s*)?\{)')
_MAX_BOUNDARY_ATTEMPTS = 8


class SplitDocument(NamedTuple):
    """`remainder` is the document without its leading `records`, and with them as blank lines."""

    remainder: bytes
    records: list[Raw]
    # The keys of `records`, if their container is an object.
    keys: list[str]


def split_leading_records(data: bytes, closing_brackets: bytes) -> Generator[None, None, SplitDocument]:
    """Move the valid leading records out of the first `memories` container, one chunk in each slice.

    `closing_brackets` must complete the document after that container's opening bracket.
    """
    records: list[Raw] = []
    keys: list[str] = []
    start = _CONTAINER_START.search(data) if len(data) > _CHUNK_BYTES else None
    if not start or _try_decode(data[: start.end()] + closing_brackets, Raw) is None:
        return SplitDocument(data, records, keys)
    offset, line_count = start.end(), 0
    while chunk := _decode_chunk(data, offset, start[1], closing_brackets[:1]):
        decoded, end = chunk
        records += decoded.values() if isinstance(decoded, dict) else decoded
        keys += decoded if isinstance(decoded, dict) else ()
        offset, line_count = end, line_count + data.count(b"\n", offset, end)
        yield
    return SplitDocument(data[: start.end()] + b"\n" * line_count + data[offset:], records, keys)


def _decode_chunk(
    data: bytes, offset: int, opening_bracket: bytes, closing_bracket: bytes
) -> tuple[list[Raw] | dict[str, Raw], int] | None:
    """Return the records from `offset` to a boundary, and the offset after it."""
    boundaries = _CANDIDATE_BOUNDARY.finditer(data, offset + _CHUNK_BYTES, offset + 2 * _CHUNK_BYTES)
    for boundary in islice(boundaries, _MAX_BOUNDARY_ATTEMPTS):
        # A candidate within a string or a nested value leaves invalid JSON.
        chunk = opening_bracket + data[offset : boundary.end() - 1] + closing_bracket
        if decoded := _try_decode(chunk, list[Raw] | dict[str, Raw]):
            return decoded, boundary.end()
    return None


def _try_decode(data: bytes, result_type: Any) -> Any:
    try:
        return msgspec.json.decode(data, type=result_type)
    except ValueError, RecursionError:
        return None
