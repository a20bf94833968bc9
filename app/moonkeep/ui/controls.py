"""Buttons, switches and pickers. Each has an accessible name, and takes focus by Tab only."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal, override

from PySide6.QtCore import QPoint, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QKeyEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import (
    QCheckBox,
    QLayout,
    QMenu,
    QProgressBar,
    QPushButton,
    QSizePolicy,
    QStyle,
    QStyleOptionButton,
    QWidget,
)

from moonkeep.ui.layout import STRETCH, LayoutItem, create_column, create_frame, create_row
from moonkeep.ui.text import Tone, format_menu_text
from moonkeep.ui.theme import get_colors, paint_icon

ButtonKind = Literal[
    "plain", "primary", "danger", "quiet", "link", "icon", "nav", "tab", "chip", "value", "fold", "tile"
]
Callback = Callable[[], object]
ENTER_KEYS = (Qt.Key.Key_Return, Qt.Key.Key_Enter)
_MIN_PICKER_WIDTH_PX = 80


class Icon(QWidget):
    def __init__(self, name: str, tone: Tone = "muted", size: int = 16) -> None:
        super().__init__()
        self._name, self._tone = name, tone
        self.setFixedSize(size, size)

    @override
    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            paint_icon(painter, self._name, QRectF(self.rect()), getattr(get_colors(), self._tone))


class Button(QPushButton):
    def __init__(self, text: str, on_click: Callback, kind: ButtonKind = "plain") -> None:
        super().__init__(format_menu_text(text))
        self.setAccessibleName(text)
        self.setProperty("kind", kind)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.clicked.connect(lambda: on_click())  # noqa: PLW0108 - drops Qt's `checked` argument

    @override
    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in ENTER_KEYS:
            self.click()
        else:
            super().keyPressEvent(event)


class IconButton(Button):
    def __init__(self, icon: str, name: str, on_click: Callback) -> None:
        super().__init__(name, on_click, "icon")
        self._icon = icon
        self.setText("")
        self.setToolTip(name)
        self.setFixedSize(28, 28)

    @override
    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        with QPainter(self) as painter:
            color = get_colors().accent if self.isChecked() else get_colors().muted
            paint_icon(painter, self._icon, QRectF(6, 6, 16, 16), color)


class Picker(Button):
    """A button that shows the selected choice, and opens a menu of all choices."""

    def __init__(self, name: str, on_select: Callable[[Any], object], kind: ButtonKind = "plain") -> None:
        super().__init__(name, self._open_menu, kind)
        self.value: Any = None
        self._on_select = on_select
        self._choices: Mapping[Any, str] = {}
        self._counts: Mapping[Any, int] = {}
        self.setProperty("picker", True)
        self.setSizePolicy(QSizePolicy.Policy.Maximum, QSizePolicy.Policy.Fixed)

    def set_choices(
        self, choices: Mapping[Any, str], value: Any, counts: Mapping[Any, int] | None = None
    ) -> None:
        self._choices, self.value, self._counts = choices, value, counts or {}
        label = choices.get(value, self.accessibleName() if value is None else str(value))
        self.setText(format_menu_text(label))
        self.setAccessibleDescription(label)

    def select_value(self, value: Any) -> None:
        self.set_choices(self._choices, value, self._counts)
        self._on_select(value)

    @override
    def minimumSizeHint(self) -> QSize:
        return self.sizeHint().boundedTo(QSize(_MIN_PICKER_WIDTH_PX, self.sizeHint().height()))

    @override
    def paintEvent(self, event: QPaintEvent) -> None:
        """Elide the label if the layout is too narrow for it."""
        option = QStyleOptionButton()
        self.initStyleOption(option)
        if (missing_width := self.sizeHint().width() - self.width()) > 0:
            metrics = self.fontMetrics()
            width = metrics.horizontalAdvance(option.text) - missing_width
            option.text = metrics.elidedText(option.text, Qt.TextElideMode.ElideRight, width)
        with QPainter(self) as painter:
            self.style().drawControl(QStyle.ControlElement.CE_PushButton, option, painter, self)
            area = QRectF(self.width() - 20, self.height() / 2 - 7, 14, 14)
            paint_icon(painter, "chevron", area, get_colors().muted)

    def _open_menu(self) -> None:
        menu = create_menu(self)
        for value, label in self._choices.items():
            count = f"\t{self._counts[value]:,}" if value in self._counts else ""
            action = menu.addAction(format_menu_text(label) + count, partial(self.select_value, value))
            action.setCheckable(True)
            action.setChecked(value == self.value)
        menu.popup(self.mapToGlobal(QPoint(0, self.height() + 4)))


class Switch(QCheckBox):
    def __init__(self, name: str, is_checked: bool, on_toggle: Callable[[bool], object]) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setChecked(is_checked)
        self.setFixedSize(QSize(38, 24))
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.clicked.connect(lambda: on_toggle(self.isChecked()))

    @override
    def hitButton(self, position: QPoint) -> bool:
        return self.rect().contains(position)

    @override
    def paintEvent(self, event: QPaintEvent) -> None:
        colors, is_checked = get_colors(), self.isChecked()
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if self.hasFocus():
                painter.setPen(QPen(QColor(colors.accent), 1))
                painter.drawRoundedRect(QRectF(0.5, 0.5, 37, 23), 11.5, 11.5)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(colors.accent if is_checked else colors.line))
            painter.drawRoundedRect(QRectF(3, 3, 32, 18), 9, 9)
            painter.setBrush(QColor(colors.on_accent if is_checked else colors.muted))
            painter.drawEllipse(QRectF(20 if is_checked else 6, 6, 12, 12))


class ProgressBar(QProgressBar):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setTextVisible(False)
        self.setRange(0, 1000)  # per mille, because a byte count can overflow Qt's int
        self.hide()

    def set_progress(self, done: int, total: int) -> None:
        self.setValue(1000 * done // max(total, 1))
        self.show()


class _DisclosureButton(Button):
    @override
    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        with QPainter(self) as painter:
            painter.translate(10, self.height() / 2)
            painter.rotate(0 if self.isChecked() else -90)
            paint_icon(painter, "chevron", QRectF(-7, -7, 14, 14), get_colors().muted)


def create_collapsible_section(title: str, *items: LayoutItem) -> QLayout:
    """Return a layout in which a click on `title` shows or hides `items`."""
    content = create_frame(create_column(*items))
    content.hide()
    toggle_button = _DisclosureButton(title, lambda: content.setVisible(content.isHidden()), "fold")
    toggle_button.setCheckable(True)
    return create_column(create_row(toggle_button, STRETCH), content, gap=4)


def create_menu(parent: QWidget) -> QMenu:
    """Return a menu that is deleted when it closes."""
    menu = QMenu(parent)
    menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    return menu
