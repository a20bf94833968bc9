"""The base class of the panel's pages, their shared context, and layout helpers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, override

from PySide6.QtCore import QObject, QTimer
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QFrame, QLayout, QWidget

from moonkeep.api.events import Event
from moonkeep.api.methods.memories import SortOrder
from moonkeep.api.request import Request
from moonkeep.ui.health import HealthMonitor
from moonkeep.ui.layout import (
    STRETCH,
    LayoutItem,
    create_column,
    create_frame,
    create_row,
    create_scroll_area,
)
from moonkeep.ui.panel.import_controller import ImportController
from moonkeep.ui.panel.model_download import ModelDownload
from moonkeep.ui.panel.sheet import Sheet
from moonkeep.ui.panel.snackbar import Snackbar
from moonkeep.ui.service_state import ServiceState
from moonkeep.ui.text import create_heading

_REFRESH_DELAY_MS = 40


# Each is also the name of the page's module.
PageName = Literal[
    "overview", "memories", "inbox", "recalls", "conversations", "dreams", "agents", "settings", "welcome"
]


@dataclass(frozen=True)
class PanelContext:
    """The objects that the panel shares with its pages."""

    service: ServiceState
    snackbar: Snackbar
    sheet: Sheet
    importer: ImportController
    download: ModelDownload
    health: HealthMonitor
    show_page: Callable[[PageName, object], None]  # with the id of the item to reveal, or None
    show_sorted_memories: Callable[[SortOrder], None]


class Page(QWidget):
    """A page of the panel. It sends refresh requests only while it is visible."""

    refresh_events: tuple[str, ...] = ()  # the event types that trigger `schedule_refresh`

    def __init__(self, context: PanelContext) -> None:
        super().__init__()
        self.context, self.service = context, context.service
        self._refresh_timer = QTimer(self, singleShot=True, interval=_REFRESH_DELAY_MS)
        self._refresh_timer.timeout.connect(self.refresh_content)
        self.service.ready.connect(self.schedule_refresh)
        self.service.workspaces_changed.connect(self.schedule_refresh)
        self.service.event_received.connect(self._on_event)

    def refresh_content(self) -> None:
        raise NotImplementedError

    def set_initial_focus(self) -> None:
        self.setFocus()

    def schedule_refresh(self) -> None:
        """Refresh after `_REFRESH_DELAY_MS`, so that a burst of events causes one refresh."""
        if self.isVisible() and not self._refresh_timer.isActive():
            self._refresh_timer.start()

    @override
    def showEvent(self, event: QShowEvent) -> None:
        self.refresh_content()

    def _on_event(self, event: Event) -> None:
        if event["type"] in self.refresh_events:
            self.schedule_refresh()


class CoalescingQuery(QObject):
    """Keeps at most one request in flight and only the latest one queued, so typing builds no backlog."""

    def __init__(self, owner: QObject, service: ServiceState, on_error: Callable[[str], object]) -> None:
        super().__init__(owner)
        self._service, self._on_error = service, on_error
        self._queued_send: Callable[[], None] | None = None
        self.is_busy = False

    @property
    def has_queued_request(self) -> bool:
        return self._queued_send is not None

    @property
    def is_idle(self) -> bool:
        return not (self.is_busy or self.has_queued_request)

    def submit_request[Result](self, request: Request[Result], on_result: Callable[[Result], object]) -> None:
        """Send `request` when no other is in flight. A later submission replaces it until then."""

        def send_request() -> None:
            self._service.send(request).add_callbacks(
                self,
                lambda result: self._finish_request(on_result, result),
                lambda message: self._finish_request(self._on_error, message),
            )

        self._queued_send = send_request
        self._send_queued_request()

    def _send_queued_request(self) -> None:
        if self._queued_send and not self.is_busy:
            send_request, self._queued_send, self.is_busy = self._queued_send, None, True
            send_request()

    def _finish_request[Outcome](self, callback: Callable[[Outcome], object], outcome: Outcome) -> None:
        self.is_busy = False
        callback(outcome)
        self._send_queued_request()


def build_top_bar(*parts: LayoutItem, expanding: LayoutItem = None) -> QFrame:
    bar = create_frame(create_row(*parts, margins=(20, 0, 16, 0), expanding=expanding), "bar")
    bar.setFixedHeight(56)
    return bar


def build_title_bar(title: str, *controls: LayoutItem) -> QFrame:
    return build_top_bar(create_heading(title, max_lines=1), STRETCH, *controls)


def build_scrolling_page(bar: QFrame, *parts: LayoutItem) -> QLayout:
    """Return a layout with a fixed `bar` above a scroll area that holds `parts`."""
    return create_column(
        bar, create_scroll_area(create_frame(create_column(*parts, STRETCH, margins=20))), gap=0
    )
