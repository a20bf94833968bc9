"""The temporary message at the bottom of the panel, with an optional Undo button."""

from collections.abc import Callable
from functools import partial
from typing import ReadOnly, TypedDict

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QFrame, QWidget

from moonkeep.api.methods.history import UndoChangeSet
from moonkeep.common.i18n import tr
from moonkeep.ui.controls import Button, Icon
from moonkeep.ui.labels import describe_undo_result
from moonkeep.ui.layout import ContentContainer, LayoutItem, create_row
from moonkeep.ui.popups.toasts import DURATION_MS, DURATION_WITH_ACTIONS_MS
from moonkeep.ui.service_state import ServiceState
from moonkeep.ui.text import TextLabel

_MAX_WIDTH_PX, _BOTTOM_MARGIN_PX = 560, 64


class ChangeResult(TypedDict):
    """Any API result that names the change set it committed."""

    change_set: ReadOnly[int | None]


class Snackbar(QFrame):
    def __init__(self, panel: QWidget, service: ServiceState) -> None:
        super().__init__(panel)
        self._panel, self._service = panel, service
        self._undo_callback: Callable[[], object] | None = None
        self._container = ContentContainer()
        self._hide_timer = QTimer(self, singleShot=True)
        self._hide_timer.timeout.connect(self.hide)
        self.setObjectName("snackbar")
        self.setLayout(create_row(self._container))
        self.hide()

    def show_message(
        self, text: str, undo_callback: Callable[[], object] | None = None, offer: Button | None = None
    ) -> None:
        self._undo_callback = undo_callback or self._undo_callback
        button = Button(tr("Undo"), self.undo_last_action, "link") if undo_callback else None
        self._show_content(
            Icon("check", "accent"),
            text,
            create_row(offer, button, gap=0) if offer else button,
            DURATION_WITH_ACTIONS_MS if undo_callback else DURATION_MS,
        )

    def show_change(self, text: str, *results: ChangeResult, offer: Button | None = None) -> None:
        """Show `text`, with an Undo button for the change sets of `results` if there are any."""
        change_set_ids = [result["change_set"] for result in results if result["change_set"]]
        self.show_message(
            text, partial(self._undo_change_sets, change_set_ids) if change_set_ids else None, offer
        )

    def show_error(self, message: str) -> None:
        self._show_content(Icon("alert", "danger"), message, None, 2 * DURATION_WITH_ACTIONS_MS)

    def undo_last_action(self) -> None:
        """Run the latest undo callback once. Ctrl+Z still calls this after the snackbar has hidden."""
        undo_callback, self._undo_callback = self._undo_callback, None
        if undo_callback:
            self.hide()
            undo_callback()

    def _undo_change_sets(self, change_set_ids: list[int]) -> None:
        for change_set_id in reversed(change_set_ids):
            reply = self._service.send(UndoChangeSet(id=change_set_id))
            reply.add_callbacks(self, lambda result: self.show_message(describe_undo_result(result)))

    def _show_content(self, icon: Icon, text: str, button: LayoutItem, duration_ms: int) -> None:
        content = create_row(
            icon, TextLabel(text, max_lines=5), button, margins=(14, 8, 8 if button else 16, 8)
        )
        self._container.set_content(content)
        self.setAccessibleName(text)
        width = min(content.sizeHint().width() + 2, _MAX_WIDTH_PX)
        self.resize(width, max(content.totalHeightForWidth(width - 2), 42) + 2)
        self.move(
            (self._panel.width() - width) // 2, self._panel.height() - self.height() - _BOTTOM_MARGIN_PX
        )
        self.show()
        self.raise_()
        self._hide_timer.start(duration_ms)
