"""A memory's text in the editor: formatted for reading, and raw while it is being edited."""

from itertools import islice
from typing import override

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QMouseEvent, QTextCursor
from PySide6.QtWidgets import QWidget

from moonkeep.api.types import MemoryRecord
from moonkeep.common.i18n import tr
from moonkeep.ui.excerpt import iter_lines
from moonkeep.ui.fields import TextArea
from moonkeep.ui.layout import create_column, create_frame
from moonkeep.ui.memory_view import MemoryView
from moonkeep.ui.panel.memory_row import get_visible_matches


class MemoryText(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._record: MemoryRecord | None = None
        self.field, self._view = TextArea(tr("Memory text"), kind="bare"), MemoryView(tr("Memory text"))
        self._view.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self._view.fit_height_to_text()
        self._view.viewport().setCursor(Qt.CursorShape.IBeamCursor)
        self._view_frame = create_frame(create_column(self._view, margins=(8, 4, 8, 4)))
        self.setLayout(create_column(self._view_frame, self.field, gap=0))
        self._view.installEventFilter(self)
        self._view.viewport().installEventFilter(self)
        self.field.focus_lost.connect(self._update_mode)

    def show_record(self, record: MemoryRecord) -> None:
        """Show `record`, unless `field` has the focus or holds a draft."""
        self._record = record
        self._update_mode()

    def start_editing(self) -> None:
        self.field.show()
        self.field.setFocus()
        self._view_frame.hide()

    @override
    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.FocusIn:
            self.start_editing()
        elif event.type() == QEvent.Type.MouseButtonPress and isinstance(event, QMouseEvent):
            self._copy_cursor(self._view.cursorForPosition(event.position().toPoint()))
            self.start_editing()
            return True
        return False

    def _copy_cursor(self, view_cursor: QTextCursor) -> None:
        """Move the field's cursor to the character at `view_cursor`. The view omits fence lines."""
        text = self.field.get_text()
        for line in islice(iter_lines(text), view_cursor.blockNumber(), view_cursor.blockNumber() + 1):
            cursor = QTextCursor(self.field.document().findBlockByNumber(text.count("\n", 0, line.start)))
            cursor.setPosition(cursor.position() + view_cursor.positionInBlock())
            self.field.setTextCursor(cursor)

    def _update_mode(self) -> None:
        if (record := self._record) is None:
            return
        is_editing = self.window().focusWidget() is self.field or self.field.get_text() != record["content"]
        self._view_frame.setVisible(not is_editing)
        self.field.setVisible(is_editing)
        self._view.show_text(record["content"], get_visible_matches(record))
