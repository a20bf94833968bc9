"""Text inputs that ignore Enter while an input method is composing.

They do not accept drops, which go to the panel: Qt's default handling would delete the source text.
"""

import math
from typing import override

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QFocusEvent, QInputMethodEvent, QKeyEvent, QResizeEvent
from PySide6.QtWidgets import QLineEdit, QPlainTextEdit, QScrollArea

from moonkeep.ui.controls import ENTER_KEYS
from moonkeep.ui.theme import create_code_font, create_font

_MAX_ROWS = 12


class LineEdit(QLineEdit):
    def __init__(self, name: str, text: str = "", placeholder: str = "", kind: str = "") -> None:
        super().__init__(text)
        self.is_composing = False
        self.setFont(create_font(3 if kind == "search" else 0))
        self.setAccessibleName(name)
        self.setPlaceholderText(placeholder)
        self.setProperty("kind", kind)
        self.setAcceptDrops(False)

    def replace_text(self, text: str) -> None:
        self.setText(text)
        self.setCursorPosition(0)

    def get_text(self) -> str:
        return self.text()

    @override
    def inputMethodEvent(self, event: QInputMethodEvent) -> None:
        self.is_composing = bool(event.preeditString())
        super().inputMethodEvent(event)

    @override
    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in ENTER_KEYS:
            if not self.is_composing:
                super().keyPressEvent(event)
            event.accept()
        else:
            super().keyPressEvent(event)


class TextArea(QPlainTextEdit):
    """Resizes to fit its text, and has a scroll bar of its own only outside a scroll area.

    If `enter_submits`, Enter emits `submitted` and Shift+Enter adds a line.
    """

    submitted = Signal()
    focus_lost = Signal()
    resized = Signal()

    def __init__(
        self,
        name: str,
        text: str = "",
        *,
        kind: str = "",
        min_rows: int = 2,
        size_offset: int = 0,
        enter_submits: bool = False,
    ) -> None:
        super().__init__(text)
        self.is_composing, self._min_rows, self._enter_submits = False, min_rows, enter_submits
        self.setAccessibleName(name)
        self.setProperty("kind", kind)
        self.setAcceptDrops(False)
        self.setFont(create_font(size_offset))
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setTabChangesFocus(True)
        self.document().setDocumentMargin(2)
        self.document().documentLayout().documentSizeChanged.connect(self._adjust_height)
        self.cursorPositionChanged.connect(lambda: QTimer.singleShot(0, self, self._scroll_to_cursor))

    def replace_text(self, text: str) -> None:
        self.setPlainText(text)

    def get_text(self) -> str:
        """Return the exact text. `toPlainText` would replace no-break spaces with spaces."""
        return self.document().toRawText().replace("\u2029", "\n")

    @override
    def inputMethodEvent(self, event: QInputMethodEvent) -> None:
        self.is_composing = bool(event.preeditString())
        super().inputMethodEvent(event)

    @override
    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() not in ENTER_KEYS:
            super().keyPressEvent(event)
        elif self.is_composing or self.isReadOnly():
            event.accept()
        elif event.modifiers() & Qt.KeyboardModifier.ControlModifier or (
            self._enter_submits and not event.modifiers() & Qt.KeyboardModifier.ShiftModifier
        ):
            self.submitted.emit()
        else:
            self.insertPlainText("\n")

    @override
    def focusOutEvent(self, event: QFocusEvent) -> None:
        super().focusOutEvent(event)
        self.focus_lost.emit()

    @override
    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._adjust_height()
        self.resized.emit()

    def _find_scroll_area(self) -> QScrollArea | None:
        ancestor = self.parentWidget()
        while ancestor is not None and not isinstance(ancestor, QScrollArea):
            ancestor = ancestor.parentWidget()
        return ancestor

    def _scroll_to_cursor(self) -> None:
        if self.hasFocus() and (area := self._find_scroll_area()) and (content := area.widget()):
            area.ensureVisible(0, self.mapTo(content, self.cursorRect().center()).y(), 0, 32)

    def _adjust_height(self) -> None:
        layout, block = self.document().documentLayout(), self.document().begin()
        line_spacing = self.fontMetrics().lineSpacing()
        height, max_height = 0.0, math.inf if self._find_scroll_area() else _MAX_ROWS * line_spacing
        while block.isValid() and height < max_height:
            height += layout.blockBoundingRect(block).height()
            block = block.next()
        self.setFixedHeight(math.ceil(min(max(height, self._min_rows * line_spacing), max_height)) + 18)
        # With ScrollBarAsNeeded, a scroll bar that changes the line wrapping can toggle endlessly.
        policy = Qt.ScrollBarPolicy
        required_policy = policy.ScrollBarAlwaysOn if height >= max_height else policy.ScrollBarAlwaysOff
        if required_policy != self.verticalScrollBarPolicy():
            self.setVerticalScrollBarPolicy(required_policy)


def create_code_view(name: str, text: str) -> TextArea:
    """Return a read-only, selectable monospace view of `text`."""
    area = TextArea(name, text, kind="code")
    area.setFont(create_code_font())
    area.setReadOnly(True)
    area.setTextInteractionFlags(
        Qt.TextInteractionFlag.TextSelectableByMouse | Qt.TextInteractionFlag.TextSelectableByKeyboard
    )
    return area
