"""Locates the words of a text that match a query, and the passage that holds most of them."""

from collections.abc import Collection, Iterator

from moonkeep.recall.glossary import CHINESE_WORD, CONCEPT_BY_WORD
from moonkeep.recall.tokens import WORD, is_unspaced, split_identifier, tokenize_text

# Offsets in code points: the start, and the position after the end.
type Span = tuple[int, int]

_MAX_SPANS = 200
_SENTENCE_ENDS = ("\n", ". ", "? ", "! ", "。", "？", "！")


def find_spans(text: str, terms: Collection[str]) -> list[Span]:
    """Return the sorted, disjoint spans of `text` that produce one of `terms`."""
    term_set = set(terms)
    matching_words = {
        word for word in set(WORD.findall(text)) if not term_set.isdisjoint(tokenize_text(word))
    }
    spans: list[Span] = []
    for match in WORD.finditer(text) if matching_words else ():
        if match[0] in matching_words:
            for start, end in sorted(_iter_word_spans(match[0], term_set)) or [(0, len(match[0]))]:
                _append_span(spans, match.start() + start, match.start() + end)
            if len(spans) >= _MAX_SPANS:
                break
    return spans


def select_passage(text: str, spans: list[Span], max_chars: int) -> Span:
    """Return the span of at most `max_chars` that covers the most distinct matches, or else the start."""
    if len(text) <= max_chars or not spans:
        return 0, min(len(text), max_chars)

    def list_covered(first: Span) -> list[Span]:
        return [span for span in spans if first[0] <= span[0] and span[1] <= first[0] + max_chars] or [first]

    covered = max(map(list_covered, spans), key=lambda group: len({text[a:b].lower() for a, b in group}))
    first, earliest = covered[0][0], min(max(covered[-1][1] - max_chars, 0), covered[0][0])
    # Start with the match's sentence if that fits, and otherwise a few words before the match.
    boundaries = [
        index + len(end) for end in _SENTENCE_ENDS if (index := text.rfind(end, earliest, first)) >= 0
    ]
    start = max(boundaries, default=0)
    if not boundaries and (earliest or first > max_chars // 2):
        start = max(earliest, first - max_chars // 4)
        start = text.find(" ", start, first) + 1 or start
    return start, min(start + max_chars, len(text))


def extract_excerpt(text: str, terms: Collection[str], max_chars: int) -> str:
    """Return `text` or, if it exceeds `max_chars`, its best passage with an ellipsis at each cut end."""
    if len(text) <= max_chars:
        return text
    start, end = select_passage(text, find_spans(text, terms), max(max_chars - 2, 0))
    return ("…" if start else "") + text[start:end].rstrip() + ("…" if end < len(text) else "")


def _append_span(spans: list[Span], start: int, end: int) -> None:
    if spans and start <= spans[-1][1]:
        spans[-1] = spans[-1][0], max(end, spans[-1][1])
    else:
        spans.append((start, end))


def _iter_word_spans(word: str, terms: set[str]) -> Iterator[Span]:
    """Yield the matching parts of an identifier, a path or a run of an unspaced script."""
    if is_unspaced(word):
        yield from (
            match.span() for match in CHINESE_WORD.finditer(word) if CONCEPT_BY_WORD[match[0]] in terms
        )
        for length in (1, 2):
            starts = range(len(word) - length + 1)
            yield from ((start, start + length) for start in starts if word[start : start + length] in terms)
        return
    end = 0
    for part in split_identifier(word):
        start = word.index(part, end)
        end = start + len(part)
        if not terms.isdisjoint(tokenize_text(part)):
            yield start, end
