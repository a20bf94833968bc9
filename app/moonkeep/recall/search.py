"""Search: ranks memories for a query without the gate, and counts those that match."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import chain
from typing import NamedTuple

import numpy as np

from moonkeep.core.memory import Memory
from moonkeep.core.memory_filter import MemoryFilter
from moonkeep.recall import gate, query
from moonkeep.recall.completion import find_completions, get_trailing_word
from moonkeep.recall.hits import Hit
from moonkeep.recall.matching import Match, Matcher
from moonkeep.recall.periods import parse_period
from moonkeep.recall.priority import compute_priority
from moonkeep.recall.rows import RowTable
from moonkeep.recall.tokens import is_unspaced, split_identifier, tokenize_text

# Only this many rows get the gate's features and the priority bonus, which cost 50 µs each.
_MIN_CANDIDATES, _MAX_CANDIDATES = 40, 200
_MAX_COMPLETIONS, _COMPLETION_WEIGHT = 6, 0.3
# A memory that shares no word with the query is a match from this probability of relevance.
_MIN_MATCH_PROBABILITY = 0.2
_ADJACENT_SAVE_INTERVAL = timedelta(minutes=1)
# In units of the keyword score. Only a match of several rare words outweighs a named day or week.
_PRIORITY_BONUS, _MONTH_BONUS, _DAY_OR_WEEK_BONUS = 0.08, 0.6, 2.5
# Each top match gives this fraction of its score margin to the memories saved next to it.
_TOP_MATCH_COUNT, _ADJACENT_SCORE_FRACTION = 30, 0.2


class SearchResult(NamedTuple):
    # Those of a large limit are created as they are consumed.
    hits: Iterator[Hit]
    # The memories that match by words, meaning or period, whatever the limit, and their number.
    matches: Iterator[Memory]
    match_count: int
    # The terms that were searched for, with completions and corrections. `passages` locates them.
    terms: frozenset[str]


def run_search(
    matcher: Matcher,
    query_text: str,
    memory_filter: MemoryFilter,
    limit: int,
    now: datetime,
    *,
    close_only: bool,
) -> SearchResult:
    """Return the `limit` best memories. With the model they need not match, unless `close_only` is set."""
    text, weights, visible_terms = _build_query(matcher, query.truncate_query(query_text), memory_filter)
    if not weights:
        return SearchResult(iter(()), iter(()), 0, frozenset())
    keyword_scores = matcher.keyword_index.compute_scores(weights, matcher.row_mask)
    is_match, bonuses = keyword_scores > 0, None
    if period := parse_period(text, now):
        is_in_period = period.compute_mask(matcher.rows.creation_times.values) & matcher.row_mask
        bonuses = is_in_period * (_DAY_OR_WEEK_BONUS if period.is_narrow else _MONTH_BONUS)
        is_match |= is_in_period
    count = max(limit, _MIN_CANDIDATES)
    ranking = matcher.rank_rows(text, weights, keyword_scores, count, bonuses)
    matches = matcher.build_matches(ranking, _MAX_CANDIDATES)
    hits: list[Hit] = []
    for score, (row, _, features) in sorted(
        zip(_adjust_scores(matches, matcher.rows, now), matches, strict=True), reverse=True
    ):
        probability = gate.compute_probability(gate.compute_log_odds(features))
        is_match[row] |= probability >= _MIN_MATCH_PROBABILITY
        if len(hits) < limit and (is_match[row] or not close_only):
            cosine = features.cosine or None
            hits.append(
                Hit(
                    matcher.rows[row], score, features.keyword_score, cosine, bool(is_match[row]), probability
                )
            )
    further_hits = (
        Hit(memory, float(score), float(keyword_scores[row]), None, bool(is_match[row]))
        for row, score in zip(ranking.rows[_MAX_CANDIDATES:], ranking.scores[_MAX_CANDIDATES:], strict=True)
        # A memory may have been removed since the search.
        if (is_match[row] or not close_only) and (memory := matcher.rows.memories[row])
    )
    matched_rows = np.flatnonzero(is_match)
    matched_memories = (matcher.rows[int(row)] for row in matched_rows)
    return SearchResult(chain(hits, further_hits), matched_memories, len(matched_rows), visible_terms)


def _build_query(
    matcher: Matcher, text: str, memory_filter: MemoryFilter
) -> tuple[str, dict[str, float], frozenset[str]]:
    """Return `text` with its typos corrected, its term weights, and the terms to highlight.

    The last word may be unfinished.
    """
    word, postings = get_trailing_word(text), matcher.keyword_index.postings
    completions = (
        find_completions(word, postings, matcher.rows, memory_filter, _MAX_COMPLETIONS) if word else []
    )
    head = text.removesuffix(word) if completions else text
    text = matcher.correct_typos(head) + text[len(head) :]
    terms = tokenize_text(text)
    weights = query.weigh_subject_terms(terms) or dict.fromkeys(terms, 1.0)
    # The other parts of a completed identifier, and the single characters of a word, would confuse a reader.
    plain_words = [word for word in completions if len(split_identifier(word)) == 1 and not is_unspaced(word)]
    characters = {character for term in weights if len(term) == 2 and is_unspaced(term) for character in term}
    visible_terms = frozenset((*weights, *tokenize_text(" ".join(plain_words)))) - characters
    completion_weights = dict.fromkeys(tokenize_text(" ".join(completions)), _COMPLETION_WEIGHT)
    return text, completion_weights | weights, visible_terms


def _adjust_scores(matches: list[Match], rows: RowTable, now: datetime) -> list[float]:
    """Add priority and the scores of neighbors to `matches`, which are sorted best first."""
    top_matches = matches[:_TOP_MATCH_COUNT]
    margin_by_row = {match.row: match.score - top_matches[-1].score for match in top_matches}
    scores = []
    for row, score, _ in matches:
        # Consecutively saved memories usually share a subject.
        adjacent_margins = [
            margin_by_row[adjacent_row]
            for adjacent_row in (row - 1, row + 1)
            if adjacent_row in margin_by_row and _is_saved_together(rows[row], rows[adjacent_row])
        ]
        adjacent_bonus = _ADJACENT_SCORE_FRACTION * max(adjacent_margins, default=0.0)
        scores.append(score + adjacent_bonus + _PRIORITY_BONUS * compute_priority(rows[row], now))
    return scores


def _is_saved_together(first: Memory, second: Memory) -> bool:
    return (
        first.workspace == second.workspace
        and abs(first.created_at - second.created_at) <= _ADJACENT_SAVE_INTERVAL
    )
