"""What an agent's adapter sends during a conversation."""

from typing import Annotated, TypedDict

from msgspec import Meta

from moonkeep.api.request import Request
from moonkeep.api.types import Session
from moonkeep.core.steps import ActionKind

_Identifier = Annotated[str, Meta(min_length=1, max_length=500)]
_MessageSize = Annotated[int, Meta(ge=1000)]


class PromptResult(TypedDict):
    """`text` is the message to inject. `snapshot` and `recalled` are the ids of the memories in it."""

    text: str | None
    snapshot: list[str]
    recalled: list[str]


class SubmitPrompt(Request[PromptResult]):
    """Get the memory text to add to a prompt. An empty prompt gets no recall."""

    method = "session.prompt"
    session: Session
    text: str
    delivery: _Identifier | None = None
    max_chars: _MessageSize | None = None
    max_bytes: _MessageSize | None = None


class ActionResult(TypedDict):
    """`text` is the message to inject, and `recalled` the ids of the memories in it. If `hold` is true, deny
    the command with `text` as the reason.
    """

    text: str | None
    recalled: list[str]
    hold: bool


class ReportAction(Request[ActionResult]):
    """Get the memory text for a tool call. `text` is the command line, the path, or the output of the failed
    `command`. With `guards_only`, the result is empty unless a guard holds the command.
    """

    method = "session.action"
    session: Session
    kind: ActionKind
    text: str
    command: str | None = None
    guards_only: bool = False
    delivery: _Identifier | None = None
    max_chars: _MessageSize | None = None
    max_bytes: _MessageSize | None = None


class ReportSessionEvent(Request[None]):
    """Report `compacted`, `activity`, `title`, `delivered`, or `undelivered`, which lets the memories of
    `delivery`, by default of the last injection, be injected again.
    """

    method = "session.event"
    session: Session
    type: str
    delivery: _Identifier | None = None


class ReportRewind(Request[None]):
    """Report that the memories `ids` have left the model's context. A repeated `rewind` id is ignored."""

    method = "session.rewind"
    session: Session
    rewind: _Identifier
    ids: list[str]


class ReportFork(Request[None]):
    """Report that a new session continues the conversation `parent`, and has the memories `ids` from it."""

    method = "session.fork"
    session: Session
    parent: _Identifier
    ids: list[str]
