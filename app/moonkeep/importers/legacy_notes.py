"""Splits notes as release 0.1 did, to find the memories that it imported. They have no `origin`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from moonkeep.core.memory import TITLE_SEPARATOR
from moonkeep.importers.blocks import Block, BlockTooLongError, iter_blocks
from moonkeep.importers.front_matter import parse_front_matter
from moonkeep.importers.notes import CATEGORY_PATTERN, MAX_BLOCK_CHARS, split_note_lines
from moonkeep.importers.splitter import CHECKBOX_PATTERN

_MAX_HEADING_CHARS = 120
_EXPLANATION_PATTERN = re.compile(r"\*\*(?:Why|How to apply)\b")


class LegacyNote(NamedTuple):
    line: int
    title: str
    content: str


def iter_legacy_notes(text: str) -> Iterator[LegacyNote]:
    lines = split_note_lines(text)
    front_matter = parse_front_matter(lines)
    headings: list[Block] = []
    parts: list[Block] = []
    list_prefix = ""

    def build_note() -> LegacyNote:
        names = [heading.text for heading in headings if heading.level > 1 or heading is headings[-1]]
        names = [match[1].strip() if (match := CATEGORY_PATTERN.fullmatch(name)) else name for name in names]
        names = [name[:_MAX_HEADING_CHARS] for name in names or [front_matter.get_text("name", "title")]]
        content = "\n\n".join(part.text for part in parts)
        checkbox = CHECKBOX_PATTERN.match(content)
        title = TITLE_SEPARATOR.join(filter(None, [*names, list_prefix]))
        return LegacyNote(parts[0].line, title, content[checkbox.end() :] if checkbox else content)

    with suppress(BlockTooLongError):
        for block in iter_blocks(lines, front_matter.line_count, MAX_BLOCK_CHARS):
            if block.kind == "comment" or (not block.text and block.kind != "heading"):
                continue
            has_colon = bool(parts) and parts[-1].text.rstrip("*_").endswith((":", "："))
            if parts and (
                (block.kind == "code" and len(parts) == 1)
                or (block.kind in ("code", "other") and has_colon)
                or _EXPLANATION_PATTERN.match(block.text)
            ):
                parts.append(block)
                continue
            if block.kind == "bullet" and has_colon and [part.kind for part in parts] == ["paragraph"]:
                list_prefix = parts[0].text.strip("*_:： ")
            elif parts:
                yield build_note()
            list_prefix = list_prefix if block.kind == "bullet" else ""
            if block.kind == "heading":
                headings = [*(outer for outer in headings if outer.level < block.level), block]
            parts = [] if block.kind in ("heading", "rule") else [block]
    if parts:
        yield build_note()
