"""The result type of every reader, and the helpers that readers share."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from moonkeep.api.methods.transfer import ImportFormat
from moonkeep.common.atomic_file import FileSignature
from moonkeep.common.errors import MoonkeepError, ValidationError
from moonkeep.common.i18n import tr
from moonkeep.common.text_decoding import decode_text
from moonkeep.core.memory import Memory
from moonkeep.core.records import UNSET_TIMESTAMP
from moonkeep.core.workspace import Workspace

MAX_FILE_BYTES = 200_000_000
# The `source` of a memory that came from a file of notes.
NOTES_SOURCE = "import:notes"


class SkippedRecord(NamedTuple):
    """A record or file that could not be read. Neither field quotes its content."""

    location: str
    reason: str
    # A file of notes that was therefore read only in part.
    file: Path | None = None


class DroppedText(NamedTuple):
    """Text that is no memory. If `text` is empty, it is the whole of `file`. `line` is 0 if unknown."""

    file: str
    line: int
    text: str
    reason: str


class Note(NamedTuple):
    memory: Memory
    # The numbers of the lines at which its blocks start.
    lines: range


type NoteRecord = Note | DroppedText | SkippedRecord


@dataclass(frozen=True, kw_only=True)
class NoteFile:
    path: Path
    text: str
    modified_at: datetime
    # A directory, or the global workspace id.
    workspace: str
    applies_to: tuple[str, ...] = ()
    # True if agents read the file as instructions, and if they do so in every conversation.
    is_instruction_file: bool = False
    is_always_on: bool = False


@dataclass
class NoteFiles:
    """The result of reading one file or directory."""

    files: list[NoteFile] = field(default_factory=list)
    omissions: list[SkippedRecord | DroppedText] = field(default_factory=list)
    # Every path whose change can change the result. `None` stands for a missing path.
    signatures: dict[str, FileSignature | None] = field(default_factory=dict)
    # The files that exist but could not be read. Their notes must not count as removed.
    unreadable_paths: list[Path] = field(default_factory=list)


class ConversationSwitches(NamedTuple):
    """Which memory features are enabled in one conversation."""

    conversation_id: str
    recall: bool
    writing: bool
    consolidation: bool


@dataclass
class ImportSource:
    """The contents of an imported file or directory.

    A record's `workspace` is `*`, a key of `workspaces` or a directory. Its id and timestamps may be unset.
    """

    format: ImportFormat
    # Parsed lazily, so that the caller decides when to yield to other requests.
    records: Iterable[Memory | SkippedRecord]
    estimated_count: int  # of records, for progress events
    workspaces: Mapping[str, Workspace] = field(default_factory=dict)
    erased_ids: Sequence[str] = ()
    switches: Sequence[ConversationSwitches] = ()
    digest: str = ""
    # Unlike `records`, these follow later changes to their files. They are also parsed lazily.
    notes: Iterable[NoteRecord] = ()
    note_files: NoteFiles | None = None
    warnings: Sequence[str] = ()


def parse_records[RawRecord](
    raw_records: Iterable[tuple[str, RawRecord]], parse: Callable[[RawRecord], Memory]
) -> Iterator[Memory | SkippedRecord]:
    """Parse each (location, record) pair. A record that `parse` rejects becomes a `SkippedRecord`."""
    for location, record in raw_records:
        try:
            yield parse(record)
        except (MoonkeepError, ValueError, OverflowError, RecursionError) as error:
            yield SkippedRecord(location, str(error))


def parse_epoch_milliseconds(milliseconds: float) -> datetime:
    return UNSET_TIMESTAMP + timedelta(milliseconds=milliseconds)


def check_size(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise ValidationError(
            tr(
                "{path} is over {limit} MB. Split it into smaller files.",
                path=path,
                limit=MAX_FILE_BYTES // 1_000_000,
            )
        )


def decode_source_text(path: Path, data: bytes) -> str:
    """Decode UTF-8 or UTF-16, which Windows editors and shells write."""
    return decode_text(data, path, encoding=json.detect_encoding(data))


def check_regular_file(path: Path) -> None:
    """A pipe could be read only once, and a device may never end."""
    if not path.is_file():
        raise ValidationError(
            tr("{path} is not a regular file. Save its content to a file, and import that.", path=path)
        )
