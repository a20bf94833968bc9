"""The service's status, notices, settings, pause, event subscription and shutdown."""

from typing import Annotated, Any, Literal, TypedDict

from msgspec import Meta

from moonkeep.api.request import Request
from moonkeep.api.types import DreamStatus

DesktopAction = Literal["open_panel", "capture", "search"]


class NoticeRecord(TypedDict):
    id: str
    kind: str
    text: str
    at: str


class IndexingProgress(TypedDict):
    done: int
    total: int


class ServiceStatus(TypedDict):
    """`memories` and `inbox` are counts, `moon` is the dream status, and `desktop` says if a tray is open."""

    running: bool
    pid: int
    socket: str | None
    version: str
    memories: int
    semantic: Literal["off", "indexing", "ready"]
    indexing: IndexingProgress
    notices: list[NoticeRecord]
    inbox: int
    paused_until: str | None
    moon: DreamStatus
    desktop: bool


class GetStatus(Request[ServiceStatus]):
    """Get the service's status."""

    method = "status"


class DismissNotice(Request[None]):
    """Dismiss the notice `id`, or all notices."""

    method = "notice.dismiss"
    id: str | None = None


class SettingsResult(TypedDict):
    """`values` is keyed by section, then by setting name. `path` is the settings file."""

    values: dict[str, dict[str, Any]]
    path: str


class GetSettings(Request[SettingsResult]):
    """Get the value of every setting, by section."""

    method = "settings.get"


class SetSetting(Request[SettingsResult]):
    """Set the setting `section.name`. A null `value` restores its default."""

    method = "settings.set"
    key: str
    value: Any = None


class PauseResult(TypedDict):
    paused_until: str | None


class PauseMemory(Request[PauseResult]):
    """Pause injection, tools and dreams for `minutes`; 0 resumes them."""

    method = "pause"
    minutes: Annotated[float, Meta(ge=0, le=10080)] = 60


class SubscribeToEvents(Request[None]):
    """Receive `event` notifications on this connection. The tray sets `desktop`."""

    method = "events.subscribe"
    desktop: bool = False


class DesktopActionResult(TypedDict):
    """`delivered` is false if no tray is subscribed."""

    delivered: bool


class RequestDesktopAction(Request[DesktopActionResult]):
    """Ask the tray to open the panel, capture the selection or toggle the quick window."""

    method = "desktop.request"
    action: DesktopAction


class QuitService(Request[None]):
    """Stop the service and the tray."""

    method = "quit"
