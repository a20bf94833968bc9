"""Declarative builders for rows, columns, cards and scroll areas."""

from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QBoxLayout, QFrame, QHBoxLayout, QLayout, QScrollArea, QVBoxLayout, QWidget


class Stretch:
    """A layout item that expands to fill the remaining space."""


STRETCH = Stretch()
LayoutItem = QWidget | QLayout | Stretch | int | None  # an int is a gap in pixels; None is skipped
Margins = int | tuple[int, int, int, int]


def create_row(
    *items: LayoutItem, gap: int = 8, margins: Margins = 0, expanding: LayoutItem = None
) -> QBoxLayout:
    return _populate_layout(QHBoxLayout(), items, gap, margins, expanding)


def create_column(
    *items: LayoutItem, gap: int = 8, margins: Margins = 0, expanding: LayoutItem = None
) -> QBoxLayout:
    return _populate_layout(QVBoxLayout(), items, gap, margins, expanding)


def create_frame(layout: QLayout, name: str = "") -> QFrame:
    """Wrap `layout` in a frame. `name` is the object name that the style sheet selects."""
    frame = QFrame()
    frame.setObjectName(name)
    frame.setLayout(layout)
    return frame


def create_card(*items: LayoutItem, gap: int = 4) -> QFrame:
    return create_frame(create_column(*items, gap=gap, margins=(12, 10, 12, 10)), "card")


def create_separator(*, vertical: bool = False) -> QFrame:
    separator = QFrame()
    separator.setObjectName("rule")
    (separator.setFixedWidth if vertical else separator.setFixedHeight)(1)
    return separator


def create_list_card(rows: Sequence[QLayout]) -> QFrame:
    """Return a card of `rows` with separators between them."""
    items: list[LayoutItem] = []
    for row in rows:
        row.setContentsMargins(12, 8, 12, 8)
        items += [create_separator(), row]
    return create_frame(create_column(*items[1:], gap=0), "card")


class ContentContainer(QWidget):
    """A widget whose content is replaced as a whole."""

    def __init__(self) -> None:
        super().__init__()
        self._content: QWidget | None = None
        self._layout = create_column()
        self.setLayout(self._layout)

    def set_content(self, layout: QLayout) -> None:
        """Replace the content. The focus moves to the new widget that has the same accessible name."""
        old_content, self._content = self._content, create_frame(layout)
        focused_widget = self.window().focusWidget()
        self._layout.addWidget(self._content)
        self._content.show()
        if old_content is None:
            return
        if focused_widget and old_content.isAncestorOf(focused_widget):
            for widget in self._content.findChildren(QWidget):
                if widget.accessibleName() and widget.accessibleName() == focused_widget.accessibleName():
                    widget.setFocus()
                    break
        old_content.hide()
        self._layout.removeWidget(old_content)
        old_content.deleteLater()


def create_scroll_area(content: QWidget) -> QScrollArea:
    area = QScrollArea()
    content.setObjectName("page")
    content.setAttribute(Qt.WidgetAttribute.WA_StyledBackground)
    area.setWidget(content)
    area.setWidgetResizable(True)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    return area


def _populate_layout(
    layout: QBoxLayout, items: tuple[LayoutItem, ...], gap: int, margins: Margins, expanding: LayoutItem
) -> QBoxLayout:
    layout.setSpacing(gap)
    layout.setContentsMargins(*((margins,) * 4 if isinstance(margins, int) else margins))
    for item in items:
        if isinstance(item, QWidget):
            layout.addWidget(item, int(item is expanding))
        elif isinstance(item, QLayout):
            layout.addLayout(item, int(item is expanding))
        elif isinstance(item, Stretch):
            layout.addStretch(1)
        elif item is not None:
            layout.addSpacing(item)
    return layout
