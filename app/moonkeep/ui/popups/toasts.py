"""Short notifications beside the anchor, such as an agent's change with its Undo button."""

from functools import partial

from PySide6.QtCore import QObject, Qt, Signal

from moonkeep.api.events import ChangedEvent, Event
from moonkeep.api.methods.history import UndoChangeSet
from moonkeep.common.i18n import tr
from moonkeep.ui.controls import Button, Callback
from moonkeep.ui.excerpt import build_excerpt
from moonkeep.ui.floating_window import can_show_without_focus
from moonkeep.ui.labels import (
    describe_undo_result,
    format_memory_count,
    get_actor_label,
    get_display_text,
    join_labels,
)
from moonkeep.ui.layout import LayoutItem, create_row
from moonkeep.ui.popups.popup import Popup, create_popup_body, create_preview
from moonkeep.ui.popups.stack import PopupStack
from moonkeep.ui.service_state import ServiceState
from moonkeep.ui.text import TextLabel

DURATION_MS, DURATION_WITH_ACTIONS_MS = 2200, 6000
_MAX_SUMMARY_CHARS = 120


class ToastManager(QObject):
    # A toast that would cover the panel, for the panel to show instead.
    message_displaced = Signal(str, object)  # (summary, undo callback or None)
    error_displaced = Signal(str)

    def __init__(self, service: ServiceState, stack: PopupStack) -> None:
        super().__init__(stack)
        self._service, self._stack = service, stack
        self.shared_popup = Popup(tr("Moonkeep Toast"))
        self._dedicated_popups: set[Popup] = set()
        stack.add_popup(self.shared_popup)
        if can_show_without_focus():
            service.event_received.connect(self._on_event)

    def show_message(
        self,
        icon: str,
        title: str,
        text: str = "",
        *actions: LayoutItem,
        undo: Callback | None = None,
        popup: Popup | None = None,
    ) -> None:
        """Show `text` above a row of `actions`, and an Undo button if `undo` is given."""
        self.show_items(
            icon,
            title,
            create_popup_body(create_preview(text)) if text else None,
            create_row(*actions, gap=0) if actions else None,
            header_item=Button(tr("Undo"), undo, "link") if undo else None,
            summary=join_labels(title, build_excerpt(text[:_MAX_SUMMARY_CHARS]).text),
            undo=undo,
            popup=popup,
            duration_ms=DURATION_WITH_ACTIONS_MS if text or actions or undo else DURATION_MS,
        )

    def show_items(
        self,
        icon: str,
        title: str,
        *items: LayoutItem,
        header_item: LayoutItem,
        summary: str,
        undo: Callback | None,
        popup: Popup | None = None,
        duration_ms: int = DURATION_WITH_ACTIONS_MS,
    ) -> None:
        """Show a toast in `popup` or the shared one. Without room for it, emit `summary` and `undo`."""
        popup = popup or self.shared_popup
        popup.show_content(icon, title, *items, duration_ms=duration_ms, header_item=header_item)
        if popup.isHidden():
            popup.close()
            self.message_displaced.emit(summary, undo)

    def show_error(self, message: str) -> None:
        body = create_popup_body(TextLabel(message, max_lines=6))
        self.shared_popup.show_content(
            "alert", tr("That did not work"), body, duration_ms=DURATION_WITH_ACTIONS_MS, tone="danger"
        )
        if self.shared_popup.isHidden():
            self.shared_popup.close()
            self.error_displaced.emit(message)

    def create_dedicated_popup(self, *, accepts_focus: bool = False, is_required: bool = False) -> Popup:
        """Return a popup that later toasts do not replace. It is deleted when it closes."""
        popup = Popup(tr("Moonkeep Toast"), accepts_focus=accepts_focus, is_required=is_required)
        popup.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._dedicated_popups.add(popup)
        popup.destroyed.connect(lambda: self._dedicated_popups.discard(popup))
        self._stack.add_popup(popup)
        return popup

    def build_undo_callback(self, *change_set_ids: int | None) -> Callback:
        """Return a function that undoes `change_set_ids` in reverse order, skipping None."""

        def undo_change_sets() -> None:
            for change_set_id in filter(None, reversed(change_set_ids)):
                reply = self._service.send(UndoChangeSet(id=change_set_id))
                reply.add_callbacks(
                    self, lambda result: self.show_message("undo", describe_undo_result(result))
                )

        return undo_change_sets

    def _on_event(self, event: Event) -> None:
        if event["type"] != "changed" or not event["actor"].startswith("agent") or event["run"]:
            return
        if event["memories"]:
            self._service.run_when_workspace_known(
                event["memories"][0]["workspace"], self, partial(self._show_agent_change, event)
            )
        else:
            agent, count = get_actor_label(event["actor"]), format_memory_count(event["count"])
            self.show_message("trash", tr("{agent} erased {count}", agent=agent, count=count))

    def _show_agent_change(self, event: ChangedEvent) -> None:
        record, agent = event["memories"][0], get_actor_label(event["actor"])
        if record["state"] == "trashed":
            title = tr("{agent} forgot", agent=agent)
        elif record["created_at"] == record["updated_at"]:
            title = tr("{agent} saved", agent=agent)
        else:
            title = tr("{agent} updated", agent=agent)
        count = format_memory_count(event["count"]) if event["count"] > 1 else None
        workspace_label = TextLabel(
            join_labels(self._service.get_workspace_name(record["workspace"]), count),
            "muted",
            size_offset=-1,
            max_lines=1,
        )
        undo = self.build_undo_callback(event["change_set"])
        # While the pointer is over the shared popup, its Undo button must keep its change set.
        is_hovered = self.shared_popup.isVisible() and self.shared_popup.underMouse()
        popup = self.create_dedicated_popup() if is_hovered else self.shared_popup
        label_row = create_row(workspace_label, margins=(8, 0, 8, 4))
        self.show_message(record["layer"], title, get_display_text(record), label_row, undo=undo, popup=popup)
