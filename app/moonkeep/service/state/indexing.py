"""Keeping the in-memory indexes consistent with the store."""

from moonkeep.core.changes import ChangeSet
from moonkeep.recall.engine import RecallEngine
from moonkeep.service.state.memory_index import MemoryIndex
from moonkeep.storage.change_log import Edits
from moonkeep.storage.store import Store


def build_indexes(store: Store, recall: RecallEngine) -> MemoryIndex:
    """Load `store` into `recall` and into a new `MemoryIndex`, and update both after every commit."""
    memory_index = MemoryIndex(store)
    recall.load_memories(store.memories.values())

    def update_indexes(_: ChangeSet, edits: Edits) -> None:
        memory_index.apply_edits(edits.memories)
        for edit in edits.memories:
            if edit.after:
                recall.index_memory(edit.after)
            else:
                recall.remove_memory(edit.entity.id)

    store.on_commit.add(update_indexes)
    return memory_index
