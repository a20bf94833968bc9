"""Decides whether an agent already has a memory's text, from the instruction files that it loads itself.

Texts are compared, not paths. That covers copies and links of a file, other checkouts and branches, the part
of a file beyond the agent's size limit, and memories that the user has edited.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from moonkeep.common.atomic_file import FileSignature
from moonkeep.core.capabilities import KNOWN_AGENTS
from moonkeep.core.loading_rules import LOADING_RULES
from moonkeep.core.memory import Memory, get_innermost_heading
from moonkeep.core.workspace import Workspace
from moonkeep.importers.claude_projects import get_project_slug
from moonkeep.importers.discovery import SourceDiscovery, find_checkout_root
from moonkeep.importers.includes import MAX_INCLUDE_DEPTH, list_includes, resolve_include
from moonkeep.importers.instruction_files import find_scope_directory
from moonkeep.importers.note_files import read_optional_signature
from moonkeep.importers.source import NOTES_SOURCE
from moonkeep.storage.git_repository import find_repository

# Text beyond these limits counts as not loaded, which bounds the delay of a prompt.
_MAX_FILE_BYTES, _MAX_FILE_COUNT = 262_144, 200
_MAX_MEMORY_INDEX_BYTES = 25_000
_MAX_CACHED_FILES = 256
_COMPARED_HEADING_CHARS = 16
# List markers and emphasis, which a memory does not keep exactly.
_MARKUP_PATTERN = re.compile(r"^(?:[\s#>*+•·●▪◦-]|\d+[.)、．）]|\[[ xX]\])+|\*\*")


class LoadedFile(NamedTuple):
    name: str
    # The file's content, or the start that the agent loads.
    text: str
    lines: frozenset[str]
    includes: tuple[str, ...]


class LoadedFiles:
    """The files of one agent in one directory. They are read on first use, so create one for each request."""

    def __init__(self, agent: str, cwd: str, workspace: Workspace, discovery: SourceDiscovery) -> None:
        self._agent, self._rules = agent, LOADING_RULES.get(agent)
        self._cwd, self._workspace, self._discovery = Path(cwd), workspace, discovery
        self._files_by_origin: dict[str, list[LoadedFile]] = {}

    def has_memory(self, memory: Memory) -> bool:
        if self._rules is None or not is_from_file(memory):
            return False
        if memory.origin not in self._files_by_origin:
            self._files_by_origin[memory.origin] = self._startup_files + self._load_nested_files(
                memory.origin
            )
        if not (files := self._files_by_origin[memory.origin]):
            return False
        lines, heading = (
            _normalize_lines(memory.content),
            get_innermost_heading(memory.title).rstrip("…")[-_COMPARED_HEADING_CHARS:],
        )
        # The same words under another heading are another note.
        return any(
            lines <= file.lines and (memory.origin.endswith(file.name) or heading in file.text)
            for file in files
        )

    @cached_property
    def _root(self) -> Path:
        return find_checkout_root(self._cwd, self._discovery.home) or self._cwd

    @cached_property
    def _config_directory(self) -> Path:
        return self._discovery.get_config_directory(KNOWN_AGENTS[self._agent])

    @cached_property
    def _startup_files(self) -> list[LoadedFile]:
        assert self._rules
        rules, config_directory = self._rules, self._config_directory
        files = self._load_files(self._find_files(self._discovery.list_personal_globs(self._agent)))
        if not self._cwd.is_absolute():
            return files
        files += self._load_files(self._find_project_files(self._cwd), rules.max_bytes)
        if rules.memory_index_lines:
            repository = find_repository(self._cwd, self._discovery.home)
            slug = get_project_slug(repository.root if repository else self._cwd)
            path = config_directory / "projects" / slug / "memory/MEMORY.md"
            files += filter(None, [_load_file(path, _MAX_MEMORY_INDEX_BYTES, rules.memory_index_lines)])
        return files

    def _load_nested_files(self, origin: str) -> list[LoadedFile]:
        """Return what the agent loads when it works in the subdirectory that has `origin`."""
        assert self._rules
        if not (self._rules.loads_subdirectories and Path(origin).is_absolute() and self._cwd.is_absolute()):
            return []
        directory = find_scope_directory(Path(origin)) or Path(origin).parent
        # The memory may have been imported in another checkout of the repository.
        checkouts = (self._root, *map(Path, self._workspace.paths))
        if checkout := next(filter(directory.is_relative_to, checkouts), None):
            directory = self._root / directory.relative_to(checkout)
        else:  # on another machine: take the longest end of the path that exists here
            parts = directory.parts
            candidates = (self._root.joinpath(*parts[start:]) for start in range(1, len(parts)))
            directory = next(filter(Path.is_dir, candidates), directory)
        if self._cwd not in directory.parents:
            return []
        return self._load_files(self._find_project_files(directory), self._rules.max_bytes)

    def _find_project_files(self, directory: Path) -> list[Path]:
        assert self._rules
        rules = self._rules
        directories = [
            path
            for path in (*reversed(directory.parents), directory)
            if rules.loads_above_repository or path.is_relative_to(self._root)
        ]

        def find_in_all(globs: tuple[str, ...]) -> list[Path]:
            return [
                path for parent in directories for path in self._find_files((parent, glob) for glob in globs)
            ]

        is_blocked = any(
            path.parent != self._config_directory for path in find_in_all(rules.fallback_blockers)
        )
        paths = find_in_all(rules.project_files + (() if is_blocked else rules.fallback_files))
        return paths + self._find_files((self._root, glob) for glob in rules.root_files)

    def _find_files(self, globs: Iterable[tuple[Path, str]]) -> list[Path]:
        paths = [path for directory, glob in globs for path in _expand_glob(str(directory), glob)]
        return paths[:1] if self._rules and self._rules.loads_first_match else paths

    def _load_files(self, paths: list[Path], max_total_bytes: int | None = None) -> list[LoadedFile]:
        assert self._rules
        including_files = self._rules.including_files
        files: list[LoadedFile] = []
        queue, seen_paths = [(path, 0) for path in paths], set(paths)
        for path, depth in queue:
            if len(files) == _MAX_FILE_COUNT:
                break
            if file := _load_file(path, _MAX_FILE_BYTES if max_total_bytes is None else max_total_bytes):
                files.append(file)
                if max_total_bytes is not None:
                    max_total_bytes = max(max_total_bytes - len(file.text.encode()), 0)
                if depth < MAX_INCLUDE_DEPTH - 1 and (
                    depth or "*" in including_files or path.name in including_files
                ):
                    includes = {resolve_include(name, path, self._discovery.home) for name in file.includes}
                    if self._rules.restricts_includes and not path.is_relative_to(self._config_directory):
                        includes = {
                            include for include in includes if include.is_relative_to(self._cwd.resolve())
                        }
                    queue += [(include, depth + 1) for include in sorted(includes - seen_paths)]
                    seen_paths |= includes
        return files


def is_from_file(memory: Memory) -> bool:
    """Return whether `memory` was imported from a file of notes, or shared into one."""
    return memory.source == NOTES_SOURCE or memory.origin.endswith(".md")


def _expand_glob(directory: str, glob: str) -> Iterator[Path]:
    # `os.path` is several times faster than pathlib, and most of these paths do not exist.
    prefix, wildcard, _ = glob.partition("*")
    path = os.path.normpath(f"{directory}/{prefix}")
    if wildcard and os.path.isdir(path):  # noqa: PTH112
        yield from sorted(Path(directory).glob(glob))
    elif not wildcard and os.path.isfile(path):  # noqa: PTH113
        yield Path(path)


def _load_file(path: Path, max_bytes: int, max_lines: int | None = None) -> LoadedFile | None:
    signature = read_optional_signature(path)
    return _read_file(path, signature, max_bytes, max_lines) if signature and signature.size else None


@lru_cache(_MAX_CACHED_FILES)
def _read_file(
    path: Path, signature: FileSignature, max_bytes: int, max_lines: int | None
) -> LoadedFile | None:
    """`signature` is only part of the cache key. Agents read UTF-8, so any other encoding matches nothing."""
    with suppress(OSError), path.open("rb") as file:
        text = "\n".join(file.read(max_bytes).decode("utf-8-sig", "ignore").splitlines()[:max_lines])
        return LoadedFile(path.name, text, _normalize_lines(text), tuple(list_includes(text)))
    return None


def _normalize_lines(text: str) -> frozenset[str]:
    return frozenset(" ".join(_MARKUP_PATTERN.sub("", line).split()) for line in text.splitlines()) - {""}
