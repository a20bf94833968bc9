"""Removing erased memories from copies of memory.json, which may be invalid JSON."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from moonkeep.common.atomic_file import write_file_atomically
from moonkeep.common.paths import Paths
from moonkeep.common.request_priority import iter_between_requests
from moonkeep.storage.backups import BackupDirectory
from moonkeep.storage.files import list_corrupt_copies
from moonkeep.storage.migrations import get_backup_path

_WHOLE_RECORD = re.compile(rb'\{"id":"([^"\0]*)","content":(?:(?!\{"id":)[^\0])*"updated_at":[^\0]*\},?\r?')
_FRAGMENT_BYTES = 12
_MIN_TEXT_BYTES = 3


def scrub_copies(paths: Paths, replacements: Mapping[bytes, bytes | None], texts: Collection[str]) -> None:
    """Apply `_scrub_copy` to the backups and corrupt copies, and delete the files that cannot be edited."""
    for backup in BackupDirectory(paths.backups).list_backups():
        _scrub_copy(backup.path, replacements)
    for copy_path in list_corrupt_copies(paths.memory_file):
        _scrub_copy(copy_path, replacements, texts)
    # Copies of state.db hold no memory that memory.json lacks. A kill may leave the temporary files.
    for path in (
        *list_corrupt_copies(paths.state_db),
        get_backup_path(paths.state_db),
        *paths.backups.glob(".*.tmp"),
        *paths.data.glob(f".{paths.memory_file.name}.corrupt-*.tmp"),
        *paths.data.glob(f".{paths.state_db.name}.*.tmp"),
    ):
        path.unlink(missing_ok=True)


def _scrub_copy(path: Path, replacements: Mapping[bytes, bytes | None], texts: Iterable[str] = ()) -> None:
    """Replace the lines of the records whose IDs are the keys of `replacements`. `None` deletes the line.

    In corrupt or reformatted lines, mask fragments of `texts`.
    """
    lines: list[bytes] = []
    is_changed = False
    # Line by line, since one call on the whole file would hold the GIL for too long.
    with path.open("rb") as file:
        fragments = _compute_fragments(texts, json.detect_encoding(file.peek(4)))
        for line in iter_between_requests(file):
            if line.startswith(b"]") and lines and lines[-1].endswith(b",\n"):
                lines[-1] = lines[-1][:-2] + b"\n"
            scrubbed = _scrub_line(line, replacements, fragments)
            is_changed |= scrubbed != line
            lines += [scrubbed] if scrubbed else []
    if is_changed:
        write_file_atomically(path, lines)


def _scrub_line(line: bytes, replacements: Mapping[bytes, bytes | None], fragments: set[bytes]) -> bytes:
    record_id = line[7 : line.find(b'"', 7)] if line.startswith(b'{"id":"') else b""
    if not (record_id in replacements or fragments):
        return line
    if not _WHOLE_RECORD.fullmatch(line.removesuffix(b"\n")):
        return _mask_fragments(line, fragments)
    if record_id not in replacements:
        return line
    replacement = replacements[record_id]
    return replacement + line[line.rindex(b"}") + 1 :] if replacement else b""


def _compute_fragments(texts: Iterable[str], encoding: str) -> set[bytes]:
    """Return every short byte substring of `texts`, so that truncated texts are found too."""
    codec = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}.get(encoding, encoding)
    encoded_texts = {
        json.dumps(text, ensure_ascii=escaped)[1:-1].encode(codec)
        for text in texts
        for escaped in (False, True)
    }
    return {
        encoded_text[start : start + _FRAGMENT_BYTES]
        for encoded_text in encoded_texts
        if len(encoded_text) >= _MIN_TEXT_BYTES
        for start in range(max(1, len(encoded_text) - _FRAGMENT_BYTES + 1))
    }


def _mask_fragments(line: bytes, fragments: set[bytes]) -> bytes:
    masked = bytearray(line)
    for length in {len(fragment) for fragment in fragments}:
        for start in range(len(line) - length + 1):
            if line[start : start + length] in fragments:
                masked[start : start + length] = b"*" * length
    return bytes(masked)
