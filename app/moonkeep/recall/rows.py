"""Assigns each memory a row index, so that the search indexes can be arrays."""

from collections.abc import Collection
from hashlib import blake2b

import msgspec
import numpy as np

from moonkeep.core.memory import NO_TRIGGERS, Memory
from moonkeep.core.memory_filter import Facet, MemoryFilter, get_facet
from moonkeep.recall.arrays import GrowableArray, Integers, Mask

_DELETED_FACET_ID = 0
_MAX_CACHED_FILTERS = 64


def get_indexed_text(memory: Memory) -> str:
    """Return the title, content and keywords of `memory` as one text."""
    if not memory.title and not memory.keywords:
        return memory.content
    return "\n".join((memory.title, memory.content, ", ".join(memory.keywords)))


def compute_text_key(memory: Memory) -> int:
    """Return the 64-bit hash that identifies the text and triggers of `memory` in the caches."""
    fields = "\0".join((memory.title, memory.content, *memory.keywords))
    if memory.triggers != NO_TRIGGERS or memory.applies_to or memory.guards:
        fields += msgspec.json.encode((memory.triggers, memory.applies_to, memory.guards)).decode()
    return int.from_bytes(blake2b(fields.encode(errors="replace"), digest_size=8).digest())


class RowTable:
    """A row's text is immutable: an edit deletes the row and appends a new one."""

    def __init__(self, memories: Collection[Memory] = ()) -> None:
        self.memories: list[Memory | None] = list(memories)
        self.row_by_id = {memory.id: row for row, memory in enumerate(memories)}
        self.keys = GrowableArray(np.fromiter(map(compute_text_key, memories), np.uint64, len(memories)))
        self._id_by_facet: dict[Facet, int] = {}
        self._facet_ids = GrowableArray(
            np.fromiter(map(self._intern_facet, memories), np.int32, len(memories))
        )
        self._facet_masks: dict[MemoryFilter, Mask] = {}
        self.creation_times = GrowableArray(np.array([memory.created_at.timestamp() for memory in memories]))

    def __len__(self) -> int:
        return len(self.memories)

    def __getitem__(self, row: int) -> Memory:
        memory = self.memories[row]
        assert memory is not None
        return memory

    def put_memory(self, memory: Memory) -> bool:
        """Insert or update `memory`. Return True if a row was appended."""
        key, row = compute_text_key(memory), self.row_by_id.get(memory.id)
        if row is not None and int(self.keys.values[row]) == key:
            self.memories[row] = memory
            self._facet_ids.values[row] = self._intern_facet(memory)
            self.creation_times.values[row] = memory.created_at.timestamp()
            return False
        self.remove_memory(memory.id)
        self.row_by_id[memory.id] = len(self.memories)
        self.keys.append(key)
        self.creation_times.append(memory.created_at.timestamp())
        self._facet_ids.append(self._intern_facet(memory))
        self.memories.append(memory)
        return True

    def remove_memory(self, memory_id: str) -> None:
        if (row := self.row_by_id.pop(memory_id, None)) is not None:
            self.memories[row] = None
            self._facet_ids.values[row] = _DELETED_FACET_ID

    def get_live_rows(self) -> Integers:
        return np.flatnonzero(self._facet_ids.values)

    def get_live_keys(self) -> Integers:
        live_rows = self.get_live_rows()  # first, since the service thread may append a row meanwhile
        keys: Integers = self.keys.values[live_rows]
        return keys

    def compute_mask(self, memory_filter: MemoryFilter, rows: Integers | None = None) -> Mask:
        """Return whether `memory_filter` matches each of `rows` (default: all rows)."""
        facet_ids = self._facet_ids.values
        mask: Mask = self._get_facet_mask(memory_filter).take(facet_ids if rows is None else facet_ids[rows])
        return mask

    def _get_facet_mask(self, memory_filter: MemoryFilter) -> Mask:
        facet_mask = self._facet_masks.get(memory_filter)
        if facet_mask is None or len(facet_mask) <= len(self._id_by_facet):
            if len(self._facet_masks) >= _MAX_CACHED_FILTERS:
                self._facet_masks.clear()
            facet_mask = np.array([False, *map(memory_filter.matches_facet, self._id_by_facet)])
            self._facet_masks[memory_filter] = facet_mask
        return facet_mask

    def _intern_facet(self, memory: Memory) -> int:
        return self._id_by_facet.setdefault(get_facet(memory), len(self._id_by_facet) + 1)
