"""Replaces a misspelled word of a query with the word that the memories use."""

import re
from string import ascii_lowercase
from typing import NamedTuple

from moonkeep.recall import generic
from moonkeep.recall.arrays import Integers, Mask
from moonkeep.recall.glossary import CONCEPT_BY_WORD
from moonkeep.recall.postings import COUNT_BITS, Postings
from moonkeep.recall.rows import RowTable, get_indexed_text
from moonkeep.recall.tokens import COMMON_TERMS, FILLER_TERMS, is_stop_word, stem_english_words, tokenize_text

# A whole word in ASCII letters. Parts of paths and identifiers are left as they are.
_WORD = re.compile(r"(?<![a-zA-Z0-9_./À-ž-])[A-Za-z][a-z]{4,19}(?![a-zA-Z0-9_/À-ž'’-]|\.[a-z])")
_MAX_TEXT_CHARS, _MAX_UNKNOWN_WORDS, _MAX_CHECKED_ROWS = 1000, 4, 8
# One edit turns many short words into other words, so those get only the edits that seldom do.
_MIN_INSERTION_CHARS, _MIN_SUBSTITUTION_CHARS = 6, 7
_KEYBOARD_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_SUBSTITUTES = {
    letter: {*row[max(index - 1, 0) : index + 2], *("aeiou" if letter in "aeiou" else "")}
    for row in _KEYBOARD_ROWS
    for index, letter in enumerate(row)
}


class TypoCorrector(NamedTuple):
    """Knows only the words of the rows in `row_mask`, so another workspace never changes a result."""

    postings: Postings
    rows: RowTable
    row_mask: Mask

    def correct_text(self, text: str) -> str:
        """Return `text` with each unknown word replaced by a stored word that is one edit away."""
        if len(text) > _MAX_TEXT_CHARS:
            return text
        unknown_words = [word for word in dict.fromkeys(_WORD.findall(text)) if not self._is_known(word)]
        corrections = {
            word: correction
            for word in sorted(unknown_words, key=len, reverse=True)[:_MAX_UNKNOWN_WORDS]
            if (correction := self._find_correction(word.lower()))
        }
        return _WORD.sub(lambda match: corrections.get(match[0], match[0]), text) if corrections else text

    def _is_known(self, word: str) -> bool:
        *concepts, term = tokenize_text(word)
        return bool(
            concepts
            or is_stop_word(term)
            or any(term in terms for terms in (COMMON_TERMS, FILLER_TERMS, generic.PROMPT_COUNT_BY_TERM))
            or len(self._find_rows(term))
        )

    def _find_correction(self, word: str) -> str | None:
        candidates = _generate_edits(word)
        ranked = []
        for candidate, stem in zip(candidates, stem_english_words(candidates), strict=True):
            if self.postings.vocabulary.find_id(stem) >= 0 or candidate in CONCEPT_BY_WORD:
                rows = self._find_rows(stem)
                # Many non-words share a stem with a word, so the candidate itself must occur.
                texts = (
                    get_indexed_text(self.rows[row]).lower() for row in rows[-_MAX_CHECKED_ROWS:].tolist()
                )
                if candidate in CONCEPT_BY_WORD or any(candidate in text for text in texts):
                    ranked.append((len(rows), len(candidate), candidate))
        return max(ranked)[-1] if ranked else None

    def _find_rows(self, term: str) -> Integers:
        rows = self.postings.get_term_postings(term) >> COUNT_BITS
        return rows[self.row_mask.take(rows)]


def _generate_edits(word: str) -> list[str]:
    """Return the words one edit away from `word`. Only a transposition changes the first letter."""
    splits = [(word[:index], word[index:]) for index in range(len(word))]
    edits = [head + tail[1] + tail[0] + tail[2:] for head, tail in splits[:-1]]
    edits += [head + tail[1:] for head, tail in splits[1:] if tail[0] == head[-1]]
    edits += [head + head[-1] + tail for head, tail in splits[1:]]
    if len(word) >= _MIN_INSERTION_CHARS:
        edits += [head + letter + tail for head, tail in splits[1:] for letter in ascii_lowercase]
    if len(word) >= _MIN_SUBSTITUTION_CHARS:
        edits += [head + tail[1:] for head, tail in splits[1:]]
        edits += [head + letter + tail[1:] for head, tail in splits[1:] for letter in _SUBSTITUTES[tail[0]]]
    return edits
