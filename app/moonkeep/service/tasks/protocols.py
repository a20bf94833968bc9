"""The interfaces between background tasks (reflections and dreams), their runners and the tools."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from moonkeep.api.methods.relay import TaskKind, TaskOutcome
from moonkeep.api.types import DreamStatus
from moonkeep.core.changes import Change
from moonkeep.service.conversations.repository import Conversation
from moonkeep.service.runtime.scheduler import Caller


class TaskTurn(NamedTuple):
    prompt: str
    summary: str  # one line, which the agent shows to the user in place of `prompt`
    kind: TaskKind


class ChangeWriter(Protocol):
    """Receives the changes of a task's tool calls, in place of the store."""

    def commit_changes(
        self, changes: Sequence[Change], *, action: str, reason: str, needs_approval: bool
    ) -> str | None:
        """Return `None` if `changes` were committed as given, and otherwise the reply for the model.

        With `needs_approval`, the access policy forbids committing them.
        """


class Task(ChangeWriter, Protocol):
    """A sequence of turns. Its runner alternates `start_turn` and `end_turn`, then calls `finish_task`."""

    def start_turn(self) -> TaskTurn | None:
        """Return the next turn, or `None` if no work is left."""

    def has_next_turn(self) -> bool:
        """Return whether another turn follows the one that `start_turn` last returned."""

    def end_turn(self, is_completed: bool, token_count: int | None) -> None:
        """Record the result of a turn. If the task was stopped in mid-turn, this follows `finish_task`."""

    def finish_task(self, outcome: TaskOutcome, error_message: str) -> None: ...


class TaskRunner(Protocol):
    """Runs tasks in an agent's conversations, at most one per conversation, with a timeout on each turn."""

    def is_reachable(self, conversation: Conversation) -> bool:
        """Return whether an agent process is available to run a task in the conversation."""

    def is_busy(self, conversation: Conversation) -> bool:
        """Return whether the agent is running a turn in the conversation."""

    def is_archived(self, conversation: Conversation) -> bool:
        """Return whether the agent has archived the conversation, and so runs no turns in it."""

    def start_task(self, conversation: Conversation, task: Task, requester: Caller | None = None) -> None:
        """Start `task`, and stop the conversation's current one.

        `requester` is the agent connection that asked for the task. Without one, `is_reachable` must be true.
        """

    def stop_task(self, conversation_id: str) -> None:
        """Finish the conversation's task, if it has one, as "interrupted"."""

    def get_task(self, conversation_id: str) -> Task | None: ...

    def get_task_writer(self, conversation_id: str, caller: Caller) -> ChangeWriter | None:
        """Return the writer for tool calls from `caller`, or `None` if they are not part of a task."""


class DreamService(Protocol):
    """The part of `DreamCoordinator` that the tools, the status and the conversation list use."""

    def get_task_writer(self, conversation_id: str, caller: Caller, /) -> ChangeWriter | None: ...

    def count_tool_call(self, conversation_id: str, caller: Caller, /) -> AbstractContextManager[None]: ...

    def get_dream_status(self, conversation: Conversation | None, /) -> DreamStatus: ...

    def start_dream_for_agent(self, conversation_id: str, /) -> str: ...
