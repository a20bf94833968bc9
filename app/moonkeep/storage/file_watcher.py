"""Debounced callbacks for changes to individual files."""

import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import override

from watchdog.events import (
    FileClosedEvent,
    FileCreatedEvent,
    FileDeletedEvent,
    FileModifiedEvent,
    FileMovedEvent,
    FileSystemEvent,
    FileSystemEventHandler,
)
from watchdog.observers import Observer

# Editors save in several steps, between which the file is missing or incomplete.
_DEBOUNCE_SECONDS = 0.2
# Linux reports close events. Using them avoids waking a thread for every write to the change log.
_SAVE_EVENT = FileClosedEvent if sys.platform == "linux" else FileModifiedEvent
_EVENTS: list[type[FileSystemEvent]] = [_SAVE_EVENT, FileCreatedEvent, FileMovedEvent, FileDeletedEvent]


class FileWatcher(FileSystemEventHandler):
    def __init__(
        self,
        callbacks: Mapping[Path, Callable[[], object]],
        schedule_callback: Callable[[float, Callable[[], object]], None],
    ) -> None:
        self._callbacks, self._schedule_callback = callbacks, schedule_callback
        self._paths_by_name: dict[str, Path] = {}
        self._watched_directories: set[Path] = set()
        self._pending_paths: set[Path] = set()
        self._observer = Observer()

    def start(self) -> None:
        for path in self._callbacks:
            self._watch_path(path)
        self._observer.start()

    def stop(self) -> None:
        self._observer.stop()

    @override
    def on_any_event(self, event: FileSystemEvent) -> None:
        for name in (event.src_path, event.dest_path):
            path = self._paths_by_name.get(Path(str(name)).name)
            if path and path not in self._pending_paths:
                self._pending_paths.add(path)
                self._schedule_callback(_DEBOUNCE_SECONDS, partial(self._on_debounce_timer, path))

    def _on_debounce_timer(self, path: Path) -> None:
        self._pending_paths.discard(path)
        self._watch_path(path)
        self._callbacks[path]()

    def _watch_path(self, path: Path) -> None:
        """Watch the directories of `path` and of its symlink target, since a save often replaces the file."""
        for file_path in (path, path.resolve()):
            self._paths_by_name[file_path.name] = path
            directory = file_path.parent.resolve()
            if directory not in self._watched_directories and directory.is_dir():
                self._watched_directories.add(directory)
                self._observer.schedule(self, str(directory), event_filter=_EVENTS)
