"""What one step of a turn injects."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from moonkeep.api.methods.recall import DecisionReason, InjectionReason
from moonkeep.core.injection import render_injection
from moonkeep.core.memory import Memory
from moonkeep.recall.hits import Hit
from moonkeep.service.conversations.repository import DeliveryState


class InjectedMemory(NamedTuple):
    """Stored as a JSON array, so the field order is part of the format."""

    id: str
    reason: InjectionReason
    score: float | None = None
    # The index in `RecallEntry.actions` of the action that recalled it, or `None` for the prompt.
    action: int | None = None


@dataclass(eq=False)
class InjectionPlan:
    # Whether the agent has a memory's text from an instruction file, so that it must not be sent.
    is_loaded: Callable[[Memory], bool] = lambda _: False
    # (heading, lines) pairs. The dictionaries below are keyed by memory id.
    sections: list[tuple[str, list[str]]] = field(default_factory=list)
    injected: dict[str, InjectedMemory] = field(default_factory=dict)
    reset_states: dict[str, DeliveryState] = field(default_factory=dict)
    # The engine's best candidates, relevant or not.
    hits: dict[str, Hit] = field(default_factory=dict)
    # The relevant memories that are not injected.
    excluded: dict[str, DecisionReason] = field(default_factory=dict)
    # The characters that count against the turn's budget.
    recalled_chars: int = 0
    # The keys of the guards that hold the command.
    held_guards: tuple[int, ...] = ()
    # Moonkeep's own request to the model. It follows the frame, whose content is only data.
    reminder: str | None = None

    def render_text(self) -> str | None:
        return "\n".join(filter(None, (render_injection(self.sections), self.reminder))) or None

    def list_ids(self, *reasons: InjectionReason) -> list[str]:
        return [entry.id for entry in self.injected.values() if entry.reason in reasons]

    def add_section(
        self, heading: str, lines: list[str], memories: list[Memory], reason: InjectionReason
    ) -> None:
        self.sections.append((f"## {heading}", lines))
        for memory in memories:
            self.injected.setdefault(memory.id, InjectedMemory(memory.id, reason))
