"""Converts text to search terms, independent of the language setting."""

import re
import tomllib
import unicodedata
from functools import lru_cache

import Stemmer

from moonkeep.common.assets import RESOURCES_DIRECTORY
from moonkeep.recall import glossary

_WORD_LISTS_TOML = (RESOURCES_DIRECTORY / "recall" / "words.toml").read_text("utf-8")
_WORD_LISTS: dict[str, list[str]] = {
    name: text.split() for name, text in tomllib.loads(_WORD_LISTS_TOML).items()
}
# Cached terms are valid only for this version. Increment the number when the rules below change.
RULES_VERSION = (
    f"2 {Stemmer.version()} {unicodedata.unidata_version} {_WORD_LISTS_TOML} {glossary.SOURCE_TEXT}"
)

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul: no spaces between words, or attached particles.
_UNSPACED = (
    "\u0e01-\u0eff\u1000-\u109f\u1780-\u17d3\u3005\u3041-\u30fa\u30fc-\u30ff"
    "\u3400-\u9fff\uac00-\ud7a3\U00020000-\U000323af"
)
# `\w` leaves out the vowel signs of Hebrew, Arabic and the Indic scripts.
_LETTER = rf"(?:[^\W_{_UNSPACED}]|[\u0300-\u036f\u05b0-\u05bd\u064b-\u065f\u0900-\u0963\u0966-\u0dff])"
WORD = re.compile(
    rf"[{_UNSPACED}]+|[a-zA-Z](?:\+\+|#)(?![a-zA-Z])|{_LETTER}+(?:[-_./]+{_LETTER}+)*"
    r"|[\u2600-\u27bf\U0001f300-\U0001faff]"
)
_UNSPACED_CHARACTER = re.compile(f"[{_UNSPACED}]")
_SEPARATORS = re.compile(r"[-_./]+")
_CAMEL_CASE_BOUNDARY = re.compile(
    r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=[a-zA-Z]{3})(?=[0-9]+$)"
)
_ACCENTS = re.compile("[\u0300-\u036f\u05b0-\u05bd\u064b-\u065f]")
_MAX_TERM_CHARS = 48
_MAX_CACHED_CHARS = 200
_LEMMA_BY_FORM = {
    form: entry.split(":")[0] for entry in _WORD_LISTS["irregular"] for form in entry.split(":")[1].split(",")
}
_ENGLISH_STEMMER, _RUSSIAN_STEMMER = Stemmer.Stemmer("english", 0), Stemmer.Stemmer("russian", 0)
_STOP_WORDS = frozenset(_WORD_LISTS["stop"])
# Distinguishes a stop word from a stem with the same spelling: "us" and "use", "does" and "doe".
_STOP_WORD_PREFIX = "~"


def split_words(text: str) -> list[str]:
    """Return the words of `text`. An identifier, a path or a run of an unspaced script is one word."""
    return WORD.findall(unicodedata.normalize("NFKC", text))


def tokenize_text(text: str) -> list[str]:
    """Return all terms of `text`, including duplicates, stop words and glossary concepts."""
    terms: list[str] = []
    for word in split_words(text):
        if is_unspaced(word):
            terms += _tokenize_unspaced(word)
        else:  # the cache bounds its number of entries, not their size
            terms += (
                _tokenize_word(word) if len(word) <= _MAX_CACHED_CHARS else _tokenize_word.__wrapped__(word)
            )
    return terms


def stem_english_words(words: list[str]) -> list[str]:
    """Return the stems of lower-case ASCII `words`, much faster than `tokenize_text` does."""
    return list(_ENGLISH_STEMMER.stemWords(words))


def is_stop_word(term: str) -> bool:
    return term[0] == _STOP_WORD_PREFIX


def is_unspaced(word: str) -> bool:
    """Return whether `word` starts in a script that does not separate words with spaces."""
    return word >= "\u0e01" and _UNSPACED_CHARACTER.match(word) is not None


def split_identifier(word: str) -> list[str]:
    """Return the parts of a `snake_case`, `camelCase` or `dotted/path` word."""
    return [part for piece in _SEPARATORS.split(word) for part in _CAMEL_CASE_BOUNDARY.split(piece)]


def fold_word(word: str) -> str:
    """Return `word` in lower case and without accents."""
    if word.isascii() or is_unspaced(word):
        return word.lower()
    return _ACCENTS.sub("", unicodedata.normalize("NFD", word.casefold()))


def _tokenize_unspaced(run: str) -> list[str]:
    """Return the glossary concepts, characters and character bigrams of `run`."""
    grams = [*run, *map(str.__add__, run, run[1:], strict=False)]
    return glossary.find_concepts(run) + [
        _STOP_WORD_PREFIX + gram if gram in _STOP_WORDS else gram for gram in grams
    ]


@lru_cache(maxsize=8192)
def _tokenize_word(word: str) -> tuple[str, ...]:
    parts = split_identifier(word)
    concepts = filter(None, map(glossary.get_concept, parts))
    if len(parts) == 1:
        return (*concepts, _stem_word(word))
    # Joined forms let `cartMerge`, `cart_merge` and `cartmerge` match each other, also inside a path.
    distinct_parts = set(parts)
    joined_forms = [piece for piece in _SEPARATORS.split(word) if piece not in distinct_parts] + [
        "".join(parts)
    ]
    return (*concepts, *map(_stem_word, parts), *dict.fromkeys(map(_stem_word, joined_forms)))


def _stem_word(word: str) -> str:
    lower = word.lower()[:_MAX_TERM_CHARS]
    if lower in _STOP_WORDS:
        return _STOP_WORD_PREFIX + lower
    if "\u0400" <= lower < "\u0500":
        return fold_word(_RUSSIAN_STEMMER.stemWord(lower))
    folded = fold_word(lower) or lower
    return str(_ENGLISH_STEMMER.stemWord(_LEMMA_BY_FORM.get(folded, folded)))


FILLER_TERMS = frozenset(tokenize_text(" ".join(_WORD_LISTS["chatter"])))
COMMON_TERMS = frozenset(word if is_unspaced(word) else _stem_word(word) for word in _WORD_LISTS["common"])
GLOSSARY_TERMS = frozenset(
    word if is_unspaced(word) else _stem_word(word) for word in glossary.CONCEPT_BY_WORD
)
