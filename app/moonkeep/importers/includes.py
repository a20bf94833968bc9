"""Finds and resolves the `@path` references by which an instruction file includes other files."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

NOTE_SUFFIXES = frozenset({".md", ".markdown", ".mdc", ".txt"})
# Gemini CLI follows this many levels of includes, and Claude Code one fewer.
MAX_INCLUDE_DEPTH = 5
# A suffix or a path prefix distinguishes a file from a mention, a decorator or an npm scope.
# The lookbehind follows the `@`, since a pattern that starts with a literal is searched much faster.
INCLUDE_PATTERN = re.compile(
    r"""@(?<![^\s：，（(]@)((?:[\w.~/*-]|\\[ ]){0,300}?
        (?:\.(?:md|mdc|markdown|txt|json|ya?ml|toml)|README)|(?:~|\.\.?)/[\w./-]{0,300}\w)(?![\w/-]|\.\w)""",
    re.VERBOSE,
)
_FENCE_PATTERN = re.compile(r"\s*(`{3,}|~{3,})")
_CODE_SPAN_PATTERN = re.compile(r"`[^`\n]*`")


def iter_prose_lines(text: str) -> Iterator[str]:
    """Yield the lines of `text` outside code fences and HTML comments, without their code spans."""
    terminator = ""
    for match in re.finditer(r"[^\r\n]+", text):
        line = match[0]
        if terminator:
            terminator = "" if terminator in line else terminator
        elif fence := _FENCE_PATTERN.match(line):
            terminator = fence[1]
        else:
            prose, opening, comment = _CODE_SPAN_PATTERN.sub("", line).partition("<!--")
            terminator = "-->" if opening and "-->" not in comment else ""
            yield prose


def list_includes(text: str) -> list[str]:
    """Return the distinct paths that `text` includes, as written."""
    if not INCLUDE_PATTERN.search(text):
        return []
    references = (match for line in iter_prose_lines(text) for match in INCLUDE_PATTERN.findall(line))
    return list(dict.fromkeys(reference.replace("\\ ", " ") for reference in references))


def resolve_include(reference: str, including_file: Path, home: Path) -> Path:
    """Return the real path of `reference`, which is relative to `including_file` unless it starts at `~/`."""
    path = home / reference[2:] if reference.startswith("~/") else including_file.parent / reference
    return Path(os.path.realpath(path))
