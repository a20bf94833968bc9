"""Groups Markdown blocks into passages, each of which can be understood without the others."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean
from typing import Literal

from moonkeep.core.memory import MAX_CONTENT_CHARS
from moonkeep.importers import patterns
from moonkeep.importers.blocks import Block
from moonkeep.importers.includes import INCLUDE_PATTERN, iter_prose_lines

DropReason = Literal["comment", "boilerplate", "navigation", "include", "lead_in", "heading"]

CHECKBOX_PATTERN = re.compile(r"\[([ xX])\]\s+")
TAG_PATTERN = re.compile(r"(?<!\S)#(?![0-9a-fA-F]{3,8}\b)([^\W\d][\w/-]{0,59})")
# A list of up to this size stays in one passage with its lead-in, and an ordered list even without one.
_MAX_WHOLE_LIST_CHARS, _MAX_WHOLE_ORDERED_LIST_CHARS = 600, 1500
_MAX_LABEL_CHARS = 120
# Items of up to this average length are names, or `name: value` pairs, and not statements.
_MAX_NAME_WORDS, _MAX_PAIR_WORDS = 3, 11
_MAX_INCLUDE_LABEL_WORDS = 6
# A longer list is processed in parts, which bounds the time between two passages.
_MAX_BUFFERED_ITEMS = 200
_WORD_PATTERN = re.compile(r"[\u3400-\u9fff]{1,2}|[^\W\u3400-\u9fff][^\s\u3400-\u9fff]*")
_PAIR_PATTERN = re.compile(r"(?:\*\*[^\n]{1,60}?\*\*|`[^`\n]+`|\[[^\]\n]+\]\(|[^\n:：]{1,30}[:：])")
_BOLD_LABEL_PATTERN = re.compile(r"[^\w`]{0,4}(\*\*|__)[^\n]+?\1")
_ATTRIBUTE_PATTERN = re.compile(
    r"[*_]*[❌✅].*|(?:\*\*)?\w+(?:\*\*)?[:：](?:\*\*)? ?(?:`[^`]+`|.*https?://\S+)"
)
_MARKUP_PATTERN = re.compile(
    r"\[?!\[[^\[\]\n]*\]\([^()\n]*\)(?:\]\([^()\n]*\))?|</?[A-Za-z][^<>\n]*>|\[[^\[\]\n]*\]\(#[^()\n]*\)"
)


@dataclass
class Passage:
    # The headings above the passage, then the lead-in of its list.
    context: tuple[str, ...]
    blocks: list[Block]
    drop_reason: DropReason | None = None

    @property
    def text(self) -> str:
        if len(self.blocks) == 1:
            return self.blocks[0].text
        parts: list[str] = []
        for index, block in enumerate(self.blocks):
            is_list_line = block.kind == "bullet" and self.blocks[index - 1].kind in ("bullet", "paragraph")
            parts += ["\n" if is_list_line else "\n\n", _format_block(block)]
        return "".join(parts[1:])

    def has_room_for(self, blocks: list[Block]) -> bool:
        all_blocks = (*self.blocks, *blocks)
        return len(all_blocks) <= _MAX_BUFFERED_ITEMS and _count_chars(all_blocks) <= MAX_CONTENT_CHARS


def split_passages(blocks: Iterable[Block]) -> Iterator[Passage]:
    """Yield the passages of `blocks`, including those that are no memory, which have a `drop_reason`."""
    splitter = _Splitter()
    for run in _iter_runs(blocks):
        yield from splitter.add_blocks(run)
    yield from splitter.flush_passage()
    yield from splitter.flush_empty_heading()


class _Splitter:
    def __init__(self) -> None:
        self._headings: list[Block] = []
        # Buffered, since the next block may continue it.
        self._passage: Passage | None = None
        # The lead-in of the current list. Code blocks do not end a list.
        self._lead_in: tuple[str, ...] = ()
        # True under a heading that continues `_passage`, such as "Step 2".
        self._is_in_dependent_section = False
        # True while the last heading has no block under it.
        self._is_section_empty = False

    def add_blocks(self, blocks: list[Block]) -> Iterator[Passage]:
        """Add one block, or the consecutive items of a list."""
        if blocks[0].kind not in ("heading", "rule"):
            self._is_section_empty = False
        kept_blocks = []
        for block in blocks:
            if reason := _get_drop_reason(block):
                yield Passage(self._get_context(), [block], reason)
            elif block.text or block.kind == "heading":
                kept_blocks.append(block)
        if not kept_blocks:
            return
        first = kept_blocks[0]
        if first.kind == "heading":
            yield from self._add_heading(first)
        elif first.kind == "rule":
            yield from () if self._is_in_dependent_section else self.flush_passage()
        elif self._is_in_dependent_section and self._passage and self._passage.has_room_for(kept_blocks):
            self._passage.blocks += kept_blocks
        elif first.kind == "bullet":
            yield from self._add_list(kept_blocks)
        else:
            is_continuation = first.kind != "paragraph" or self._is_continuation(first)
            self._lead_in = self._lead_in if is_continuation else ()
            yield from self._add_to_passage(kept_blocks, is_continuation=is_continuation)

    def flush_passage(self) -> Iterator[Passage]:
        if passage := self._passage:
            if len(passage.blocks) == 1 and _is_dangling(passage.blocks[0]):
                passage.drop_reason = "lead_in"
            self._passage = None
            yield passage

    def flush_empty_heading(self) -> Iterator[Passage]:
        """A heading with nothing under it is a note if it is a sentence, as in a file of `#` comments."""
        if self._is_section_empty:
            *outer_headings, heading = self._headings
            is_sentence = _count_words(heading.text) > _MAX_NAME_WORDS + 1 or patterns.STRICT_RULE.search(
                heading.text
            )
            yield Passage(_list_texts(outer_headings), [heading], None if is_sentence else "heading")

    def _add_heading(self, heading: Block) -> Iterator[Passage]:
        if self._headings and heading.level <= self._headings[-1].level:
            yield from self.flush_empty_heading()
        self._is_section_empty = bool(heading.text) and not patterns.DEPENDENT_HEADING.match(heading.text)
        outer_headings = [outer for outer in self._headings if outer.level < heading.level]
        passage, self._lead_in = self._passage, ()
        self._is_in_dependent_section = bool(
            passage
            and patterns.DEPENDENT_HEADING.match(heading.text)
            and passage.context == _list_texts(outer_headings)
            and _count_chars(passage.blocks) <= MAX_CONTENT_CHARS // 2
        )
        label = Block("paragraph", f"**{heading.text}**", heading.line)
        self._headings = [*outer_headings, heading]
        if passage and self._is_in_dependent_section:
            passage.blocks.append(label)
            return
        yield from self.flush_passage()
        if outer_headings and patterns.DEPENDENT_HEADING.match(heading.text):
            self._passage, self._is_in_dependent_section = Passage(_list_texts(outer_headings), [label]), True

    def _add_list(self, items: list[Block]) -> Iterator[Passage]:
        passage = self._passage
        last = passage.blocks[-1] if passage else None
        lead_in = last if last and last.kind == "paragraph" and _is_lead_in(last, items[0]) else None
        context_text = " ".join([*self._get_context()[-1:], lead_in.text if lead_in else ""])
        if any(patterns.SHARED_HEADING.fullmatch(heading.text) for heading in self._headings):
            yield from self.flush_passage()
            yield from (Passage(_list_texts(self._headings), [item]) for item in items)
        elif passage and self._is_interrupted_list(passage, items[0]):
            yield from self._add_to_passage(items, is_continuation=True)
        elif _should_stay_whole(items, context_text, has_lead_in=lead_in is not None):
            yield from self._add_to_passage(items, is_continuation=lead_in is not None)
        else:
            if passage and lead_in:
                self._lead_in = (_get_last_sentence(lead_in.text),)
                if self._lead_in[0] == lead_in.text and len(lead_in.text) <= _MAX_LABEL_CHARS:
                    passage.blocks.pop()
                    self._passage = passage if passage.blocks else None
            for item in items:
                is_continuation = bool(patterns.CONTINUATION.match(item.text)) or (
                    self._passage is not None
                    and item is not items[0]
                    and _is_dangling(self._passage.blocks[-1])
                )
                yield from self._add_to_passage([item], is_continuation=is_continuation)

    def _is_interrupted_list(self, passage: Passage, item: Block) -> bool:
        """Return whether `item` continues an ordered list in `passage`, or details its last step."""
        if not any(block.is_ordered for block in passage.blocks):
            return False
        return (
            not item.marker.startswith(("1.", "1)"))
            if item.is_ordered
            else _ends_with_colon(passage.blocks[-1])
        )

    def _is_continuation(self, paragraph: Block) -> bool:
        if not self._passage:
            return False
        last = self._passage.blocks[-1]
        return bool(
            patterns.CONTINUATION.match(paragraph.text)
            or (last.kind == "paragraph" and (_ends_with_colon(last) or _is_label(last)))
            or _is_attribute(paragraph)
            or _has_only_tags(paragraph)
            or (len(self._passage.blocks) == 1 and _has_only_tags(last))
        )

    def _add_to_passage(self, blocks: list[Block], *, is_continuation: bool) -> Iterator[Passage]:
        if is_continuation and self._passage and self._passage.has_room_for(blocks):
            self._passage.blocks += blocks
        else:
            yield from self.flush_passage()
            self._passage = Passage(self._get_context(), blocks)

    def _get_context(self) -> tuple[str, ...]:
        return _list_texts(self._headings) + self._lead_in


def _iter_runs(blocks: Iterable[Block]) -> Iterator[list[Block]]:
    """Yield each block alone, except that the items of one list come together."""
    for (is_list, _), group in groupby(blocks, lambda block: (block.kind == "bullet", block.is_ordered)):
        run: list[Block] = []
        for block in group:
            run.append(block)
            if not is_list or len(run) == _MAX_BUFFERED_ITEMS:
                yield run
                run = []
        if run:
            yield run


def _should_stay_whole(items: list[Block], context_text: str, *, has_lead_in: bool) -> bool:
    size = _count_chars(items)
    if size > MAX_CONTENT_CHARS - _MAX_WHOLE_LIST_CHARS:
        return False
    if all(CHECKBOX_PATTERN.match(item.text) for item in items):
        return bool(patterns.CHECKLIST.search(context_text)) and not patterns.TODO.search(context_text)
    if items[0].is_ordered:
        return size <= _MAX_WHOLE_ORDERED_LIST_CHARS or bool(patterns.SEQUENCE.search(context_text))
    if has_lead_in and (size <= _MAX_WHOLE_LIST_CHARS or patterns.CONDITIONS.search(context_text)):
        return True
    return len(items) > 2 and size <= _MAX_WHOLE_ORDERED_LIST_CHARS and _is_inventory(items)


def _is_inventory(items: list[Block]) -> bool:
    """Return whether `items` are mostly names or short pairs, such as a technology stack."""
    if any(patterns.STRICT_RULE.search(item.text) for item in items):
        return False
    word_count = fmean(_count_words(item.text) for item in items)
    if fmean(bool(_PAIR_PATTERN.match(item.text)) for item in items) > 0.7:
        return word_count <= _MAX_PAIR_WORDS
    return word_count <= _MAX_NAME_WORDS and not any(patterns.RULE.search(item.text) for item in items)


def _get_drop_reason(block: Block) -> DropReason | None:
    if block.kind == "comment":
        return "comment"
    if block.kind in ("heading", "rule", "code") or not block.text:
        return None
    if patterns.BOILERPLATE.fullmatch(block.text):
        return "boilerplate"
    remainder, markup_count = _MARKUP_PATTERN.subn("", block.text)
    if markup_count and not re.search(r"[^\W\d]", remainder):
        return "navigation"
    if "@" in block.text and all(map(_is_include_line, block.text.splitlines())):
        return "include"
    return None


def _is_include_line(line: str) -> bool:
    """Return whether `line` has includes and at most a short label, such as "Git workflow:"."""
    if not any(map(INCLUDE_PATTERN.search, iter_prose_lines(line))):
        return False
    label = INCLUDE_PATTERN.sub("", line)
    return _count_words(label) <= _MAX_INCLUDE_LABEL_WORDS and not patterns.STRICT_RULE.search(label)


def _is_lead_in(paragraph: Block, item: Block) -> bool:
    """Return whether `paragraph` introduces the list that starts with `item`."""
    is_adjacent = item.line == paragraph.line + paragraph.text.count("\n") + 1
    is_short_line = len(paragraph.text) <= _MAX_LABEL_CHARS and "\n" not in paragraph.text
    is_sentence = paragraph.text.rstrip("*_").endswith((".", "。", "!", "！"))
    return (
        _ends_with_colon(paragraph)
        or is_adjacent
        or (is_short_line and (not is_sentence or bool(_BOLD_LABEL_PATTERN.match(paragraph.text))))
        or bool(
            re.search(
                r"\b(?:following|these|below)\b|以下|如下|[:：]\W*[(（]", paragraph.text[-_MAX_LABEL_CHARS:]
            )
        )
    )


def _is_label(paragraph: Block) -> bool:
    """Return whether `paragraph` is a few words in bold, used as a heading."""
    return _count_words(paragraph.text[:_MAX_LABEL_CHARS]) <= _MAX_NAME_WORDS + 1 and bool(
        _BOLD_LABEL_PATTERN.fullmatch(paragraph.text) and not patterns.STRICT_RULE.search(paragraph.text)
    )


def _is_attribute(paragraph: Block) -> bool:
    """Return whether `paragraph` labels an example, or is a short pair such as "**Location:** `app.ts`"."""
    if len(paragraph.text) > _MAX_LABEL_CHARS or patterns.STRICT_RULE.search(paragraph.text):
        return False
    return _ATTRIBUTE_PATTERN.fullmatch(paragraph.text) is not None


def _is_dangling(block: Block) -> bool:
    """Return whether `block` only announces what follows it."""
    is_one_sentence = len(block.text) <= _MAX_LABEL_CHARS and _get_last_sentence(block.text) == block.text
    return block.kind in ("paragraph", "bullet") and is_one_sentence and _ends_with_colon(block)


def _ends_with_colon(block: Block) -> bool:
    return block.text.rstrip("*_ ").endswith((":", "："))


def _has_only_tags(block: Block) -> bool:
    return block.text.startswith("#") and not TAG_PATTERN.sub("", block.text).strip()


def _get_last_sentence(text: str) -> str:
    return re.split(r"(?<=[a-z)`][.!?])\s+(?=[A-Z])|(?<=。)(?=\w)", text)[-1]


def _format_block(block: Block) -> str:
    if block.kind != "bullet":
        return block.text
    marker = f"{block.marker} " if block.is_ordered else "- "
    return marker + re.sub(r"\n(?=.)", "\n" + " " * len(marker), block.text)


def _list_texts(blocks: Iterable[Block]) -> tuple[str, ...]:
    return tuple(block.text for block in blocks)


def _count_chars(blocks: Iterable[Block]) -> int:
    """Return an estimate of the length of a passage that has `blocks`, with markers and indentation."""
    return sum(len(block.text) + 4 * (block.text.count("\n") + 1) + 2 for block in blocks)


def _count_words(text: str) -> int:
    """Count two Chinese characters as one word."""
    return len(_WORD_PATTERN.findall(text))
