"""An index of the active memories that have `guards` or `applies_to`, so that no action scans the store."""

from collections.abc import Iterable, Iterator

from moonkeep.core.changes import Edit
from moonkeep.core.memory import Memory
from moonkeep.storage.store import Store


class ConditionalMemories:
    def __init__(self, store: Store) -> None:
        self._guarded: dict[str, Memory] = {}
        # By workspace, then by `applies_to`: the rules of one imported file share it, and are matched once.
        self._scoped: dict[str, dict[tuple[str, ...], dict[str, Memory]]] = {}
        for memory in store.memories.values():
            self._insert_memory(memory)
        store.on_commit.add(lambda _, edits: self._apply_edits(edits.memories))

    def list_guarded(self, workspace_ids: frozenset[str]) -> list[Memory]:
        return [memory for memory in self._guarded.values() if memory.workspace in workspace_ids]

    def iter_scoped(
        self, workspace_ids: frozenset[str]
    ) -> Iterator[tuple[tuple[str, ...], Iterable[Memory]]]:
        """Yield each distinct `applies_to` in `workspace_ids`, with its memories."""
        for workspace_id in workspace_ids:
            for globs, memories in self._scoped.get(workspace_id, {}).items():
                yield globs, memories.values()

    def _apply_edits(self, edits: Iterable[Edit[Memory]]) -> None:
        for before, after in edits:
            if before:
                self._remove_memory(before)
            if after:
                self._insert_memory(after)

    def _insert_memory(self, memory: Memory) -> None:
        if memory.state != "active" or memory.locked:
            return
        if memory.guards:
            self._guarded[memory.id] = memory
        if memory.applies_to:
            self._scoped.setdefault(memory.workspace, {}).setdefault(memory.applies_to, {})[memory.id] = (
                memory
            )

    def _remove_memory(self, memory: Memory) -> None:
        self._guarded.pop(memory.id, None)
        groups = self._scoped.get(memory.workspace, {})
        if groups.get(memory.applies_to, {}).pop(memory.id, None) and not groups[memory.applies_to]:
            del groups[memory.applies_to]
