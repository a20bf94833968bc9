"""Finds the project directory that one of Claude Code's `projects/<slug>` directories belongs to."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from moonkeep.storage.git_repository import find_repository

_MAX_TRANSCRIPTS, _TRANSCRIPT_HEAD_BYTES = 50, 262_144
_CWD_PATTERN = re.compile(rb'"cwd":\s*("(?:[^"\\]|\\.){1,4096}")')


def get_project_slug(directory: Path | str) -> str:
    """Return the path with a hyphen for each character that is not an ASCII letter or digit."""
    return re.sub(r"[^A-Za-z0-9]", "-", str(directory))


def is_memory_directory(directory: Path) -> bool:
    return (
        directory.match("projects/*/memory") and re.match(r"([A-Za-z]-)?-", directory.parent.name) is not None
    )


def resolve_project_directory(slug_directory: Path, home: Path) -> Path | None:
    """Return `None` unless the transcripts, the slug or an enclosing repository identify one project."""
    slug = slug_directory.name
    prefixes = list(_iter_prefix_directories(slug, Path(f"{slug[0]}:/" if slug[0].isalpha() else "/")))
    transcript_directories = list(_iter_transcript_directories(slug_directory))
    for candidates in (
        [directory for directory in transcript_directories if get_project_slug(directory) == slug],
        [directory for directory in prefixes if get_project_slug(directory) == slug],
        transcript_directories,
    ):
        if candidates:
            roots = {_find_project_root(directory, home) for directory in candidates}
            return roots.pop() if len(roots) == 1 else None
    # A deleted subdirectory or worktree. The slug of `app/v2` is not evidence, since `app-v2` has it too.
    roots = {
        repository.root
        for directory in prefixes
        if (repository := find_repository(directory, home))
        and (directory != repository.root or re.match("--[A-Za-z]", slug[len(str(directory)) :]))
    }
    return roots.pop() if len(roots) == 1 else None


def _find_project_root(directory: Path, home: Path) -> Path:
    repository = find_repository(directory, home)
    return repository.root if repository else directory


def _iter_transcript_directories(slug_directory: Path) -> Iterator[Path]:
    for transcript in islice(slug_directory.glob("*.jsonl"), _MAX_TRANSCRIPTS):
        with suppress(OSError, ValueError), transcript.open("rb") as file:
            if match := _CWD_PATTERN.search(file.read(_TRANSCRIPT_HEAD_BYTES)):
                yield Path(json.loads(match[1]))


def _iter_prefix_directories(slug: str, directory: Path) -> Iterator[Path]:
    """Yield the directories under `directory` whose slug is `slug`, or that of one of its parents."""
    with suppress(OSError):
        for child in directory.iterdir():
            if f"{slug}-".startswith(f"{get_project_slug(child)}-") and child.is_dir():
                yield child
                yield from _iter_prefix_directories(slug, child)
