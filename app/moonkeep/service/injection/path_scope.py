"""The paths that a step concerns, which decide where a memory with `applies_to` may be injected."""

import os
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path, PurePosixPath

from moonkeep.core.globs import ANY_FILE, expand_braces, matches_globs
from moonkeep.core.injection import strip_injections
from moonkeep.core.shell import Command, parse_commands
from moonkeep.core.steps import Step
from moonkeep.core.workspace import GIT_DIR_PREFIX, Workspace
from moonkeep.recall.query import truncate_query

_MAX_PATHS, _MAX_TURN_PATHS, _MAX_PATH_CHARS = 40, 400, 1000
_WORD = re.compile(r"[A-Za-z0-9_.@~+/\\\[\]-]+(?::[\\/][\w./\\-]+)?")
_PATH_SHAPE = re.compile(r"[/\\]|\.[A-Za-z]\w*$|^[A-Z][a-z]+file$")
_PATCH_PATH = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$", re.MULTILINE)
_FILE_PROGRAMS = frozenset({"cat", "sed", "head", "tail", "nl", "less", "bat", "tee", "touch", "Get-Content"})
_GENERIC_DIRECTORIES = frozenset(
    {"src", "lib", "app", "pkg", "internal", "package", "main", "source", "code"}
)
# How a prompt names a language, and that language's extensions.
_LANGUAGE_EXTENSIONS = {
    re.compile(rf"(?<![A-Za-z])(?:{name})(?![A-Za-z])", re.IGNORECASE): frozenset(extensions.split())
    for name, extensions in {
        "python|pytest|django": ".py .pyi",
        "typescript": ".ts .tsx .mts",
        "javascript": ".js .jsx .mjs .cjs",
        "react": ".tsx .jsx",
        r"golang|(?<=[^.!?\s] )(?-i:Go)": ".go",
        "rust": ".rs",
        "ruby|rails": ".rb",
        "kotlin": ".kt .kts",
        "c#": ".cs",
        r"c\+\+": ".cpp .cc .hpp .h",
        "bash|shell script": ".sh",
        "markdown": ".md .mdx",
        "terraform": ".tf",
        "yaml": ".yml .yaml",
        "css": ".css .scss",
        **{name: f".{name}" for name in ("java", "swift", "php", "sql", "vue", "svelte", "html", "dart")},
    }.items()
}


class LocatedStep:
    """A step and the directory in which it happened. Everything is computed on first use."""

    def __init__(self, step: Step, cwd: str, workspace: Workspace) -> None:
        self.step = step._replace(text=strip_injections(step.text))
        self.cwd, self.workspace = cwd, workspace

    @cached_property
    def relative_step(self) -> Step:
        """The step, with the path of a read or an edit relative to its checkout."""
        if self.step.kind in ("read", "edit") and self.file_paths:
            return self.step._replace(text=self.file_paths[0])
        return self.step

    @cached_property
    def commands(self) -> list[Command]:
        if self.step.kind not in ("command", "error"):
            return []
        return parse_commands(self.step.text if self.step.kind == "command" else self.step.command)

    @cached_property
    def file_paths(self) -> list[str]:
        """The files that the step reads or edits, or that a prompt names."""
        kind, text, _ = self.step
        if kind in ("read", "edit"):
            return self._resolve_paths([text.strip()], self.cwd)
        if kind == "prompt":
            return self._resolve_paths(_find_path_words(text), self.cwd)
        patched_paths = self._resolve_paths(_PATCH_PATH.findall(text) if kind == "command" else (), self.cwd)
        return patched_paths + [
            path
            for command, directory in self._iter_commands()
            if command[0] in _FILE_PROGRAMS
            for path in self._resolve_paths(filter(_PATH_SHAPE.search, command[1:]), directory)
        ]

    def is_file_selected(self, globs: Sequence[str]) -> bool:
        return any(matches_globs(globs, path) for path in self.file_paths)

    @cached_property
    def all_paths(self) -> list[str]:
        """`file_paths`, the directories and arguments of commands, and the paths in error output."""
        if self.step.kind in ("read", "edit"):
            return self.file_paths
        paths = self._resolve_paths(["."], self.cwd) + self.file_paths
        for command, directory in self._iter_commands():
            operands = (word for word in command[1:] if not word.startswith("-") and " " not in word)
            paths += self._resolve_paths([".", *operands], directory)
        if self.step.kind == "error":
            paths += self._resolve_paths(_find_path_words(self.step.text), self.cwd)
        paths = list(dict.fromkeys(paths))[:_MAX_PATHS]
        # With a file in it, the directory `web` matches `web/**`.
        return paths + [f"{path}/{ANY_FILE}" for path in paths]

    @cached_property
    def _prompt_words(self) -> set[str]:
        return {
            word.removesuffix("s")
            for word in re.findall(r"[a-z0-9]+", truncate_query(self.step.text).lower())
        }

    @cached_property
    def _prompt_extensions(self) -> set[str]:
        text = truncate_query(self.step.text)
        return {
            extension
            for language, extensions in _LANGUAGE_EXTENSIONS.items()
            if language.search(text)
            for extension in extensions
        }

    def implies_globs(self, globs: Sequence[str]) -> bool:
        """Return whether a prompt that names no file names a glob's language or, failing that, directory."""
        if any(PurePosixPath(path).suffix for path in self.file_paths):
            return False
        for pattern in (path for glob in globs if not glob.startswith("!") for path in expand_braces(glob)):
            path = PurePosixPath(pattern.lower())
            if path.suffix and self._prompt_extensions:
                if path.suffix in self._prompt_extensions:
                    return True
            elif self._prompt_words & {part.removesuffix("s") for part in path.parts} - _GENERIC_DIRECTORIES:
                return True
        return False

    def _iter_commands(self) -> Iterable[tuple[Command, str]]:
        """Yield each command with its directory, which follows `cd`."""
        directory = self.cwd
        for command in self.commands[:_MAX_PATHS]:
            yield command, directory
            if command[0] in ("cd", "pushd") and command[1:]:
                directory = str(Path(directory, command[-1]))

    def _resolve_paths(self, paths: Iterable[str], directory: str) -> list[str]:
        """Return `paths` relative to their checkout. Those outside the workspace stay absolute."""
        valid_paths = (path for path in paths if path and len(path) <= _MAX_PATH_CHARS and "\0" not in path)
        return [
            self._make_relative(Path(os.path.normpath(Path(directory, path.replace("\\", "/")))))
            for path in islice(valid_paths, _MAX_PATHS)
        ]

    def _make_relative(self, path: Path) -> str:
        if not path.is_absolute():
            return path.as_posix()
        for root in self._roots:
            if path.is_relative_to(root):
                return path.relative_to(root).as_posix()
        # The agent and the workspace may spell one directory differently, as with /tmp on macOS.
        real_path = Path(os.path.realpath(path)) if self.step.kind in ("read", "edit") else path
        return path.as_posix() if real_path == path else self._make_relative(real_path)

    @cached_property
    def _roots(self) -> list[Path]:
        """The possible roots of the workspace, innermost first. Its `paths` omit worktrees."""
        cwd, roots = Path(self.cwd), [Path(path) for path in self.workspace.paths]
        checkouts = (directory for directory in (cwd, *cwd.parents) if os.access(directory / ".git", os.F_OK))
        if self.workspace.get_fingerprints(GIT_DIR_PREFIX):
            roots += islice(checkouts, 1)
        roots.sort(key=lambda root: len(root.parts), reverse=True)
        return [*roots, cwd]


class TurnPaths:
    """The paths that a turn has concerned so far."""

    def __init__(self) -> None:
        # Oldest first.
        self._paths: dict[str, None] = {}
        self._prompt: LocatedStep | None = None

    def add_step(self, located: LocatedStep) -> None:
        if located.step.kind == "prompt":
            self._prompt = located
        self._paths |= dict.fromkeys(located.all_paths)
        for path in list(islice(self._paths, max(len(self._paths) - _MAX_TURN_PATHS, 0))):
            del self._paths[path]

    def is_applicable(self, globs: Sequence[str], located: LocatedStep) -> bool:
        """Return whether a memory that applies to `globs` may be injected at `located`, the latest step.

        A read or an edit concerns only its own path. A command may concern any path of the turn.
        """
        if not globs:
            return True
        if located.step.kind in ("read", "edit"):
            return located.is_file_selected(globs)
        return any(matches_globs(globs, path) for path in self._paths) or bool(
            self._prompt and self._prompt.implies_globs(globs)
        )


def find_target_path(action: Step) -> str | None:
    """Return the path that `action` reads or edits, or a path in the directory that its first `cd` enters."""
    if action.kind in ("read", "edit"):
        return action.text[:_MAX_PATH_CHARS]
    line = action.command or action.text
    if line.startswith("cd ") and (command := next(iter(parse_commands(line)), ()))[1:]:
        return f"{command[-1][:_MAX_PATH_CHARS]}/_"
    return None


def _find_path_words(text: str) -> Iterable[str]:
    words = (word.lstrip("@").rstrip(".") for word in _WORD.findall(truncate_query(text)))
    return filter(_PATH_SHAPE.search, words)
