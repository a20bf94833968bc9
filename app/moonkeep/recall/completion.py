"""Prefix completion from the words that occur in memories."""

import heapq
from collections.abc import Iterator

from moonkeep.core.memory_filter import MemoryFilter
from moonkeep.recall.postings import COUNT_BITS, Postings
from moonkeep.recall.rows import RowTable, get_indexed_text
from moonkeep.recall.tokens import fold_word, is_unspaced, split_identifier, split_words, tokenize_text

_MAX_CANDIDATE_TERMS = 24
_MAX_ROWS_PER_TERM = 2
_MAX_SUFFIX_CHARS = 6
_MAX_WORD_CHARS = 40


def get_trailing_word(text: str) -> str:
    """Return the last word of `text`, or "" if `text` does not end in a letter or digit."""
    words = split_words(text[-_MAX_WORD_CHARS:])
    return words[-1] if words and text[-1].isalnum() else ""


def find_completions(
    prefix: str, postings: Postings, rows: RowTable, memory_filter: MemoryFilter, limit: int
) -> list[str]:
    """Return up to `limit` words that start with `prefix`, most frequent first."""
    word_by_folded_form: dict[str, str] = {}
    folded_prefix = fold_word(prefix)
    for term in _find_candidate_terms(prefix, postings):
        matching_rows = postings.get_term_postings(term, limit=1000) >> COUNT_BITS
        for row in matching_rows[rows.compute_mask(memory_filter, matching_rows)][
            -_MAX_ROWS_PER_TERM:
        ].tolist():
            for word in _find_words_with_prefix(folded_prefix, term, get_indexed_text(rows[row])):
                word_by_folded_form.setdefault(fold_word(word), word)
        if len(word_by_folded_form) >= limit:
            break
    return list(word_by_folded_form.values())[:limit]


def _find_candidate_terms(prefix: str, postings: Postings) -> list[str]:
    if is_unspaced(prefix):
        terms = [term for term in postings.vocabulary.find_by_prefix(prefix[-1]) if len(term) == 2]
    else:
        folded_prefix = fold_word("".join(split_identifier(prefix)))
        # The prefix may be longer than the stem, as "deploym" is longer than "deploy".
        stems = [
            folded_prefix[:end]
            for end in range(max(2, len(folded_prefix) - _MAX_SUFFIX_CHARS), len(folded_prefix))
        ]
        terms = [*postings.vocabulary.find_by_prefix(folded_prefix), *stems, *tokenize_text(prefix)[-1:]]
    return heapq.nlargest(_MAX_CANDIDATE_TERMS, dict.fromkeys(terms), key=postings.count_rows_with_term)


def _find_words_with_prefix(folded_prefix: str, term: str, text: str) -> Iterator[str]:
    if is_unspaced(folded_prefix):
        if folded_prefix + term[1] in text:
            yield folded_prefix + term[1]
        return
    for compound_word in dict.fromkeys(split_words(text)):
        if folded_prefix in fold_word(compound_word):
            for word in (*split_identifier(compound_word), compound_word):
                if (
                    len(word) <= _MAX_WORD_CHARS
                    and fold_word(word).startswith(folded_prefix)
                    and term in tokenize_text(word)
                ):
                    yield word
