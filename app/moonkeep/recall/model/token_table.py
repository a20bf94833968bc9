"""The model's vocabulary and token embeddings, read from SQLite on demand.

Loading them fully with `tokenizers` would take 70 MB each, and block the service for a second.
"""

import sqlite3
import threading
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import lru_cache
from pathlib import Path

import numpy as np
import regex

from moonkeep.recall.arrays import Floats
from moonkeep.recall.model.manifest import DIMENSIONS

_UNKNOWN_TOKEN_ID = 1 << 30
# Merging is quadratic in a word's length, and only pasted data has longer ones.
_MAX_WORD_BYTES = 240
# The vocabulary writes a printable byte as its Latin-1 character, and the others as U+0100 onwards.
_UNPRINTABLE_BYTES = (*range(0x21), *range(0x7F, 0xA1), 0xAD)
_BYTE_TABLE = {byte: 0x100 + index for index, byte in enumerate(_UNPRINTABLE_BYTES)}


def write_token_table(path: Path, vocabulary: Mapping[str, int], embeddings: Floats) -> None:
    """Write `vocabulary` and 8-bit `embeddings`. No scale is stored: the model starts with a layer norm."""
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("pragma journal_mode = off")
        db.execute("create table pieces (piece text primary key, token integer) without rowid")
        db.execute("create table embeddings (token integer primary key, embedding blob)")
        db.executemany("insert into pieces values (?, ?)", sorted(vocabulary.items()))
        for start in range(0, len(embeddings), 10_000):
            rows = embeddings[start : start + 10_000].astype(np.float32)
            integers = np.rint(rows * (127 / np.abs(rows).max(axis=1, keepdims=True))).astype(np.int8)
            db.executemany("insert into embeddings values (?, ?)", enumerate(map(bytes, integers), start))


class TokenTable:
    """Thread-safe."""

    def __init__(self, path: Path, word_pattern: str) -> None:
        self._db = sqlite3.connect(
            f"{path.absolute().as_uri()}?immutable=1", uri=True, check_same_thread=False
        )
        self._db.execute("pragma cache_size = 32")  # the operating system caches the file
        self._lock = threading.Lock()
        self._word_pattern = regex.compile(word_pattern)
        self._get_token_id = lru_cache(maxsize=8192)(self._read_token_id)

    def tokenize_text(self, text: str) -> list[int]:
        token_ids = []
        for word in self._word_pattern.findall(text.encode(errors="replace").decode()):
            word_bytes = word.encode()[:_MAX_WORD_BYTES]
            token_ids += self._encode_word(word_bytes.decode("latin-1").translate(_BYTE_TABLE))
        return token_ids

    def read_embeddings(self, token_ids: Sequence[int]) -> Floats:
        placeholders = ",".join("?" * len(token_ids))
        with self._lock:
            rows = dict(
                self._db.execute(f"select * from embeddings where token in ({placeholders})", token_ids)
            )
        integers = np.frombuffer(b"".join(rows[token_id] for token_id in token_ids), np.int8)
        return integers.reshape(-1, DIMENSIONS).astype(np.float32)

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _encode_word(self, word: str) -> list[int]:
        """Apply byte-pair encoding to `word`. In this vocabulary a lower token id means an earlier merge."""
        if (token_id := self._get_token_id(word)) != _UNKNOWN_TOKEN_ID:
            return [token_id]
        pieces = list(word)
        merges = [self._get_token_id(pair) for pair in map(str.__add__, pieces, pieces[1:], strict=False)]
        while (next_token_id := min(merges, default=_UNKNOWN_TOKEN_ID)) != _UNKNOWN_TOKEN_ID:
            index = merges.index(next_token_id)
            pieces[index] += pieces.pop(index + 1)
            del merges[index]
            for pair in range(max(index - 1, 0), min(index + 1, len(merges))):
                merges[pair] = self._get_token_id(pieces[pair] + pieces[pair + 1])
        return [token for token in map(self._get_token_id, pieces) if token != _UNKNOWN_TOKEN_ID]

    def _read_token_id(self, piece: str) -> int:
        with self._lock:
            row = self._db.execute("select token from pieces where piece = ?", (piece,)).fetchone()
        return int(row[0]) if row else _UNKNOWN_TOKEN_ID
