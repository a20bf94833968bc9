"""Recall, search and similarity over the memories that the service holds."""

from collections.abc import Callable, Collection, Iterator
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Literal

from moonkeep.common.jobs import Job, run_in_thread
from moonkeep.common.slices import SliceTimer
from moonkeep.core.memory import Memory
from moonkeep.core.memory_filter import MemoryFilter
from moonkeep.core.steps import Step
from moonkeep.recall import gate, search
from moonkeep.recall.completion import find_completions, get_trailing_word
from moonkeep.recall.hits import Hit
from moonkeep.recall.keyword_index import TermIndex, count_text_terms
from moonkeep.recall.matching import Matcher
from moonkeep.recall.model import manifest
from moonkeep.recall.model.availability import get_unavailable_reason
from moonkeep.recall.priority import compute_priority
from moonkeep.recall.rows import RowTable
from moonkeep.recall.semantic_index import SemanticIndex, SemanticModel
from moonkeep.recall.similarity import SIMILARITY_THRESHOLD, find_lexical_matches, find_semantic_matches
from moonkeep.recall.step_matching import StepMatcher
from moonkeep.recall.trigger_index import TriggerIndex
from moonkeep.recall.turn import TurnEvidence
from moonkeep.recall.vector_cache import purge_vector_cache

# Added to the log odds of a relevant memory whose priority is 1.
_MAX_PRIORITY_LOG_ODDS = 1.0
_COMMAND_INDEXING_TIMEOUT_SECONDS = 5.0


class RecallEngine:
    """Use from one thread, and call `load_memories` first. The callbacks may run on any thread."""

    def __init__(
        self,
        cache_directory: Path,
        model_directory: Path,
        on_progress: Callable[[], None],
        on_error: Callable[[str], None],
    ) -> None:
        self._cache_directory, self._model_directory = cache_directory, model_directory
        self._on_progress, self._on_error = on_progress, on_error
        self._semantic_index: SemanticIndex | None = None
        self._is_on_demand = False

    def load_memories(self, memories: Collection[Memory]) -> None:
        self._rows = RowTable(memories)
        self._keyword_index = TermIndex(self._cache_directory / "keywords.bin", self._rows, count_text_terms)
        self._trigger_index = TriggerIndex(self._cache_directory / "triggers.bin", self._rows)

    def index_memory(self, memory: Memory) -> None:
        if self._rows.put_memory(memory):
            self._keyword_index.append_memory(memory)
            self._trigger_index.append_memory(memory)
            if self._semantic_index:
                self._semantic_index.enqueue_last_row()

    def remove_memory(self, memory_id: str) -> None:
        self._rows.remove_memory(memory_id)

    def purge_caches(self) -> Job[None]:
        """Delete the terms and vectors of removed and replaced texts from the cache files."""
        self._keyword_index.cache.rewrite_file()
        self._trigger_index.cache.rewrite_file()
        yield from run_in_thread(
            self._semantic_index.purge_cache
            if self._semantic_index
            else partial(purge_vector_cache, self._cache_directory, self._rows.get_live_keys())
        )

    def set_semantic_enabled(self, enabled: bool, *, on_demand: bool = False) -> None:
        """Start or stop semantic recall. It stays off unless the model is installed and can run.

        With `on_demand`, the first query loads the model and waits for it.
        """
        enabled = (
            enabled and manifest.is_model_installed(self._model_directory) and not get_unavailable_reason()
        )
        self._is_on_demand = enabled and on_demand
        if self._semantic_index and (not enabled or self._semantic_index.has_failed):
            self._semantic_index.close()
            self._semantic_index = None
        if enabled and not on_demand:
            self._start_semantic_index()

    @property
    def semantic_state(self) -> Literal["off", "indexing", "ready"]:
        if not self._semantic_index or self._semantic_index.has_failed:
            return "off"
        return "ready" if self._semantic_index.model and not self._semantic_index.queue else "indexing"

    @property
    def indexing_progress(self) -> tuple[int, int]:
        """The number of memories that have a vector, and the total."""
        if not self._semantic_index or self._semantic_index.has_failed:
            return 0, 0
        total = len(self._rows.row_by_id)
        pending_count = len(self._semantic_index.queue) if self._semantic_index.model else total
        return max(total - pending_count, 0), total

    def run_search(
        self,
        query_text: str,
        memory_filter: MemoryFilter,
        limit: int,
        now: datetime,
        *,
        close_only: bool = False,
    ) -> search.SearchResult:
        matcher = self.create_matcher(memory_filter)
        return search.run_search(matcher, query_text, memory_filter, limit, now, close_only=close_only)

    def recall_step(
        self, turn: TurnEvidence, step: Step, memory_filter: MemoryFilter, limit: int, now: datetime
    ) -> list[Hit]:
        """Add `step` to `turn`. Return up to `limit` hits: those to inject, then the best rejected ones."""
        step_matcher = self.create_step_matcher(turn, step, memory_filter)
        if step.kind == "prompt":
            ranked_rows = step_matcher.add_prompt(step.text, limit)
        else:
            step_matcher.add_action(step)
            ranked_rows = step_matcher.rank_candidates(limit)
        hits = []
        for row, log_odds, is_relevant, evidence in ranked_rows:
            memory = self._rows[row]
            bonus = _MAX_PRIORITY_LOG_ODDS * compute_priority(memory, now) if is_relevant else 0.0
            score = gate.compute_probability(log_odds + bonus)
            hits.append(
                Hit(memory, score, 0.0, None, is_relevant, gate.compute_probability(log_odds), evidence)
            )
        return sorted(
            hits, key=lambda hit: (hit.is_relevant, hit.score, hit.memory.updated_at), reverse=True
        )[:limit]

    def create_matcher(self, memory_filter: MemoryFilter, *, is_semantic: bool = True) -> Matcher:
        row_mask = self._rows.compute_mask(memory_filter)
        return Matcher(self._rows, self._keyword_index, row_mask, self._get_model() if is_semantic else None)

    def create_step_matcher(self, turn: TurnEvidence, step: Step, memory_filter: MemoryFilter) -> StepMatcher:
        """Only a prompt runs the encoder: on actions it costs ten times the rest, and adds little."""
        matcher = self.create_matcher(memory_filter, is_semantic=step.kind == "prompt")
        return StepMatcher(matcher, self._trigger_index, turn)

    def find_lexical_neighbors(self, memory: Memory, memory_filter: MemoryFilter, limit: int) -> list[Hit]:
        """Return memories with a high term overlap. Needs no vector, so it can run on every save."""
        lexical_matches = self._find_lexical_matches(memory, memory_filter, limit)
        return [
            Hit(self._rows[row], score, score, None, True)
            for row, score in lexical_matches
            if score >= SIMILARITY_THRESHOLD
        ]

    def find_similar(self, memory: Memory, memory_filter: MemoryFilter, limit: int) -> list[Hit]:
        """Return the lexically or semantically closest memories. `is_relevant` marks possible duplicates."""
        overlaps = dict(self._find_lexical_matches(memory, memory_filter, limit))
        model = self._get_model()
        semantic_matches = (
            find_semantic_matches(memory, model, self._rows, memory_filter, limit) if model else {}
        )
        hits = []
        for row in overlaps | semantic_matches:
            overlap, (similarity, cosine) = overlaps.get(row, 0.0), semantic_matches.get(row, (0.0, None))
            score = max(overlap, similarity)
            hits.append(Hit(self._rows[row], score, overlap, cosine, score >= SIMILARITY_THRESHOLD))
        return sorted(hits, key=lambda hit: -hit.score)[:limit]

    def find_similar_pairs(self, memory_filter: MemoryFilter) -> Iterator[list[tuple[Memory, Memory, float]]]:
        """Yield all pairs of lexical neighbors with their scores, in batches that take one slice each."""
        pairs: list[tuple[Memory, Memory, float]] = []
        timer = SliceTimer()
        for row in self._rows.compute_mask(memory_filter).nonzero()[0].tolist():
            if memory := self._rows.memories[row]:
                hits = self.find_lexical_neighbors(memory, memory_filter, 3)
                pairs += [(memory, hit.memory, hit.score) for hit in hits if memory.id < hit.memory.id]
            if timer.is_expired:
                yield pairs
                pairs, timer = [], SliceTimer()
        yield pairs

    def complete_prefix(self, prefix: str, limit: int) -> list[str]:
        word = get_trailing_word(prefix)
        if not word:
            return []
        return find_completions(word, self._keyword_index.postings, self._rows, MemoryFilter(), limit)

    def close(self) -> None:
        self.set_semantic_enabled(False)
        self._keyword_index.cache.close()
        self._trigger_index.cache.close()

    def _start_semantic_index(self) -> SemanticIndex:
        self._semantic_index = self._semantic_index or SemanticIndex(
            self._rows, self._cache_directory, self._model_directory, self._on_progress, self._on_error
        )
        return self._semantic_index

    def _get_model(self) -> SemanticModel | None:
        if self._is_on_demand and not self._semantic_index:
            self._start_semantic_index().queue.wait_until_empty(_COMMAND_INDEXING_TIMEOUT_SECONDS)
        return self._semantic_index.model if self._semantic_index else None

    def _find_lexical_matches(
        self, memory: Memory, memory_filter: MemoryFilter, limit: int
    ) -> list[tuple[int, float]]:
        return find_lexical_matches(memory, self._keyword_index.postings, self._rows, memory_filter, limit)
