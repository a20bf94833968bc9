"""Shows the memories just injected into a turn, with buttons to open, archive or mark them irrelevant."""

from collections import deque
from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLayout, QWidget

from moonkeep.api.events import Event
from moonkeep.api.methods.memories import UpdateMemories, UpdateResult
from moonkeep.api.methods.recall import FeedbackRecord, MarkIrrelevant, RemoveFeedback
from moonkeep.api.types import MemoryRecord
from moonkeep.common.i18n import tr
from moonkeep.ui.controls import Button, Callback, IconButton
from moonkeep.ui.excerpt import build_excerpt
from moonkeep.ui.floating_window import can_show_without_focus
from moonkeep.ui.labels import get_agent_label
from moonkeep.ui.layout import (
    STRETCH,
    LayoutItem,
    create_column,
    create_frame,
    create_row,
    create_scroll_area,
    create_separator,
)
from moonkeep.ui.popups.popup import CONTENT_WIDTH_PX, Popup, create_popup_body, create_preview
from moonkeep.ui.popups.toasts import ToastManager
from moonkeep.ui.service_state import ServiceState
from moonkeep.ui.text import MemoryLabel, create_caption

_DURATION_MS = 6000
_MAX_HITS, _MAX_TRACKED_TURNS = 50, 100
_MAX_LIST_HEIGHT_PX = 480


@dataclass(frozen=True)
class _Hit:
    record: MemoryRecord
    recall_id: int | None  # None if the recall history could not be written
    agent: str
    turn: str
    is_hold: bool


class RecallBubble(Popup):
    """A turn opens the bubble once. Its later recalls join the bubble while that is open."""

    open_requested = Signal(str)

    def __init__(self, service: ServiceState, toasts: ToastManager) -> None:
        super().__init__(tr("Moonkeep Recall"))
        self._service, self._toasts = service, toasts
        self._hits: list[_Hit] = []  # best first
        self._shown_turns: deque[str] = deque(maxlen=_MAX_TRACKED_TURNS)
        self._is_expanded = False
        if can_show_without_focus():
            service.event_received.connect(self._on_event)
        self.closed.connect(self._clear_hits)

    def _clear_hits(self) -> None:
        self._hits, self._is_expanded = [], False

    def _on_event(self, event: Event) -> None:
        if event["type"] != "recalled" or not event["recalled"] or not self._service.settings.desktop.bubbles:
            return
        turn = event["turn"]
        is_new_turn = turn not in self._shown_turns
        if is_new_turn:
            self._shown_turns.append(turn)
        elif all(hit.turn != turn for hit in self._hits):
            return
        new_hits = [
            _Hit(record, event["recall"], event["agent"], turn, event["hold"]) for record in event["recalled"]
        ]
        # While the pointer is over the bubble, its rows must not move before a click.
        goes_first = (is_new_turn or event["hold"]) and not (self.isVisible() and self.underMouse())
        hits_by_id: dict[str, _Hit] = {}
        for hit in new_hits + self._hits if goes_first else self._hits + new_hits:
            hits_by_id.setdefault(hit.record["id"], hit)
        self._hits = list(hits_by_id.values())[:_MAX_HITS]
        if not (self._is_expanded and self.underMouse()):
            self._show_hits()

    def _show_hits(self) -> None:
        if not self._hits:
            self.close()
            return
        best_hit, other_count = self._hits[0], len(self._hits) - 1
        agent = get_agent_label(best_hit.agent)
        title = (
            tr("Blocked a command of {agent}", agent=agent)
            if best_hit.is_hold
            else tr("Recalled for {agent}", agent=agent)
        )
        toggle_label = tr("Show less") if self._is_expanded else tr("+{count} more", count=other_count)
        self.show_content(
            "pause" if best_hit.is_hold else "moon",
            title,
            self._build_hit_list() if self._is_expanded else self._build_best_hit(best_hit),
            duration_ms=_DURATION_MS,
            header_item=Button(toggle_label, self._toggle_expansion, "quiet") if other_count else None,
        )

    def _build_hit_list(self) -> QWidget:
        items: list[LayoutItem] = []
        for hit in self._hits:
            items += [create_row(create_separator(), margins=(8, 0, 8, 4)), self._build_list_row(hit)]
        rows = create_column(*items[1:], gap=4)
        area = create_scroll_area(create_frame(rows))
        max_height = min(_MAX_LIST_HEIGHT_PX, self.screen().availableGeometry().height() * 2 // 3)
        area.setFixedHeight(min(rows.totalHeightForWidth(CONTENT_WIDTH_PX), max_height))
        return area

    def _build_best_hit(self, hit: _Hit) -> QLayout:
        heading = create_caption(hit.record["title"], max_lines=1) if hit.record["title"] else None
        buttons = (
            Button(label, callback, "link" if icon == "open" else "quiet")
            for icon, label, callback in self._list_actions(hit)
        )
        body = create_popup_body(create_preview(hit.record["content"], max_lines=4), heading)
        return create_column(body, create_row(*buttons, STRETCH, gap=0), gap=0)

    def _build_list_row(self, hit: _Hit) -> QLayout:
        record = hit.record
        text = MemoryLabel(build_excerpt(record["content"]).text, max_lines=2)
        heading = create_caption(
            record["title"] or self._service.get_workspace_name(record["workspace"]), max_lines=1
        )
        buttons = (IconButton(*action) for action in self._list_actions(hit))
        return create_column(
            create_row(text, margins=(8, 0, 8, 0)),
            create_row(heading, *buttons, gap=0, expanding=heading, margins=(8, 0, 0, 0)),
            gap=0,
        )

    def _list_actions(self, hit: _Hit) -> list[tuple[str, str, Callback]]:
        """Return the icon, the label and the callback of each action."""
        actions: list[tuple[str, str, Callback]] = [
            ("open", tr("Open"), partial(self._open_memory, hit)),
            ("archive", tr("Outdated"), partial(self._archive_memory, hit)),
        ]
        if hit.recall_id is not None and not hit.is_hold:
            actions.append(
                ("irrelevant", tr("Not relevant here"), partial(self._mark_irrelevant, hit, hit.recall_id))
            )
        return actions

    def _toggle_expansion(self) -> None:
        self._is_expanded = not self._is_expanded
        self._show_hits()

    def _open_memory(self, hit: _Hit) -> None:
        self.close()
        self.open_requested.emit(hit.record["id"])

    def _archive_memory(self, hit: _Hit) -> None:
        def on_archived(result: UpdateResult) -> None:
            undo = self._toasts.build_undo_callback(result["change_set"])
            self._toasts.show_message("archive", tr("Archived as outdated"), hit.record["content"], undo=undo)
            self._remove_hit(hit)

        request = UpdateMemories(ids=[hit.record["id"]], fields={"state": "archived"})
        self._service.send(request).add_callbacks(self, on_archived)

    def _mark_irrelevant(self, hit: _Hit, recall_id: int) -> None:
        def on_marked(feedback: FeedbackRecord) -> None:
            def remove_feedback() -> None:
                reply = self._service.send(RemoveFeedback(id=feedback["id"]))
                reply.add_callbacks(self, lambda _: self._toasts.show_message("undo", tr("Undone")))

            self._toasts.show_message(
                "check", tr("It will stay out of similar prompts"), undo=remove_feedback
            )
            self._remove_hit(hit)

        request = MarkIrrelevant(recall=recall_id, memory=hit.record["id"])
        self._service.send(request).add_callbacks(self, on_marked)

    def _remove_hit(self, hit: _Hit) -> None:
        self._hits = [other for other in self._hits if other is not hit]
        self._show_hits()
