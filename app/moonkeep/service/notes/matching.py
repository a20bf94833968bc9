"""Matches the notes now in some files with the links that earlier imports left. It writes nothing."""

import hashlib
import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import replace
from dataclasses import dataclass, field
from pathlib import Path

from moonkeep.api.methods.transfer import ImportReport
from moonkeep.common.errors import MoonkeepError
from moonkeep.common.slices import SliceTimer, filter_in_slices, map_in_slices, release_in_slices
from moonkeep.core.duplicates import is_duplicate
from moonkeep.core.memory import Memory
from moonkeep.core.secrets import lock_if_labelled
from moonkeep.core.workspace import REMOTE_PREFIX, Workspace
from moonkeep.importers.source import NOTES_SOURCE, DroppedText, ImportSource, Note, NoteFiles, SkippedRecord
from moonkeep.service.notes.adoption import Fragment, find_fragments, has_legacy_notes, pop_fragments
from moonkeep.service.notes.links import (
    FollowedSource,
    LinkRepository,
    NoteLink,
    compute_note_key,
    hash_words,
)
from moonkeep.service.notes.rewording import pair_rewordings
from moonkeep.service.runtime.scheduler import Job
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.transfer.import_report import count_destination, count_skipped_record, list_dropped_text
from moonkeep.service.transfer.workspace_mapper import WorkspaceMapper


@dataclass
class SourceReading:
    """The current content of a source. `followed` still describes the previous reading."""

    followed: FollowedSource
    content: ImportSource
    mapper: WorkspaceMapper

    @property
    def note_files(self) -> NoteFiles:
        return self.content.note_files or NoteFiles()


@dataclass
class Match:
    # `note.workspace` is the id of the destination.
    note: Memory
    key: str
    reading: SourceReading
    # The note's workspace before mapping.
    workspace_key: str
    files: set[str]
    lines: range
    link: NoteLink
    # True if no earlier import saw the note, in this wording or another.
    is_new: bool = False
    fragments: list[Fragment] = field(default_factory=list)
    # The qualified paths of the files that had the note before this reading; `None` if it had no link.
    previous_files: frozenset[str] | None = None


class NoteMatcher:
    def __init__(self, context: ServiceContext, repository: LinkRepository, report: ImportReport) -> None:
        self._context, self._repository, self._report = context, repository, report
        self.matches: list[Match] = []
        # The links whose note is in none of the files that were read.
        self.unmatched_links: list[NoteLink] = []
        # The memories of release 0.1 whose text is now dropped, or is only the title of other notes.
        self.unmatched_fragments: list[Fragment] = []
        self.workspaces: dict[str, Workspace] = {}
        self._linked_ids: set[str] = set()
        self._matches_by_key: dict[tuple[str, str], Match] = {}

    def match_notes(
        self, readings: Sequence[SourceReading], on_progress: Callable[[int], object]
    ) -> Job[None]:
        for reading in readings:
            yield from self._collect_notes(reading, on_progress)
            for workspace_id in reading.followed.workspaces:
                with suppress(MoonkeepError):  # the workspace was deleted
                    workspace = self._context.workspaces.resolve_workspace(workspace_id)
                    self.workspaces.setdefault(workspace.id, workspace)
        replaced_files = self._list_replaced_files(readings)
        for workspace in self.workspaces.values():
            yield from self._match_links(workspace, replaced_files)
        if any(match.is_new for match in self.matches) and (yield from has_legacy_notes(self._context)):
            for reading in readings:
                yield from self._match_fragments(reading)

    def release_matches(self) -> Job[None]:
        self._matches_by_key.clear()
        return release_in_slices(self.matches)

    def _collect_notes(self, reading: SourceReading, on_progress: Callable[[int], object]) -> Job[None]:
        previous: Memory | None = None
        timer = SliceTimer()
        for record in reading.content.notes:
            if isinstance(record, SkippedRecord):
                count_skipped_record(self._report, record)
                if record.file:
                    reading.note_files.unreadable_paths.append(record.file)
            elif isinstance(record, DroppedText):
                list_dropped_text(self._report, record)
            else:
                self._add_note(reading, record._replace(memory=lock_if_labelled(previous, record.memory)))
                previous = record.memory
            on_progress(self._report["total"])
            yield from timer.yield_if_expired()

    def _add_note(self, reading: SourceReading, note: Note) -> None:
        workspace_key = note.memory.workspace
        try:
            workspace = reading.mapper.map_workspace(workspace_key)
        except MoonkeepError as error:
            count_skipped_record(self._report, SkippedRecord(note.memory.origin, str(error)))
            return
        self.workspaces.setdefault(workspace.id, workspace)
        self._report["total"] += 1
        count_destination(self._report, reading.mapper, workspace_key)
        key, file = compute_note_key(note.memory), reading.followed.qualify_path(note.memory.origin)
        if match := self._matches_by_key.get((workspace.id, key)):
            match.files.add(file)
            self._report["duplicates"] += 1
            return
        memory, link = (
            replace(note.memory, workspace=workspace.id),
            NoteLink(workspace=workspace.id, key=key, memory_id=""),
        )
        match = Match(memory, key, reading, workspace_key, {file}, note.lines, link)
        self._matches_by_key[workspace.id, key] = match
        self.matches.append(match)

    def _list_replaced_files(self, readings: Sequence[SourceReading]) -> set[str]:
        """Return the qualified paths whose notes are now exactly those that were read."""
        keys = {reading.followed.key for reading in readings}
        other_sources = (source for source in self._repository.sources.values() if source.key not in keys)
        other_files = {source.qualify_path(file) for source in other_sources for file in source.files}
        replaced_files = set()
        for reading in readings:
            current = {str(file.path) for file in reading.note_files.files}
            for file in current | set(reading.followed.files):
                qualified = reading.followed.qualify_path(file)
                is_unreadable = any(map(Path(file).is_relative_to, reading.note_files.unreadable_paths))
                if not is_unreadable and (
                    file in current or qualified not in other_files or not Path(file).exists()
                ):
                    replaced_files.add(qualified)
        return replaced_files

    def _match_links(self, workspace: Workspace, replaced_files: set[str]) -> Job[None]:
        unmatched_links, previous_files = [], {}
        timer = SliceTimer()
        for link in self._repository.iter_links(workspace.get_aliases()):
            yield from timer.yield_if_expired()
            self._linked_ids.add(link.memory_id)
            previous_files[link.memory_id] = frozenset(link.files)
            was_affected = not link.files.isdisjoint(replaced_files)
            link.files -= replaced_files
            match = self._matches_by_key.get((workspace.id, link.key))
            if match and not match.link.memory_id:
                match.link, match.previous_files = link, previous_files[link.memory_id]
            elif was_affected:
                unmatched_links.append(link)
        new_matches = yield from filter_in_slices(
            lambda match: match.link.workspace == workspace.id and not match.link.memory_id, self.matches
        )
        removed_links = [link for link in unmatched_links if not link.files and link.checksums]
        new_word_hashes = yield from map_in_slices(
            lambda match: hash_words(match.note.content), new_matches if removed_links else []
        )
        pairs = yield from pair_rewordings([link.word_hashes for link in removed_links], new_word_hashes)
        for index, match in enumerate(new_matches):
            if index in pairs:
                match.link = removed_links[pairs[index]]
                match.previous_files = previous_files[match.link.memory_id]
            else:
                self._link_new_note(match)
            yield from timer.yield_if_expired()
        reworded_ids = {removed_links[index].memory_id for index in pairs.values()}
        self.unmatched_links += [link for link in unmatched_links if link.memory_id not in reworded_ids]

    def _link_new_note(self, match: Match) -> None:
        """Link the note to a memory with the same text, or else to an id that derives from the text.

        With such an id, two machines that import one file get the same memories.
        """
        note, link = match.note, match.link
        workspace, memories = self.workspaces[link.workspace], self._context.store.memories
        # A workspace has another id on each machine, but the same remote.
        identity = min(workspace.get_fingerprints(REMOTE_PREFIX), default=workspace.id)
        seeds = (f"{identity}:{match.key}:{attempt}" for attempt in itertools.count())
        derived_ids = (hashlib.sha256(seed.encode()).hexdigest()[:20] for seed in seeds)
        link.memory_id = next(
            memory_id
            for memory_id in derived_ids
            if memory_id not in self._linked_ids
            # Another project may have had this remote, as a clone of the same template.
            and (memory_id not in memories or memories[memory_id].workspace in workspace.get_visible_ids())
        )
        link.record_note(note)
        duplicates = (
            stored
            for stored in self._context.memory_index.find_by_content(note.content)
            if stored.id not in self._linked_ids
            and (stored.origin or stored.source != NOTES_SOURCE)
            and stored.state == "active"
            and is_duplicate(stored, note)
        )
        stored = self._context.store.memories.get(link.memory_id) or next(duplicates, None)
        if stored:
            link.memory_id = stored.id
            link.checksums = link.checksums if stored.source == NOTES_SOURCE else {}
        match.is_new = stored is None
        self._linked_ids.add(link.memory_id)

    def _match_fragments(self, reading: SourceReading) -> Job[None]:
        matches_by_file: dict[str, list[Match]] = {}
        for match in self.matches:
            matches_by_file.setdefault(match.note.origin, []).append(match)
        claimed_ids = set(self._linked_ids)
        for file in reading.note_files.files:
            matches = matches_by_file.get(str(file.path), [])
            workspace = self.workspaces[matches[0].note.workspace] if matches else None
            if workspace is None:
                workspace = self._context.workspaces.resolve_directory(file.workspace)
            fragments = []
            for fragment in (yield from find_fragments(self._context, file, workspace)):
                if fragment.memory_id not in claimed_ids:
                    claimed_ids.add(fragment.memory_id)
                    fragments.append(fragment)
            for match in matches:
                selected = pop_fragments(fragments, match.lines)
                match.fragments = selected if match.is_new else []
            self.unmatched_fragments += fragments
