"""Which memories a model has: recording an injection, and reverting one that was lost or rewound."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from moonkeep.core.guards import compute_guard_key
from moonkeep.service.conversations.repository import (
    AUTHORED,
    INJECTED,
    Conversation,
    ConversationRepository,
    DeliveryState,
    compute_digest,
)
from moonkeep.service.injection.recorder import TurnRecorder
from moonkeep.service.injection.turns import Injection, Turn
from moonkeep.service.runtime.scheduler import Caller
from moonkeep.service.state.context import ServiceContext

_MAX_CHECKPOINTS = 256


class _Key(NamedTuple):
    recipient_id: str
    # `None` for the last injection of a client that does not confirm deliveries.
    delivery_id: str | None


class _Checkpoint(NamedTuple):
    """A recipient's state before an injection."""

    delivery_states: dict[str, DeliveryState]
    is_snapshot_due: bool
    is_compacted: bool
    turn: Turn
    injection: Injection
    caller: Caller


class DeliveryLedger:
    """An injection counts as delivered at once, so that concurrent tool calls do not repeat it.

    One with a delivery id is rolled back if its connection closes before the client confirms it.
    """

    def __init__(
        self, context: ServiceContext, conversations: ConversationRepository, recorder: TurnRecorder
    ) -> None:
        self._context, self._conversations, self._recorder = context, conversations, recorder
        self._checkpoints: dict[_Key, _Checkpoint] = {}
        self._watched_callers: set[Caller] = set()

    def is_delivered(self, recipient: Conversation, memory_id: str) -> bool:
        """Return whether an injection gave `recipient` the current version of the memory."""
        state = self._conversations.get_delivery_states(recipient.id).get(memory_id, DeliveryState())
        memory = self._context.store.memories[memory_id]
        return bool(state.flags & INJECTED) and state.digest == compute_digest(memory)

    def record_injection(
        self, turn: Turn, injection: Injection, delivery_id: str | None, caller: Caller
    ) -> None:
        recipient, plan = turn.recipient, injection.plan
        delivery_states = self._conversations.get_delivery_states(recipient.id)
        previous_states = {
            memory_id: delivery_states.get(memory_id, DeliveryState())
            for memory_id in (*plan.reset_states, *plan.injected)
        }
        self._checkpoints[_Key(recipient.id, delivery_id)] = _Checkpoint(
            previous_states, recipient.snapshot_due, recipient.compacted, turn, injection, caller
        )
        if len(self._checkpoints) > _MAX_CHECKPOINTS:
            del self._checkpoints[next(iter(self._checkpoints))]
        if delivery_id and caller not in self._watched_callers:
            self._watched_callers.add(caller)
            caller.add_close_callback(partial(self._roll_back_unconfirmed, caller))
        self._conversations.set_delivery_states(recipient.id, plan.reset_states)
        injected_memories = (self._context.store.memories[memory_id] for memory_id in plan.injected)
        self._conversations.mark_delivered(recipient.id, injected_memories, INJECTED)
        recipient.held_guards += plan.held_guards
        self._recorder.add_injection(turn, injection)

    def confirm_delivery(self, recipient: Conversation, delivery_id: str | None) -> None:
        self._checkpoints.pop(_Key(recipient.id, delivery_id), None)

    def roll_back_delivery(self, recipient: Conversation, delivery_id: str | None) -> None:
        if checkpoint := self._checkpoints.pop(_Key(recipient.id, delivery_id), None):
            self._conversations.set_delivery_states(recipient.id, checkpoint.delivery_states)
            recipient.snapshot_due |= checkpoint.is_snapshot_due
            recipient.compacted |= checkpoint.is_compacted
            released_guards = checkpoint.injection.plan.held_guards
            recipient.held_guards = tuple(key for key in recipient.held_guards if key not in released_guards)
            self._recorder.remove_injection(checkpoint.turn, checkpoint.injection)

    def reset_after_compaction(self, recipient: Conversation) -> None:
        self._reset_states(recipient, list(self._conversations.get_delivery_states(recipient.id)))
        recipient.snapshot_due = recipient.compacted = True
        self._checkpoints = {
            key: checkpoint
            for key, checkpoint in self._checkpoints.items()
            if key.recipient_id != recipient.id
        }

    def reset_after_rewind(self, recipient: Conversation, memory_ids: Iterable[str]) -> None:
        """Record that `memory_ids` have left the model's context."""
        reset_ids = self._reset_states(recipient, memory_ids)
        memories = self._context.store.memories
        released_guards = {
            compute_guard_key(memories[memory_id], guard)
            for memory_id in reset_ids & memories.keys()
            for guard in memories[memory_id].guards
        }
        recipient.held_guards = tuple(key for key in recipient.held_guards if key not in released_guards)
        recipient.snapshot_due |= not reset_ids.isdisjoint(self._context.memory_index.snapshot_candidates)

    def inherit_deliveries(self, fork: Conversation, parent_id: str, memory_ids: Iterable[str]) -> None:
        """Copy to `fork` its parent's states of `memory_ids`, which are in the history that they share."""
        parent_states = self._conversations.get_delivery_states(parent_id)
        states = {
            memory_id: parent_states[memory_id] for memory_id in memory_ids if memory_id in parent_states
        }
        self._conversations.set_delivery_states(fork.id, states)

    def _reset_states(self, recipient: Conversation, memory_ids: Iterable[str]) -> set[str]:
        """Mark `memory_ids` as absent from the context, and return those that were present."""
        states = self._conversations.get_delivery_states(recipient.id)
        reset_states = {
            memory_id: DeliveryState(state.flags & AUTHORED)
            for memory_id in memory_ids
            if (state := states.get(memory_id)) and state.digest is not None
        }
        self._conversations.set_delivery_states(recipient.id, reset_states)
        return set(reset_states)

    def _roll_back_unconfirmed(self, caller: Caller) -> None:
        self._watched_callers.discard(caller)
        for key, checkpoint in reversed(list(self._checkpoints.items())):
            is_unconfirmed = key.delivery_id and checkpoint.caller is caller
            if is_unconfirmed and (recipient := self._conversations.get_conversation(key.recipient_id)):
                self.roll_back_delivery(recipient, key.delivery_id)
                self._conversations.save_conversation(recipient)
