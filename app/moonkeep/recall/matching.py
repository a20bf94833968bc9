"""Finds the rows that best match a text, by fusing keyword and semantic scores."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from moonkeep.recall import gate, query
from moonkeep.recall.arrays import Floats, Integers, Mask, select_top_rows
from moonkeep.recall.keyword_index import TermIndex
from moonkeep.recall.rows import RowTable
from moonkeep.recall.semantic_index import SemanticModel
from moonkeep.recall.tokens import tokenize_text
from moonkeep.recall.typos import TypoCorrector

# A cosine difference of this size equals a keyword score of 1.
_COSINE_PER_KEYWORD_SCORE = 0.07
# Fraction of the memories' centroid subtracted from the query: their common component cannot rank them.
_CENTERING_FACTOR = 0.5
# The encoder reads this many tokens from each end of a query.
_EDGE_TOKENS = 32


class Match(NamedTuple):
    row: int
    # In units of the keyword score.
    score: float
    features: gate.RelevanceFeatures


class Ranking(NamedTuple):
    """The rows that best match a query, best first, with their scores."""

    text: str
    weights: Mapping[str, float]
    vector: Floats | None
    # The mean vector of the rows in reach.
    centroid: Floats | None
    rows: Integers
    scores: Floats
    keyword_scores: Floats

    def compute_margins(self) -> Floats:
        """Return by how much each row's semantic score exceeds that of the lower third of `rows`."""
        if self.vector is None or not len(self.rows):
            return np.zeros(len(self.rows))
        semantic_scores = self.scores - self.keyword_scores
        margins: Floats = np.sqrt(
            np.maximum(semantic_scores - np.sort(semantic_scores)[len(self.rows) // 3], 0)
        )
        return margins


class Matcher(NamedTuple):
    """Matches texts against the rows in `row_mask`. `model` is None unless it is loaded."""

    rows: RowTable
    keyword_index: TermIndex
    row_mask: Mask
    model: SemanticModel | None

    def correct_typos(self, text: str) -> str:
        return TypoCorrector(self.keyword_index.postings, self.rows, self.row_mask).correct_text(text)

    def prepare_queries(self, prompt: str) -> list[tuple[str, dict[str, float]]]:
        """Return the text and term weights of each query in `prompt` that is not conversational filler."""
        texts = map(self.correct_typos, query.extract_queries(prompt))
        queries = ((text, query.weigh_subject_terms(tokenize_text(text))) for text in texts)
        return [(text, weights) for text, weights in queries if not query.is_trivial(weights)]

    def prefetch_vectors(self, texts: Iterable[str]) -> None:
        """Encode `texts` for `rank_rows`, while the caller computes their keyword scores."""
        if self.model and self.row_mask.any():
            self.model.encoder.prefetch_vectors(texts, _EDGE_TOKENS, _EDGE_TOKENS)

    def rank_rows(
        self,
        text: str,
        weights: Mapping[str, float],
        keyword_scores: Floats,
        count: int,
        bonuses: Floats | None = None,
    ) -> Ranking:
        """Return the `count` best rows. A row without a vector is scored by keywords."""
        scores, vector, centroid = keyword_scores, None, None
        if (model := self.model) and self.row_mask.any():
            with model.queue.await_new_rows():
                query_vector = model.encoder.encode_text(text, _EDGE_TOKENS, _EDGE_TOKENS)
            if len(encoded_rows := np.flatnonzero(self.row_mask & model.vectors.get_encoded_mask())):
                vector, centroid = query_vector, model.vectors.compute_centroid(encoded_rows)
                scores = _fuse_scores(
                    model, keyword_scores, encoded_rows, vector - _CENTERING_FACTOR * centroid
                )
        if bonuses is not None:
            scores = scores + bonuses
        rows = select_top_rows(scores, count)
        rows = rows[np.argsort(-scores[rows], kind="stable")]
        return Ranking(text, weights, vector, centroid, rows, scores[rows], keyword_scores[rows])

    def build_matches(self, ranking: Ranking, count: int) -> list[Match]:
        """Return the first `count` rows of `ranking` with the gate's features."""
        top_rows = ranking.rows[:count]
        store_size = gate.compute_store_size_feature(int(np.count_nonzero(self.row_mask)))
        postings = self.keyword_index.postings
        query_terms = gate.compute_term_specificity(ranking.weights, postings.vocabulary)
        matches = []
        for row, score, keyword_score, semantic_features in zip(
            top_rows.tolist(),
            ranking.scores[:count].tolist(),
            ranking.keyword_scores[:count].tolist(),
            self._compute_semantic_features(ranking.text, ranking.vector, top_rows),
            strict=True,
        ):
            lexical_features = gate.compute_lexical_features(
                keyword_score, query_terms, postings.get_row_term_ids(row) if keyword_score else ()
            )
            matches.append(
                Match(
                    row, score, gate.RelevanceFeatures(1.0, store_size, *lexical_features, *semantic_features)
                )
            )
        return matches

    def _compute_semantic_features(
        self, text: str, vector: Floats | None, top_rows: Integers
    ) -> list[tuple[float, ...]]:
        """Return the last four gate features for each of `top_rows`, or () for a row without a vector."""
        if vector is None or not self.model:
            return [()] * len(top_rows)
        row_vectors = self.model.vectors.get_vectors(top_rows)
        cosines = row_vectors @ vector
        neighbor_similarity = gate.compute_neighbor_similarity(cosines, self.model.generic_vectors @ vector)
        generic_similarities = row_vectors @ self.model.generic_centroid
        is_non_latin = gate.has_non_latin_letters(text)
        return [
            (
                cosine,
                gate.has_non_latin_letters(self.rows[row].content) != is_non_latin,
                neighbor_similarity,
                generic_similarity,
            )
            if cosine
            else ()
            for row, cosine, generic_similarity in zip(
                top_rows.tolist(), cosines.tolist(), generic_similarities.tolist(), strict=True
            )
        ]


def _fuse_scores(
    model: SemanticModel, keyword_scores: Floats, encoded_rows: Integers, centered_vector: Floats
) -> Floats:
    semantic_scores = (
        model.vectors.compute_dot_products(encoded_rows, centered_vector, model.encoder.scan_blocks)
        / _COSINE_PER_KEYWORD_SCORE
    )
    # Shift so that the lowest score is slightly positive. A keyword match without a vector gets 75% of the
    # highest semantic score.
    semantic_scores -= semantic_scores.min() - 0.01
    scores = keyword_scores.astype(np.float32)
    scores += (scores > 0) * semantic_scores.max() * 0.75
    scores[encoded_rows] = keyword_scores.take(encoded_rows) + semantic_scores
    return scores
