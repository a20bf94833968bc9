"""Detects the format of a file or directory, and calls the matching reader."""

import hashlib
import io
import json
import re
from collections.abc import Iterator
from copy import replace
from pathlib import Path

from moonkeep.common.errors import NotFoundError, StorageError, ValidationError
from moonkeep.common.i18n import tr
from moonkeep.common.request_priority import iter_between_requests
from moonkeep.importers.blocks import get_parser
from moonkeep.importers.claude_projects import is_memory_directory
from moonkeep.importers.codex_memory import is_codex_memory, read_codex_memory
from moonkeep.importers.discovery import SourceDiscovery
from moonkeep.importers.echo import is_echo, read_echo
from moonkeep.importers.includes import NOTE_SUFFIXES
from moonkeep.importers.mcp_memory import is_mcp_memory, read_mcp_memory
from moonkeep.importers.meow import MEOW_DIRECTORY_NAME, SQLITE_HEADER, read_meow
from moonkeep.importers.moonkeep_json import is_moonkeep_json, read_moonkeep_json
from moonkeep.importers.moonkeep_markdown import is_moonkeep_markdown, read_moonkeep_markdown
from moonkeep.importers.note_files import NoteFileReader
from moonkeep.importers.notes import read_notes
from moonkeep.importers.source import (
    ImportSource,
    NoteFiles,
    NoteRecord,
    SkippedRecord,
    check_regular_file,
    check_size,
    decode_source_text,
)

_STORE_RELATIVE_PATHS = ("memory.json", "memory.db", "storages/memory.json")
_MAX_EXPORT_LINES = 5_000_000
_JSON_START_PATTERN = re.compile(r'\s*(?:\[\s*)?\{\s*"')
_HEAD_BYTES = 65_536
_UTF16_BOMS = (b"\xff\xfe", b"\xfe\xff")


def read_source(path: Path, discovery: SourceDiscovery) -> ImportSource:
    """Read `path`. This does all the disk I/O and uses no shared state, so it may run on any thread."""
    try:
        if not path.is_dir():
            return _read_file(path, discovery)
        return _read_directory(path, discovery)
    except OSError as error:
        error_type = NotFoundError if isinstance(error, FileNotFoundError) else StorageError
        raise error_type(
            tr(
                "Cannot read {path}: {cause}. Check the path and its permissions.",
                path=path,
                cause=error.strerror,
            )
        ) from None


def read_notes_source(path: Path, discovery: SourceDiscovery) -> ImportSource:
    """Read only the notes at `path`. Unlike `read_source`, this accepts an empty file or directory."""
    get_parser()  # its first call is slow, and the notes are parsed on the service thread
    reader = NoteFileReader(path, discovery)
    return build_notes_source(reader.read_directory() if path.is_dir() else reader.read_file())


def build_notes_source(note_files: NoteFiles) -> ImportSource:
    digest = hashlib.sha256()
    for file in note_files.files:
        digest.update(f"{file.path}\0{file.applies_to}\0{file.text}\0".encode(errors="replace"))
    warnings = {
        tr(
            "The project of {directory} is unknown, so no agent would get these notes."
            " Name it with --workspace.",
            directory=file.path.parent,
        )
        for file in note_files.files
        if is_memory_directory(file.path.parent) and file.workspace == file.path.parent.parent.name
    }
    line_count = sum(file.text.count("\n") + 1 for file in note_files.files)
    return ImportSource(
        "notes",
        (),
        line_count,
        digest=digest.hexdigest(),
        notes=_iter_notes(note_files),
        note_files=note_files,
        warnings=sorted(warnings),
    )


def _read_file(path: Path, discovery: SourceDiscovery) -> ImportSource:
    check_size(path, path.stat().st_size)
    check_regular_file(path)
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if head.startswith(SQLITE_HEADER):
        return read_meow(path)
    head_text = head.decode("utf-16" if head.startswith(_UTF16_BOMS) else "utf-8-sig", "ignore")
    if len(head) < _HEAD_BYTES and not head_text.strip("\0 \t\r\n"):
        raise ValidationError(
            tr("{path} is empty. Choose a file that contains memories or notes.", path=path)
        )
    if is_mcp_memory(head_text):
        return replace(read_notes_source(path, discovery), format="mcp")
    is_json = bool(re.search(r"\.json(\.corrupt-.*)?$", path.name) or _JSON_START_PATTERN.match(head_text))
    is_text = not path.suffix or NOTE_SUFFIXES & {suffix.lower() for suffix in path.suffixes}
    if not (is_json or is_text):
        raise ValidationError(
            tr(
                "{path} has an unsupported format. Import echo's or Moonkeep's memory.json,"
                " meow's memory.db, the MCP memory server's file, or notes in .md or .txt.",
                path=path,
            )
        )
    if not (is_json or is_moonkeep_markdown(head_text)):
        return read_notes_source(path, discovery)
    data = path.read_bytes()
    source = _read_json(path, data) if is_json else _read_markdown_export(path, data)
    return replace(source, digest=hashlib.sha256(data).hexdigest())


def _read_markdown_export(path: Path, data: bytes) -> ImportSource:
    if data.count(b"\n") > _MAX_EXPORT_LINES:
        raise ValidationError(
            tr("{path} has over {limit:,} lines. Export it as JSON.", path=path, limit=_MAX_EXPORT_LINES)
        )
    try:  # line by line, since one call on the whole file would hold the GIL for too long
        stream = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data))
        lines = [line.removesuffix("\n") for line in iter_between_requests(stream)]
    except UnicodeError:
        decode_source_text(path, data)  # raises an error that names the line
        raise
    return read_moonkeep_markdown(lines)


def _read_json(path: Path, data: bytes) -> ImportSource:
    if data.startswith(_UTF16_BOMS):
        data = decode_source_text(path, data).encode(errors="replace")
    # UTF-8 is not decoded here, so that an invalid byte fails only its own record.
    data = data.removeprefix(b"\xef\xbb\xbf")
    head = data[:_HEAD_BYTES]
    if is_echo(head) and not is_moonkeep_json(head):
        return read_echo(path, data)
    if is_moonkeep_json(data):
        return read_moonkeep_json(path, data)
    raise ValidationError(
        tr(
            "{path} is neither echo's store nor Moonkeep's: it has no \"memories\" list."
            " Choose a memory.json.",
            path=path,
        )
    )


def _read_directory(directory: Path, discovery: SourceDiscovery) -> ImportSource:
    """In a repository, a file named like a store is read only if there is nothing else to import."""
    store_path = next((path for name in _STORE_RELATIVE_PATHS if (path := directory / name).is_file()), None)
    if store_path and not (directory / ".git").exists():
        return _read_file(store_path, discovery)
    source = read_notes_source(directory, discovery)
    if (meow_path := directory / MEOW_DIRECTORY_NAME / "memory.db").is_file():
        meow = _read_file(meow_path, discovery)
        return replace(
            meow, digest=meow.digest + source.digest, notes=source.notes, note_files=source.note_files
        )
    if source.note_files and (source.note_files.files or source.note_files.unreadable_paths):
        return source
    if store_path:
        return _read_file(store_path, discovery)
    raise ValidationError(
        tr(
            "{path} contains no memory store, instruction file or notes. Name a file or another directory.",
            path=directory,
        )
    )


def _iter_notes(note_files: NoteFiles) -> Iterator[NoteRecord]:
    filenames = {file.path.name for file in note_files.files}
    for file in note_files.files:
        if is_moonkeep_markdown(file.text):
            yield SkippedRecord(file.path.name, tr("a Moonkeep export; import this file separately"))
        elif is_mcp_memory(file.text):
            yield from read_mcp_memory(file)
        elif is_codex_memory(file):
            yield from read_codex_memory(file)
        else:
            yield from read_notes(file, filenames)
    yield from note_files.omissions
