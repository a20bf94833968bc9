"""Recognizes agents' instruction files by their paths, and lists those in a directory."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from moonkeep.common.i18n import tr
from moonkeep.core.dreams.proposals import GENERATED_DIRECTORIES
from moonkeep.importers.includes import NOTE_SUFFIXES
from moonkeep.importers.source import DroppedText, SkippedRecord

# Matches the end of a path. The part before the match is the directory that the file governs.
_INSTRUCTION_PATH_PATTERN = re.compile(
    r"""/(?:(?P<rule_file>\.(?:claude|cursor|qwen)/rules/.+\.mdc?|\.github/instructions/.+\.instructions\.md
            |\.clinerules/(?!workflows/|hooks/|skills/).+\.(?:md|txt)|\.cursorrules|\.clinerules)
        |\.github/copilot-instructions\.md
        |(?:\.claude/|\.qwen/)?(?:claude|agents|gemini|qwen)(?:\.local|\.override)?\.md)$""",
    re.VERBOSE | re.IGNORECASE,
)
_CONFIGURATION_DIRECTORIES = {".claude", ".cursor", ".qwen", ".github", ".clinerules"}
_THIRD_PARTY_DIRECTORIES = GENERATED_DIRECTORIES | {"vendor", "third_party", "site-packages"}
# Text files that a program reads, and the intermediate files of Codex's memory directory.
_NON_NOTE_NAME_PATTERN = re.compile(
    r"(?:.*requirements.*|constraints.*|cmakelists|robots)\.txt|(?:licen[cs]e|raw_memories|phase2_\w+)\.\w+",
    re.IGNORECASE,
)
_MAX_SCANNED_DIRECTORIES = 50_000


@dataclass
class FileListing:
    paths: list[Path] = field(default_factory=list)
    omissions: list[SkippedRecord | DroppedText] = field(default_factory=list)
    unreadable_directories: list[Path] = field(default_factory=list)

    def add_walk_error(self, error: OSError) -> None:
        self.omissions.append(SkippedRecord(error.filename, str(error.strerror)))
        self.unreadable_directories.append(Path(error.filename))

    def drop_path(self, path: Path, reason: str) -> None:
        self.omissions.append(DroppedText(str(path), 0, "", reason))


def find_scope_directory(path: Path) -> Path | None:
    """Return the directory that the instruction file at `path` governs, or `None` for any other file."""
    match = _INSTRUCTION_PATH_PATTERN.search(path.as_posix())
    # The upper-case names are conventions. `docs/agents.md` is a page of a manual.
    if match is None or (path.name.islower() and not match["rule_file"] and path.parent.name == "docs"):
        return None
    return path.parents[match[0].count("/") - 1]


def is_rule_file(path: Path) -> bool:
    """Return whether `path` is in a format that holds only rules."""
    match = _INSTRUCTION_PATH_PATTERN.search(path.as_posix())
    return bool(match and match["rule_file"]) or path.name.endswith((".mdc", ".instructions.md"))


def is_project_directory(directory: Path) -> bool:
    """Return whether `directory` is a repository or holds instruction files, and not just notes."""
    is_rules_directory = find_scope_directory(directory / "any.instructions.md") is not None
    return (
        is_rules_directory
        or directory.name in _CONFIGURATION_DIRECTORIES
        or any(
            path.name in (".git", *_CONFIGURATION_DIRECTORIES) or find_scope_directory(path) == directory
            for path in directory.iterdir()
        )
    )


def find_instruction_files(root: Path) -> FileListing:
    """List the instruction files under `root`, except those of dependencies and nested repositories."""
    listing = FileListing()
    for index, (directory, subdirectories, filenames) in enumerate(
        root.walk(on_error=listing.add_walk_error)
    ):
        if index == _MAX_SCANNED_DIRECTORIES:
            reason = tr("the search stopped after {limit:,} directories", limit=_MAX_SCANNED_DIRECTORIES)
            listing.omissions.append(SkippedRecord(root.name, reason))
            listing.unreadable_directories.append(root)
            break
        if directory != root and ".git" in (*subdirectories, *filenames):
            subdirectories.clear()
            listing.drop_path(directory, tr("another repository; import it separately"))
            continue
        subdirectories[:] = [
            name
            for name in sorted(subdirectories)
            if name in _CONFIGURATION_DIRECTORIES or not (name[0] == "." or name in _THIRD_PARTY_DIRECTORIES)
        ]
        is_reported = directory == root or directory.name == "rules" or ".clinerules" in directory.parts
        for name in sorted(filenames):
            if name.endswith("rules") or os.path.splitext(name)[1].lower() in NOTE_SUFFIXES:  # noqa: PTH122 - faster
                if find_scope_directory(directory / name):
                    listing.paths.append(directory / name)
                elif is_reported:
                    listing.drop_path(directory / name, tr("not an instruction file"))
    return listing


def list_note_files(directory: Path) -> FileListing:
    """List the files of notes directly in `directory`."""
    listing = FileListing()
    for path in sorted(directory.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            listing.drop_path(path, tr("a subdirectory; import it separately"))
        elif path.suffix.lower() in NOTE_SUFFIXES and not _NON_NOTE_NAME_PATTERN.fullmatch(path.name):
            listing.paths.append(path)
        else:
            listing.drop_path(path, tr("not a file of notes"))
    return listing
