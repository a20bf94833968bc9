"""Lexical comparison of two statements. It is a heuristic, so its result only ever leads to a proposal."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

from moonkeep.core.duplicates import normalize_text

type Relation = Literal["duplicate", "contradiction"]

NEGATION_PATTERN = re.compile(
    r"\b(?:do(?:es)? not|no longer|not|never|no|cannot|avoid|without|\w+n['’]t)\b"
    r"|不[要再能可]?|(?<![特区识级类分个])别|没有?|禁止|无需|避免|勿",
    re.IGNORECASE,
)
_WORD_PATTERN = re.compile(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+(?:[-./+#]+[^\W\u3400-\u9fff]+)*")
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        "a an the is are be we our i my you it this that to of in on at for with and always please "
        "should must now currently 的 了 是 我 们 要 请 都 在 把 总 现",
    )
)
SUFFIX_PATTERN = re.compile(r"(?<=[a-z]{3})(?:ing|ed|e?s|e)$")
_MAX_COMPARED_CHARS = 2000
_NEAR_DUPLICATE_SIMILARITY = 0.7
_MIN_RELATED_SIMILARITY = 0.5
_MIN_SPELLING_SIMILARITY = 0.7


class _Statement(NamedTuple):
    words: list[str]
    is_negated: bool


def has_near_duplicate(text: str, other_texts: Iterable[str]) -> bool:
    """Return whether `text` shares most of its words with one of `other_texts`, ignoring negation."""
    words = _parse_statement(text).words
    return any(
        _compute_dice_coefficient(words, _parse_statement(other).words) >= _NEAR_DUPLICATE_SIMILARITY
        for other in other_texts
    )


def classify_relation(first_text: str, second_text: str) -> Relation | None:
    first, second = _parse_statement(first_text), _parse_statement(second_text)
    similarity = _compute_dice_coefficient(first.words, second.words)
    if first.is_negated != second.is_negated:
        return "contradiction" if similarity >= _NEAR_DUPLICATE_SIMILARITY else None
    if similarity < _MIN_RELATED_SIMILARITY:
        return None
    if _has_single_value_difference(first.words, second.words):
        return "contradiction"
    # If each statement has a word that the other lacks, both are needed.
    is_subset = set(first.words) <= set(second.words) or set(second.words) <= set(first.words)
    return "duplicate" if is_subset and similarity >= _NEAR_DUPLICATE_SIMILARITY else None


def _parse_statement(text: str) -> _Statement:
    affirmative_text, negation_count = NEGATION_PATTERN.subn(" ", normalize_text(text[:_MAX_COMPARED_CHARS]))
    words = [word for word in _WORD_PATTERN.findall(affirmative_text.casefold()) if word not in _STOP_WORDS]
    return _Statement([SUFFIX_PATTERN.sub("", word) for word in words], negation_count > 0)


def _compute_dice_coefficient(first_words: list[str], second_words: list[str]) -> float:
    first, second = set(first_words), set(second_words)
    return 2 * len(first & second) / (len(first) + len(second)) if first or second else 0


def _has_single_value_difference(first: list[str], second: list[str]) -> bool:
    """Return whether the word lists differ by one replaced word or by one swapped pair.

    Examples: port 8080 and 8081; npm and pnpm; "tabs over spaces" and "spaces over tabs".
    """
    if len(first) != len(second):
        return False
    differing_indexes = [index for index, word in enumerate(first) if word != second[index]]
    if len(differing_indexes) == 2 and sorted(first) == sorted(second):
        return differing_indexes[1] - differing_indexes[0] > 1
    # A change in the first word is a change of subject.
    if len(differing_indexes) != 1 or differing_indexes[0] == 0:
        return False
    first_word, second_word = first[differing_indexes[0]], second[differing_indexes[0]]
    return (
        len(first) > 3
        or (first_word + second_word)[0].isdigit()
        or SequenceMatcher(None, first_word, second_word).ratio() > _MIN_SPELLING_SIMILARITY
    )
