"""Maps terms to ids and back."""

import re
from array import array
from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

import numpy as np

_MAX_CACHED_TERMS = 4096
_MAX_PREFIX_MATCHES = 2000


class Vocabulary:
    """Assigns consecutive ids to terms, in order of first occurrence."""

    def __init__(self) -> None:
        # Each term follows a line feed, which `find_by_prefix` searches for.
        self._lines, self._offsets = bytearray(), array("I", [0])
        self._sorted_hashes, self._ids_in_hash_order = array("q"), array("I")
        self._id_by_recent_term: dict[str, int] = {}
        self.get_term = lru_cache(_MAX_CACHED_TERMS)(self.decode_term)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def iter_terms(self, first_id: int) -> Iterator[str]:
        return map(self.decode_term, range(first_id, len(self)))

    def find_id(self, term: str) -> int:
        """Return -1 for an unknown term."""
        if (term_id := self._id_by_recent_term.get(term)) is not None:
            return term_id
        index = bisect_left(self._sorted_hashes, term_hash := hash(term))
        is_found = index < len(self._sorted_hashes) and self._sorted_hashes[index] == term_hash
        return self._ids_in_hash_order[index] if is_found else -1

    def intern_term(self, term: str) -> int:
        if (term_id := self.find_id(term)) < 0:
            term_id = self._id_by_recent_term[term] = len(self)
            self._lines += f"\n{term}".encode()
            self._offsets.append(len(self._lines))
        return term_id

    def compact_terms(self) -> None:
        """Replace the dictionary with sorted 64-bit hashes, which take a tenth of its memory. Call once."""
        hashes = np.fromiter(map(hash, self._id_by_recent_term), np.int64, len(self))
        order = hashes.argsort()
        self._sorted_hashes.frombytes(hashes[order].tobytes())
        self._ids_in_hash_order.frombytes(order.astype(np.uint32).tobytes())
        self._id_by_recent_term = {}

    def find_by_prefix(self, prefix: str) -> list[str]:
        """Return only the first matches, which include the frequent terms, since those occur early."""
        pattern = b"\n(" + re.escape(prefix.encode()) + b".*)"
        return [match[1].decode() for match in islice(re.finditer(pattern, self._lines), _MAX_PREFIX_MATCHES)]

    def decode_term(self, term_id: int) -> str:
        """`get_term` without its cache, which a pass over all terms would flush."""
        return self._lines[self._offsets[term_id] + 1 : self._offsets[term_id + 1]].decode()
