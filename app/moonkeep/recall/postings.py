"""The forward index (terms of each row) and the inverted index (rows of each term)."""

from array import array
from collections.abc import Iterable, Mapping

import numpy as np

from moonkeep.recall.arrays import Integers
from moonkeep.recall.vocabulary import Vocabulary

# An entry packs a term id or a row index above an 8-bit count.
COUNT_BITS = 8
COUNT_MASK = (1 << COUNT_BITS) - 1


class Postings:
    """The initial rows are inverted with one sort. Rows appended later go to a short list per term."""

    def __init__(self, vocabulary: Vocabulary, sizes: Integers, entries: Integers) -> None:
        self.vocabulary = vocabulary
        self._initial_entries, self._initial_row_count = entries.astype(np.uint32, copy=False), len(sizes)
        self._row_offsets = np.concatenate(([0], np.cumsum(sizes, dtype=np.int64)))
        # Separate, since growing one array would copy all entries while prompts wait.
        self._appended_entries: list[bytes] = []
        pairs = (entries >> COUNT_BITS).astype(np.uint64) << 32
        pairs |= np.repeat(np.arange(len(sizes), dtype=np.uint32) << COUNT_BITS, sizes)
        pairs |= entries & COUNT_MASK
        pairs.sort()
        self._initial_postings = pairs.astype(np.uint32)
        self._term_offsets = np.searchsorted(pairs, np.arange(len(vocabulary) + 1, dtype=np.uint64) << 32)
        self._appended_postings: dict[int, array[int]] = {}

    def __len__(self) -> int:
        return self._initial_row_count + len(self._appended_entries)

    def append_row(self, counts: Mapping[str, int]) -> None:
        row = len(self) << COUNT_BITS
        entries = pack_term_counts(self.vocabulary, counts)
        for entry in entries:
            term_id = entry >> COUNT_BITS
            if term_id not in self._appended_postings:
                self._appended_postings[term_id] = array("I")
            self._appended_postings[term_id].append(row | entry & COUNT_MASK)
        self._appended_entries.append(array("I", entries).tobytes())

    def get_initial_row_sizes(self) -> Integers:
        """Return the number of distinct terms in each initial row."""
        return np.diff(self._row_offsets)

    def count_rows_with_term(self, term: str) -> int:
        """Return the number of rows that contain `term`, including deleted rows."""
        term_id = self.vocabulary.find_id(term)
        return len(self._get_initial_postings(term_id)) + len(self._appended_postings.get(term_id, ()))

    def get_term_postings(self, term: str, limit: int = 0) -> Integers:
        """Return the packed (row, count) entries of `term` in row order: the last `limit`, or all if 0."""
        term_id = self.vocabulary.find_id(term)
        initial, appended = self._get_initial_postings(term_id)[-limit:], self._appended_postings.get(term_id)
        if appended is None:
            return initial
        return np.concatenate((initial, np.frombuffer(appended[-limit:], np.uint32)))[-limit:]

    def get_row_terms(self, row: int) -> list[str]:
        return [*map(self.vocabulary.get_term, self.get_row_term_ids(row))]

    def get_row_term_ids(self, row: int) -> list[int]:
        term_ids: list[int] = (self.get_row_entries(row) >> COUNT_BITS).tolist()
        return term_ids

    def get_row_entries(self, row: int) -> Integers:
        """Return the packed (term id, count) entries of `row`."""
        if row >= self._initial_row_count:
            return np.frombuffer(self._appended_entries[row - self._initial_row_count], np.uint32)
        return self._initial_entries[self._row_offsets[row] : self._row_offsets[row + 1]]

    def _get_initial_postings(self, term_id: int) -> Integers:
        if 0 <= term_id < len(self._term_offsets) - 1:
            return self._initial_postings[self._term_offsets[term_id] : self._term_offsets[term_id + 1]]
        return self._initial_postings[:0]


def pack_term_counts(vocabulary: Vocabulary, counts: Mapping[str, int]) -> list[int]:
    return [
        vocabulary.intern_term(term) << COUNT_BITS | min(count, COUNT_MASK) for term, count in counts.items()
    ]


def concatenate_arrays(arrays: Iterable[Integers]) -> Integers:
    return np.concatenate((np.empty(0, np.uint32), *arrays))
