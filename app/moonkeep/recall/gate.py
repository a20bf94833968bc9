"""The relevance gate: decides from the two texts alone whether a memory is injected for a prompt.

Two logistic regression models give the log odds of relevance, with and without the encoder. `python -m
tests.bench.recall_gate` fits their weights.
"""

import math
import operator
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from moonkeep.recall import generic
from moonkeep.recall.arrays import Floats
from moonkeep.recall.tokens import is_unspaced
from moonkeep.recall.vocabulary import Vocabulary


class RelevanceFeatures(NamedTuple):
    """The gate's inputs for one prompt and one memory. The last four are 0 without vectors."""

    bias: float
    # The probability of a random match grows with the number of memories.
    store_size: float
    keyword_score: float
    shared_terms: float
    cosine: float = 0.0
    # 1 if only one text has non-Latin letters: a translation gets a lower cosine than a paraphrase.
    script_mismatch: float = 0.0
    # Mean cosine between the prompt and its other neighbors, both memories and generic prompts.
    neighbor_similarity: float = 0.0
    # Mean cosine between the memory and the generic prompts.
    generic_similarity: float = 0.0


KEYWORD_WEIGHTS = RelevanceFeatures(bias=-3.23, store_size=-0.25, keyword_score=2.27, shared_terms=2.73)
SEMANTIC_WEIGHTS = RelevanceFeatures(
    bias=17.36,
    store_size=-0.25,
    keyword_score=2.55,
    shared_terms=0.19,
    cosine=43.86,
    script_mismatch=1.04,
    neighbor_similarity=-25.77,
    generic_similarity=-46.27,
)

_MAX_LOG_ODDS_GAP, _MAX_GAP_THRESHOLD = 3.0, 1.0
_FREE_CHARS, _CHARS_PER_LOG_ODDS, _MAX_BUDGET_THRESHOLD = 500, 250, 2.0
_BASELINE_MEMORY_COUNT = 100
# Two texts whose term counts multiply to this value are expected to share one term at random.
_TERM_PAIRS_PER_RANDOM_MATCH = 400
_SHORT_MEMORY_TERMS = 100
_NEIGHBOR_COUNT = 10
# Caps `neighbor_similarity`, so that many memories on the prompt's subject do not suppress each other.
_MAX_NEIGHBOR_EXCESS = 0.04
_NON_LATIN_LETTER = re.compile(r"[^\W\u0000-\u036f\u1e00-\u1eff]")


def compute_log_odds(features: RelevanceFeatures) -> float:
    weights = SEMANTIC_WEIGHTS if features.cosine else KEYWORD_WEIGHTS
    return math.fsum(map(operator.mul, features, weights, strict=True))


def compute_threshold(best_log_odds: float, preceding_chars: int) -> float:
    """Return the log odds required for injection, after better matches of `preceding_chars` in total.

    A high `best_log_odds` excludes marginal matches. So does a used budget, which the turn's actions spend
    on better evidence.
    """
    gap_threshold = min(best_log_odds - _MAX_LOG_ODDS_GAP, _MAX_GAP_THRESHOLD)
    budget_threshold = min((preceding_chars - _FREE_CHARS) / _CHARS_PER_LOG_ODDS, _MAX_BUDGET_THRESHOLD)
    return max(gap_threshold, budget_threshold, 0.0)


def compute_probability(log_odds: float) -> float:
    return (1 + math.tanh(log_odds / 2)) / 2


def compute_store_size_feature(memory_count: int) -> float:
    return math.log(max(memory_count / _BASELINE_MEMORY_COUNT, 1))


class QueryTerms(NamedTuple):
    # By term id. Terms that no memory has count only in `term_count`.
    specificity: dict[int, float]
    term_count: int


def compute_term_specificity(weights: Mapping[str, float], vocabulary: Vocabulary) -> QueryTerms:
    """Scale each term's weight down by its frequency in generic prompts, independent of the store."""
    prompt_counts = generic.PROMPT_COUNT_BY_TERM
    # One word of an unspaced script produces several terms.
    specificity = {
        term_id: weight * (0.5 if is_unspaced(term) else 1) / math.sqrt(1 + prompt_counts[term])
        for term, weight in weights.items()
        if (term_id := vocabulary.find_id(term)) >= 0
    }
    return QueryTerms(specificity, len(weights))


def compute_lexical_features(
    keyword_score: float, query_terms: QueryTerms, memory_term_ids: Collection[int]
) -> tuple[float, float]:
    """Return the features `keyword_score` and `shared_terms`.

    Both are discounted for long texts, which share terms at random.
    """
    (specificity, query_size), memory_size = query_terms, len(memory_term_ids)
    shared_specificity = sum(specificity[term_id] for term_id in specificity.keys() & memory_term_ids)
    shared_specificity /= math.sqrt(1 + query_size * memory_size / _TERM_PAIRS_PER_RANDOM_MATCH)
    length_discount = math.sqrt(max(memory_size / _SHORT_MEMORY_TERMS, 1))
    return keyword_score / length_discount, math.log1p(shared_specificity)


def has_non_latin_letters(text: str) -> bool:
    return _NON_LATIN_LETTER.search(text) is not None


def compute_neighbor_similarity(memory_cosines: Floats, generic_cosines: Floats) -> float:
    """Return the mean cosine of the prompt's nearest neighbors, excluding the best memory."""
    nearest_generic = np.sort(generic_cosines)[-_NEIGHBOR_COUNT:]
    neighbor_cosines = np.sort(np.concatenate((np.sort(memory_cosines)[:-1], nearest_generic)))[
        -_NEIGHBOR_COUNT:
    ]
    return min(float(neighbor_cosines.mean()), float(nearest_generic.mean()) + _MAX_NEIGHBOR_EXCESS)
