"""Finds the memories that are lexically or semantically similar to a given one."""

import numpy as np

from moonkeep.core.memory import Memory
from moonkeep.core.memory_filter import MemoryFilter
from moonkeep.recall.arrays import select_top_rows
from moonkeep.recall.postings import COUNT_BITS, Postings, concatenate_arrays
from moonkeep.recall.query import compute_overlap, weigh_subject_terms
from moonkeep.recall.rows import RowTable, get_indexed_text
from moonkeep.recall.semantic_index import SemanticModel
from moonkeep.recall.tokens import tokenize_text

# At or above this similarity, two memories may be duplicates.
SIMILARITY_THRESHOLD = 0.55
# Typical cosine between unrelated memories of one project.
_UNRELATED_COSINE = 0.75
_MAX_QUERY_TERMS = 8
_MAX_ROWS_PER_TERM = 400
_MIN_CANDIDATES = 8
# An unsaved text is encoded while prompts wait. Term overlap finds the duplicates of a longer one.
_MAX_ENCODED_TOKENS = 96


def find_lexical_matches(
    memory: Memory, postings: Postings, rows: RowTable, memory_filter: MemoryFilter, limit: int
) -> list[tuple[int, float]]:
    """Return (row, term overlap from 0 to 1) for rows that share `memory`'s rarest terms, best first.

    The cost does not depend on the size of the store.
    """
    weights, own_row = _weigh_content_terms(memory), rows.row_by_id.get(memory.id, -1)
    # Skip terms that occur only in `memory` itself.
    own_count = 1 if own_row >= 0 else 0
    shared_terms = sorted(
        (count, term) for term in weights if (count := postings.count_rows_with_term(term)) > own_count
    )
    entries = concatenate_arrays(
        postings.get_term_postings(term, _MAX_ROWS_PER_TERM) for _, term in shared_terms[:_MAX_QUERY_TERMS]
    )
    candidates, shared_counts = np.unique(entries >> COUNT_BITS, return_counts=True)
    shared_counts *= rows.compute_mask(memory_filter, candidates) & (candidates != own_row)
    top_indexes = np.argsort(shared_counts, kind="stable")[-max(limit, _MIN_CANDIDATES) :][::-1]
    matches = []
    for row in candidates[top_indexes[shared_counts[top_indexes] > 0]].tolist():
        # Compare contents only: different titles or keywords would lower the overlap of equal contents.
        has_labels = rows[row].title or rows[row].keywords
        candidate_weights = (
            _weigh_content_terms(rows[row])
            if has_labels
            else weigh_subject_terms(postings.get_row_terms(row))
        )
        matches.append((row, compute_overlap(weights, candidate_weights)))
    return sorted(matches, key=lambda pair: -pair[1])[:limit]


def find_semantic_matches(
    memory: Memory, model: SemanticModel, rows: RowTable, memory_filter: MemoryFilter, limit: int
) -> dict[int, tuple[float, float]]:
    """Return {row: (similarity from 0 to 1, cosine)} for the `limit` rows nearest to `memory`."""
    own_row = rows.row_by_id.get(memory.id, -1)
    with model.queue.await_new_rows():
        if own_row >= 0 and rows[own_row] == memory and model.vectors.get_encoded_mask()[own_row]:
            vector = model.vectors.get_vectors(np.array([own_row]))[0]
        else:
            vector = model.encoder.encode_text(get_indexed_text(memory), _MAX_ENCODED_TOKENS)
    other_rows = np.flatnonzero(rows.compute_mask(memory_filter) & model.vectors.get_encoded_mask())
    other_rows = other_rows[other_rows != own_row]
    if not len(other_rows):
        return {}
    cosines = model.vectors.compute_dot_products(other_rows, vector, model.encoder.scan_blocks)
    top_indexes = select_top_rows(cosines, limit, min_score=_UNRELATED_COSINE)
    return {
        row: ((cosine - _UNRELATED_COSINE) / (1 - _UNRELATED_COSINE), cosine)
        for row, cosine in zip(
            other_rows[top_indexes].tolist(), cosines[top_indexes].clip(max=1).tolist(), strict=True
        )
    }


def _weigh_content_terms(memory: Memory) -> dict[str, float]:
    return weigh_subject_terms(tokenize_text(memory.content))
