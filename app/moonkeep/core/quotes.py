"""Detecting the text of erased memories in stored excerpts, titles and reasons."""

import re
from collections.abc import Collection, Generator, Iterator

from moonkeep.common.slices import SliceTimer
from moonkeep.core.secrets import find_text_secrets

_WORD = re.compile(r"[a-z0-9]+|\w")
_RUN_WORD_COUNT = 4
# Divided among the texts, to bound the time of a large erase. Each text keeps at least its first run.
_MAX_INDEXED_CHARS = 400_000
_MIN_CHARS_PER_TEXT = 60
_MAX_SECRET_SCAN_TEXTS = 1000


class QuoteMatcher:
    """Matches excerpts that share four consecutive words with an added text, or contain a shorter one.

    A secret in an added text matches alone. Case and punctuation are ignored.
    """

    def __init__(self) -> None:
        # Hashes, since freeing a million tuples would delay a prompt.
        self._run_hashes: set[int] = set()
        self._lengths: set[int] = set()

    def add_texts(self, texts: Collection[str]) -> Generator[None]:
        char_limit, timer = max(_MIN_CHARS_PER_TEXT, _MAX_INDEXED_CHARS // max(1, len(texts))), SliceTimer()
        for index, text in enumerate(texts):
            secrets = find_text_secrets(text[:char_limit]) if index < _MAX_SECRET_SCAN_TEXTS else ()
            for words in filter(None, map(_split_words, (text[:char_limit], *secrets))):
                self._lengths.add(length := min(len(words), _RUN_WORD_COUNT))
                self._run_hashes.update(_hash_runs(words, length))
            yield from timer.yield_if_expired()

    def has_quote(self, excerpt: str) -> bool:
        words = _split_words(excerpt)
        return any(not self._run_hashes.isdisjoint(_hash_runs(words, length)) for length in self._lengths)


def _hash_runs(words: list[str], length: int) -> Iterator[int]:
    return map(hash, zip(*(words[start:] for start in range(length)), strict=False))


def _split_words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())
