"""Snapshots: the pinned, profile and rule memories that are injected at the start of a conversation."""

from collections.abc import Callable, Iterator
from itertools import islice

from moonkeep.common.i18n import get_language
from moonkeep.core.injection import BudgetedEntries, select_within_budget
from moonkeep.core.memory import GLOBAL_WORKSPACE_ID, Memory
from moonkeep.service.notes.loaded_files import is_from_file
from moonkeep.service.state.context import ServiceContext

_MAX_CACHED_SNAPSHOTS = 64
# The largest budget holds a few hundred entries.
_MAX_CANDIDATES = 1000


class SnapshotCache:
    def __init__(self, context: ServiceContext) -> None:
        self._context = context
        # The candidates in order of priority, and those of them that came from files, by workspace ids.
        self._candidates: dict[frozenset[str], tuple[list[Memory], list[Memory]]] = {}
        # By workspace ids and the ids of the candidates that the agent loads itself.
        self._snapshots: dict[tuple[frozenset[str], frozenset[str]], BudgetedEntries] = {}
        self._cache_version: object = None

    def get_snapshot(
        self, workspace_ids: frozenset[str], is_loaded: Callable[[Memory], bool] = lambda _: False
    ) -> BudgetedEntries:
        """Memories for which `is_loaded` is true are omitted, and take none of the budget."""
        budget_chars = self._context.settings.current.recall.snapshot_chars
        cache_version = (self._context.memory_index.snapshot_version, budget_chars, get_language())
        if cache_version != self._cache_version or len(self._snapshots) > _MAX_CACHED_SNAPSHOTS:
            self._candidates, self._snapshots, self._cache_version = {}, {}, cache_version
        if workspace_ids not in self._candidates:
            candidates = list(islice(self._iter_candidates(workspace_ids), _MAX_CANDIDATES))
            self._candidates[workspace_ids] = candidates, list(filter(is_from_file, candidates))
        candidates, notes = self._candidates[workspace_ids]
        loaded_ids = frozenset(memory.id for memory in notes if is_loaded(memory))
        if (key := (workspace_ids, loaded_ids)) not in self._snapshots:
            unloaded = (memory for memory in candidates if memory.id not in loaded_ids)
            self._snapshots[key] = select_within_budget(unloaded, budget_chars)
        return self._snapshots[key]

    def find_omitted_memories(self, workspace_id: str) -> tuple[int, Iterator[Memory]]:
        """Return the number of candidates that exceed the snapshot budget in `workspace_id`, and those."""
        workspace_ids = frozenset({workspace_id, GLOBAL_WORKSPACE_ID})
        included_ids = {memory.id for memory in self.get_snapshot(workspace_ids).memories}
        groups = self._context.memory_index.snapshot_groups.groups
        return (
            sum(len(groups.get(key, ())) for key in workspace_ids) - len(included_ids),
            (memory for memory in self._iter_candidates(workspace_ids) if memory.id not in included_ids),
        )

    def _iter_candidates(self, workspace_ids: frozenset[str]) -> Iterator[Memory]:
        return self._context.memory_index.snapshot_groups.iter_memories(workspace_ids, reverse=True)
