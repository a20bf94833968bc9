"""Records which of the files that a memory names have existed, to notice when one is gone.

A path that never existed, such as an example, is not recorded and so is never reported.
"""

import logging
import os
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from moonkeep.common.errors import suppress_storage_error
from moonkeep.common.jobs import run_in_thread
from moonkeep.common.slices import SliceTimer
from moonkeep.core.changes import ChangeSet
from moonkeep.core.dreams.proposals import GENERATED_DIRECTORIES, extract_file_paths
from moonkeep.core.memory import Memory
from moonkeep.importers.discovery import find_checkout_root
from moonkeep.service.runtime.scheduler import Job
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.state.erasure_registry import ErasedMemories
from moonkeep.storage.change_log import Edits

logger = logging.getLogger(__name__)

# A save waits for a short search. The local dream completes it on another thread.
_MAX_ENTRIES_AT_SAVE, _MAX_ENTRIES_IN_DREAM = 500, 200_000


class FileSearch(NamedTuple):
    # The path of each file that was found, relative to its root, by the name that a memory uses for it.
    paths: dict[str, str]
    # False if a directory was unreadable, or there were too many entries.
    is_complete: bool


class FileReferences:
    def __init__(self, context: ServiceContext) -> None:
        self._context, self._db = context, context.db
        context.store.on_commit.add(self._on_commit)
        context.erasure_registry.register_store(self)

    def list_missing_files(self, memory: Memory, cwd: str) -> list[str]:
        """Return the files of `memory` that no checkout of its workspace has, nor that around `cwd`."""
        if not (paths := self._load_paths(memory)):
            return []
        checkout = find_checkout_root(Path(cwd), Path.home()) if Path(cwd).is_absolute() else None
        roots = [*self._get_roots(memory.workspace), *([str(checkout)] if checkout else [])]
        return [path for path in paths.values() if _is_missing(path, roots)]

    def scan_workspaces(self, memories: Sequence[Memory]) -> Job[list[tuple[Memory, list[str]]]]:
        """Record the files that `memories` name. Return each memory that names missing files, with those."""
        references: dict[str, list[tuple[Memory, list[str]]]] = defaultdict(list)
        timer = SliceTimer()
        for memory in memories:
            for workspace_id, items in self._group_references([memory]).items():
                references[workspace_id] += items
            yield from timer.yield_if_expired()
        results = []
        for workspace_id, items in references.items():
            roots, names = self._get_roots(workspace_id), {name for _, names in items for name in names}
            search = yield from run_in_thread(partial(_search_files, names, roots, _MAX_ENTRIES_IN_DREAM))
            for memory, memory_names in items:
                missing_names = [
                    name
                    for name, path in self._load_paths(memory).items()
                    if name not in search.paths
                    and (search.is_complete or name == path)
                    and _is_missing(path, roots)
                ]
                results += [(memory, missing_names)] if missing_names else []
                self._save_paths([(memory, memory_names)], search)
                yield from timer.yield_if_expired()
        return results

    def scrub_erased(self, erased: ErasedMemories) -> Job[None]:
        return self._db.execute_in_slices("DELETE FROM file_references WHERE memory_id = ?", zip(erased.ids))

    def _on_commit(self, change_set: ChangeSet, edits: Edits) -> None:
        saved = [
            after
            for before, after in edits.memories
            if after and (not before or before.content != after.content)
        ]
        with suppress_storage_error(logger, "record the files that a memory names"):
            for workspace_id, items in self._group_references(saved).items():
                names = {name for _, names in items for name in names}
                self._save_paths(
                    items, _search_files(names, self._get_roots(workspace_id), _MAX_ENTRIES_AT_SAVE)
                )

    def _group_references(self, memories: Iterable[Memory]) -> dict[str, list[tuple[Memory, list[str]]]]:
        references = defaultdict(list)
        for memory in memories:
            if memory.workspace in self._context.store.workspaces and (names := extract_file_paths(memory)):
                references[memory.workspace].append((memory, names))
        return references

    def _get_roots(self, workspace_id: str) -> Sequence[str]:
        workspace = self._context.store.workspaces.get(workspace_id)
        return workspace.paths if workspace else ()

    def _load_paths(self, memory: Memory) -> dict[str, str]:
        """Return the recorded path for each name that `memory` still uses."""
        query = "SELECT name, path FROM file_references WHERE memory_id = ? AND workspace = ?"
        paths = dict(self._db.execute(query, (memory.id, memory.workspace)))
        return {name: paths[name] for name in extract_file_paths(memory) if name in paths} if paths else {}

    def _save_paths(self, items: Iterable[tuple[Memory, list[str]]], search: FileSearch) -> None:
        rows = [
            (memory.id, name, memory.workspace, search.paths[name])
            for memory, names in items
            for name in names
            if name in search.paths and memory.id in self._context.store.memories
        ]
        self._db.execute_many("INSERT OR REPLACE INTO file_references VALUES (?, ?, ?, ?)", rows)


def _search_files(names: Collection[str], roots: Sequence[str], max_entries: int) -> FileSearch:
    """Find each of `names` under `roots`, as a whole path or, ignoring case, as the end of one."""
    paths = {name: name for name in names if any(os.path.isfile(f"{root}/{name}") for root in roots)}  # noqa: PTH113
    names_by_basename = defaultdict(list)
    for name in set(names) - paths.keys():
        names_by_basename[name.rpartition("/")[2].casefold()].append(name)
    queue, is_complete = deque((root, "") for root in roots), True
    while queue and len(paths) < len(names):
        root, prefix = queue.popleft()
        try:
            with os.scandir(f"{root}/{prefix}") as entries:
                for entry in entries:
                    if (max_entries := max_entries - 1) < 0:
                        return FileSearch(paths, is_complete=False)
                    if entry.is_dir(follow_symlinks=False) and entry.name not in GENERATED_DIRECTORIES:
                        queue.append((root, f"{prefix}{entry.name}/"))
                    for name in names_by_basename.get(entry.name.casefold(), ()):
                        if f"/{prefix}{entry.name}".casefold().endswith(f"/{name.casefold()}"):
                            paths.setdefault(name, os.fsencode(prefix + entry.name).decode(errors="replace"))
        except OSError:
            is_complete = False
    return FileSearch(paths, is_complete)


def _is_missing(path: str, roots: Sequence[str]) -> bool:
    """Return whether `path` is certainly absent. An unreadable or unmounted directory is no evidence."""
    is_missing = False
    for root in roots:
        try:
            Path(root, path).lstat()
        except FileNotFoundError, NotADirectoryError:
            with suppress(OSError):
                is_missing |= any(True for _ in Path(root).iterdir())
        except OSError:
            return False
        else:
            return False
    return is_missing
