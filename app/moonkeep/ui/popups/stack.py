"""Lays out the open cards beside the anchor, and keeps them off the panel."""

from itertools import product
from typing import override

from PySide6.QtCore import QEvent, QMargins, QObject, QPoint, QRect, QTimer
from PySide6.QtWidgets import QApplication, QWidget

from moonkeep.ui.anchor import Anchor
from moonkeep.ui.card_window import SHADOW_PX
from moonkeep.ui.floating_window import clamp_position, find_nearest_screen_area
from moonkeep.ui.popups.popup import WIDTH_PX, Popup

_GAP_PX = 8
_SHADOW_MARGINS = QMargins(*[SHADOW_PX] * 4)
_PANEL_EVENTS = frozenset(
    {
        QEvent.Type.Show,
        QEvent.Type.Hide,
        QEvent.Type.Move,
        QEvent.Type.Resize,
        QEvent.Type.ActivationChange,
        QEvent.Type.WindowStateChange,
    }
)


class PopupStack(QObject):
    """Stacks popups from the anchor toward the center of the screen, oldest first.

    A popup that would cover the panel moves beside it. If the screen has no room there, it stays hidden.
    """

    def __init__(self, anchor: Anchor) -> None:
        super().__init__(anchor)
        self._anchor = anchor
        self._panel: QWidget | None = None
        self._open_popups: list[Popup] = []
        self._arrange_timer = QTimer(self, singleShot=True, interval=0)
        self._arrange_timer.timeout.connect(self._arrange_popups)
        anchor.moved.connect(self._arrange_popups)

    def add_popup(self, popup: Popup) -> None:
        popup.content_changed.connect(lambda: self._update_popup(popup))
        popup.closed.connect(lambda: self._update_popup(popup))

    def set_panel(self, panel: QWidget) -> None:
        self._panel = panel
        panel.installEventFilter(self)

    def is_panel_showing(self, area: QRect | None = None) -> bool:
        """Return whether the panel is open and not obscured, within `area` or anywhere."""
        panel = self._panel
        if panel is None or not panel.isVisible() or panel.isMinimized():
            return False
        overlap = panel.frameGeometry() & (area or panel.frameGeometry())
        if overlap.isEmpty() or panel.isActiveWindow():
            return not overlap.isEmpty()
        overlap &= panel.geometry()
        points = product(
            (overlap.left(), overlap.center().x(), overlap.right()), (overlap.top(), overlap.bottom())
        )
        return any(QApplication.topLevelAt(x, y) is panel for x, y in points)

    def close_popups(self) -> None:
        self._panel = None
        for popup in list(self._open_popups):
            popup.close()

    @override
    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in _PANEL_EVENTS and self._open_popups:
            self._arrange_timer.start()
        return False

    def _update_popup(self, popup: Popup) -> None:
        if popup.is_open and popup not in self._open_popups:
            self._open_popups.append(popup)
        elif not popup.is_open and popup in self._open_popups:
            self._open_popups.remove(popup)
        self._arrange_popups()

    def _arrange_popups(self) -> None:
        anchor = QRect(self._anchor.target_position, self._anchor.size())
        screen_area = find_nearest_screen_area(anchor.center())
        stacks_upward = anchor.center().y() > screen_area.center().y()
        extends_left = anchor.center().x() > screen_area.center().x()
        x = anchor.right() - 5 - WIDTH_PX if extends_left else anchor.left() + 6
        y = anchor.top() - _GAP_PX if stacks_upward else anchor.bottom() + _GAP_PX
        for popup in self._open_popups:
            height = popup.height() - 2 * SHADOW_PX
            card = QRect(x, y - height if stacks_upward else y, WIDTH_PX, height)
            card.moveTo(clamp_position(card, screen_area))
            position = self._avoid_panel(card, screen_area)
            if position is None and not popup.is_required:
                popup.hide()
                continue
            popup.set_position(
                (card.topLeft() if position is None else position) - QPoint(SHADOW_PX, SHADOW_PX)
            )
            popup.show_window()
            y += -(height + _GAP_PX) if stacks_upward else height + _GAP_PX

    def _avoid_panel(self, card: QRect, screen_area: QRect) -> QPoint | None:
        """Return the nearest position in the card's row that leaves the panel uncovered, if there is one."""
        if self._panel is None or not self.is_panel_showing(card + _SHADOW_MARGINS):
            return card.topLeft()
        panel = self._panel.frameGeometry() + _SHADOW_MARGINS
        positions = (QPoint(x, card.top()) for x in (panel.right() + 1, panel.left() - WIDTH_PX))
        return min(
            (position for position in positions if screen_area.contains(QRect(position, card.size()))),
            key=lambda position: abs(position.x() - card.left()),
            default=None,
        )
