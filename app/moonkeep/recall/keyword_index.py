"""BM25F over title, content and keywords."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np

from moonkeep.core.memory import Memory
from moonkeep.recall.arrays import Floats, GrowableArray, Integers, Mask
from moonkeep.recall.postings import COUNT_BITS, COUNT_MASK, concatenate_arrays
from moonkeep.recall.postings_cache import CachedPostings
from moonkeep.recall.rows import RowTable
from moonkeep.recall.tokens import RULES_VERSION, tokenize_text

# Memories are short and seldom repeat a word, so counts and lengths matter less than in documents.
K1, B = 0.7, 0.2
_TITLE_WEIGHT, _KEYWORD_WEIGHT = 2, 3
# IDF is computed as if the store also held this many unrelated memories. Otherwise every term in a store of
# one memory would have an IDF near zero.
_IDF_SMOOTHING_COUNT = 30
_ENTRIES_PER_BATCH = 32_768


def count_text_terms(memory: Memory) -> Counter[str]:
    terms = tokenize_text(memory.content)
    if memory.title or memory.keywords:
        terms += (
            tokenize_text(memory.title) * _TITLE_WEIGHT
            + tokenize_text(" ".join(memory.keywords)) * _KEYWORD_WEIGHT
        )
    return Counter(terms)


def _compute_idf(frequencies: Integers, memory_count: int) -> Floats:
    """Return the smoothed inverse document frequency for each of the document `frequencies`."""
    return np.log((memory_count + _IDF_SMOOTHING_COUNT + 1) / (frequencies + 0.5))


def compute_rarity(frequency: int, memory_count: int) -> float:
    """Return the inverse document frequency, scaled to about 1 for a term that no memory has."""
    total = memory_count + _IDF_SMOOTHING_COUNT + 1
    return math.log(total / (frequency + 0.5)) / math.log(total)


class TermIndex:
    """Scores the terms that `count_terms` gives each memory. `version` identifies that function's rules."""

    def __init__(
        self, path: Path, rows: RowTable, count_terms: Callable[[Memory], Counter[str]], version: str = ""
    ) -> None:
        self._count_terms = count_terms
        self.cache = CachedPostings(path, version + RULES_VERSION, rows, count_terms)
        self.postings = self.cache.postings
        self._lengths = GrowableArray(self.postings.get_initial_row_sizes().astype(np.float32))

    def append_memory(self, memory: Memory) -> Counter[str]:
        counts = self._count_terms(memory)
        self._lengths.append(len(counts))
        self.cache.append_row(counts)
        return counts

    def compute_scores(
        self, weight_by_term: Mapping[str, float], row_mask: Mask, padding_terms: float = 0.0
    ) -> Floats:
        """Return each row's score, divided by the query's norm so that one threshold fits all queries.

        The norm counts `padding_terms` additional rare terms. Statistics cover only the rows in `row_mask`,
        so another workspace never changes a result.
        """
        memory_count = int(np.count_nonzero(row_mask))
        if not weight_by_term or not memory_count:
            return np.zeros(len(row_mask))
        scores, average_length = np.zeros(len(row_mask)), self._compute_average_length(row_mask, memory_count)
        length_terms = K1 * (1 - B) + K1 * B / average_length * self._lengths.values
        squared_norm = padding_terms * math.log((memory_count + _IDF_SMOOTHING_COUNT + 1) / 1.5) ** 2
        for posting_lists, term_weights in self._iter_term_batches(weight_by_term):
            entries = concatenate_arrays(posting_lists)
            rows, counts = (
                np.right_shift(entries, COUNT_BITS, dtype=np.intp),
                (entries & COUNT_MASK).astype(np.float32),
            )
            sizes, is_in_scope = [*map(len, posting_lists)], row_mask.take(rows)
            bounds = pairwise(accumulate(sizes, initial=0))
            frequencies = np.array([np.count_nonzero(is_in_scope[start:end]) for start, end in bounds])
            weights = _compute_idf(frequencies, memory_count) * term_weights
            squared_norm += weights @ weights
            counts /= counts + length_terms.take(rows)
            np.add.at(scores, rows, counts * np.repeat(weights, sizes))
        scores *= row_mask
        scores *= (K1 + 1) / math.sqrt(squared_norm)
        return scores

    def _iter_term_batches(
        self, weight_by_term: Mapping[str, float]
    ) -> Iterator[tuple[list[Integers], list[float]]]:
        """Yield the postings and weights of as many terms at a time as fit in the CPU's cache."""
        posting_lists, weights, entry_count = list[Integers](), list[float](), 0
        for term, weight in weight_by_term.items():
            if entry_count >= _ENTRIES_PER_BATCH:
                yield posting_lists, weights
                posting_lists, weights, entry_count = [], [], 0
            posting_lists.append(self.postings.get_term_postings(term))
            weights.append(weight)
            entry_count += len(posting_lists[-1])
        yield posting_lists, weights

    def _compute_average_length(self, row_mask: Mask, memory_count: int) -> float:
        return max(float(self._lengths.values @ row_mask) / memory_count, 1.0)
