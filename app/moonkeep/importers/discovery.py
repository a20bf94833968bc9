"""Finds other tools' stores and notes on this computer, and infers the workspace of a notes file."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from moonkeep.api.methods.transfer import ImportFormat
from moonkeep.core.capabilities import CLAUDE_CODE, CODEX, DSH, KNOWN_AGENTS, AgentCapabilities
from moonkeep.core.loading_rules import LOADING_RULES
from moonkeep.core.memory import GLOBAL_WORKSPACE_ID
from moonkeep.importers.claude_projects import is_memory_directory, resolve_project_directory
from moonkeep.importers.instruction_files import find_scope_directory
from moonkeep.importers.meow import MEOW_DIRECTORY_NAME
from moonkeep.storage.git_repository import find_checkout, find_repository

_MEOW_NOTE_FILENAMES = {"project.md", "project.md.imported"}


class DiscoveredSource(NamedTuple):
    path: Path
    format: ImportFormat
    project_directory: Path | None = None


@dataclass(frozen=True)
class SourceDiscovery:
    home: Path
    environment: Mapping[str, str]

    def find_sources(self) -> list[DiscoveredSource]:
        """Check only the locations that those tools document or configure. No store is opened."""
        storage_directory = self.get_config_directory(DSH) / "storages"
        echo_paths = [
            storage_directory / "memory.json",
            *sorted(storage_directory.glob("memory.json.corrupt-*")),
        ]
        candidates = [
            *(DiscoveredSource(path, "echo") for path in echo_paths),
            *self._iter_meow_stores(storage_directory),
            *(DiscoveredSource(path, "notes") for path in self.list_personal_files()),
        ]
        sources = [candidate for candidate in candidates if os.path.isfile(candidate.path)]  # noqa: PTH113 - never raises
        for directory in sorted(self.get_config_directory(CLAUDE_CODE).glob("projects/*/memory")):
            if any(directory.glob("*.md")):
                project_directory = resolve_project_directory(directory.parent, self.home)
                sources.append(DiscoveredSource(directory, "notes", project_directory))
        if any(self._get_codex_memory_directory().glob("*.md")):
            sources.append(DiscoveredSource(self._get_codex_memory_directory(), "notes"))
        return sources

    def infer_notes_workspace(self, file: Path) -> str:
        """Return the project directory of the notes in `file`, or the global workspace id."""
        directory = file.parent
        if self.is_personal_file(file) or directory in (self.home, self._get_codex_memory_directory()):
            return GLOBAL_WORKSPACE_ID
        if is_memory_directory(directory):
            # If the project is unknown, its slug keeps the notes from becoming global.
            return str(resolve_project_directory(directory.parent, self.home) or directory.parent.name)
        if scope_directory := find_scope_directory(file):
            return GLOBAL_WORKSPACE_ID if scope_directory == self.home else str(scope_directory)
        if file.name.lower() in _MEOW_NOTE_FILENAMES:
            return str(directory.parent if directory.name == MEOW_DIRECTORY_NAME else directory)
        return str(directory) if find_repository(directory, self.home) else GLOBAL_WORKSPACE_ID

    def list_personal_files(self) -> list[Path]:
        """Return the existing instruction files that apply to all of the user's projects."""
        patterns = self._list_personal_patterns()
        return list(dict.fromkeys(path for root, glob in patterns for path in sorted(root.glob(glob))))

    def is_personal_file(self, path: Path) -> bool:
        patterns = self._list_personal_patterns()
        return any(
            path.is_relative_to(root) and path.relative_to(root).full_match(glob) for root, glob in patterns
        )

    def get_config_directory(self, agent: AgentCapabilities) -> Path:
        return self._expand_path(agent.resolve_home(self.environment))

    def list_personal_globs(self, agent_name: str) -> list[tuple[Path, str]]:
        """Return the agent's `personal_files`, each with the directory that it is relative to."""
        config_directory = self.get_config_directory(KNOWN_AGENTS[agent_name])
        return [
            (self.home if glob.startswith("~/") else config_directory, glob.removeprefix("~/"))
            for glob in LOADING_RULES[agent_name].personal_files
        ]

    def _list_personal_patterns(self) -> list[tuple[Path, str]]:
        patterns = [pattern for name in LOADING_RULES for pattern in self.list_personal_globs(name)]
        return [*patterns, (self.home / "Documents/Cline/Rules", "*.md")]

    def _get_codex_memory_directory(self) -> Path:
        return self.get_config_directory(CODEX) / "memories"

    def _iter_meow_stores(self, storage_directory: Path) -> Iterator[DiscoveredSource]:
        settings = _read_mapping(storage_directory.parent / "settings.yaml").get("meow-memory")
        settings = settings if isinstance(settings, dict) else {}
        # meow uses the first of these, but a home that it used before may list other workspaces.
        homes = [
            settings.get("homeDir"),
            self.environment.get("MEOW_MEMORY_HOME"),
            _read_mapping(storage_directory / "meow-memory-home.json").get("homeDir"),
            storage_directory / "meow-memory",
            self.home / MEOW_DIRECTORY_NAME,
        ]
        indexes = (
            _read_mapping(self._expand_path(str(home)) / "window-index.json") for home in homes if home
        )
        for directory in sorted({Path(str(directory)) for index in indexes for directory in index.values()}):
            yield DiscoveredSource(
                directory / str(settings.get("projectDir") or MEOW_DIRECTORY_NAME) / "memory.db",
                "meow",
                directory,
            )

    def _expand_path(self, raw_path: str) -> Path:
        return self.home / raw_path.removeprefix("~/")


def _read_mapping(path: Path) -> dict[str, Any]:
    """Read another tool's JSON or YAML file. Return an empty mapping if it is missing or invalid."""
    import yaml  # imported lazily, since most service processes never need it

    with suppress(OSError, ValueError, yaml.YAMLError):
        data = path.read_bytes()
        fields = json.loads(data) if path.suffix == ".json" else yaml.load(data, yaml.BaseLoader)
        if isinstance(fields, dict):
            return fields
    return {}


def find_checkout_root(directory: Path, home: Path) -> Path | None:
    """Return the top directory of the git checkout around `directory`. A worktree is its own checkout."""
    checkout = find_checkout(directory, home)
    return checkout.directory if checkout else None
