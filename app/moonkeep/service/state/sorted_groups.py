"""Groups of memories that stay sorted, so that no request has to sort a large group."""

import heapq
from bisect import bisect_left, insort
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

from moonkeep.core.memory import Memory


class SortedGroups[Key: Hashable]:
    """`get_sort_key` must differ for any two memories."""

    def __init__(
        self,
        memories: Iterable[Memory],
        get_group_key: Callable[[Memory], Key],
        get_sort_key: Callable[[Memory], Any],
    ) -> None:
        self._get_group_key, self._get_sort_key = get_group_key, get_sort_key
        self.groups: dict[Key, list[Memory]] = {}
        for memory in memories:
            self.groups.setdefault(get_group_key(memory), []).append(memory)
        for group in self.groups.values():
            group.sort(key=get_sort_key)

    def insert_memory(self, memory: Memory) -> None:
        insort(self.groups.setdefault(self._get_group_key(memory), []), memory, key=self._get_sort_key)

    def remove_memory(self, memory: Memory) -> None:
        group = self.groups[key := self._get_group_key(memory)]
        del group[bisect_left(group, self._get_sort_key(memory), key=self._get_sort_key)]
        if not group:
            del self.groups[key]

    def iter_memories(self, keys: Iterable[Key], *, reverse: bool) -> Iterator[Memory]:
        """Merge copies of the groups `keys`, so that a job may yield while it iterates."""
        copies = [self.groups.get(key, [])[:: -1 if reverse else 1] for key in keys]
        return heapq.merge(*copies, key=self._get_sort_key, reverse=reverse)
