"""The recall history, relevance feedback, and explanations of recall decisions."""

from typing import Literal, TypedDict

from moonkeep.api.request import Count, Request
from moonkeep.api.types import MemoryRecord, ScoredMemoryRecord
from moonkeep.core.steps import StepKind

InjectionReason = Literal["snapshot", "relevant", "correction", "guard"]
FeedbackKind = Literal["irrelevant", "missed"]
DecisionReason = Literal[
    "injected",
    "guard",
    "snapshot",
    "off",
    "locked",
    "inactive",
    "other_workspace",
    "other_project",
    "other_path",
    "already_shown",
    "already_loaded",
    "not_relevant",
    "over_budget",
    "below_threshold",
]


class ActionRecord(TypedDict):
    """Masked excerpts of an agent's action. `command` is the command that an error came from."""

    kind: StepKind
    text: str
    command: str


class InjectedMemoryRecord(TypedDict):
    """`action` recalled the memory, and is null if the prompt did. `record` is the memory's current version,
    or null if it no longer exists.
    """

    id: str
    why: InjectionReason
    score: float | None
    action: ActionRecord | None
    record: MemoryRecord | None


class RecallRecord(TypedDict):
    """One turn. `prompt` is a masked excerpt, and `text` is all that was injected."""

    id: int
    at: str
    agent: str
    conversation: str
    workspace: str
    prompt: str
    text: str
    subagent: bool
    memories: list[InjectedMemoryRecord]


class RecallList(TypedDict):
    items: list[RecallRecord]


class ListRecalls(Request[RecallList]):
    """List past turns, newest first, including those that recalled nothing."""

    method = "recall.history"
    limit: Count = 50
    offset: Count = 0


class FeedbackRecord(TypedDict):
    """Feedback on `memory` for a `prompt` or an `action`. `record` is the memory's current version."""

    id: int
    kind: FeedbackKind
    at: str | None
    recall: int | None
    memory: str
    prompt: str
    action: ActionRecord | None
    record: MemoryRecord | None


class MarkIrrelevant(Request[FeedbackRecord]):
    """Exclude `memory` from prompts and actions similar to those that recalled it in `recall`."""

    method = "recall.irrelevant"
    recall: Count
    memory: str


class MarkMissed(Request[FeedbackRecord]):
    """Add a trigger to `memory` for the prompt of `recall`, or for the prompt or action `text`."""

    method = "recall.missed"
    memory: str
    recall: Count | None = None
    text: str = ""
    kind: StepKind = "prompt"


class FeedbackList(TypedDict):
    total: int
    items: list[FeedbackRecord]


class ListFeedback(Request[FeedbackList]):
    """List the feedback on all memories or on `memory`, newest first."""

    method = "recall.feedback"
    memory: str | None = None
    limit: Count = 50


class RemoveFeedback(Request[None]):
    """Undo one piece of feedback, removing the trigger that it added."""

    method = "recall.remove_feedback"
    id: Count


class ExplainedMemoryRecord(ScoredMemoryRecord):
    reason: DecisionReason
    explanation: str
    injected: bool


class RecallExplanation(TypedDict):
    """`off` is the reason that recall is disabled, or null."""

    off: str | None
    items: list[ExplainedMemoryRecord]


class ExplainRecall(Request[RecallExplanation]):
    """Explain why each memory similar to `text` would or would not be injected. `text` is a prompt, or an
    action of the given `kind`. Without a `conversation`, `agent` selects the instruction files that count as
    loaded. Nothing is recorded.
    """

    method = "recall.why"
    text: str
    kind: StepKind = "prompt"
    cwd: str | None = None
    workspace: str | None = None
    conversation: str | None = None
    agent: str = ""
    limit: Count = 10
