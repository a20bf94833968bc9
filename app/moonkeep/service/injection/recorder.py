"""Recording a turn's injections in the recall history and the usage counters, and announcing them."""

from moonkeep.api.serialization import serialize_memory
from moonkeep.core.steps import Step
from moonkeep.service.injection.excerpts import extract_user_excerpt
from moonkeep.service.injection.history import RecallEntry, RecallHistory
from moonkeep.service.injection.turns import Injection, Turn
from moonkeep.service.injection.usage import UsageCounters
from moonkeep.service.state.context import ServiceContext


class TurnRecorder:
    def __init__(self, context: ServiceContext, history: RecallHistory, usage: UsageCounters) -> None:
        self._context, self._history, self._usage = context, history, usage

    def add_turn(self, turn: Turn) -> None:
        """Record a turn after its prompt, even if that recalled nothing."""
        self._usage.add_daily_counts(turn.recipient.agent, {"turns": 1})
        if not turn.injections:
            self._save_turn(turn)
            self._context.events.publish({"type": "recall_history"})

    def add_injection(self, turn: Turn, injection: Injection) -> None:
        turn.injections.append(injection)
        self._save_turn(turn)
        self._usage.count_injection(turn.recipient.agent, injection)
        if self._context.events.has_subscribers:
            memories, plan = self._context.store.memories, injection.plan
            recalled_ids = plan.list_ids("guard", "relevant")
            self._context.events.publish(
                {
                    "type": "recalled",
                    "recall": turn.entry_id,
                    "turn": turn.id,
                    "kind": injection.step.kind,
                    "hold": bool(plan.held_guards),
                    "conversation": turn.conversation_id,
                    "agent": turn.recipient.agent,
                    "recalled": [serialize_memory(memories[memory_id]) for memory_id in recalled_ids],
                    "snapshot": plan.list_ids("snapshot"),
                }
            )

    def remove_injection(self, turn: Turn, injection: Injection) -> None:
        """Revert `add_injection` for a message that the model did not receive."""
        turn.injections.remove(injection)
        self._save_turn(turn)
        self._usage.count_injection(turn.recipient.agent, injection, -1)

    def _save_turn(self, turn: Turn) -> None:
        actions: list[Step] = []
        memories = []
        for step, plan, _ in turn.injections:
            action_index = None if step.kind == "prompt" else len(actions)
            if step.kind != "prompt":
                actions.append(step)
            memories += [injected._replace(action=action_index) for injected in plan.injected.values()]
        entry = RecallEntry(
            at=turn.started_at,
            agent=turn.recipient.agent,
            conversation=turn.conversation_id,
            workspace=turn.workspace_id,
            prompt=extract_user_excerpt(turn.prompt),
            text="\n".join(injection.text for injection in turn.injections),
            memories=memories,
            actions=actions,
            subagent=turn.recipient.subagent,
        )
        turn.entry_id = self._history.save_entry(turn.entry_id, entry)
