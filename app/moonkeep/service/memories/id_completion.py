"""The handler that completes a memory's id for a shell."""

import heapq
from itertools import islice
from operator import attrgetter

from moonkeep.api.methods.memories import CompleteId, MemoryMatches
from moonkeep.api.serialization import serialize_memory
from moonkeep.core.ids import SHORT_ID_LENGTH
from moonkeep.core.memory import State
from moonkeep.core.memory_filter import MemoryFilter
from moonkeep.service.runtime.rpc_method import register_rpc_method
from moonkeep.service.state.context import ServiceContext


class IdCompleter:
    def __init__(self, context: ServiceContext) -> None:
        self._context = context

    @register_rpc_method(CompleteId)
    def complete_id(self, request: CompleteId) -> MemoryMatches:
        prefix, memories = request.prefix, self._context.store.memories
        states = frozenset[State](("archived", "trashed") if request.removed else ("active", "done"))
        if not prefix:
            memory_filter = MemoryFilter(states=states, include_locked=True)
            newest = list(islice(self._context.memory_index.iter_newest_first(memory_filter), request.limit))
        else:
            matches = [
                memory
                for memory_id, memory in memories.items()
                if prefix in memory_id
                and (memory_id.startswith(prefix) or memory_id.startswith(prefix, -SHORT_ID_LENGTH))
                and memory.state in states
            ]
            newest = heapq.nlargest(request.limit, reversed(matches), key=attrgetter("updated_at"))
        return {"items": list(map(serialize_memory, newest))}
