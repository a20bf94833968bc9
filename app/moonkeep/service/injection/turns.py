"""Turns: a prompt and the actions that follow it, which share one budget and one history entry."""

import uuid
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from moonkeep.core.steps import Step
from moonkeep.recall.steps import Evidence
from moonkeep.recall.turn import TurnEvidence
from moonkeep.service.conversations.repository import Conversation
from moonkeep.service.injection.path_scope import TurnPaths
from moonkeep.service.injection.plan import InjectionPlan

_MAX_OPEN_TURNS = 64


class Injection(NamedTuple):
    # A masked excerpt.
    step: Step
    plan: InjectionPlan
    text: str


@dataclass(eq=False)
class Turn:
    # The conversation, or subagent, whose context receives the injections.
    recipient: Conversation
    # The id of the user's conversation, which for a subagent is its parent.
    conversation_id: str
    workspace_id: str
    started_at: datetime
    prompt: str = ""
    # A subagent's turn has the id of its parent's turn.
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    evidence: TurnEvidence = field(default_factory=TurnEvidence)
    paths: TurnPaths = field(default_factory=TurnPaths)
    # By memory id, the evidence that the user's "not relevant" has overruled.
    suppressed: dict[str, Evidence | None] = field(default_factory=dict)
    injections: list[Injection] = field(default_factory=list)
    # The id of its entry in the recall history, once it has one.
    entry_id: int | None = None

    @property
    def recalled_chars(self) -> int:
        return sum(injection.plan.recalled_chars for injection in self.injections)


class OpenTurns:
    """The latest turn of each recently active recipient. A restart begins a new turn."""

    def __init__(self) -> None:
        # By recipient id, least recently used first.
        self._turns: dict[str, Turn] = {}

    def start_turn(self, turn: Turn) -> Turn:
        self._turns.pop(turn.recipient.id, None)
        if turn.recipient.id != turn.conversation_id and (parent := self._turns.get(turn.conversation_id)):
            turn.id = parent.id
        self._turns[turn.recipient.id] = turn
        if len(self._turns) > _MAX_OPEN_TURNS:
            del self._turns[next(iter(self._turns))]
        return turn

    def continue_turn(self, recipient: Conversation) -> Turn | None:
        """Return the open turn of `recipient`, if it has one."""
        if turn := self._turns.pop(recipient.id, None):
            # The repository may have evicted and reloaded the conversation since the turn began.
            turn.recipient = recipient
            self._turns[recipient.id] = turn
        return turn
