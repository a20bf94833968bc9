"""Imports notes, and imports them again whenever their files change."""

import logging
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from copy import replace
from functools import partial
from pathlib import Path
from typing import Any

from moonkeep.api.methods.transfer import (
    FollowedSourceList,
    ImportReport,
    ImportRequest,
    ListFollowedSources,
    UnfollowSource,
)
from moonkeep.common.errors import MoonkeepError, NotFoundError, suppress_storage_error
from moonkeep.common.i18n import tr
from moonkeep.common.jobs import JobQueue, run_in_thread
from moonkeep.core.workspace import Workspace
from moonkeep.importers.discovery import SourceDiscovery, find_checkout_root
from moonkeep.importers.formats import build_notes_source, read_notes_source
from moonkeep.importers.note_files import read_optional_signature
from moonkeep.importers.source import ImportSource, NoteFiles
from moonkeep.service.inbox.submissions import Inbox
from moonkeep.service.notes.links import FollowedSource, LinkRepository
from moonkeep.service.notes.matching import NoteMatcher, SourceReading
from moonkeep.service.notes.reconciler import NoteReconciler
from moonkeep.service.runtime.error_log import log_exception
from moonkeep.service.runtime.jobs import create_timer
from moonkeep.service.runtime.rpc_method import register_rpc_method
from moonkeep.service.runtime.scheduler import Job
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.transfer.files import parse_absolute_path
from moonkeep.service.transfer.import_report import create_report
from moonkeep.service.transfer.workspace_mapper import WorkspaceMapper

logger = logging.getLogger(__name__)

# Polling, because a branch switch replaces the directories that a watcher would observe.
_POLL_INTERVAL_SECONDS = 2
# Editors and git write in several steps, between which a file is missing or incomplete.
_DEBOUNCE_SECONDS = 0.3
_MAX_PROMPT_DELAY_SECONDS = 0.04
_RETRY_DELAY_SECONDS = 60


class Follower:
    def __init__(self, context: ServiceContext, inbox: Inbox) -> None:
        self._context = context
        self.repository = LinkRepository(context.db)
        self._create_reconciler = partial(NoteReconciler, context, self.repository, inbox)
        self.discovery = SourceDiscovery(Path.home(), os.environ)
        # One job at a time reads or writes the links.
        self._jobs = JobQueue()
        self._is_polling, self._retry_time = False, 0.0
        self._start_polling()

    @register_rpc_method(ListFollowedSources)
    def list_sources(self, request: ListFollowedSources) -> FollowedSourceList:
        sources = sorted(self.repository.sources.values(), key=lambda source: source.path)
        return {
            "items": [
                {"path": item.path, "files": item.files} for item in sources if not self._is_undone(item)
            ]
        }

    @register_rpc_method(UnfollowSource)
    def unfollow_source(self, request: UnfollowSource) -> Job[None]:
        return self.run_exclusively(self._delete_sources(parse_absolute_path(request.path)))

    def import_notes(
        self,
        request: ImportRequest,
        content: ImportSource,
        report: ImportReport,
        on_progress: Callable[[int], object],
        *,
        mapper: WorkspaceMapper,
        should_commit: bool,
    ) -> Job[None]:
        def reconcile_notes() -> Job[None]:
            reading = self.create_reading(Path(request.path), content, mapper)
            matcher = NoteMatcher(self._context, self.repository, report)
            yield from matcher.match_notes([reading], on_progress)
            excluded_keys = None if request.exclude is None else frozenset(request.exclude)
            reconciler = self._create_reconciler(
                report, should_commit=should_commit, excluded_keys=excluded_keys
            )
            yield from reconciler.apply_matches(matcher)
            if should_commit and request.follow:
                self.save_reading(reading, matcher)
            elif should_commit:
                self.repository.delete_source(reading.followed)
            yield from matcher.release_matches()

        return self.run_exclusively(reconcile_notes())

    def catch_up(self, workspace: Workspace) -> None:
        """Apply changes to the files of `workspace` before a prompt. Long work continues afterwards."""
        if self._jobs.is_busy or not self.repository.sources:
            return
        self._relocate_sources(workspace)
        visible_ids = workspace.get_visible_ids()
        sources = [
            source for source in self.repository.sources.values() if visible_ids & {*source.workspaces}
        ]
        if not (changed_keys := _list_changed_keys(sources)):
            return
        job, deadline = self.sync_sources(changed_keys), time.monotonic() + _MAX_PROMPT_DELAY_SECONDS
        for future in job:
            wait([future] if future else [], max(deadline - time.monotonic(), 0))
            if time.monotonic() >= deadline:
                self._context.spawn_job(_resume_job(job, future))
                return

    def sync_sources(self, keys: Sequence[str]) -> Job[None]:
        """Read the sources `keys` together, so that a note that moves between them keeps its memory."""
        if time.monotonic() < self._retry_time:
            return
        try:
            yield from self.run_exclusively(self._sync_sources(keys))
        except Exception as error:  # must fail neither a prompt nor the polling
            self._retry_time = time.monotonic() + _RETRY_DELAY_SECONDS
            log_exception(logger, "Following changed files", error)

    def run_exclusively[Result](self, job: Job[Result]) -> Job[Result]:
        """Run `job` once no other job is reading or writing the links."""
        return self._jobs.run_exclusively(job)

    def create_reading(self, path: Path, content: ImportSource, mapper: WorkspaceMapper) -> SourceReading:
        target, remap = mapper.get_overrides()
        followed = FollowedSource(path=str(path), target=target, remap=remap)
        files = content.note_files.files if content.note_files else []
        root = find_checkout_root(path, self.discovery.home)
        # Personal files and agents' memory directories are no project's, even in a repository of dotfiles.
        if root and (not files or any(Path(file.workspace).is_relative_to(root) for file in files)):
            followed.repository = self._context.workspaces.resolve_directory(str(root)).id
            followed.checkout = str(root)
        if previous := self.repository.sources.get(followed.key):
            followed.files, followed.workspaces = previous.files, previous.workspaces
        return SourceReading(followed, content, mapper)

    def save_reading(self, reading: SourceReading, matcher: NoteMatcher) -> None:
        followed, note_files = reading.followed, reading.note_files
        unread_files = (
            file
            for file in followed.files
            if any(map(Path(file).is_relative_to, note_files.unreadable_paths))
        )
        workspace_ids = {match.note.workspace for match in matcher.matches if match.reading is reading}
        self.repository.save_source(
            replace(
                followed,
                files=sorted({*unread_files, *(str(file.path) for file in note_files.files)}),
                workspaces=sorted({*followed.workspaces, *workspace_ids}),
                signatures=note_files.signatures,
                digest=reading.content.digest,
            )
        )
        self._start_polling()

    def _relocate_sources(self, workspace: Workspace) -> None:
        """Follow the files of a moved or deleted checkout of `workspace` in one that exists."""
        aliases = workspace.get_aliases()
        for source in list(self.repository.sources.values()):
            if source.repository not in aliases or Path(source.checkout).exists():
                continue
            if checkout := next((path for path in workspace.paths if Path(path, ".git").exists()), None):
                path = str(checkout / Path(source.path).relative_to(source.checkout))
                moved = replace(source, path=path, checkout=checkout, digest="", signatures={checkout: None})
                if existing := self.repository.sources.get(moved.key):
                    moved.files = [*moved.files, *existing.files]
                with suppress_storage_error(logger, "follow a moved repository"):
                    self.repository.save_source(moved)
                    self.repository.delete_source(source)

    def _delete_sources(self, path: Path) -> Job[None]:
        sources = [source for source in self.repository.sources.values() if Path(source.path) == path]
        if not sources:
            raise NotFoundError(
                tr("{path} is not followed. Run `moonkeep import` to list the followed paths.", path=path)
            )
        for source in sources:
            self.repository.delete_source(source)
            yield None

    def _sync_sources(self, keys: Sequence[str]) -> Job[None]:
        readings = []
        for source in filter(None, map(self.repository.sources.get, keys)):
            if reading := (yield from self._read_source(source)):
                readings.append(reading)
        if not readings:
            return
        report = create_report(Path(readings[0].followed.path), readings[0].content)
        matcher = NoteMatcher(self._context, self.repository, report)
        yield from self._context.memory_index.build_content_index()
        yield from matcher.match_notes(readings, lambda _: None)
        yield from self._create_reconciler(report, is_automatic=True).apply_matches(matcher)
        for reading in readings:
            self.save_reading(reading, matcher)
        yield from matcher.release_matches()

    def _read_source(self, source: FollowedSource) -> Job[SourceReading | None]:
        """Return `None` if the text is unchanged, or if the memories must stay as they are."""
        path = Path(source.path)
        signatures = {name: read_optional_signature(Path(name)) for name in source.signatures}
        content = None
        try:
            mapper = WorkspaceMapper(self._context, {}, source.target, source.remap)
            content = yield from run_in_thread(lambda: read_notes_source(path, self.discovery))
        except FileNotFoundError:
            # In a repository, a deleted file is a change like any other. Elsewhere it may be a download.
            content = build_notes_source(NoteFiles(signatures=signatures)) if source.repository else None
        except (MoonkeepError, OSError) as error:
            logger.warning("Cannot read the followed path %s: %s", path, type(error).__name__)
        if content is None or (source.repository and not self._is_same_repository(source)):
            self.repository.save_source(replace(source, signatures=signatures))
        elif content.note_files and content.digest == source.digest:
            self.repository.save_source(replace(source, signatures=content.note_files.signatures))
        elif self._is_undone(source):
            self.repository.delete_source(source)
        else:
            return SourceReading(source, content, mapper)
        return None

    def _is_undone(self, source: FollowedSource) -> bool:
        """Return whether the source had memories, and every one of them was removed by an undo."""
        files, store = set(map(source.qualify_path, source.files)), self._context.store
        has_links = False
        for link in self.repository.iter_links(source.workspaces):
            if link.files & files and link.checksums and not link.is_excluded:
                memory = store.memories.get(link.memory_id)
                if (memory and memory.origin) or link.memory_id in store.erased_ids:
                    return False
                has_links = True
        return has_links

    def _is_same_repository(self, source: FollowedSource) -> bool:
        """Return false if the repository was moved away or unmounted, or another one took its path."""
        root = find_checkout_root(Path(source.path), self.discovery.home)
        return (
            bool(root)
            and source.repository in self._context.workspaces.resolve_directory(str(root)).get_aliases()
        )

    def _start_polling(self) -> None:
        if self._context.is_resident and self.repository.sources and not self._is_polling:
            self._is_polling = True
            self._context.spawn_job(self._poll_files())

    def _poll_files(self) -> Job[None]:
        try:
            while sources := list(self.repository.sources.values()):
                if (yield from run_in_thread(partial(_list_changed_keys, sources))):
                    yield create_timer(self._context.scheduler, _DEBOUNCE_SECONDS)
                    yield from self.sync_sources(_list_changed_keys(list(self.repository.sources.values())))
                yield create_timer(self._context.scheduler, _POLL_INTERVAL_SECONDS)
        finally:
            self._is_polling = False


def _list_changed_keys(sources: Sequence[FollowedSource]) -> list[str]:
    return [
        source.key
        for source in sources
        if any(
            read_optional_signature(Path(path)) != signature for path, signature in source.signatures.items()
        )
    ]


def _resume_job(job: Job[None], awaited_future: Future[Any] | None) -> Job[None]:
    yield awaited_future
    yield from job
