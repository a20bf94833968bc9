"""In-memory indexes that find memories by facet or content without scanning the store."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter

from moonkeep.common.errors import NotFoundError, ValidationError
from moonkeep.common.i18n import tr
from moonkeep.common.slices import run_in_slices
from moonkeep.core.changes import Edit
from moonkeep.core.duplicates import canonicalize_text, hash_normalized_text
from moonkeep.core.globs import ANY_FILE, matches_globs
from moonkeep.core.ids import match_ids, select_only_id
from moonkeep.core.injection import get_priority_key, is_snapshot_memory
from moonkeep.core.memory import Memory
from moonkeep.core.memory_filter import Facet, MemoryFilter, get_facet
from moonkeep.service.runtime.scheduler import Job
from moonkeep.service.state.sorted_groups import SortedGroups
from moonkeep.storage.store import Store

ALL_MEMORIES = MemoryFilter(states=None, include_locked=True)
_get_recency_key = attrgetter("updated_at", "id")


class MemoryIndex:
    def __init__(self, store: Store) -> None:
        self._memories = store.memories
        self._facet_groups = SortedGroups(store.memories.values(), get_facet, _get_recency_key)
        self._groups = self._facet_groups.groups
        self._ids_by_content_hash: dict[int, tuple[str, ...]] = {}
        self._unhashed_memories = list(store.memories.values())
        self.snapshot_candidates = {
            memory.id: memory for memory in store.memories.values() if _is_snapshot_candidate(memory)
        }
        # By workspace. A memory for some paths only is injected when the agent reaches one.
        self.snapshot_groups: SortedGroups[str] = SortedGroups(
            filter(_applies_to_any_file, self.snapshot_candidates.values()),
            attrgetter("workspace"),
            get_priority_key,
        )
        # Incremented whenever `snapshot_candidates` changes.
        self.snapshot_version = 0

    def apply_edits(self, edits: Iterable[Edit[Memory]]) -> None:
        for before, after in edits:
            if before:
                self._remove_memory(before)
            if after:
                self._insert_memory(after)

    def build_content_index(self) -> Job[None]:
        """Hash all content in slices, so that the next `find_by_content` does not have to."""
        return run_in_slices(self._add_content_hash, self._pop_unhashed_memories())

    def find_memory(self, id_or_prefix: str, memory_filter: MemoryFilter = ALL_MEMORIES) -> Memory:
        """Return the one memory in `memory_filter` whose id, id prefix or short id is `id_or_prefix`."""
        requested_id = id_or_prefix.strip().strip("[]")
        if not requested_id:
            raise ValidationError(tr("The id is empty. Pass a memory's id, or a unique prefix of it."))
        matching_ids = [
            memory_id
            for memory_id in match_ids(requested_id, self._memories)
            if memory_filter.matches_facet(get_facet(self._memories[memory_id]))
        ]
        if (memory_id := select_only_id(requested_id, matching_ids)) is None:
            raise NotFoundError(
                tr("Memory {id} not found. Search for it to get its id.", id=requested_id[:80])
            )
        return self._memories[memory_id]

    def find_by_content(self, content: str) -> list[Memory]:
        """Return the memories, in any workspace or state, that equal `content` in canonical form."""
        for memory in self._pop_unhashed_memories():
            self._add_content_hash(memory)
        memory_ids = self._ids_by_content_hash.get(hash_normalized_text(content), ())
        return [
            memory
            for memory in map(self._memories.__getitem__, memory_ids)
            if memory.content == content or canonicalize_text(memory.content) == canonicalize_text(content)
        ]

    def iter_newest_first(self, memory_filter: MemoryFilter) -> Iterator[Memory]:
        return self._facet_groups.iter_memories(
            filter(memory_filter.matches_facet, self._groups), reverse=True
        )

    def iter_oldest_first(self, memory_filter: MemoryFilter) -> Iterator[Memory]:
        return self._facet_groups.iter_memories(
            filter(memory_filter.matches_facet, self._groups), reverse=False
        )

    def count_memories(self, memory_filter: MemoryFilter) -> int:
        return sum(len(group) for facet, group in self._groups.items() if memory_filter.matches_facet(facet))

    def count_by_key(
        self, get_keys: Callable[[Facet], Iterable[str]], memory_filter: MemoryFilter
    ) -> Counter[str]:
        """Count the matching memories under each key that `get_keys` returns for their facet."""
        counts: Counter[str] = Counter()
        for facet, group in self._groups.items():
            if memory_filter.matches_facet(facet):
                for key in get_keys(facet):
                    counts[key] += len(group)
        return counts

    def count_project_labels(self, memory_filter: MemoryFilter) -> dict[str, int]:
        """Count labels case-insensitively, most frequent first, each under its most frequent spelling."""
        spellings: dict[str, str] = {}
        counts: Counter[str] = Counter()
        for label, count in self.count_by_key(attrgetter("projects"), memory_filter).most_common():
            counts[spellings.setdefault(label.casefold(), label)] += count
        return dict(counts.most_common())

    def _insert_memory(self, memory: Memory) -> None:
        self._facet_groups.insert_memory(memory)
        self._add_content_hash(memory)
        if _is_snapshot_candidate(memory):
            self.snapshot_candidates[memory.id] = memory
            self.snapshot_version += 1
            if _applies_to_any_file(memory):
                self.snapshot_groups.insert_memory(memory)

    def _remove_memory(self, memory: Memory) -> None:
        self._facet_groups.remove_memory(memory)
        content_hash = hash_normalized_text(memory.content)
        hashed_ids = self._ids_by_content_hash.pop(content_hash, ())
        if remaining_ids := tuple(memory_id for memory_id in hashed_ids if memory_id != memory.id):
            self._ids_by_content_hash[content_hash] = remaining_ids
        if self.snapshot_candidates.pop(memory.id, None):
            self.snapshot_version += 1
            if _applies_to_any_file(memory):
                self.snapshot_groups.remove_memory(memory)

    def _pop_unhashed_memories(self) -> Iterator[Memory]:
        while self._unhashed_memories:
            memory = self._unhashed_memories.pop()
            if self._memories.get(memory.id) is memory:  # otherwise `apply_edits` has replaced or removed it
                yield memory

    def _add_content_hash(self, memory: Memory) -> None:
        content_hash = hash_normalized_text(memory.content)
        self._ids_by_content_hash[content_hash] = (
            *self._ids_by_content_hash.get(content_hash, ()),
            memory.id,
        )


def _is_snapshot_candidate(memory: Memory) -> bool:
    return is_snapshot_memory(memory) and memory.state == "active" and not memory.locked


def _applies_to_any_file(memory: Memory) -> bool:
    return matches_globs(memory.applies_to, ANY_FILE)
