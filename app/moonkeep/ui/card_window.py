"""A floating window with rounded corners and a shadow."""

from collections.abc import Callable
from typing import override

from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPaintEvent, QRegion

from moonkeep.ui.floating_window import FloatingWindow
from moonkeep.ui.focus import save_focus
from moonkeep.ui.theme import get_colors

SHADOW_PX, _RADIUS_PX = 12, 14


class CardWindow(FloatingWindow):
    """The outer `SHADOW_PX` of the window hold the shadow."""

    def __init__(self, title: str, *, accepts_focus: bool = False) -> None:
        super().__init__(title, accepts_focus=accepts_focus)
        self._restore_focus: Callable[[], object] | None = None

    def show_window(self) -> None:
        """Show the window, and give it the focus if it accepts it."""
        if self.isVisible():
            return
        if self.accepts_focus:
            self._restore_focus = save_focus()
        self.show()
        if self.accepts_focus:
            self.raise_()
            self.activateWindow()

    def dismiss_window(self) -> None:
        """Close the window. If it has the focus, return that to its previous owner."""
        restore_focus = self._restore_focus if self.isActiveWindow() else None
        self.close()
        if restore_focus:
            restore_focus()

    @override
    def get_opaque_region(self) -> QRegion:
        return QRegion(self._create_outline_path(0).toFillPolygon().toPolygon())

    @override
    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if self.is_masked:  # unpainted pixels at the mask's edge would be black
                painter.fillRect(self.rect(), QColor(get_colors().line))
            for spread in range(1, SHADOW_PX - 2):
                # Only the ring: blending the whole area each time would slow a large window.
                ring = self._create_outline_path(spread).translated(0, 2)
                ring.addPath(self._create_outline_path(-2))
                painter.fillPath(ring, QColor(8, 10, 30, 5 - spread * 4 // 9))
            painter.setPen(QColor(get_colors().line))
            painter.setBrush(QColor(get_colors().page))
            painter.drawPath(self._create_outline_path(-0.5))

    def _create_outline_path(self, spread: float) -> QPainterPath:
        inset, path = SHADOW_PX - spread, QPainterPath()
        area = QRectF(self.rect()).adjusted(inset, inset, -inset, -inset)
        path.addRoundedRect(area, _RADIUS_PX + spread, _RADIUS_PX + spread)
        return path
