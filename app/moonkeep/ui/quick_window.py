"""The quick window: one field that searches the memories, or saves its text as a note."""

from collections.abc import Callable
from functools import partial
from typing import override

from PySide6.QtCore import QEvent, QObject, QPoint, QSize, Qt, QTimer, Signal
from PySide6.QtGui import QCursor, QGuiApplication, QKeyEvent
from PySide6.QtWidgets import QApplication, QLayout

from moonkeep.api.events import Event
from moonkeep.api.methods.memories import ListMemories, MemoryPage, SearchMemories, SearchPage
from moonkeep.api.types import MemoryRecord
from moonkeep.common.i18n import tr
from moonkeep.ui.card_window import SHADOW_PX, CardWindow
from moonkeep.ui.controls import ENTER_KEYS, Icon
from moonkeep.ui.fields import LineEdit
from moonkeep.ui.floating_window import find_nearest_screen_area
from moonkeep.ui.focus import is_foreground_window
from moonkeep.ui.labels import format_memory_count, format_origin, format_relative_time, join_labels
from moonkeep.ui.layout import (
    STRETCH,
    ContentContainer,
    create_column,
    create_frame,
    create_row,
    create_separator,
)
from moonkeep.ui.memory_view import MemoryView
from moonkeep.ui.panel.list_page import NAVIGATION_KEYS, Command, build_placeholder
from moonkeep.ui.panel.memory_row import build_memory_row, get_visible_matches
from moonkeep.ui.panel.page import CoalescingQuery
from moonkeep.ui.panel.rows import RowList
from moonkeep.ui.service_state import ServiceState
from moonkeep.ui.text import TextLabel, create_caption

_SIZE = QSize(880 + 2 * SHADOW_PX, 504 + 2 * SHADOW_PX)
_MAX_RESULTS, _MAX_QUERY_CHARS = 50, 500
_FOCUS_POLL_MS = 200
_MAX_FIELD_CHARS = 2**31 - 1  # QLineEdit would silently truncate a pasted note at 32,767


class QuickWindow(CardWindow):
    copied = Signal()
    note_submitted = Signal(str)
    open_requested = Signal(str)  # a memory's id

    def __init__(self, service: ServiceState) -> None:
        super().__init__(tr("Moonkeep Search"), accepts_focus=True)
        self._service = service
        self.query = CoalescingQuery(self, service, self._show_error)
        self._deferred_action: Callable[[MemoryRecord], None] | None = None
        self.field = LineEdit(
            tr("Search"), placeholder=tr("Search memories, or write a note…"), kind="search"
        )
        self.field.setMaxLength(_MAX_FIELD_CHARS)
        self.list = RowList[MemoryRecord](tr("Memories"), partial(build_memory_row, service))
        self.list.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._heading, self._details = TextLabel(bold=True, max_lines=2), create_caption(max_lines=1)
        self._view, self._count_label = MemoryView(tr("Text")), create_caption(max_lines=1)
        self._placeholder = ContentContainer()
        self._copy_command = Command(tr("Copy"), "Return", partial(self._use_selection, self._copy_memory))
        self._open_command = Command(tr("Open"), "Ctrl+O", partial(self._use_selection, self._open_memory))
        self._note_command = Command(tr("Save as a note"), "Ctrl+Return", self._submit_note)
        self._result_hints = create_frame(
            create_row(self._copy_command.build_hint(), self._open_command.build_hint(), gap=16)
        )
        self._note_hint = create_frame(self._note_command.build_hint())
        self._build_layout()
        self.field.installEventFilter(self)
        self.field.textChanged.connect(self._fetch_results)
        self.list.selected_items_changed.connect(self._show_selection)
        self.list.doubleClicked.connect(self._copy_command.callback)
        service.event_received.connect(self._on_event)
        service.ready.connect(self._refresh_results)

    def prepare_window(self) -> None:
        """Create the native window and paint it once, so that the first opening is fast."""
        self.winId()
        self.grab()

    def toggle_window(self) -> None:
        """Open on the pointer's screen with the previous text selected, or close if already open."""
        if self.isVisible():
            self.dismiss_window()
            return
        area = find_nearest_screen_area(QCursor.pos())
        self.setFixedSize(_SIZE.boundedTo(area.size()))
        free_space = area.size() - self.size()
        self.set_position(area.topLeft() + QPoint(free_space.width() // 2, free_space.height() // 3))
        self._fetch_results()
        self.field.setFocus()
        self.field.selectAll()
        self.show_window()

    @override
    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() != QEvent.Type.KeyPress or not isinstance(event, QKeyEvent):
            return False
        if self.field.is_composing:  # Enter, Escape and the arrows belong to the input method
            return False
        has_control = bool(event.modifiers() & Qt.KeyboardModifier.ControlModifier)
        if event.key() in NAVIGATION_KEYS:
            self.list.keyPressEvent(event)
        elif event.key() in ENTER_KEYS:
            (self._note_command if has_control else self._copy_command).callback()
        elif event.key() == Qt.Key.Key_O and has_control:
            self._open_command.callback()
        elif event.key() == Qt.Key.Key_Escape:
            self.dismiss_window()
        else:
            return False
        return True

    @override
    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.ActivationChange:
            self._close_if_unfocused()

    def _close_if_unfocused(self) -> None:
        if self.isHidden() or self.isActiveWindow():
            return
        if QApplication.activePopupWidget() or is_foreground_window(self):
            # No further event arrives if the grab ends in another window, as with Alt+Tab.
            QTimer.singleShot(_FOCUS_POLL_MS, self, self._close_if_unfocused)
        else:
            self.close()

    def _build_layout(self) -> None:
        bar = create_frame(create_row(Icon("search", size=18), self.field, gap=12, margins=(20, 0, 16, 0)))
        bar.setFixedHeight(56)
        preview = create_frame(
            create_column(
                self._heading, self._view, self._details, expanding=self._view, margins=(20, 16, 16, 12)
            )
        )
        columns = create_row(self.list, create_separator(vertical=True), preview, gap=0)
        columns.setStretchFactor(self.list, 6)
        columns.setStretchFactor(preview, 5)
        self._results = create_frame(columns)
        self._results.hide()
        footer = create_frame(
            create_row(
                self._count_label,
                STRETCH,
                self._note_hint,
                self._result_hints,
                gap=16,
                margins=(20, 0, 16, 0),
            )
        )
        footer.setFixedHeight(40)
        body = create_column(self._results, self._placeholder, gap=0)
        self.setLayout(
            create_column(
                bar,
                create_separator(),
                body,
                create_separator(),
                footer,
                gap=0,
                margins=SHADOW_PX + 1,
                expanding=body,
            )
        )

    def _fetch_results(self) -> None:
        self._deferred_action = None
        self._note_hint.setVisible(bool(self.field.text().strip()))
        self._submit_query(reset_view=True)

    def _refresh_results(self) -> None:
        if self.isVisible():
            self._submit_query(reset_view=self.query.is_busy)

    def _on_event(self, event: Event) -> None:
        if event["type"] == "changed":
            self._refresh_results()

    def _submit_query(self, *, reset_view: bool) -> None:
        show_results = partial(self._show_results, reset_view=reset_view)
        if text := self.field.text().strip()[:_MAX_QUERY_CHARS]:
            self.query.submit_request(
                SearchMemories(query=text, limit=_MAX_RESULTS, close_only=True), show_results
            )
        else:
            self.query.submit_request(ListMemories(limit=_MAX_RESULTS), show_results)

    def _show_results(self, page: MemoryPage | SearchPage, *, reset_view: bool) -> None:
        records, total_count = page["items"], page["total"]
        is_search = bool(self.field.text().strip())
        count = format_memory_count(total_count)
        if is_search and total_count > len(records):
            count = tr("Best {shown} of {total:,} matches", shown=len(records), total=total_count)
        self._count_label.set_text(count if records else "")
        if records:
            self._set_placeholder(None)
        elif is_search:
            description = tr("{keys} saves this text as a note.", keys=self._note_command.key_name)
            self._set_placeholder(build_placeholder("search", tr("No memory matches"), description))
        else:
            description = tr("Write a note and press {keys}.", keys=self._note_command.key_name)
            self._set_placeholder(
                build_placeholder("moon", tr("No memories yet"), description, tone="accent")
            )
        self.list.set_items(records, reset_view=reset_view)
        if (action := self._deferred_action) and not self.query.has_queued_request:
            self._deferred_action = None
            self._use_selection(action)

    def _show_error(self, message: str) -> None:
        self._deferred_action = None
        self.list.set_items([])
        self._count_label.set_text("")
        self._set_placeholder(build_placeholder("alert", tr("That did not work"), message, tone="danger"))

    def _set_placeholder(self, content: QLayout | None) -> None:
        if content:
            self._placeholder.set_content(content)
        self._placeholder.setVisible(content is not None)
        self._results.setVisible(content is None)
        self._result_hints.setVisible(content is None)

    def _show_selection(self) -> None:
        for record in self.list.get_selected_items():
            self._heading.set_text(record["title"])
            self._heading.setVisible(bool(record["title"]))
            workspace_name = self._service.get_workspace_name(record["workspace"])
            self._details.set_text(
                join_labels(
                    workspace_name,
                    format_relative_time(record["updated_at"]),
                    format_origin(record["origin"]),
                )
                if not record["locked"]
                else workspace_name
            )
            text = tr("Locked, so its text is hidden.") if record["locked"] else record["content"]
            self._view.show_text(text, get_visible_matches(record))

    def _use_selection(self, action: Callable[[MemoryRecord], None]) -> None:
        """Run `action` on the selected memory, once the list matches the typed text."""
        if self.query.is_busy:
            self._deferred_action = action
        elif self.isVisible() and (selected := self.list.get_selected_items()):
            action(selected[0])

    def _copy_memory(self, record: MemoryRecord) -> None:
        QGuiApplication.clipboard().setText(record["content"])
        self.dismiss_window()
        self.copied.emit()

    def _open_memory(self, record: MemoryRecord) -> None:
        self.close()
        self.open_requested.emit(record["id"])

    def _submit_note(self) -> None:
        if text := self.field.text().strip():
            self.dismiss_window()
            self.field.clear()
            self.note_submitted.emit(text)
