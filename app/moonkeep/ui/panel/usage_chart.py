"""A bar chart with one stacked bar per day, and a legend that shows the values."""

import math
from collections.abc import Mapping, Sequence
from datetime import date
from typing import override

from PySide6.QtCore import QEvent, QRect, QRectF, Qt
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from moonkeep.common.i18n import tr
from moonkeep.ui.labels import join_labels
from moonkeep.ui.text import paint_lines, wrap_text
from moonkeep.ui.theme import create_font, get_colors

_AXIS_WIDTH_PX, _PLOT_HEIGHT_PX, _LINE_HEIGHT_PX, _MAX_BAR_WIDTH_PX = 56, 120, 20, 28
_LEGEND_COLUMN_COUNT = 3


class UsageChart(QWidget):
    """The legend has the period's totals, or those of the day that the pointer or the arrow keys select."""

    def __init__(self) -> None:
        super().__init__()
        self._days: Sequence[date] = ()
        self._series: Mapping[str, Sequence[int]] = {}
        self._selected_index: int | None = None
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)

    def set_series(self, name: str, days: Sequence[date], series: Mapping[str, Sequence[int]]) -> None:
        """`series` has one value for each of `days`, by legend label."""
        if days != self._days:
            self._selected_index = None
        self._days, self._series = days, series
        legend_row_count = max(1, math.ceil(len(series) / _LEGEND_COLUMN_COUNT))
        self.setFixedHeight(_PLOT_HEIGHT_PX + (2 + legend_row_count) * _LINE_HEIGHT_PX + 4)
        self.setAccessibleName(name)
        self._select_day(self._selected_index)

    @override
    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        plot = self._get_plot_area()
        index = math.floor((event.position().x() - plot.left()) / plot.width() * len(self._days))
        self._select_day(index if 0 <= index < len(self._days) else None)

    @override
    def leaveEvent(self, event: QEvent) -> None:
        self._select_day(None)

    @override
    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self._days and event.key() in (Qt.Key.Key_Left, Qt.Key.Key_Right):
            step = 1 if event.key() == Qt.Key.Key_Right else -1
            index = -1 if self._selected_index is None else self._selected_index + step
            self._select_day(index % len(self._days))
        else:
            super().keyPressEvent(event)

    @override
    def paintEvent(self, event: QPaintEvent) -> None:
        if not self._days:
            return
        maximum = _round_up_axis(max(map(sum, zip(*self._series.values(), strict=True)), default=0))
        with QPainter(self) as painter:
            self._paint_axes(painter, maximum)
            self._paint_bars(painter, maximum)
            self._paint_legend(painter)

    def _get_plot_area(self) -> QRect:
        return QRect(_AXIS_WIDTH_PX, _LINE_HEIGHT_PX // 2, self.width() - _AXIS_WIDTH_PX, _PLOT_HEIGHT_PX)

    def _select_day(self, index: int | None) -> None:
        self._selected_index = index
        day_label = None if index is None else self._days[index].isoformat()
        self.setAccessibleDescription(join_labels(day_label, *self._list_legend_labels()))
        self.update()

    def _list_legend_labels(self) -> list[str]:
        index = self._selected_index
        return [
            f"{label} {sum(values) if index is None else values[index]:,}"
            for label, values in self._series.items()
        ]

    def _paint_axes(self, painter: QPainter, maximum: int) -> None:
        plot, colors, font, align = self._get_plot_area(), get_colors(), create_font(-2), Qt.AlignmentFlag
        for value in (0, maximum // 2, maximum):
            top = plot.bottom() + 1 - plot.height() * value // maximum
            painter.fillRect(plot.left(), top, plot.width(), 1, QColor(colors.line))
            label_area = QRect(0, top - 8, _AXIS_WIDTH_PX - 8, 0)
            paint_lines(painter, [f"{value:,}"], label_area, font, colors.muted, align.AlignRight)
        area = QRect(plot.left(), plot.bottom() + 5, plot.width(), 0)
        paint_lines(painter, [self._days[0].isoformat()], area, font, colors.muted)
        paint_lines(painter, [tr("Today")], area, font, colors.muted, align.AlignRight)
        if (index := self._selected_index) is not None:
            paint_lines(painter, [self._days[index].isoformat()], area, font, colors.text, align.AlignHCenter)

    def _paint_bars(self, painter: QPainter, maximum: int) -> None:
        plot = QRectF(self._get_plot_area())
        day_width = plot.width() / len(self._days)
        bar_width = min(0.7 * day_width, _MAX_BAR_WIDTH_PX)
        for day_index in range(len(self._days)):
            left, bottom = plot.left() + day_index * day_width, plot.bottom()
            if day_index == self._selected_index:
                painter.fillRect(
                    QRectF(left, plot.top(), day_width, plot.height()), QColor(get_colors().selected)
                )
            for series_index, values in enumerate(self._series.values()):
                height = plot.height() * values[day_index] / maximum
                bottom -= height
                bar = QRectF(left + (day_width - bar_width) / 2, bottom, bar_width, height)
                painter.fillRect(bar, _get_series_color(series_index))

    def _paint_legend(self, painter: QPainter) -> None:
        plot, font = self._get_plot_area(), create_font(-1)
        column_width = plot.width() // _LEGEND_COLUMN_COUNT
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for index, label in enumerate(self._list_legend_labels()):
            row, column = divmod(index, _LEGEND_COLUMN_COUNT)
            left, top = plot.left() + column * column_width, plot.bottom() + 12 + (row + 1) * _LINE_HEIGHT_PX
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(_get_series_color(index))
            painter.drawEllipse(QRectF(left, top + 5, 8, 8))
            lines = wrap_text(label, font, column_width - 16, 1)
            paint_lines(painter, lines, QRect(left + 14, top, 0, 0), font, get_colors().text)


def _get_series_color(index: int) -> QColor:
    palette = get_colors().series
    return QColor(palette[index % len(palette)])


def _round_up_axis(value: int) -> int:
    """Return a round, even number that is at least `value`."""
    step: int = 2 * 10 ** (len(str(value // 2)) - 1)
    return max(1, math.ceil(value / step)) * step
