"""Prepares a memory's text for display: code blocks without their fences, and excerpts around matches."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

type Span = tuple[int, int]  # start and end, in code points

_FENCE = re.compile(r"[ \t]*(`{3,}(?=[^`]*$)|~{3,})(.*)")
# With at most one attribute, as in `ts title="a.ts"`.
_LANGUAGE_NAME = re.compile(r"\s*[\w+#.-]{0,16}(?: \w{1,12}=\S{1,24})?\s*", re.ASCII)
_TABLE_RULE = re.compile(r"\s*\|[\s|:-]+")
# These stay in the displayed text, but fainter than its words.
MARKUP_MARKER = re.compile(r"\*\*|`")
_WORD = re.compile(r"\S+")
_LIST_MARKER = re.compile(r"\s*[-*+] +(?=\S)")
_CONTEXT_CHARS, _MAX_EXCERPT_CHARS = 16, 300


class TextLine(NamedTuple):
    start: int  # the offset in the whole text
    text: str
    is_code: bool


class Excerpt(NamedTuple):
    text: str
    highlights: tuple[Span, ...] = ()


def iter_lines(text: str, *, verbatim: bool = False) -> Iterator[TextLine]:
    """Yield the lines of `text`, without the fences of code blocks and final CRs unless `verbatim` is set."""
    start, open_fence = 0, ""
    for line in text.split("\n"):
        fence, is_code = _FENCE.fullmatch(line), True
        visible_start: int | None = 0
        if fence and not open_fence:
            open_fence = fence[1]
            # Text other than a language name must not be hidden from a reviewer.
            visible_start = None if _LANGUAGE_NAME.fullmatch(fence[2]) else fence.start(2)
        elif fence and fence[1].startswith(open_fence) and not fence[2].strip():
            open_fence, visible_start = "", None
        else:
            is_code = bool(open_fence)
        if verbatim:
            yield TextLine(start, line, is_code)
        elif visible_start is not None:
            yield TextLine(start + visible_start, line[visible_start:].removesuffix("\r"), is_code)
        start += len(line) + 1


def format_preview(text: str) -> str:
    """Return `text` without fences and blank lines, for a card that shows only a few lines."""
    return "\n".join(line.text for line in iter_lines(text) if line.text.strip()) or text


def build_excerpt(text: str, matches: Sequence[Sequence[int]] = ()) -> Excerpt:
    """Return one line of `text` that starts shortly before its first match, with `matches` mapped into it."""
    lines = [line for line in iter_lines(text) if line.text.strip() and not _TABLE_RULE.fullmatch(line.text)]
    lines = lines or [TextLine(0, text, False)]
    first_match = min((start for start, _ in matches), default=0)
    is_near_start = first_match - lines[0].start <= 2 * _CONTEXT_CHARS
    excerpt_start = 0 if is_near_start else first_match - _CONTEXT_CHARS
    excerpt, highlights = "" if is_near_start else "…", []
    for full_word_start, full_word in _iter_words(lines):
        word_end = full_word_start + len(full_word)
        if full_word_start < excerpt_start and word_end <= first_match:
            continue
        word_start = max(full_word_start, excerpt_start)  # Chinese text and paths have no space to cut at
        word = full_word[word_start - full_word_start :]
        offset = len(excerpt) - word_start
        highlights += [
            (max(start, word_start) + offset, min(end, word_end) + offset)
            for start, end in matches
            if start < word_end and end > word_start
        ]
        excerpt += f"{word} "
        if len(excerpt) > _MAX_EXCERPT_CHARS:
            break
    return Excerpt(excerpt.rstrip(), tuple(highlights))


def _iter_words(lines: list[TextLine]) -> Iterator[tuple[int, str]]:
    for line in lines:
        # The first bullet would only indent the row. The later ones separate the items.
        marker = _LIST_MARKER.match(line.text) if line is lines[0] and not line.is_code else None
        for word in _WORD.finditer(line.text, marker.end() if marker else 0):
            yield line.start + word.start(), word[0]
