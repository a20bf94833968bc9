"""Matches each step of a turn against the indexes, and ranks the memories by the evidence so far."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from moonkeep.core.steps import Step
from moonkeep.recall import gate, query, turn_model
from moonkeep.recall.arrays import Floats, Integers, select_top_rows
from moonkeep.recall.keyword_index import compute_rarity
from moonkeep.recall.matching import Matcher
from moonkeep.recall.postings import COUNT_BITS
from moonkeep.recall.step_parser import ParsedStep, extract_error_lines, parse_step
from moonkeep.recall.steps import Evidence
from moonkeep.recall.tokens import tokenize_text
from moonkeep.recall.trigger_index import TriggerIndex
from moonkeep.recall.trigger_terms import build_path_terms, build_task_term
from moonkeep.recall.turn import TurnEvidence
from moonkeep.recall.turn_model import Candidates, Signal
from moonkeep.recall.vectors import CenteredVectors

# The number of rows that one lookup can add to the turn.
_MAX_MATCHED_ROWS = 48
_GATE_CANDIDATES, _ERROR_GATE_CANDIDATES = 16, 2
# Most errors have no memory, so the gate must be surer of an error than of a prompt.
_MIN_ERROR_LOG_ODDS = 0.5
# If a step matches at most this many triggers, apart from broad ones, they recall without other evidence.
_MAX_SPECIFIC_MATCHES, _SPECIFIC_LOG_ODDS = 3, 2.0
# An action has few terms. Padding its norm keeps one shared word from being a full match.
_ACTION_PADDING_TERMS = 2.8
# For a shorter prompt, encoding on another thread costs more than the overlap saves.
_MIN_PREFETCH_CHARS = 400

# (log odds, row, evidence)
type ScoredRow = tuple[float, int, Evidence]


class RankedRow(NamedTuple):
    row: int
    log_odds: float
    is_relevant: bool
    evidence: Evidence


class StepMatcher(NamedTuple):
    matcher: Matcher
    trigger_index: TriggerIndex
    turn: TurnEvidence

    def add_prompt(self, prompt: str, count: int) -> list[RankedRow]:
        """Add the evidence in `prompt`. Return the gate's decisions on its `count` best matches or more."""
        queries = self.matcher.prepare_queries(prompt)
        if len(prompt) >= _MIN_PREFETCH_CHARS:
            self.matcher.prefetch_vectors(text for text, _ in queries)
        scored_rows = [
            scored_row
            for text, weights in queries
            for scored_row in (*self._match_text(text, weights, count), *self._match_tasks(weights))
        ]
        best_by_row: dict[int, tuple[float, Evidence]] = {}
        scored_rows.sort(reverse=True)
        for log_odds, row, evidence in scored_rows:
            best_by_row.setdefault(row, (log_odds, evidence))
        preceding_chars = 0
        for row, (log_odds, _) in best_by_row.items():
            if log_odds > gate.compute_threshold(scored_rows[0][0], preceding_chars):
                self.turn.add_direct_match(row, log_odds)
                preceding_chars += len(self.matcher.rows[row].content)
        direct = self.turn.direct_log_odds
        if queries:
            trigger_matches = self._match_prompt_triggers(prompt).items()
            best_by_row |= {
                row: (direct[row], evidence) for row, evidence in trigger_matches if row in direct
            }
        for row, log_odds in direct.items():
            self.turn.decide_recall(row, log_odds, len(self.matcher.rows[row].content))
        return [
            RankedRow(row, value, row in direct, evidence) for row, (value, evidence) in best_by_row.items()
        ]

    def add_action(self, step: Step) -> None:
        parsed, turn = parse_step(step), self.turn
        if turn.add_activity(parsed.activity_weights):
            scores = self.matcher.keyword_index.compute_scores(
                turn.activity_weights, self.matcher.row_mask, _ACTION_PADDING_TERMS
            )
            turn.is_project_work |= bool(self._add_scores(Signal.ACTIVITY_TEXT, scores))
        if self.trigger_index.has_written_triggers:
            weights = query.weigh_subject_terms(tokenize_text(parsed.text))
            scores = self.trigger_index.compute_scores(weights, self.matcher.row_mask, _ACTION_PADDING_TERMS)
            self._add_scores(Signal.ACTION_TASKS, scores)
        if step.kind == "error":
            for line in extract_error_lines(parsed.output):
                self._match_error_line(line)
        turn.is_project_work |= bool(self._match_triggers(step, parsed))

    def build_candidates(self) -> Candidates:
        """Return the model's input: the rows that have evidence, are in reach and may be recalled yet."""
        rows, signals = self.turn.get_signals()
        is_eligible = self.matcher.row_mask.take(rows)
        if not self.turn.is_project_work:
            is_eligible &= np.isin(rows, list(self.turn.direct_log_odds))
        rows, signals = rows[is_eligible], signals[is_eligible]
        directive_counts, trigger_counts, lengths = self.trigger_index.get_row_statistics(rows)
        memory_count = int(np.count_nonzero(self.matcher.row_mask))
        features = turn_model.build_features(signals, directive_counts, lengths, memory_count)
        variants = turn_model.select_variants(self.turn.centered_vectors is not None, trigger_counts)
        return Candidates(rows, features, variants, lengths)

    def rank_candidates(self, limit: int) -> list[RankedRow]:
        """Return the `limit` rows with the best evidence."""
        rows, features, variants, lengths = self.build_candidates()
        weights = turn_model.WEIGHTS[variants]
        contributions = features * weights
        log_odds = contributions.sum(axis=1)
        if self.turn.centered_vectors:
            cohesion = turn_model.compute_cohesion(rows, log_odds, self.turn.centered_vectors)
            log_odds += cohesion * weights[:, turn_model.COHESION]
        if direct := self.turn.direct_log_odds:
            log_odds = np.maximum(log_odds, [direct.get(row, -math.inf) for row in rows.tolist()])
        order = np.argsort(-log_odds, kind="stable")
        best = order[:limit]
        ranked = [
            RankedRow(
                row, value, self.turn.decide_recall(row, value, length), self.turn.get_evidence(row, signal)
            )
            for row, value, length, signal in zip(
                rows[best].tolist(),
                log_odds[best].tolist(),
                lengths[best].tolist(),
                contributions[best, : len(Signal)].argmax(axis=1).tolist(),
                strict=True,
            )
        ]
        if self.turn.is_project_work:
            self.turn.prune_rows(rows[order])
        return ranked

    def _match_text(self, text: str, weights: Mapping[str, float], count: int) -> list[ScoredRow]:
        scores = self.matcher.keyword_index.compute_scores(weights, self.matcher.row_mask)
        ranking = self.matcher.rank_rows(text, weights, scores, max(count, _MAX_MATCHED_ROWS))
        rows = ranking.rows.tolist()
        self.turn.add_signal(Signal.PROMPT_TEXT, rows, ranking.keyword_scores)
        if self.matcher.model and ranking.centroid is not None:
            self.turn.add_signal(Signal.PROMPT_MEANING, rows, ranking.compute_margins())
            self.turn.centered_vectors = CenteredVectors(self.matcher.model.vectors, ranking.centroid)
        return [
            (gate.compute_log_odds(features), row, Evidence("text" if features.keyword_score else "meaning"))
            for row, _, features in self.matcher.build_matches(ranking, max(count, _GATE_CANDIDATES))
        ]

    def _match_tasks(self, weights: Mapping[str, float]) -> list[ScoredRow]:
        """Apply the keyword gate to the rows whose `triggers.tasks` best match the prompt."""
        if not self.trigger_index.has_written_triggers:
            return []
        scores = self.trigger_index.compute_scores(weights, self.matcher.row_mask)
        self._add_scores(Signal.PROMPT_TASKS, scores)
        store_size = gate.compute_store_size_feature(int(np.count_nonzero(self.matcher.row_mask)))
        postings = self.trigger_index.postings
        query_terms = gate.compute_term_specificity(weights, postings.vocabulary)
        results = []
        for row in select_top_rows(scores, _MAX_SPECIFIC_MATCHES).tolist():
            term_ids = postings.get_row_term_ids(row)
            lexical_features = gate.compute_lexical_features(float(scores[row]), query_terms, term_ids)
            features = gate.RelevanceFeatures(1.0, store_size, *lexical_features)
            results.append((gate.compute_log_odds(features), row, Evidence("task")))
        return results

    def _match_prompt_triggers(self, prompt: str) -> dict[int, Evidence]:
        step = Step("prompt", prompt)
        parsed = parse_step(step)
        evidence_by_row = self._match_triggers(step, parsed)
        if self.trigger_index.has_written_triggers:
            for row in self._find_rows(build_task_term(parsed.text))[-_MAX_MATCHED_ROWS:].tolist():
                self.turn.add_direct_match(row, _SPECIFIC_LOG_ODDS)
                evidence_by_row[row] = Evidence("task")
        return evidence_by_row

    def _match_triggers(self, step: Step, parsed: ParsedStep) -> dict[int, Evidence]:
        """Add the matches of path, command and error triggers, and return their evidence by row."""
        index = self.trigger_index
        evidence_by_row: dict[int, Evidence] = {}
        for path in parsed.paths:
            for term in build_path_terms(path):
                if len(rows := self._find_rows(term)):
                    rarity = compute_rarity(len(rows), int(np.count_nonzero(self.matcher.row_mask)))
                    row_list = rows[-_MAX_MATCHED_ROWS:].tolist()
                    self.turn.add_signal(Signal.PATH_MENTION, row_list, rarity, term.partition("\t")[2])
                    self.turn.is_project_work |= step.kind != "prompt"
            evidence_by_row |= self._add_trigger_matches(Signal.PATH_TRIGGER, index.find_globs(path))
        for command in parsed.commands:
            evidence_by_row |= self._add_trigger_matches(Signal.COMMAND_TRIGGER, index.find_prefixes(command))
        if parsed.output:
            evidence_by_row |= self._add_trigger_matches(
                Signal.ERROR_TRIGGER, index.find_errors(parsed.output)
            )
        return evidence_by_row

    def _add_trigger_matches(self, signal: Signal, terms: Sequence[str]) -> dict[int, Evidence]:
        matches = sorted(((self._find_rows(term), term) for term in terms), key=lambda match: len(match[0]))
        match_count = sum(len(rows) for rows, _ in matches)
        specific_count = sum(len(rows) for rows, _ in matches if len(rows) <= _MAX_SPECIFIC_MATCHES)
        evidence_by_row: dict[int, Evidence] = {}
        # The most specific trigger comes first, so that broad ones cannot crowd it out.
        for rows, term in matches:
            if not len(rows) or len(evidence_by_row) >= _MAX_MATCHED_ROWS:
                continue
            value = turn_model.compute_trigger_signal(len(rows), match_count)
            row_list = rows[-_MAX_MATCHED_ROWS:].tolist()
            self.turn.add_signal(signal, row_list, value, term.rpartition("\t")[2])
            for row in row_list:
                evidence_by_row[row] = self.turn.get_evidence(row, signal)
                if max(len(rows), specific_count) <= _MAX_SPECIFIC_MATCHES:
                    self.turn.add_direct_match(row, _SPECIFIC_LOG_ODDS)
        return evidence_by_row

    def _match_error_line(self, text: str) -> None:
        weights = query.weigh_subject_terms(tokenize_text(text))
        scores = self.matcher.keyword_index.compute_scores(weights, self.matcher.row_mask)
        ranking = self.matcher.rank_rows(text, weights, scores, _ERROR_GATE_CANDIDATES)
        for match in self.matcher.build_matches(ranking, _ERROR_GATE_CANDIDATES):
            if (log_odds := gate.compute_log_odds(match.features)) > _MIN_ERROR_LOG_ODDS:
                self.turn.add_direct_match(match.row, log_odds)

    def _add_scores(self, signal: Signal, scores: Floats) -> int:
        """Add the best of `scores`, which has one value for each row. Return their number."""
        rows = select_top_rows(scores, _MAX_MATCHED_ROWS)
        self.turn.add_signal(signal, rows.tolist(), scores[rows])
        return len(rows)

    def _find_rows(self, term: str) -> Integers:
        rows = self.trigger_index.postings.get_term_postings(term) >> COUNT_BITS
        return rows[self.matcher.row_mask.take(rows)]
