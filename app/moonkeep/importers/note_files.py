"""Finds and reads the files of notes that one import covers, with the files that they include."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from copy import replace
from datetime import UTC, datetime
from pathlib import Path

from moonkeep.common.atomic_file import FileSignature, read_file_signature
from moonkeep.common.errors import MoonkeepError, ValidationError
from moonkeep.common.i18n import tr
from moonkeep.core.memory import GLOBAL_WORKSPACE_ID
from moonkeep.core.recall_fields import parse_globs
from moonkeep.importers.discovery import SourceDiscovery, find_checkout_root
from moonkeep.importers.front_matter import parse_front_matter
from moonkeep.importers.includes import MAX_INCLUDE_DEPTH, NOTE_SUFFIXES, list_includes, resolve_include
from moonkeep.importers.instruction_files import (
    FileListing,
    find_instruction_files,
    find_scope_directory,
    is_project_directory,
    list_note_files,
)
from moonkeep.importers.source import (
    DroppedText,
    NoteFile,
    NoteFiles,
    SkippedRecord,
    check_regular_file,
    decode_source_text,
)

MAX_NOTES_BYTES = 20_000_000
_MAX_FRONT_MATTER_CHARS = 20_000
_UNIVERSAL_GLOBS = {"*", "**", "**/*", "**/*.*", "*.*"}


class NoteFileReader:
    def __init__(self, path: Path, discovery: SourceDiscovery) -> None:
        self._path, self._discovery = path, discovery
        self._result = NoteFiles()
        self._real_paths: set[Path] = set()
        self._byte_count = 0

    def read_file(self) -> NoteFiles:
        """Read the one file at `path`. Raises `MoonkeepError` or `OSError` if it cannot be read."""
        self._read_includes([self._read_top_level_file(self._path)])
        return self._result

    def read_directory(self) -> NoteFiles:
        """Read the instruction files of a project, or else every file of notes in the directory."""
        # git appends to this log on each pull and branch switch, which may add a file in any directory.
        for path in (self._path, self._path / ".git/logs/HEAD"):
            self._record_signature(path)
        listing = self._list_directory()
        self._result.omissions += listing.omissions
        self._result.unreadable_paths += listing.unreadable_directories
        files = []
        # Of a file and a link to it, the file comes first and so becomes the origin.
        for path in sorted(listing.paths, key=lambda path: (path.is_symlink(), len(path.parts), path)):
            self._record_signature(path.parent)
            if Path(os.path.realpath(path)) not in self._real_paths:
                try:
                    files.append(self._read_top_level_file(path))
                except (MoonkeepError, OSError) as error:
                    self._skip_file(path, error)
        self._read_includes(files)
        return self._result

    def _list_directory(self) -> FileListing:
        directory, personal_files = self._path, self._discovery.list_personal_files()
        if directory == self._discovery.home or any(path.parent == directory for path in personal_files):
            return FileListing([path for path in personal_files if path.is_relative_to(directory)])
        return (
            find_instruction_files(directory)
            if is_project_directory(directory)
            else list_note_files(directory)
        )

    def _read_top_level_file(self, path: Path) -> NoteFile:
        root = find_checkout_root(path.parent, self._discovery.home)
        workspace = self._discovery.infer_notes_workspace(path)
        if root and workspace != GLOBAL_WORKSPACE_ID and not path.resolve().is_relative_to(root.resolve()):
            raise ValidationError(
                tr("{path} links to a file outside the repository. Import that file by name.", path=path)
            )
        text, modified_at = self._read_text(path)
        file = NoteFile(path=path, text=text, modified_at=modified_at, workspace=workspace)
        scope_directory = find_scope_directory(path)
        if workspace == GLOBAL_WORKSPACE_ID or scope_directory is None:
            prefix = ""
        else:
            enclosing = (directory for directory in (root, self._path) if directory)
            project = next(filter(scope_directory.is_relative_to, enclosing), scope_directory)
            prefix = "".join(f"{part}/" for part in scope_directory.relative_to(project).parts)
            file = replace(file, workspace=str(project))
        is_instruction_file = scope_directory is not None or self._discovery.is_personal_file(path)
        file = _apply_front_matter(replace(file, is_instruction_file=is_instruction_file), prefix)
        self._result.files.append(file)
        return file

    def _read_includes(self, top_level_files: list[NoteFile]) -> None:
        queue = deque((file, self._get_include_root(file), 1) for file in top_level_files)
        while queue:
            file, root, depth = queue.popleft()
            for path in self._iter_includes(file, root, depth):
                try:
                    text, modified_at = self._read_text(path)
                except (MoonkeepError, OSError) as error:
                    self._skip_file(path, error)
                else:
                    included = replace(file, path=path, text=text, modified_at=modified_at)
                    self._result.files.append(included)
                    queue.append((included, root, depth + 1))

    def _get_include_root(self, file: NoteFile) -> Path:
        directory = file.path.parent
        root = find_checkout_root(directory, self._discovery.home)
        return (root or (Path(file.workspace) if Path(file.workspace).is_absolute() else directory)).resolve()

    def _iter_includes(self, file: NoteFile, root: Path, depth: int) -> Iterator[Path]:
        for reference in list_includes(file.text):
            path = resolve_include(reference, file.path, self._discovery.home)
            if not os.path.lexists(path) and os.path.lexists(
                root / reference
            ):  # as Cursor and Cline resolve it
                path = Path(os.path.realpath(root / reference))
            if path in self._real_paths:
                continue
            if not path.is_relative_to(root):
                reason = tr("not followed: it is outside {directory}", directory=root)
            elif path.suffix.lower() not in NOTE_SUFFIXES and path.name != "README":
                reason = tr("not followed: it is not a file of notes")
            elif depth > MAX_INCLUDE_DEPTH:
                reason = tr(
                    "not followed: includes are nested more than {limit} deep", limit=MAX_INCLUDE_DEPTH
                )
            else:
                yield path
                continue
            self._result.omissions.append(DroppedText(str(file.path), 0, f"@{reference}", reason))

    def _read_text(self, path: Path) -> tuple[str, datetime]:
        self._record_signature(path)
        self._real_paths.add(Path(os.path.realpath(path)))
        status = path.stat()
        if self._byte_count + status.st_size > MAX_NOTES_BYTES:
            raise ValidationError(
                tr(
                    "{path} exceeds the limit of {limit} MB of notes in one import. Import it in parts.",
                    path=path,
                    limit=MAX_NOTES_BYTES // 1_000_000,
                )
            )
        self._byte_count += status.st_size
        check_regular_file(path)
        text = decode_source_text(path, path.read_bytes())
        if "\0" in text:
            raise ValidationError(
                tr("{path} is not text: it has a NUL character. Save it as UTF-8 text.", path=path)
            )
        return text, datetime.fromtimestamp(max(status.st_mtime, 1), UTC)

    def _record_signature(self, path: Path) -> None:
        if str(path) not in self._result.signatures:
            self._result.signatures[str(path)] = read_optional_signature(path)

    def _skip_file(self, path: Path, error: Exception) -> None:
        name = os.path.relpath(path, self._path if path.is_relative_to(self._path) else self._path.parent)
        reason = error.strerror if isinstance(error, OSError) else None
        self._result.omissions.append(SkippedRecord(name, reason or str(error)))
        if not isinstance(error, FileNotFoundError):
            self._result.unreadable_paths.append(path)


def read_optional_signature(path: Path) -> FileSignature | None:
    """Return `None` if `path` is missing or inaccessible."""
    with suppress(OSError):
        return read_file_signature(path)
    return None


def _prefix_glob(directory_prefix: str, glob: str) -> str:
    negation, body = ("!", glob[1:]) if glob.startswith("!") else ("", glob)
    return negation + directory_prefix + (body.lstrip("/") if "/" in body else f"**/{body}")


def _apply_front_matter(file: NoteFile, directory_prefix: str) -> NoteFile:
    """Set `applies_to` and `is_always_on`. `directory_prefix` is a nested file's directory, with a slash."""
    front_matter = parse_front_matter(file.text[:_MAX_FRONT_MATTER_CHARS].splitlines() or [""])
    globs = [glob.removeprefix("./") for glob in front_matter.get_list("globs", "paths", "applyto")]
    is_universal = front_matter.get_text("alwaysapply").lower() == "true" or bool(_UNIVERSAL_GLOBS & {*globs})
    if is_universal or not globs:
        globs = [f"{directory_prefix}**"] if directory_prefix else []
    elif directory_prefix:
        globs = [_prefix_glob(directory_prefix, glob) for glob in globs]
    # Cursor and Copilot apply a rule that names no files only on request. Other tools always apply it.
    is_on_request = bool(front_matter.fields) and file.path.name.endswith((".mdc", ".instructions.md"))
    is_always_on = not globs and (is_universal or (file.is_instruction_file and not is_on_request))
    return replace(file, applies_to=parse_globs(globs), is_always_on=is_always_on)
