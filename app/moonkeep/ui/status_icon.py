"""Paints the crescent icon for the anchor, the tray and the conversation list."""

import math
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, QPointF, QRectF, Qt, QTimer
from PySide6.QtGui import QColor, QLinearGradient, QPainter, QPainterPath, QPen

# Importing the API types at run time would delay the anchor's first paint.
if TYPE_CHECKING:
    from moonkeep.api.types import DreamStatus

GOLD, PALE_YELLOW, GRAY, DARK_BLUE = "#f2d88f", "#fdf6cf", "#9095b0", "#171b3d"
BADGE_RECT = QRectF(27, 0, 17, 17)
_ERROR_RED = "#e5566a"
_PULSE_PERIOD_SECONDS = 2.4


@dataclass(frozen=True)
class IconState:
    """The service state that the icon shows."""

    dream_status: DreamStatus = "none"
    inbox_count: int = 0
    is_paused: bool = False
    is_service_down: bool = False

    @property
    def has_badge(self) -> bool:
        return self.is_service_down or self.is_paused or self.inbox_count > 0

    @property
    def is_pulsing(self) -> bool:
        return self.dream_status == "dreaming" and not self.is_service_down


class PulseTimer(QTimer):
    """The frame timer of the pulse animation. It runs only during a dream, so an idle app uses no CPU."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent, interval=66)

    def set_running(self, should_run: bool) -> None:
        if should_run != self.isActive():
            self.start() if should_run else self.stop()


def paint_crescent(painter: QPainter, area: QRectF, dream_status: str, color: str) -> None:
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.translate(area.topLeft())
    painter.scale(area.width() / 64, area.height() / 64)
    fill_color = QColor(GRAY if dream_status == "skipped" else color)
    if dream_status == "dreaming":
        fill_color = fill_color.lighter(100 + round(30 * _compute_pulse_intensity()))
        painter.setOpacity(0.5 + 0.5 * _compute_pulse_intensity())
    disc, cutout = QPainterPath(), QPainterPath()
    disc.addEllipse(QRectF(0, 0, 64, 64))
    cutout.addEllipse(QPointF(48, 16), 26, 26)
    painter.fillPath(disc.subtracted(cutout), fill_color)
    if dream_status == "skipped":
        painter.setPen(QPen(fill_color.darker(130), 7, Qt.PenStyle.SolidLine, Qt.PenCapStyle.RoundCap))
        painter.drawLine(QPointF(2, 62), QPointF(58, 6))
    elif dream_status in ("dreaming", "dreamed"):
        painter.fillPath(_create_star_path(QPointF(51, 13), 12), fill_color)
    painter.restore()


def paint_disc(painter: QPainter, area: QRectF, state: IconState) -> None:
    """Paint the disc with its crescent and badge. Coordinates are on a 44 by 44 grid scaled to `area`."""
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.translate(area.topLeft())
    painter.scale(area.width() / 44, area.height() / 44)
    gradient = QLinearGradient(0, 0, 0, 44)
    gradient.setColorAt(0, QColor("#343c78"))
    gradient.setColorAt(1, QColor(DARK_BLUE))
    painter.setBrush(gradient)
    painter.setPen(QPen(QColor(255, 255, 255, 46), 1))
    painter.drawEllipse(QRectF(0.5, 0.5, 43, 43))
    dream_status = "none" if state.is_service_down else state.dream_status
    if state.is_service_down or state.is_paused:
        color = GRAY
    else:
        color = PALE_YELLOW if dream_status == "dreamed" else GOLD
    paint_crescent(painter, QRectF(11, 11, 22, 22), dream_status, color)
    if state.has_badge:
        _paint_badge(painter, state)
    painter.restore()


def _paint_badge(painter: QPainter, state: IconState) -> None:
    painter.setPen(QPen(QColor(DARK_BLUE), 1.5))
    painter.setBrush(QColor(_ERROR_RED if state.is_service_down else "#c9cce0" if state.is_paused else GOLD))
    painter.drawEllipse(BADGE_RECT.adjusted(0.75, 0.75, -0.75, -0.75))
    if state.is_paused and not state.is_service_down:
        for left in (32.5, 36.5):
            painter.fillRect(QRectF(left, 5, 2, 7), QColor(DARK_BLUE))
        return
    font = painter.font()
    font.setPixelSize(10 if state.is_service_down or state.inbox_count < 10 else 8)
    font.setBold(True)
    painter.setFont(font)
    painter.setPen(QColor("white" if state.is_service_down else DARK_BLUE))
    label = "!" if state.is_service_down else str(state.inbox_count) if state.inbox_count < 10 else "9+"
    painter.drawText(BADGE_RECT, Qt.AlignmentFlag.AlignCenter, label)


def _compute_pulse_intensity() -> float:
    return (1 - math.cos(2 * math.pi * time.monotonic() / _PULSE_PERIOD_SECONDS)) / 2


def _create_star_path(center: QPointF, radius: float) -> QPainterPath:
    path = QPainterPath(center + QPointF(0, -radius))
    for x, y in ((radius, 0), (0, radius), (-radius, 0), (0, -radius)):
        path.quadTo(center, center + QPointF(x, y))
    return path
