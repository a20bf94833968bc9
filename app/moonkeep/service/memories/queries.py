"""Handlers that read memories for the user, who sees every workspace and locked memories too."""

import copy
from collections.abc import Iterable, Iterator
from itertools import batched, chain, islice
from typing import NamedTuple

from moonkeep.api.methods.memories import (
    CompleteQuery,
    Completions,
    CountedMemoryRecord,
    CountMemories,
    FindSimilarMemories,
    GetMemory,
    ListMemories,
    MatchedMemoryRecord,
    MemoryCounts,
    MemoryPage,
    MemorySelection,
    SearchMemories,
    SearchPage,
    SearchResults,
    SelectMemories,
    ShortenIds,
    ShortIds,
    SortOrder,
)
from moonkeep.api.serialization import serialize_memory
from moonkeep.api.types import MemoryRecord
from moonkeep.common.jobs import Job
from moonkeep.common.slices import SliceTimer, filter_in_slices, map_in_slices, run_in_slices
from moonkeep.core.ids import shorten_ids
from moonkeep.core.memory import Memory
from moonkeep.core.memory_filter import MemoryFilter, get_facet
from moonkeep.core.records import parse_memory
from moonkeep.recall.hits import Hit
from moonkeep.recall.passages import find_spans, select_passage
from moonkeep.service.injection.feedback import RecallFeedback
from moonkeep.service.injection.usage import UsageCounters
from moonkeep.service.runtime.rpc_method import register_rpc_method
from moonkeep.service.state.context import ServiceContext

_MAX_PASSAGE_CHARS = 160
_SHORTENED_IDS_PER_SCAN = 5000
# The meaning of only this many nearest memories is tested. It is the size of the panel's first result page.
_SELECTION_SEARCH_LIMIT = 50


class _Listing(NamedTuple):
    memories: Iterator[Memory]
    total_count: int
    # The value that the memories are sorted by, if that is a count.
    counts_by_id: dict[str, int] | None = None


class MemoryQueries:
    def __init__(self, context: ServiceContext, usage: UsageCounters, feedback: RecallFeedback) -> None:
        self._context, self._index = context, context.memory_index
        self._usage, self._feedback = usage, feedback

    @register_rpc_method(ListMemories)
    def list_memories(self, request: ListMemories) -> Job[MemoryPage]:
        memories, total_count, counts_by_id = yield from self._sort_memories(
            self._build_filter(request), request.sort
        )
        yield from run_in_slices(id, islice(memories, request.offset))  # skips them

        def serialize_item(memory: Memory) -> MemoryRecord:
            record = serialize_memory(memory)
            return record if counts_by_id is None else _add_count(record, counts_by_id)

        items = yield from map_in_slices(serialize_item, islice(memories, request.limit))
        return {"total": total_count, "items": items}

    @register_rpc_method(SelectMemories)
    def select_memories(self, request: SelectMemories) -> Job[MemorySelection]:
        memory_filter = self._build_filter(request)
        memories = (
            list(
                self._context.recall.run_search(
                    request.query, memory_filter, _SELECTION_SEARCH_LIMIT, self._context.clock()
                ).matches
            )
            if request.query
            else (yield from self._sort_memories(memory_filter, request.sort)).memories
        )
        ids, states, is_all_pinned, timer = [], set(), True, SliceTimer()
        for memory in memories:
            ids.append(memory.id)
            states.add(memory.state)
            is_all_pinned &= memory.pinned
            yield from timer.yield_if_expired()
        return {"ids": ids, "states": sorted(states), "all_pinned": is_all_pinned}

    @register_rpc_method(ShortenIds)
    def shorten_memory_ids(self, request: ShortenIds) -> Job[ShortIds]:
        short_ids: dict[str, str] = {}
        yield from run_in_slices(
            lambda ids: short_ids.update(shorten_ids(ids, self._context.store.memories)),
            batched(request.ids, _SHORTENED_IDS_PER_SCAN, strict=False),
        )
        return {"items": short_ids}

    @register_rpc_method(SearchMemories)
    def search_memories(self, request: SearchMemories) -> Job[SearchPage]:
        memory_filter = self._build_filter(request, include_global=not request.exact_workspace)
        result = self._context.recall.run_search(
            request.query, memory_filter, request.limit, self._context.clock(), close_only=request.close_only
        )
        return {
            "total": result.match_count,
            "items": (yield from map_in_slices(lambda hit: _serialize_match(hit, result.terms), result.hits)),
        }

    @register_rpc_method(CountMemories)
    def count_memories(self, request: CountMemories) -> MemoryCounts:
        memory_filter, count_by_key = self._build_filter(request), self._index.count_by_key
        return {
            "states": count_by_key(lambda facet: [facet.state], copy.replace(memory_filter, states=None)),
            "workspaces": count_by_key(
                lambda facet: [facet.workspace], copy.replace(memory_filter, workspaces=None)
            ),
            "layers": count_by_key(lambda facet: [facet.layer], copy.replace(memory_filter, layers=None)),
            "projects": self._index.count_project_labels(copy.replace(memory_filter, projects=None)),
        }

    @register_rpc_method(CompleteQuery)
    def complete_query(self, request: CompleteQuery) -> Completions:
        return {"items": self._context.recall.complete_prefix(request.prefix, request.limit)}

    @register_rpc_method(GetMemory)
    def get_memory(self, request: GetMemory) -> MemoryRecord:
        return serialize_memory(self._index.find_memory(request.id))

    @register_rpc_method(FindSimilarMemories)
    def find_similar_memories(self, request: FindSimilarMemories) -> SearchResults:
        memory = (
            self._index.find_memory(request.id) if request.id else parse_memory({"content": request.content})
        )
        return _serialize_hits(
            self._context.recall.find_similar(memory, MemoryFilter(include_locked=True), request.limit)
        )

    def _sort_memories(self, memory_filter: MemoryFilter, order: SortOrder) -> Job[_Listing]:
        total_count = self._index.count_memories(memory_filter)
        if order == "updated":
            return _Listing(self._index.iter_newest_first(memory_filter), total_count)
        counts = (
            self._feedback.count_irrelevant_marks()
            if order == "irrelevant"
            else self._usage.count_by_memory()
        )
        counted = yield from filter_in_slices(
            lambda memory: memory_filter.matches_facet(get_facet(memory)),
            filter(None, map(self._context.store.memories.get, counts)),
        )
        if order == "irrelevant":
            return _Listing(iter(counted), len(counted), counts)
        unused = (
            memory for memory in self._index.iter_oldest_first(memory_filter) if memory.id not in counts
        )
        if order == "never_used":
            return _Listing(unused, total_count - len(counted))
        return _Listing(chain(counted, unused), total_count, counts)

    def _build_filter(
        self,
        request: ListMemories | SearchMemories | CountMemories | SelectMemories,
        *,
        include_global: bool = False,
    ) -> MemoryFilter:
        workspace_ids = None
        if request.workspace:
            workspace = self._context.workspaces.resolve_workspace(request.workspace)
            workspace_ids = workspace.get_visible_ids() if include_global else workspace.get_aliases()
        return MemoryFilter(
            workspaces=workspace_ids,
            states=None if request.state == "all" else frozenset({request.state}),
            layers=frozenset({request.layer}) if request.layer else None,
            projects=frozenset({request.project.casefold()}) if request.project else None,
            include_unlabeled=not request.project,
            include_locked=True,
        )


def _add_count(record: MemoryRecord, counts_by_id: dict[str, int]) -> CountedMemoryRecord:
    return {**record, "count": counts_by_id.get(record["id"], 0)}


def _serialize_hits(hits: Iterable[Hit]) -> SearchResults:
    return {"items": [{**serialize_memory(hit.memory), "score": hit.score} for hit in hits]}


def _serialize_match(hit: Hit, terms: frozenset[str]) -> MatchedMemoryRecord:
    spans = find_spans(hit.memory.content, terms)
    passage = select_passage(hit.memory.content, spans, _MAX_PASSAGE_CHARS)
    return {
        **serialize_memory(hit.memory),
        "score": hit.score,
        "spans": spans,
        "passage": passage,
        "title_spans": [] if spans else find_spans(hit.memory.title, terms),
    }
