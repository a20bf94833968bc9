"""Finds the memories that release 0.1 imported from a file, so that its notes replace them."""

import hashlib
from bisect import bisect_left
from typing import NamedTuple

import msgspec

from moonkeep.common.slices import SliceTimer, filter_in_slices
from moonkeep.core.duplicates import normalize_text
from moonkeep.core.memory import Memory
from moonkeep.core.workspace import Workspace
from moonkeep.importers.legacy_notes import LegacyNote, iter_legacy_notes
from moonkeep.importers.source import NOTES_SOURCE, NoteFile
from moonkeep.service.runtime.scheduler import Job
from moonkeep.service.state.context import ServiceContext


class Fragment(NamedTuple):
    """One note as release 0.1 split it, and the id of the memory that it became. That may be erased."""

    note: LegacyNote
    memory_id: str


def has_legacy_notes(context: ServiceContext) -> Job[bool]:
    store = context.store
    return bool(
        store.erased_ids or (yield from filter_in_slices(_is_legacy_note, [*store.memories.values()]))
    )


def find_fragments(context: ServiceContext, file: NoteFile, workspace: Workspace) -> Job[list[Fragment]]:
    """Return the fragments of `file` that are stored or erased, in the order of their lines."""
    fragments, timer = [], SliceTimer()
    for note in iter_legacy_notes(file.text):
        if memory_id := _find_id(context, note, workspace):
            fragments.append(Fragment(note, memory_id))
        yield from timer.yield_if_expired()
    return fragments


def pop_fragments(fragments: list[Fragment], lines: range) -> list[Fragment]:
    """Remove and return the `fragments` that start in `lines`."""
    start, stop = (
        bisect_left(fragments, line, key=lambda item: item.note.line) for line in (lines.start, lines.stop)
    )
    selected, fragments[start:stop] = fragments[start:stop], []
    return selected


def _find_id(context: ServiceContext, note: LegacyNote, workspace: Workspace) -> str | None:
    aliases = workspace.get_aliases()
    for alias in aliases:
        identity = (alias, (), note.title, normalize_text(note.content))
        memory_id = hashlib.sha256(msgspec.json.encode(identity)).hexdigest()[:20]
        stored = context.store.memories.get(memory_id)
        if memory_id in context.store.erased_ids or (stored and _is_legacy_note(stored)):
            return memory_id
    # The id depends on the headings, which may have been renamed since.
    same_text = context.memory_index.find_by_content(note.content)
    return next(
        (memory.id for memory in same_text if _is_legacy_note(memory) and memory.workspace in aliases), None
    )


def _is_legacy_note(memory: Memory) -> bool:
    return memory.source == NOTES_SOURCE and not memory.origin and not memory.superseded_by
