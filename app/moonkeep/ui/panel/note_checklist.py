"""The notes of an import preview, each with a check box, and the whole text of the current one."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import override

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QKeyEvent, QMouseEvent
from PySide6.QtWidgets import QWidget

from moonkeep.api.methods.transfer import ImportNote
from moonkeep.common.i18n import tr
from moonkeep.core.memory import get_innermost_heading
from moonkeep.ui.controls import Button
from moonkeep.ui.excerpt import build_excerpt
from moonkeep.ui.fields import create_code_view
from moonkeep.ui.labels import get_layer_labels, join_labels
from moonkeep.ui.layout import STRETCH, create_column, create_row
from moonkeep.ui.panel.rows import Row, RowList
from moonkeep.ui.text import create_caption

# The height of the rest of the sheet, and the partial row that shows that the list scrolls.
_SHEET_HEIGHT_PX, _PARTIAL_ROW = 400, 0.6
_MIN_VISIBLE_ROWS, _MAX_VISIBLE_ROWS = 2, 4
_CHECK_BOX_COLUMN_PX, _TEXT_HEIGHT_PX, _LIST_PADDING_PX = 44, 60, 8


class NoteChecklist(QWidget):
    """`excluded_ids` are the notes that start unticked; by default, those that the preview marks so."""

    def __init__(self, notes: Sequence[ImportNote], excluded_ids: Collection[str] | None) -> None:
        super().__init__()
        self._ids = {note["id"] for note in notes if note["status"] != "unchanged"}
        self._excluded_ids = {note["id"] for note in notes if note["status"] == "excluded"} | {
            *(excluded_ids or ())
        }
        self._list = RowList[ImportNote](tr("Notes"), self._build_row)
        self._text_view, self._count_label = (
            create_code_view(tr("Text of the note"), ""),
            create_caption(max_lines=1),
        )
        row_height = self._list.verticalHeader().defaultSectionSize()
        fitting_rows = (self.screen().availableGeometry().height() - _SHEET_HEIGHT_PX) // row_height - 1
        row_count = min(max(fitting_rows, _MIN_VISIBLE_ROWS), _MAX_VISIBLE_ROWS) + _PARTIAL_ROW
        self._list.setFixedHeight(int(min(len(notes), row_count) * row_height) + _LIST_PADDING_PX)
        self._text_view.setFixedHeight(_TEXT_HEIGHT_PX)
        header = create_row(
            self._count_label,
            STRETCH,
            Button(tr("Tick all"), lambda: self._set_excluded_ids(set()), "link"),
            Button(tr("Untick all"), lambda: self._set_excluded_ids(set(self._ids)), "link"),
            gap=0,
        )
        self.setLayout(create_column(header, self._list, self._text_view, gap=4))
        self._list.selected_items_changed.connect(self._show_current_note)
        self._list.set_items(sorted(notes, key=lambda note: note["status"] == "unchanged"))
        self._list.installEventFilter(self)
        self._list.viewport().installEventFilter(self)
        self._set_excluded_ids(self._excluded_ids & self._ids)

    def get_excluded_ids(self) -> list[str]:
        return sorted(self._excluded_ids)

    @override
    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Toggle a note on Space, or on a click on its check box."""
        if (
            isinstance(event, QKeyEvent)
            and event.type() == QEvent.Type.KeyPress
            and event.key() == Qt.Key.Key_Space
        ):
            self._toggle_note(self._list.currentIndex().row())
            return True
        is_click = event.type() in (QEvent.Type.MouseButtonPress, QEvent.Type.MouseButtonDblClick)
        if (
            is_click
            and isinstance(event, QMouseEvent)
            and watched is not self._list
            and event.position().x() < _CHECK_BOX_COLUMN_PX
        ):
            self._toggle_note(self._list.rowAt(int(event.position().y())))
        return False

    def _toggle_note(self, row_index: int) -> None:
        if row_index >= 0:
            self._set_excluded_ids((self._excluded_ids ^ {self._list.items[row_index]["id"]}) & self._ids)

    def _set_excluded_ids(self, excluded_ids: set[str]) -> None:
        self._excluded_ids = excluded_ids
        total_count = len(self._ids)
        self._count_label.set_text(
            tr("{count:,} of {total:,} ticked", count=total_count - len(excluded_ids), total=total_count)
        )
        self._list.viewport().update()

    def _show_current_note(self) -> None:
        for note in self._list.get_selected_items():
            self._text_view.setPlainText("\n".join(filter(None, (note["title"], _get_text(note)))))

    def _build_row(self, note: ImportNote) -> Row:
        status_label = {
            "updated": tr("updated"),
            "unchanged": tr("already here"),
            "retired": tr("to the archive"),
            "proposed": tr("to the inbox"),
        }.get(note["status"])
        is_checked = note["id"] not in self._excluded_ids if note["id"] in self._ids else None
        subtitle = join_labels(
            status_label,
            get_layer_labels()[note["layer"]],
            ", ".join(note["applies_to"]),
            Path(note["origin"]).name,
            get_innermost_heading(note["title"]),
        )
        badges = ("lock",) if note["locked"] else ()
        return Row(
            "check",
            build_excerpt(_get_text(note)).text,
            subtitle,
            badges,
            is_dimmed=not is_checked,
            is_checked=is_checked,
        )


def _get_text(note: ImportNote) -> str:
    return tr("Locked, since it has a secret") if note["locked"] else note["content"]
