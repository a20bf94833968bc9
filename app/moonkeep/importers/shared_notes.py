"""Writes memories into an instruction file, in a section in which each bullet is read back as one note."""

import re
from collections.abc import Sequence
from itertools import groupby

from moonkeep.common.i18n import tr
from moonkeep.core.memory import Memory
from moonkeep.importers import patterns
from moonkeep.importers.blocks import iter_blocks, normalize_spaces, split_lines
from moonkeep.importers.includes import INCLUDE_PATTERN
from moonkeep.importers.splitter import CHECKBOX_PATTERN, split_passages

_CODE_PATTERN = re.compile(r"(```.*?```|`[^`\n]*`)", re.DOTALL)


def format_note_text(content: str) -> str:
    """Return `content` as it is written. An `@path` becomes code, since agents would load that file."""
    parts = _CODE_PATTERN.split("\n".join(normalize_spaces(split_lines(content))).strip())
    parts[::2] = [INCLUDE_PATTERN.sub(r"`\g<0>`", part) for part in parts[::2]]
    text = "".join(parts)
    return text[checkbox.end() :] if (checkbox := CHECKBOX_PATTERN.match(text)) else text


def list_note_texts(text: str) -> list[str]:
    return [
        passage.text
        for passage in split_passages(iter_blocks(normalize_spaces(split_lines(text))))
        if not passage.drop_reason
    ]


def insert_notes(text: str, memories: Sequence[Memory]) -> str:
    """Return `text` with a bullet for each of `memories`. The lines that it has stay as they are."""
    if not memories:
        return text
    newline = "\r\n" if "\r\n" in text else "\n"
    lines = re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", text)
    headings = [block for block in iter_blocks(split_lines(text)) if block.kind == "heading"]
    section = next((heading for heading in headings if patterns.SHARED_HEADING.fullmatch(heading.text)), None)
    later_headings = [heading for heading in headings if section and heading.line > section.line]
    level = section.level if section else 2
    # Untitled notes go before the section's first subheading, and titled ones at its end.
    untitled_end = later_headings[0].line - 1 if later_headings else len(lines)
    section_end = next((heading.line - 1 for heading in later_headings if heading.level <= level), len(lines))
    untitled_lines = [] if section else ["", f"## {tr('Team notes')}"]
    titled_lines = []
    for heading, group in groupby(sorted(memories, key=_format_heading), _format_heading):
        bullets = ["- " + re.sub(r"\n(?=.)", "\n  ", format_note_text(memory.content)) for memory in group]
        if heading:
            titled_lines += ["", f"{'#' * min(level + 1, 6)} {heading}", "", *bullets]
        else:
            has_list = section and "".join(lines[section.line : untitled_end]).strip()
            untitled_lines += bullets if has_list else ["", *bullets]
    if lines and not lines[-1].endswith(("\n", "\r")):
        lines[-1] += newline
    for index, new_lines in ((section_end, titled_lines), (untitled_end, untitled_lines)):
        end = next((number for number in range(index, 0, -1) if lines[number - 1].strip()), 0)
        lines[end:end] = [line.replace("\n", newline) + newline for line in new_lines]
    return "".join(lines) if text else "".join(lines).lstrip()


def _format_heading(memory: Memory) -> str:
    globs = ", ".join(f"`{glob}`" for glob in memory.applies_to)
    scope = tr("(only in {globs})", globs=globs) if globs else ""
    return " ".join(format_note_text(f"{memory.title} {scope}").split())
