"""Splits Markdown into top-level blocks and list items, keeping their source text."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

BlockKind = Literal["heading", "paragraph", "bullet", "code", "comment", "rule", "other"]

_KIND_BY_TOKEN_TYPE: dict[str, BlockKind] = {
    "heading_open": "heading",
    "paragraph_open": "paragraph",
    "list_item_open": "bullet",
    "fence": "code",
    "code_block": "code",
    "hr": "rule",
}
_WINDOW_LINES = 100
_LIST_MARKER_PATTERN = re.compile(r"\s*(?:[-+*]|\d+[.)])(?:[ \t]{1,4}(?![ \t])|[ \t]?)")
# List markers and spaces that word processors and Chinese input methods produce.
_UNICODE_BULLET_PATTERN = re.compile(r"^[•·●▪◦]\s*")
_UNICODE_SPACE_PATTERN = re.compile(r"^([-*+]|#+|\d+[.)])[\u00a0\u3000]")
_CHINESE_NUMBER_PATTERN = re.compile(r"^(\d{1,2})[、．）]\s*(?!\d)")
_COMMENT_PATTERN = re.compile(r"<!--(?:(?!-->).)*-->", re.DOTALL)


class Block(NamedTuple):
    kind: BlockKind
    text: str  # without a bullet's marker and indentation, or a heading's hashes
    line: int
    level: int = 0  # of a heading
    marker: str = ""  # of a bullet

    @property
    def is_ordered(self) -> bool:
        return self.marker[:1].isdigit()


class BlockTooLongError(Exception):
    def __init__(self, line: int) -> None:
        super().__init__(line)
        self.line = line


def split_lines(text: str) -> list[str]:
    """Split only at Markdown's line endings, so that indexes match the parser's line numbers."""
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def normalize_spaces(lines: Iterable[str]) -> list[str]:
    """Remove trailing spaces, and replace the no-break spaces that web pages and word processors produce."""
    return [line.rstrip().replace("\u00a0", " ") for line in lines]


def iter_blocks(lines: list[str], start: int = 0, max_block_chars: int | None = None) -> Iterator[Block]:
    """Yield the blocks of `lines`, from index `start`.

    It parses one window of lines at a time, which bounds the pause and the memory for a long file. Raises
    `BlockTooLongError` at a block of more than `max_block_chars`.
    """
    window_size = _WINDOW_LINES
    while start < len(lines):
        window = "\n".join(lines[start : start + window_size])
        is_truncated = max_block_chars is not None and len(window) > max_block_chars
        blocks = list(_parse_blocks(window[:max_block_chars].split("\n"), start))
        if start + window_size >= len(lines) and not is_truncated:
            yield from blocks
            return
        if len(blocks) < 2:
            if is_truncated:
                raise BlockTooLongError(start + 1)
            window_size *= 4
            continue
        yield from blocks[:-1]  # the last block may continue past the window
        start, window_size = blocks[-1].line - 1, _WINDOW_LINES


def _parse_blocks(lines: list[str], offset: int) -> Iterator[Block]:
    normalized_lines = [line if line.isascii() else _normalize_marker(line) for line in lines]
    tokens = get_parser().parse("\n".join(normalized_lines))
    for token, next_token in pairwise([*tokens, *tokens[-1:]]):
        is_bullet = token.type == "list_item_open"
        if token.map is None or token.level != int(is_bullet) or token.type.endswith("_list_open"):
            continue
        start, end = token.map
        kind, line = _KIND_BY_TOKEN_TYPE.get(token.type, "other"), offset + start + 1
        if kind == "heading":
            yield Block(kind, next_token.content, line, int(token.tag[1]))
        elif kind == "bullet":
            text = _strip_list_marker(normalized_lines[start], lines[start + 1 : end])
            yield Block(kind, text, line, marker=token.info + token.markup)
        else:
            text = "\n".join(lines[start:end]).rstrip()
            yield Block("comment" if _COMMENT_PATTERN.fullmatch(text.lstrip()) else kind, text, line)


def _normalize_marker(line: str) -> str:
    line = _CHINESE_NUMBER_PATTERN.sub(r"\1. ", _UNICODE_BULLET_PATTERN.sub("- ", line))
    return _UNICODE_SPACE_PATTERN.sub(r"\1 ", line)


def _strip_list_marker(first_line: str, continuation_lines: list[str]) -> str:
    marker = _LIST_MARKER_PATTERN.match(first_line)
    width = marker.end() if marker else 0
    dedented = (line[:width].lstrip(" ") + line[width:] for line in continuation_lines)
    return "\n".join([first_line[width:], *dedented]).strip()


@cache
def get_parser() -> MarkdownIt:
    from markdown_it import MarkdownIt  # imported lazily, since most service processes never need it

    # Without the rule for link definitions, a line such as "[staging]: heron" stays text.
    return MarkdownIt("commonmark").enable("table").disable(["inline", "reference"])
