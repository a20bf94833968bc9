"""Saves dropped or selected text. Until the service confirms it, the text stays on screen."""

from copy import replace
from functools import partial

from PySide6.QtCore import QObject, QTimer
from PySide6.QtGui import QGuiApplication

from moonkeep.api.events import Event
from moonkeep.api.methods.captures import CaptureMemories, CaptureResult
from moonkeep.common.i18n import tr
from moonkeep.core.memory import MAX_CONTENT_CHARS
from moonkeep.ui.clipping import Clipping
from moonkeep.ui.controls import Button
from moonkeep.ui.layout import STRETCH, create_row
from moonkeep.ui.popups.capture_toast import CaptureToast
from moonkeep.ui.popups.popup import Popup, create_popup_body, create_preview
from moonkeep.ui.popups.toasts import ToastManager
from moonkeep.ui.selection import SelectionTracker
from moonkeep.ui.service_state import ServiceState
from moonkeep.ui.text import TextLabel, create_caption

_MIN_TEXT_CHARS = 2
_MAX_PARTS = 50
_PROGRESS_DELAY_MS = 600


def split_text(text: str, max_chars: int = MAX_CONTENT_CHARS) -> list[str]:
    """Split `text` into parts of up to `max_chars`, at a paragraph, line or word end in the second half."""
    parts = []
    while len(text) > max_chars:
        positions = (
            text.rfind(separator, max_chars // 2, max_chars) for separator in ("\n\n", "\n", "。", " ")
        )
        end = next((position + 1 for position in positions if position >= 0), max_chars)
        parts.append(text[:end])
        text = text[end:]
    return [stripped for part in (*parts, text) if (stripped := part.strip())]


class TextCapture(QObject):
    def __init__(self, service: ServiceState, toasts: ToastManager) -> None:
        super().__init__(toasts)
        self._service, self._toasts = service, toasts
        self._selection_tracker = SelectionTracker(self)
        self._recent_workspace_id: str | None = None
        service.event_received.connect(self._on_event)

    def save_selection(self) -> None:
        clipping, is_stale, is_owner_responsive = self._selection_tracker.take_selection()
        if not is_owner_responsive:
            reason = tr("The program that holds the selection is not responding. Try again when it does.")
            self._toasts.show_message("alert", tr("Not saved"), reason)
        elif is_stale and not clipping.is_image:
            # The text is not displayed: an old clipboard may hold a password.
            self._toasts.show_message(
                "alert",
                tr("Nothing new is selected"),
                tr("Select or copy some text first."),
                Button(
                    tr("Save the earlier selection"), partial(self._save_stale_clipping, clipping), "link"
                ),
                STRETCH,
            )
        else:
            self.save_clipping(clipping)

    def save_clipping(self, clipping: Clipping, workspace_id: str | None = None) -> None:
        """Save in `workspace_id`, by default in the workspace of the active agent."""
        clipping = replace(clipping, text=clipping.text.strip())
        if clipping.is_image:
            reason = tr("A memory is text that an agent reads. Describe the image in a note instead.")
            self._toasts.show_message("alert", tr("An image cannot be saved"), reason)
        elif len(clipping.text) < _MIN_TEXT_CHARS:
            self._toasts.show_message("alert", tr("Nothing to save"), tr("Select or copy some text first."))
        elif len(clipping.text) > MAX_CONTENT_CHARS:
            self._show_length_options(clipping, workspace_id)
        else:
            popup = self._toasts.create_dedicated_popup(is_required=True)
            self._save_parts([clipping.text], clipping.origin, workspace_id, popup)

    def _on_event(self, event: Event) -> None:
        if event["type"] == "conversation":
            self._recent_workspace_id = event["conversation"]["workspace"]

    def _save_stale_clipping(self, clipping: Clipping) -> None:
        self._toasts.shared_popup.close()
        self.save_clipping(clipping)

    def _save_parts(self, parts: list[str], origin: str, workspace_id: str | None, popup: Popup) -> None:
        def show_progress() -> None:
            popup.show_content(
                "moon", tr("Saving…"), create_popup_body(create_preview(parts[0])), duration_ms=0
            )

        def on_saved(result: CaptureResult) -> None:
            progress_timer.stop()
            popup.close()
            clipping = Clipping(parts[0], origin)
            CaptureToast(
                self._service, self._toasts, result, clipping, self._recent_workspace_id
            ).show_result()

        def on_failed(message: str) -> None:
            progress_timer.stop()
            copy_text = partial(QGuiApplication.clipboard().setText, "\n".join(parts))
            actions = create_row(
                Button(
                    tr("Try again"), partial(self._save_parts, parts, origin, workspace_id, popup), "link"
                ),
                Button(tr("Copy"), copy_text, "quiet"),
                STRETCH,
            )
            body = create_popup_body(
                create_preview(parts[0]), TextLabel(message, "danger", size_offset=-1, max_lines=4)
            )
            popup.show_content("alert", tr("Not saved"), body, actions, duration_ms=0, tone="danger")

        progress_timer = QTimer(popup, singleShot=True, interval=_PROGRESS_DELAY_MS)
        progress_timer.timeout.connect(show_progress)
        progress_timer.start()
        records = [{"content": part, "origin": origin, "workspace": workspace_id} for part in parts]
        self._service.send(CaptureMemories(memories=records)).add_callbacks(popup, on_saved, on_failed)

    def _show_length_options(self, clipping: Clipping, workspace_id: str | None) -> None:
        def save_parts(selected_parts: list[str]) -> None:
            self._save_parts(selected_parts, clipping.origin, workspace_id, popup)

        popup, text = self._toasts.create_dedicated_popup(is_required=True), clipping.text
        parts = split_text(text[: _MAX_PARTS * MAX_CONTENT_CHARS + 1])
        truncate_button = Button(tr("Keep the start"), partial(save_parts, parts[:1]), "link")
        split_button = Button(tr("Split in {count}", count=len(parts)), partial(save_parts, parts), "link")
        length_message = tr(
            "{length:,} characters; a memory holds {limit:,}.", length=len(text), limit=MAX_CONTENT_CHARS
        )
        body = create_popup_body(create_preview(text), create_caption(length_message))
        actions = create_row(truncate_button, split_button if len(parts) <= _MAX_PARTS else None, STRETCH)
        popup.show_content("alert", tr("Too long for one memory"), body, actions, duration_ms=0)
