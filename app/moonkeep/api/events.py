"""The params of `event` notifications. `Event` is their union, tagged by `type`."""

from typing import Literal, TypedDict

from moonkeep.api.methods.conversations import ConversationRecord
from moonkeep.api.methods.inbox import InboxItemRecord
from moonkeep.api.methods.service import DesktopAction, ServiceStatus, SettingsResult
from moonkeep.api.types import MemoryRecord
from moonkeep.core.steps import StepKind


class ChangedEvent(TypedDict):
    """A change set edited `count` memories. `memories` holds up to 5 of them."""

    type: Literal["changed"]
    change_set: int
    action: str
    actor: str
    run: str | None
    count: int
    memories: list[MemoryRecord]


class RecalledEvent(TypedDict):
    """Memories were injected. `recall` is the id in the recall history, and `snapshot` holds memory ids.
    The events of one prompt, its actions and its subagents share `turn`. `hold` means a guard held a command.
    """

    type: Literal["recalled"]
    recall: int | None
    turn: str
    kind: StepKind
    hold: bool
    conversation: str
    agent: str
    recalled: list[MemoryRecord]
    snapshot: list[str]


class RecallHistoryEvent(TypedDict):
    """A turn that recalled nothing was added to the recall history, or the feedback changed."""

    type: Literal["recall_history"]


class InboxEvent(TypedDict):
    """The inbox now holds `count` items. `added` is the new item, if there is one."""

    type: Literal["inbox"]
    count: int
    added: InboxItemRecord | None


class StatusEvent(ServiceStatus):
    """The result of `status` changed."""

    type: Literal["status"]


class SettingsEvent(SettingsResult):
    """The result of `settings.get` changed."""

    type: Literal["settings"]


class ConversationEvent(TypedDict):
    """A conversation was created or updated."""

    type: Literal["conversation"]
    conversation: ConversationRecord


class DreamEvent(TypedDict):
    """The dream `run` changed, or the schedule did if `run` is null."""

    type: Literal["dream"]
    run: str | None


class ProgressEvent(TypedDict):
    """A long task advanced. The client that started it receives this without subscribing."""

    type: Literal["progress"]
    task: str
    done: int
    total: int


class DesktopEvent(TypedDict):
    """A client sent `desktop.request`."""

    type: Literal["desktop"]
    action: DesktopAction


class WorkspacesEvent(TypedDict):
    """A workspace was added, changed or removed."""

    type: Literal["workspaces"]


class QuitEvent(TypedDict):
    """The service is about to exit."""

    type: Literal["quit"]


Event = (
    ChangedEvent
    | RecalledEvent
    | RecallHistoryEvent
    | InboxEvent
    | StatusEvent
    | SettingsEvent
    | ConversationEvent
    | DreamEvent
    | ProgressEvent
    | DesktopEvent
    | WorkspacesEvent
    | QuitEvent
)
