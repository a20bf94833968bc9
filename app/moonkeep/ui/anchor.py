"""The anchor: a floating disc that accepts drops, and opens the panel and the menu."""

import time
from typing import override

from PySide6.QtCore import QEventLoop, QMargins, QPoint, QPointF, QRect, QRectF, Qt, QVariantAnimation, Signal
from PySide6.QtGui import (
    QColor,
    QContextMenuEvent,
    QGuiApplication,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QRadialGradient,
    QRegion,
    QScreen,
)

from moonkeep.common.i18n import tr
from moonkeep.ui.drop_target import DropTarget
from moonkeep.ui.floating_window import (
    FloatingWindow,
    can_position_windows,
    clamp_position,
    find_nearest_screen_area,
)
from moonkeep.ui.status_icon import BADGE_RECT, GOLD, IconState, PulseTimer, paint_disc
from moonkeep.ui.window_state import WindowState

_DISC_DIAMETER_PX, _MARGIN_PX = 44, 6  # the margin holds the shadow and the hover animation
_WINDOW_SIZE_PX = _DISC_DIAMETER_PX + 2 * _MARGIN_PX
_CORNER_GAP_PX = 20
_DRAG_THRESHOLD_PX = 3
_FIRST_PAINT_TIMEOUT_SECONDS = 0.2


class Anchor(FloatingWindow):
    clicked = Signal()
    double_clicked = Signal()
    menu_requested = Signal(QPoint)
    moved = Signal()

    def __init__(self, window_state: WindowState) -> None:
        super().__init__(tr("Moonkeep Anchor"))
        self.icon_state = IconState()
        self._window_state = window_state
        self._press_position: QPoint | None = None
        self._drag_offset = QPoint()
        self._is_dragging = self._is_painted = False
        self._hover_animation = QVariantAnimation(self, startValue=0.0, endValue=1.0, duration=150)
        self._hover_animation.valueChanged.connect(self._refresh_icon)
        self._pulse_timer = PulseTimer(self)
        self._pulse_timer.timeout.connect(self.update)
        self.drop_target = DropTarget(self)
        self.drop_target.hovered.connect(self._animate_hover)
        self.setFixedSize(_WINDOW_SIZE_PX, _WINDOW_SIZE_PX)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        application = QGuiApplication.instance()
        assert isinstance(application, QGuiApplication)
        application.screenAdded.connect(self._watch_screen)
        application.screenRemoved.connect(self._restore_position)
        for screen in application.screens():
            self._watch_screen(screen)

    def show_and_wait_for_paint(self) -> None:
        """Show the anchor and process events until it is painted, so that it appears before slow imports."""
        self.show()
        deadline = time.monotonic() + _FIRST_PAINT_TIMEOUT_SECONDS
        while not self._is_painted and time.monotonic() < deadline:
            QGuiApplication.processEvents(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)
            time.sleep(0.002)

    def set_icon_state(self, icon_state: IconState, description: str) -> None:
        self.icon_state = icon_state
        self.setToolTip(description)
        self.setAccessibleDescription(description)
        self._pulse_timer.set_running(icon_state.is_pulsing)
        self._refresh_icon()

    @override
    def get_opaque_region(self) -> QRegion:
        disc = self._get_disc_rect()
        region = QRegion(disc.toRect(), QRegion.RegionType.Ellipse)
        if self.icon_state.has_badge:
            region |= QRegion(
                BADGE_RECT.translated(_MARGIN_PX, _MARGIN_PX).toRect(), QRegion.RegionType.Ellipse
            )
        return region

    @override
    def paintEvent(self, event: QPaintEvent) -> None:
        self._is_painted = True
        disc = self._get_disc_rect()
        shadow = QRadialGradient(disc.center() + QPointF(0, 1.5), _WINDOW_SIZE_PX / 2 - 1.5)
        shadow.setColorAt(0.7, QColor(8, 10, 30, 90))
        shadow.setColorAt(1, QColor(8, 10, 30, 0))
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), shadow)
            paint_disc(painter, disc, self.icon_state)
            if hover_progress := self._hover_animation.currentValue():
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                painter.setOpacity(hover_progress)
                painter.setPen(QPen(QColor(GOLD), 2))
                painter.drawEllipse(disc.adjusted(1, 1, -1, -1))

    @override
    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self._press_position = event.globalPosition().toPoint()
            self._drag_offset = event.position().toPoint()
            self._is_dragging = False

    @override
    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._press_position is None:
            return
        pointer = event.globalPosition().toPoint()
        self._is_dragging |= (pointer - self._press_position).manhattanLength() > _DRAG_THRESHOLD_PX
        if self._is_dragging and can_position_windows():
            window_rect = QRect(pointer - self._drag_offset, self.size())
            self.set_position(clamp_position(window_rect, find_nearest_screen_area(pointer)))
        elif self._is_dragging:
            self.windowHandle().startSystemMove()

    @override
    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self._press_position is None:
            return
        self._press_position = None
        if not self._is_dragging:
            self.clicked.emit()
        elif can_position_windows():
            self._window_state.set_value("anchor_position", self.target_position)

    @override
    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self._press_position = None
        if event.button() == Qt.MouseButton.LeftButton:
            self._window_state.set_value("anchor_position", None)
            self._restore_position()
            self.double_clicked.emit()

    @override
    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        self.menu_requested.emit(event.globalPos())

    @override
    def set_position(self, position: QPoint) -> None:
        super().set_position(position)
        self.moved.emit()

    def _get_disc_rect(self) -> QRectF:
        inset = _MARGIN_PX - 3 * float(self._hover_animation.currentValue())
        return QRectF(self.rect()).adjusted(inset, inset, -inset, -inset)

    def _animate_hover(self, is_hovered: bool) -> None:
        direction = (
            QVariantAnimation.Direction.Forward if is_hovered else QVariantAnimation.Direction.Backward
        )
        if self._hover_animation.currentValue() != float(is_hovered):
            self._hover_animation.setDirection(direction)
            self._hover_animation.start()
        else:
            self._hover_animation.stop()

    def _refresh_icon(self) -> None:
        self.refresh_mask()
        self.update()

    def _watch_screen(self, screen: QScreen) -> None:
        screen.availableGeometryChanged.connect(self._restore_position)
        self._restore_position()

    def _restore_position(self) -> None:
        """Clamp the saved position to a screen. It stays saved, in case its own screen is reconnected."""
        position = self._window_state.get_point("anchor_position")
        if position is None:
            gap = _CORNER_GAP_PX - _MARGIN_PX
            area = QGuiApplication.primaryScreen().availableGeometry() - QMargins(0, 0, gap, gap)
            position = area.bottomRight() - QPoint(_WINDOW_SIZE_PX - 1, _WINDOW_SIZE_PX - 1)
        window_rect = QRect(position, self.size())
        self.set_position(clamp_position(window_rect, find_nearest_screen_area(window_rect.center())))
