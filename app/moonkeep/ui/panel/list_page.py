"""The base of pages that have a list, with the selected item's details beside it or, if narrow, below."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ReadOnly, TypedDict, override

from PySide6.QtCore import QEvent, QObject, QPoint, Qt
from PySide6.QtGui import QKeyEvent, QKeySequence, QResizeEvent
from PySide6.QtWidgets import QBoxLayout, QLayout, QWidget

from moonkeep.api.request import Request
from moonkeep.common.i18n import tr
from moonkeep.ui.controls import ENTER_KEYS, Button, ButtonKind, Callback, Icon, IconButton, create_menu
from moonkeep.ui.fields import LineEdit
from moonkeep.ui.layout import (
    STRETCH,
    ContentContainer,
    LayoutItem,
    create_column,
    create_frame,
    create_row,
    create_scroll_area,
    create_separator,
)
from moonkeep.ui.panel.page import CoalescingQuery, Page, PanelContext
from moonkeep.ui.panel.rows import ListItem, Row, RowList
from moonkeep.ui.text import TextLabel, Tone, create_caption

PAGE_SIZE = 100
_MIN_SIDE_BY_SIDE_WIDTH_PX = 660
NAVIGATION_KEYS = (Qt.Key.Key_Up, Qt.Key.Key_Down, Qt.Key.Key_PageUp, Qt.Key.Key_PageDown)


@dataclass(frozen=True)
class Command:
    """An action on the selection, available as a button, a context menu entry and the shortcut `key`."""

    label: str
    key: str
    callback: Callback
    icon: str = ""

    @property
    def key_name(self) -> str:
        return (
            QKeySequence(self.key).toString(QKeySequence.SequenceFormat.NativeText).replace("Return", "Enter")
        )

    def build_keycap(self) -> QWidget:
        keycap = create_frame(
            create_row(create_caption(self.key_name, max_lines=1), margins=(6, 0, 4, 0)), "key"
        )
        keycap.setFixedHeight(20)
        return keycap

    def build_hint(self) -> QLayout:
        return create_row(self.build_keycap(), create_caption(self.label, max_lines=1), gap=6)

    def build_button(self, kind: ButtonKind = "plain") -> Button:
        button = (
            IconButton(self.icon, self.label, self.callback)
            if kind == "icon"
            else Button(self.label, self.callback, kind)
        )
        button.setToolTip(f"{self.label}  ({self.key_name})")
        return button


def build_placeholder(
    icon: str, title: str, description: str, *buttons: LayoutItem, tone: Tone = "muted"
) -> QLayout:
    alignment = Qt.AlignmentFlag.AlignHCenter
    labels = create_frame(
        create_column(
            TextLabel(title, size_offset=2, bold=True, align=alignment),
            TextLabel(description, "muted", align=alignment),
            gap=4,
        )
    )
    labels.setFixedWidth(400)
    rows = (create_row(STRETCH, *parts, STRETCH) for parts in ([Icon(icon, tone, 32)], [labels], buttons))
    return create_column(STRETCH, *rows, 32, STRETCH, gap=12)


def build_show_more_row(shown_count: int, total_count: int, show_more: Callback) -> QLayout | None:
    """Return the footer of a partly shown list, or None if all its items are shown."""
    if shown_count >= total_count:
        return None
    count_text = tr("{count:,} of {total:,} shown", count=shown_count, total=total_count)
    return create_row(
        create_caption(count_text, max_lines=1), Button(tr("Show more"), show_more, "link"), STRETCH
    )


class ItemList[Item](TypedDict):
    """Any API result that has an `items` list."""

    items: ReadOnly[Sequence[Item]]


class ListPage[Item: ListItem](Page):
    """A subclass builds the row and the details of an `Item`, and fetches the items through `query`."""

    def __init__(self, context: PanelContext, name: str) -> None:
        super().__init__(context)
        self.list: RowList[Item] = RowList(name, self.build_row)
        self.detail = ContentContainer()
        self.query = CoalescingQuery(self, self.service, self.show_error)
        self._placeholder = ContentContainer()
        self._detail_items: list[Item] | None = None
        self._separators = create_separator(vertical=True), create_separator()
        self._separators[1].hide()
        self._columns = create_row(self.list, *self._separators, gap=0)
        self._columns.setStretch(0, 1)
        self._body = create_frame(self._columns)
        self.list.selected_items_changed.connect(self.show_selection)
        self.list.next_page_requested.connect(self._fetch_next_page)
        self.list.installEventFilter(self)
        self.list.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.list.customContextMenuRequested.connect(self._open_menu)

    def build_layout(
        self, *top: LayoutItem, detail: QWidget | None = None, bottom: LayoutItem = None
    ) -> None:
        """Put `top` above the list and `bottom` below it. `detail` replaces the default right pane."""
        self._columns.addWidget(create_scroll_area(detail or self.detail), 1)
        center_column = create_column(self._body, self._placeholder, gap=0)
        self.setLayout(create_column(*top, center_column, bottom, gap=0, expanding=center_column))
        self._placeholder.hide()

    def build_row(self, item: Item) -> Row:
        raise NotImplementedError

    def build_details(self, item: Item) -> list[LayoutItem]:
        raise NotImplementedError

    def build_empty_state(self) -> QLayout:
        raise NotImplementedError

    def get_commands(self) -> list[Command]:
        """Return the commands for the selection. Called only when at least one item is selected."""
        return []

    def get_refresh_limit(self, page_size: int = PAGE_SIZE) -> int:
        """Return how many items a refresh must fetch to keep the pages that are already loaded."""
        return max(page_size, len(self.list.items))

    def build_next_page_request(self) -> Request[Any] | None:
        """Return the request for the items after the loaded ones, or None if there are no more."""
        return None

    def run_shortcut(self, key_name: str) -> bool:
        """Run the selection's command for `key_name`, and return whether there is one."""
        for command in self.get_commands() if self.list.get_selected_items() else []:
            if command.key == key_name:
                command.callback()
                return True
        return False

    def on_items_loaded(self, result: ItemList[Item]) -> None:
        self.show_items(result["items"])

    def on_next_page_loaded(self, result: ItemList[Item]) -> None:
        self.list.append_items(result["items"])

    def show_items(self, items: Sequence[Item], *, reset_view: bool = False) -> None:
        self.list.set_items(items, reset_view=reset_view)
        self._set_placeholder(None if items else self.build_empty_state())

    def show_error(self, message: str) -> None:
        retry_button = Button(tr("Try again"), self.refresh_content)
        self._set_placeholder(
            build_placeholder("alert", tr("This could not be loaded"), message, retry_button, tone="danger")
        )

    def show_selection(self) -> None:
        selected = self.list.get_selected_items()
        if selected != self._detail_items:  # rebuilding the pane would discard its cursor position
            self._detail_items = selected
            parts = self.build_details(selected[0]) if selected else []
            self.detail.set_content(create_column(*parts, STRETCH, gap=12, margins=20))

    def rebuild_details(self) -> None:
        """Rebuild the detail pane after a change of state that the selected items do not hold."""
        self._detail_items = None
        self.show_selection()

    def reveal_item(self, item_id: object) -> None:
        """Select and show the item `item_id`. Implemented by the pages that other windows link to."""
        raise NotImplementedError

    @override
    def set_initial_focus(self) -> None:
        self.list.setFocus()

    def is_in_detail(self, widget: QWidget | None) -> bool:
        return widget is not None and widget is not self.list and self._body.isAncestorOf(widget)

    def forward_navigation_keys(self, field: LineEdit) -> None:
        """Send the navigation keys pressed in `field` to the list, and let Escape clear `field`."""
        field.installEventFilter(self)

    @override
    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() != QEvent.Type.KeyPress or not isinstance(event, QKeyEvent):
            return False
        if isinstance(watched, LineEdit):
            if event.key() in NAVIGATION_KEYS:
                self.list.keyPressEvent(event)
            elif event.key() == Qt.Key.Key_Escape and watched.text():
                watched.clear()
            else:
                return False
            return True
        return self.run_shortcut(_get_key_name(event))

    @override
    def resizeEvent(self, event: QResizeEvent) -> None:
        is_stacked, direction = self.width() < _MIN_SIDE_BY_SIDE_WIDTH_PX, QBoxLayout.Direction
        self._columns.setDirection(direction.TopToBottom if is_stacked else direction.LeftToRight)
        self._separators[0].setVisible(not is_stacked)
        self._separators[1].setVisible(is_stacked)

    def _fetch_next_page(self) -> None:
        # Sharing `query` keeps a page from being appended to the results of a newer search or filter.
        if self.query.is_idle and (request := self.build_next_page_request()):
            self.query.submit_request(request, self.on_next_page_loaded)

    def _set_placeholder(self, content: QLayout | None) -> None:
        """Show `content` instead of the list and the details, or restore those if it is None."""
        had_focus = self.hasFocus()
        if content and self._body.isAncestorOf(self.window().focusWidget() or self):
            self.setFocus()
        if content:
            self._placeholder.set_content(content)
        self._placeholder.setVisible(content is not None)
        self._body.setVisible(content is None)
        if had_focus and not content:
            self.set_initial_focus()

    def _open_menu(self, position: QPoint) -> None:
        if self.list.get_selected_items() and (commands := self.get_commands()):
            menu = create_menu(self)
            for command in commands:
                menu.addAction(f"{command.label}\t{command.key_name}", command.callback)
            menu.popup(self.list.viewport().mapToGlobal(position))


def _get_key_name(event: QKeyEvent) -> str:
    name = QKeySequence(event.keyCombination()).toString().replace("Num+", "")
    # On macOS, the key labeled Delete sends Backspace.
    return "Return" if event.key() in ENTER_KEYS else name.replace("Backspace", "Del")
