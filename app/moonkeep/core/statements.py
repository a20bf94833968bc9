"""Detecting paraphrases of one statement. The comparison is lexical, and prefers false negatives."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from moonkeep.core.dreams.text_comparison import NEGATION_PATTERN, SUFFIX_PATTERN
from moonkeep.core.duplicates import canonicalize_text, normalize_text

_MAX_STATEMENT_CHARS = 600
_MIN_SHARED_WORD_RATIO = 0.7
_NEGATION = "not"
_CONTRAST_PATTERN = re.compile(r"\b(?:instead of|rather than)\b|而不是|而非|不是", re.IGNORECASE)
_HAN_FILLER_PATTERN = re.compile(
    r"[这本][个]?(?:项目|仓库)[里中]?|用户(?:希望|要求|偏好|喜欢)|总是|始终|一律|一定|务必|必须|应该|记得|记住|以后|我们"
    r"|使用|[用的了是我要请都在把先之]"
)
_FILLER_PATTERN = re.compile(
    r"\b(?:(?:in |for )?(?:this|the) (?:project|repo(?:sitory)?|codebase)|(?:the )?user (?:want|prefer|like)s"
    r"|make sure|be sure|remember)\b",
    re.IGNORECASE,
)
_WORD_PATTERN = re.compile(
    r"[\u3400-\u9fff]|[<>=!]=|[<>]|[-.]*[^\W\u3400-\u9fff]+(?:[-./+#:]+[a-zA-Z\d_]+)*[+#]*"
)
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        "a an the is are be we our i my you your it this that to of in on at for with and always please "
        "should must use uses used using prefer prefers here do any every each",
    )
)
_DOUBLED_CONSONANT_PATTERN = re.compile(r"([b-df-hj-np-tv-z])\1$")
# Words that give the next word a role: "pnpm, not npm" has the words of "npm, not pnpm".
_OPERATORS = frozenset(
    re.findall(
        r"\S+", "not befor after over than from into only unless except until when if 前 后 只 < > <= >="
    )
)


class Statement(NamedTuple):
    # Stemmed content words, in order of first occurrence.
    words: tuple[str, ...]
    # Each operator with the word that follows it.
    relations: frozenset[tuple[str, str]]

    @property
    def key(self) -> str:
        """Equal for statements that differ only in filler words, inflection and a moved clause.

        A moved clause rotates the words. Exchanged words, as in "A calls B" and "B calls A", do not.
        """
        start = self.words.index(min(self.words)) if self.words else 0
        return repr((self.words[start:] + self.words[:start], sorted(self.relations)))


@lru_cache(maxsize=2048)
def parse_statement(text: str) -> Statement:
    """A long or multi-line text, which may be code, has no `words`."""
    if len(text) > _MAX_STATEMENT_CHARS or "\n" in text:
        return Statement((), frozenset())
    text = _CONTRAST_PATTERN.sub(f" {_NEGATION} ", normalize_text(text))
    text = _FILLER_PATTERN.sub(
        " ", _HAN_FILLER_PATTERN.sub(" ", NEGATION_PATTERN.sub(f" {_NEGATION} ", text))
    )
    words = [_stem_word(word) for word in _WORD_PATTERN.findall(text) if word not in _STOP_WORDS]
    relations = (pair for pair in zip(words, [*words[1:], ""], strict=False) if pair[0] in _OPERATORS)
    return Statement(tuple(dict.fromkeys(words)), frozenset(relations))


def is_same_statement(first_text: str, second_text: str) -> bool:
    """Return whether one text restates the other, with at most a few more words and no other value."""
    first, second = canonicalize_text(first_text), canonicalize_text(second_text)
    if first.casefold() == second.casefold():  # a difference in case alone may be the point
        return first == second
    shorter, longer = sorted(map(parse_statement, (first_text, second_text)), key=lambda s: len(s.words))
    extra_words = set(longer.words) - set(shorter.words)
    return (
        shorter.relations == longer.relations
        and len(shorter.words) == len(longer.words) - len(extra_words) > 0
        and len(shorter.words) >= _MIN_SHARED_WORD_RATIO * len(longer.words)
        and all(word.isalpha() for word in extra_words)
        and shorter.key == longer._replace(words=tuple(w for w in longer.words if w not in extra_words)).key
    )


def has_word_overlap(text: str, statement: Statement) -> bool:
    """Return false only if `text` cannot make `statement`. It is much faster than parsing `text`."""
    if not statement.words or len(text) > _MAX_STATEMENT_CHARS:
        return False
    folded_text = unicodedata.normalize("NFKC", text).casefold()
    # A stem is a prefix of its word, whereas `_NEGATION` also stands for other words.
    shared_count = sum(word == _NEGATION or word.casefold() in folded_text for word in statement.words)
    return shared_count >= _MIN_SHARED_WORD_RATIO * len(statement.words)


def _stem_word(word: str) -> str:
    is_ordinary = word.isalpha() and word.islower()
    return _DOUBLED_CONSONANT_PATTERN.sub(r"\1", SUFFIX_PATTERN.sub("", word)) if is_ordinary else word
