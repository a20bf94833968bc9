"""Combines two versions of a text into one in which everything removed and added is marked."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from moonkeep.ui.excerpt import Span, TextLine, iter_lines

# A word of a spaced script or one other character, with the spaces after it.
_TOKEN = re.compile(r"(?:[^\W\u2e80-\U0010ffff]+|.) *", re.DOTALL)
# Below this share of common tokens, a rewrite is easier to read as two whole texts.
_MIN_SIMILARITY = 0.5
_WHITESPACE_SYMBOLS = {"\n": "¶", "\t": "→"}
_VARIATION_SELECTOR = re.compile(r"[\ufe00-\ufe0f\U000e0100-\U000e01ef]")


class TextDiff(NamedTuple):
    """`text` without `added` is the old version, and without `removed` the new one.

    The exception is a rewrite, where an unmarked blank line separates the two whole texts.
    """

    text: str
    added: list[Span]
    removed: list[Span]


def compute_diff(before: str, after: str) -> TextDiff:
    old_tokens, new_tokens = _TOKEN.findall(before), _TOKEN.findall(after)
    old_words, new_words = ([token.rstrip(" ") for token in side] for side in (old_tokens, new_tokens))
    matcher = SequenceMatcher(a=old_words, b=new_words)
    if matcher.ratio() < _MIN_SIMILARITY:
        text = f"{before}\n\n{after}"
        return TextDiff(text, [(len(text) - len(after), len(text))], [(0, len(before))])
    text, added, removed = "", list[Span](), list[Span]()

    def append_parts(common: str, old: str, new: str) -> None:
        nonlocal text
        text += common
        for part, spans in ((old, removed), (new, added)):
            if part:
                start = spans.pop()[0] if spans and spans[-1][1] == len(text) else len(text)
                text += part
                spans.append((start, len(text)))

    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        old_run, new_run = old_tokens[old_start:old_end], new_tokens[new_start:new_end]
        if tag != "equal":
            append_parts("", "".join(old_run), "".join(new_run))
            continue
        for old_token, new_token in zip(old_run, new_run, strict=True):
            common = min(old_token, new_token)  # they can differ only in the number of spaces
            append_parts(common, old_token.removeprefix(common), new_token.removeprefix(common))
    return TextDiff(text, added, removed)


def iter_diff_lines(diff: TextDiff) -> Iterator[TextLine]:
    """Yield every line of `diff.text`, with a symbol for each marked character that has no glyph.

    Offsets do not change, so the spans of `diff` still apply. A line includes its break if that is marked.
    """
    characters = list(diff.text)
    for start, end in diff.added + diff.removed:
        characters[start:end] = (_get_symbol(diff.text, index, start) for index in range(start, end))
    visible_text = "".join(characters)
    for line in iter_lines(diff.text, verbatim=True):
        text = visible_text[line.start : line.start + len(line.text) + 1]
        yield line._replace(text=text.removesuffix("\n").replace("\r", " "))


def _get_symbol(text: str, index: int, span_start: int) -> str:
    character, is_first = text[index], index == span_start
    if character == " " and not is_first and text[index - 1].strip() and text[index + 1 : index + 2].strip():
        return character  # one space after a marked word needs no symbol
    if character.isspace():
        return _WHITESPACE_SYMBOLS.get(character, "·")
    is_invisible = not character.isprintable() or (is_first and _VARIATION_SELECTOR.match(character))
    return "\ufffd" if is_invisible else character
