"""The `relay.*` methods. They are private to the service and its DSH plugin, and may change."""

from typing import Literal, TypedDict

from moonkeep.api.request import Request
from moonkeep.api.types import Session

TaskOutcome = Literal["completed", "interrupted", "exhausted", "failed"]
TaskKind = Literal["reflection", "dream"]


class TaskTurnRecord(TypedDict):
    id: str
    kind: TaskKind
    text: str
    summary: str
    max_steps: int
    model: str
    effort: str


class DreamCommandResult(TypedDict):
    text: str


class Ping(Request[None]):
    """Check that the service responds. The relay calls this before it sends a write."""

    method = "relay.ping"


class ReportRelayState(Request[None]):
    """Report the conversations of the relay's process by state, and whether the process is interactive."""

    method = "relay.state"
    interactive: bool
    idle: list[str]
    busy: list[str]
    archived: list[str]


class WatchPageState(Request[None]):
    """Request the state of DSH's web page, and its later changes, as `page.update` notifications."""

    method = "relay.watch_page"


class FetchTaskTurn(Request[TaskTurnRecord | None]):
    """Fetch the task turn that was offered. The relay's tool calls belong to the task until the turn ends."""

    method = "relay.next_task"
    conversation: str


class EndTaskTurn(Request[None]):
    """Report the outcome of a task turn, or that an offered turn will not start."""

    method = "relay.task_ended"
    conversation: str
    outcome: TaskOutcome
    error: str = ""
    tokens: int | None = None


class RunDreamCommand(Request[DreamCommandResult]):
    """Start a dream because the user typed `/dream` in DSH."""

    method = "relay.dream"
    session: Session


class EndUserTurn(Request[None]):
    """Report the end of a user's turn and the `tools` that it called. A reflection may follow."""

    method = "relay.turn_ended"
    session: Session
    completed: bool
    tools: list[str]
