"""The list view of the list pages, with its model and delegate. It paints only the visible rows."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, ReadOnly, TypedDict, override

from PySide6.QtCore import (
    QAbstractListModel,
    QItemSelection,
    QItemSelectionModel,
    QModelIndex,
    QObject,
    QPersistentModelIndex,
    QRect,
    QRectF,
    Qt,
    Signal,
)
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import QHeaderView, QStyle, QStyledItemDelegate, QStyleOptionViewItem, QTableView

from moonkeep.api.types import DreamStatus
from moonkeep.ui.excerpt import Span
from moonkeep.ui.status_icon import PulseTimer, paint_crescent
from moonkeep.ui.text import paint_memory_lines, wrap_text
from moonkeep.ui.theme import create_font, get_colors, paint_icon

ModelIndex = QModelIndex | QPersistentModelIndex
_ROOT_INDEX = QModelIndex()
_ROW_HEIGHT_PX = 56
_PREFETCH_ROW_COUNT = 20


class ListItem(TypedDict):
    """Any record with an `id`, which identifies it across refreshes."""

    id: ReadOnly[str | int]


@dataclass(frozen=True)
class Row:
    """The display data of one list item."""

    icon: str
    text: str
    subtitle: str
    badges: tuple[str, ...] = ()  # icons at the right edge
    dream_status: DreamStatus = "none"
    is_dimmed: bool = False
    is_checked: bool | None = None  # if set, a check box replaces `icon`
    highlights: tuple[Span, ...] = ()  # in `text`, which must then be one line with single spaces
    subtitle_highlights: tuple[Span, ...] = ()


class _ItemModel[Item](QAbstractListModel):
    def __init__(self, build_row: Callable[[Item], Row], parent: QObject) -> None:
        super().__init__(parent)
        self.build_row = build_row
        self.items: list[Item] = []

    @override
    def rowCount(self, parent: ModelIndex = _ROOT_INDEX) -> int:
        return 0 if parent.isValid() else len(self.items)

    @override
    def data(self, index: ModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role not in (Qt.ItemDataRole.AccessibleTextRole, Qt.ItemDataRole.CheckStateRole):
            return None
        row = self.build_row(self.items[index.row()])
        if role == Qt.ItemDataRole.CheckStateRole:
            return {True: Qt.CheckState.Checked, False: Qt.CheckState.Unchecked, None: None}[row.is_checked]
        return f"{row.text}, {row.subtitle}"

    def set_items(self, items: list[Item]) -> None:
        self.beginResetModel()
        self.items = items
        self.endResetModel()

    def append_items(self, items: list[Item]) -> None:
        self.beginInsertRows(_ROOT_INDEX, len(self.items), len(self.items) + len(items) - 1)
        self.items = self.items + items
        self.endInsertRows()


class _RowDelegate[Item](QStyledItemDelegate):
    def __init__(self, model: _ItemModel[Item]) -> None:
        super().__init__(model)
        self._model = model
        self._text_font, self._subtitle_font = create_font(), create_font(-1)

    @override
    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        row, theme, state = self._model.build_row(self._model.items[index.row()]), get_colors(), option.state
        area = option.rect.adjusted(8, 1, -8, -1)
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        selected = state & QStyle.StateFlag.State_Selected
        if selected or state & QStyle.StateFlag.State_MouseOver:
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(theme.selected if selected else theme.card))
            painter.drawRoundedRect(area, 8, 8)
        top, right = area.top() + 8, area.right() - 12
        icon = {True: "checked", False: "unchecked", None: row.icon}[row.is_checked]
        icon_color = (
            theme.accent if row.is_checked or state & QStyle.StateFlag.State_HasFocus else theme.muted
        )
        paint_icon(painter, icon, QRectF(area.left() + 12, top + 2, 16, 16), icon_color)
        if row.dream_status != "none":
            paint_crescent(painter, QRectF(right - 14, top + 3, 14, 14), row.dream_status, theme.moon)
            right -= 22
        for badge in row.badges:
            paint_icon(painter, badge, QRectF(right - 14, top + 3, 14, 14), theme.accent)
            right -= 22
        left = area.left() + 38
        text_box = QRect(left, top, right - left, 20)
        lines = wrap_text(row.text, self._text_font, text_box.width(), 1)
        text_color = theme.muted if row.is_dimmed else theme.text
        paint_memory_lines(painter, lines, text_box, self._text_font, text_color, row.highlights)
        subtitle_box = QRect(left, top + 20, area.right() - 12 - left, 18)
        lines = wrap_text(row.subtitle, self._subtitle_font, subtitle_box.width(), 1)
        paint_memory_lines(
            painter, lines, subtitle_box, self._subtitle_font, theme.muted, row.subtitle_highlights
        )
        painter.restore()


class RowList[Item: ListItem](QTableView):
    """A single-column QTableView, because QListView lays out every row."""

    selected_items_changed = Signal()  # the selection or the selected items' data changed
    selection_edited = Signal()  # by the user, not by a refresh
    next_page_requested = Signal()

    def __init__(self, name: str, build_row: Callable[[Item], Row]) -> None:
        super().__init__()
        self._model = _ItemModel(build_row, self)
        self._pulse_timer = PulseTimer(self)
        self._pulse_timer.timeout.connect(self.viewport().update)
        self._is_resetting = False
        self.setAccessibleName(name)
        self.setModel(self._model)
        self.setItemDelegate(_RowDelegate(self._model))
        self.horizontalHeader().hide()
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(_ROW_HEIGHT_PX)
        self.setShowGrid(False)
        self.setTabKeyNavigation(False)
        self.setMouseTracking(True)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setVerticalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.verticalScrollBar().valueChanged.connect(self._request_page_if_near_end)
        self.selectionModel().selectionChanged.connect(self._on_selection_changed)

    @property
    def items(self) -> list[Item]:
        return self._model.items

    def get_selected_items(self) -> list[Item]:
        spans = sorted((span.top(), span.bottom()) for span in self.selectionModel().selection().toList())
        return [item for top, bottom in spans for item in self.items[top : bottom + 1]]

    def set_items(self, items: Sequence[Item], *, reset_view: bool = False) -> None:
        """Replace the items, and keep the selection and the scroll position on the same ids.

        A removed id falls back to the row at its old index. `reset_view` selects the first row instead.
        """
        old_items = self.items
        indexes_by_id = {item["id"]: index for index, item in enumerate(items)}

        def map_index(old_index: int) -> int:
            is_tracked = 0 <= old_index < len(old_items) and not reset_view
            index = indexes_by_id.get(old_items[old_index]["id"], old_index) if is_tracked else 0
            return min(index, len(items) - 1)

        first_selected = min((span.top() for span in self.selectionModel().selection().toList()), default=0)
        scroll_bar, current_index = self.verticalScrollBar(), map_index(self.currentIndex().row())
        selected_indexes = [
            indexes_by_id[item["id"]]
            for item in self.get_selected_items()
            if item["id"] in indexes_by_id and not reset_view
        ]
        top_index, offset_px = divmod(0 if reset_view else scroll_bar.value(), _ROW_HEIGHT_PX)
        self._is_resetting = True
        self._model.set_items(list(items))
        if selected_indexes:
            self._select_rows(selected_indexes, current_index)
        elif items:
            self._select_rows([map_index(first_selected)], map_index(first_selected))
        self.updateGeometries()
        scroll_bar.setValue(
            map_index(top_index) * _ROW_HEIGHT_PX + offset_px if top_index or offset_px else 0
        )
        self._is_resetting = False
        self.selected_items_changed.emit()
        self._request_page_if_near_end()

    def append_items(self, items: Sequence[Item]) -> None:
        existing_ids = {item["id"] for item in self.items}
        if new_items := [item for item in items if item["id"] not in existing_ids]:
            self._model.append_items(new_items)
            self.updateGeometries()
            self._request_page_if_near_end()

    def select_item(self, item_id: object) -> bool:
        """Select the item `item_id`, and return whether it is in the list."""
        indexes = [index for index, item in enumerate(self.items) if item["id"] == item_id]
        if indexes:
            self._select_rows(indexes, indexes[0])
        return bool(indexes)

    def select_items(self, item_ids: Container[object]) -> None:
        """Select the listed items whose id is in `item_ids`, without emitting a signal."""
        indexes = [index for index, item in enumerate(self.items) if item["id"] in item_ids]
        self._is_resetting = True
        self._select_rows(indexes, self.currentIndex().row())
        self._is_resetting = False

    def set_animated(self, is_animated: bool) -> None:
        """Start or stop the repaints that animate the dream status icons."""
        self._pulse_timer.set_running(is_animated)

    @override
    def moveCursor(self, action: QTableView.CursorAction, modifiers: Qt.KeyboardModifier) -> QModelIndex:
        """Add Ctrl to `modifiers`: without it, Home and End move only within a table row."""
        return super().moveCursor(action, modifiers | Qt.KeyboardModifier.ControlModifier)

    def _select_rows(self, indexes: list[int], current_index: int) -> None:
        selection = QItemSelection()
        # One range for each run of rows: Qt takes quadratic time in the number of ranges.
        for _, group in groupby(enumerate(indexes), lambda pair: pair[1] - pair[0]):
            run = [index for _, index in group]
            selection.select(self._model.index(run[0]), self._model.index(run[-1]))
        flags = QItemSelectionModel.SelectionFlag
        self.selectionModel().setCurrentIndex(self._model.index(current_index), flags.NoUpdate)
        self.selectionModel().select(selection, flags.ClearAndSelect)

    def _on_selection_changed(self) -> None:
        if not self._is_resetting:
            self.selection_edited.emit()
            self.selected_items_changed.emit()

    def _request_page_if_near_end(self) -> None:
        scroll_bar = self.verticalScrollBar()
        if (
            not self._is_resetting
            and scroll_bar.maximum() - scroll_bar.value() < _PREFETCH_ROW_COUNT * _ROW_HEIGHT_PX
        ):
            self.next_page_requested.emit()
