"""A read-only view of a memory's text, with monospaced code and highlighted matches."""

import math
import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from operator import itemgetter
from typing import override

from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QColor, QFontMetrics, QTextBlockFormat, QTextCharFormat, QTextCursor, QTextOption
from PySide6.QtWidgets import QTextEdit

from moonkeep.common.i18n import tr
from moonkeep.ui.excerpt import MARKUP_MARKER, Span, TextLine, iter_lines
from moonkeep.ui.text import get_line_height
from moonkeep.ui.text_diff import TextDiff, iter_diff_lines
from moonkeep.ui.theme import (
    create_code_font,
    create_font,
    get_colors,
    get_faint_color,
    get_highlight_color,
    get_removal_color,
)

_INLINE_CODE = re.compile(r"`[^`]+`")
_LIST_MARKER = re.compile(r" *(?:[-*+]|\d+\.) +")
_INSIDE_WORD = re.compile(r"(?<=\w)\w", re.ASCII)
_GAP_PX, _HEIGHT_MARGIN_PX = 4, 2

type Spans = Sequence[Sequence[int]]


class MemoryView(QTextEdit):
    """Text is inserted through a cursor, so it is never interpreted as markup."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setProperty("kind", "view")
        self.setReadOnly(True)
        self.setUndoRedoEnabled(False)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setWordWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        self.setTabStopDistance(24)
        self.document().setDocumentMargin(0)
        self._content: tuple[list[TextLine], Spans, Spans] = [], (), ()

    def fit_height_to_text(self) -> None:
        """Grow instead of scrolling, for use inside a scroll area."""
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.document().documentLayout().documentSizeChanged.connect(
            lambda size: self.setFixedHeight(math.ceil(size.height()) + _HEIGHT_MARGIN_PX)
        )

    def measure_height(self, width: int) -> int:
        """Return the fitted height at `width` pixels. Qt lays the view out only once it is shown."""
        document = self.document().clone(self)
        document.setTextWidth(width)
        document.deleteLater()
        return math.ceil(document.size().height()) + _HEIGHT_MARGIN_PX

    def show_text(self, text: str, highlights: Spans = ()) -> None:
        """Show `text`, scrolled so that the first of `highlights` is visible."""
        self._show_lines(list(iter_lines(text)), highlights, ())

    def show_diff(self, diff: TextDiff) -> None:
        """Show `diff` with its additions highlighted and its removals struck out."""
        self._show_lines(list(iter_diff_lines(diff)), diff.added, diff.removed)

    @override
    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.StyleChange and not self.document().isEmpty():
            self._build_document(*self._content)  # it stores the theme's colors

    def _show_lines(self, lines: list[TextLine], highlights: Spans, removals: Spans) -> None:
        if self._content != (lines, highlights, removals):
            self._content = lines, highlights, removals
            self._build_document(*self._content)

    def _build_document(self, lines: list[TextLine], highlights: Spans, removals: Spans) -> None:
        self.clear()
        cursor, first_match, previous_line = QTextCursor(self.document()), None, None
        cursor.beginEditBlock()
        for line in lines:
            block_format = _create_block_format(line, previous_line)
            (cursor.insertBlock if previous_line else cursor.setBlockFormat)(block_format)
            position, previous_line = self._insert_line(cursor, line, highlights, removals), line
            first_match = position if first_match is None else first_match
        cursor.endEditBlock()
        cursor.setPosition(first_match or 0)
        self.setTextCursor(cursor)
        if (match_top := self.cursorRect().top()) > self.viewport().height() * 3 // 4:
            scroll_bar = self.verticalScrollBar()
            scroll_bar.setValue(scroll_bar.value() + match_top - self.viewport().height() // 3)

    def _insert_line(
        self, cursor: QTextCursor, line: TextLine, text_highlights: Spans, text_removals: Spans
    ) -> int | None:
        """Return the document position of the line's first match, if it has one."""
        length, first_match = len(line.text), None
        code = [(0, length)] if line.is_code else [match.span() for match in _INLINE_CODE.finditer(line.text)]
        highlights, removals = (
            [(start - line.start, end - line.start) for start, end in spans]
            for spans in (text_highlights, text_removals)
        )
        syntax = [] if line.is_code else [match.span() for match in MARKUP_MARKER.finditer(line.text)]
        boundaries = {
            0,
            length,
            *(edge for span in code + syntax + highlights + removals for edge in span if 0 < edge < length),
        }
        for start, end in pairwise(sorted(boundaries)):
            char_format = QTextCharFormat()
            char_format.setFont(create_code_font() if _contains(code, start) else create_font())
            is_replacement = start > 0 and _contains(removals, start - 1) and _contains(highlights, start)
            if is_replacement and _INSIDE_WORD.match(line.text, start):
                cursor.insertText(" ", char_format)  # or the old and the new word would read as one
            if _contains(syntax, start):
                char_format.setForeground(get_faint_color())
            if _contains(removals, start):
                char_format.setForeground(QColor(get_colors().danger))
                char_format.setBackground(get_removal_color())
                char_format.setFontStrikeOut(True)
            if _contains(highlights, start):
                char_format.setBackground(get_highlight_color())
                first_match = cursor.position() if first_match is None else first_match
            cursor.insertText(line.text[start:end], char_format)
        return first_match


def create_fitted_view(content: str | TextDiff) -> MemoryView:
    view = MemoryView(tr("Text"))
    view.fit_height_to_text()
    if isinstance(content, TextDiff):
        view.show_diff(content)
    else:
        view.show_text(content)
    return view


def _contains(spans: list[Span], index: int) -> bool:
    """Return whether one of the sorted, disjoint `spans` contains `index`."""
    position = bisect_right(spans, index, key=itemgetter(0))
    return position > 0 and index < spans[position - 1][1]


def _create_block_format(line: TextLine, previous_line: TextLine | None) -> QTextBlockFormat:
    block_format, font = QTextBlockFormat(), create_font()
    # Other lines get no gap, because instruction files often wrap a paragraph by hand.
    if previous_line and (previous_line.is_code != line.is_code or _LIST_MARKER.match(line.text)):
        block_format.setTopMargin(0 if line.is_code and previous_line.is_code else _GAP_PX)
    if line.is_code:
        block_format.setBackground(QColor(get_colors().hover))
        return block_format
    # A fixed height, because lines with only code or with Chinese characters would differ.
    line_height = get_line_height(font) if line.text.strip() else 2 * _GAP_PX
    block_format.setLineHeight(line_height, QTextBlockFormat.LineHeightTypes.FixedHeight.value)
    if marker := _LIST_MARKER.match(line.text):
        indent = QFontMetrics(font).horizontalAdvance(marker[0])
        block_format.setLeftMargin(indent)
        block_format.setTextIndent(-indent)
    return block_format
