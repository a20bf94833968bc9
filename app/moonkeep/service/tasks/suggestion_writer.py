"""The interface of a task that also handles its own `memory_suggest` calls."""

from typing import Protocol, runtime_checkable

from moonkeep.core.memory import Memory
from moonkeep.service.tasks.protocols import ChangeWriter


@runtime_checkable
class SuggestionWriter(ChangeWriter, Protocol):
    def add_suggestion(self, memory: Memory, reason: str) -> str:
        """Put `memory` in the inbox, and return the reply for the model."""
