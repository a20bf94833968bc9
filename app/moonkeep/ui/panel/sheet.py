"""A modal overlay on the panel, for confirmations and previews."""

from typing import override

from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QWidget

from moonkeep.common.i18n import tr
from moonkeep.ui.controls import Button
from moonkeep.ui.layout import (
    STRETCH,
    ContentContainer,
    LayoutItem,
    create_column,
    create_frame,
    create_row,
    create_scroll_area,
)
from moonkeep.ui.text import create_heading

_WIDTH_PX, _PADDING_PX, _MIN_MARGIN_PX = 560, 24, 16


class Sheet(QWidget):
    closed = Signal()

    def __init__(self, panel: QWidget) -> None:
        super().__init__(panel)
        self._body, self._buttons = ContentContainer(), ContentContainer()
        self._card = create_frame(
            create_column(create_scroll_area(self._body), self._buttons, gap=16, margins=_PADDING_PX), "sheet"
        )
        self._card.setParent(self)
        self.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)
        self._body.installEventFilter(self)
        self.hide()

    def show_content(self, title: str, *parts: LayoutItem, confirm: Button | None = None) -> None:
        """Show the sheet. Cancel or Close gets the focus, so that an accidental Enter does not confirm."""
        close_button = Button(tr("Cancel") if confirm else tr("Close"), self.hide)
        focused = self.window().focusWidget()
        is_focus_in_body = focused is not None and self.isVisible() and self._body.isAncestorOf(focused)
        self._body.set_content(create_column(create_heading(title), *parts, STRETCH, gap=12))
        self._buttons.set_content(create_row(STRETCH, close_button, confirm))
        self.setAccessibleName(title)
        self.show()
        self.raise_()
        self._update_card_geometry()
        if not is_focus_in_body:
            close_button.setFocus()

    @override
    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.LayoutRequest:
            self._update_card_geometry()
        return False

    @override
    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(8, 10, 30, 120))

    @override
    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_card_geometry()

    @override
    def setVisible(self, visible: bool) -> None:
        """Emit `closed` here: `hideEvent` runs too early for a slot to show the next sheet."""
        is_closing = not visible and not self.isHidden()
        super().setVisible(visible)
        if is_closing:
            self.closed.emit()

    @override
    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.hide()

    @override
    def focusNextPrevChild(self, forwards: bool) -> bool:
        """Keep Tab and Shift+Tab within the sheet while it is visible."""
        if not self.isVisible():
            return super().focusNextPrevChild(forwards)
        tab_stops = [
            widget
            for widget in self._body.findChildren(QWidget) + self._buttons.findChildren(QWidget)
            if widget.isVisible()
            and widget.isEnabled()
            and not widget.focusProxy()
            and widget.focusPolicy().value & Qt.FocusPolicy.TabFocus.value
        ]
        focused = self.window().focusWidget()
        index = tab_stops.index(focused) if focused in tab_stops else -1
        tab_stops[(index + (1 if forwards else -1)) % len(tab_stops)].setFocus(Qt.FocusReason.TabFocusReason)
        return True

    def _update_card_geometry(self) -> None:
        width = min(_WIDTH_PX, self.width() - 2 * _MIN_MARGIN_PX)
        body_height = self._body.heightForWidth(width - 2 * _PADDING_PX - 2)
        preferred_height = body_height + self._buttons.sizeHint().height() + 2 * _PADDING_PX + 20
        self._card.resize(width, min(preferred_height, self.height() - 2 * _MIN_MARGIN_PX))
        self._card.move(self.rect().center() - self._card.rect().center())
