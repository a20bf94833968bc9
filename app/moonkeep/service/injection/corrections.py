"""Corrections, which tell the model that a memory in its context was changed, replaced or removed."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from moonkeep.common.i18n import tr
from moonkeep.core.injection import select_within_budget
from moonkeep.core.memory import Memory
from moonkeep.service.conversations.repository import AUTHORED, DeliveryState, compute_digest

_MAX_CORRECTIONS = 30


class Corrections(NamedTuple):
    lines: list[str]
    # The current versions and successors that `lines` contains.
    memories: list[Memory]
    # The new delivery states of the outdated memories.
    reset_states: dict[str, DeliveryState]


def build_corrections(
    delivery_states: Mapping[str, DeliveryState],
    memories: Mapping[str, Memory],
    workspace_ids: frozenset[str] | None,
    injected_ids: Collection[str],
    budget_chars: int,
) -> Corrections:
    """Compare `delivery_states` with the stored `memories`.

    New text is included only from `workspace_ids` (`None` allows all), and not for `injected_ids`, which the
    same message already contains.
    """

    def get_visible_memory(memory_id: str | None) -> Memory | None:
        memory = memories.get(memory_id or "")
        if memory is None or memory.locked or memory.state not in ("active", "done"):
            return None
        return memory if workspace_ids is None or memory.workspace in workspace_ids else None

    outdated_ids = [
        memory_id
        for memory_id, state in delivery_states.items()
        if state.digest is not None
        and not (memory_id in memories and compute_digest(memories[memory_id]) == state.digest)
    ][:_MAX_CORRECTIONS]
    lines, replacements = [], {}
    for memory_id in outdated_ids:
        successor_id = memories[memory_id].superseded_by if memory_id in memories else None
        if current := get_visible_memory(memory_id):
            lines.append(tr("- [{id}] has changed. Disregard its earlier text.", id=memory_id))
            replacements[memory_id] = current
        elif successor := get_visible_memory(successor_id):
            lines.append(
                tr("- [{id}] was replaced by [{new}]. Disregard it.", id=memory_id, new=successor.id)
            )
            if delivery_states.get(successor.id, DeliveryState()).digest is None:
                replacements[successor.id] = successor
        else:
            lines.append(tr("- [{id}] was removed. Disregard it.", id=memory_id))
    entries = select_within_budget(
        (memory for memory in replacements.values() if memory.id not in injected_ids),
        budget_chars,
        truncate_first=True,
    )
    reset_states = {
        memory_id: DeliveryState(delivery_states[memory_id].flags & AUTHORED) for memory_id in outdated_ids
    }
    return Corrections(lines + entries.lines, entries.memories, reset_states)
