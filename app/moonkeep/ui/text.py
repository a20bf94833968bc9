"""Wrapping, eliding and painting plain text, which is never interpreted as markup."""

from collections.abc import Iterable
from typing import Literal, override

from PySide6.QtCore import QPointF, QRect, QSize, Qt
from PySide6.QtGui import (
    QColor,
    QFont,
    QFontMetrics,
    QPainter,
    QPaintEvent,
    QTextCharFormat,
    QTextLayout,
    QTextOption,
)
from PySide6.QtWidgets import QLabel

from moonkeep.ui.excerpt import MARKUP_MARKER, Span
from moonkeep.ui.theme import create_font, get_colors, get_faint_color, get_highlight_color

Tone = Literal["text", "muted", "accent", "danger"]
_MAX_CHARS_PER_LINE = 300  # bounds the layout time for long text
_MAX_FIELD_LINES = 20_000


def get_line_height(font: QFont) -> int:
    return round(font.pixelSize() * 1.5)


def wrap_text(text: str, font: QFont, width: int, max_lines: int) -> list[str]:
    """Wrap `text` to `width` pixels. Text beyond `max_lines` is replaced by an ellipsis."""
    text = text[: max_lines * _MAX_CHARS_PER_LINE].strip().replace("\t", " ").replace("\r", "")
    layout = QTextLayout(text.replace("\n", "\u2028"), font)
    option = QTextOption()
    option.setWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
    layout.setTextOption(option)
    utf16_bytes = text.encode("utf-16-le", errors="replace")  # Qt's offsets are UTF-16 code units
    lines: list[str] = []
    layout.beginLayout()
    while len(lines) < max_lines and (line := layout.createLine()).isValid():
        start = 2 * line.textStart()
        if len(lines) < max_lines - 1:
            line.setLineWidth(width)
            lines.append(utf16_bytes[start : start + 2 * line.textLength()].decode("utf-16-le").rstrip())
        else:
            remainder = " ".join(utf16_bytes[start:].decode("utf-16-le").split())
            lines.append(QFontMetrics(font).elidedText(remainder, Qt.TextElideMode.ElideRight, width))
    layout.endLayout()
    return lines


def paint_lines(
    painter: QPainter,
    lines: list[str],
    area: QRect,
    font: QFont,
    color: str,
    align: Qt.AlignmentFlag = Qt.AlignmentFlag.AlignLeft,
) -> None:
    painter.setFont(font)
    painter.setPen(QColor(color))
    metrics = QFontMetrics(font)
    for index, line in enumerate(lines):
        free_width = (
            0 if align == Qt.AlignmentFlag.AlignLeft else area.width() - metrics.horizontalAdvance(line)
        )
        indent = free_width // 2 if align == Qt.AlignmentFlag.AlignHCenter else free_width
        painter.drawText(area.left() + indent, _get_baseline(area, font, index), line)


def paint_memory_lines(
    painter: QPainter, lines: list[str], area: QRect, font: QFont, color: str, highlights: Iterable[Span] = ()
) -> None:
    """Paint as `paint_lines` does, with faint Markdown markers, and `highlights` in the first line."""
    faint_format, highlight_format = QTextCharFormat(), QTextCharFormat()
    faint_format.setForeground(get_faint_color())
    highlight_format.setBackground(get_highlight_color())
    painter.setPen(QColor(color))
    for index, line in enumerate(lines):
        visible_length = len(line.removesuffix("…"))
        spans = [(*marker.span(), faint_format) for marker in MARKUP_MARKER.finditer(line)]
        if index == 0:
            spans += [(start, min(end, visible_length), highlight_format) for start, end in highlights]
        layout = QTextLayout(line, font)
        layout.setFormats([_create_format_range(line, *span) for span in spans if span[0] < span[1]])
        layout.beginLayout()
        text_line = layout.createLine()
        layout.endLayout()
        layout.draw(painter, QPointF(area.left(), _get_baseline(area, font, index) - text_line.ascent()))


def _create_format_range(
    line: str, start: int, end: int, char_format: QTextCharFormat
) -> QTextLayout.FormatRange:
    format_range = QTextLayout.FormatRange()
    format_range.start, format_range.length = (
        len(part.encode("utf-16-le", errors="replace")) // 2 for part in (line[:start], line[start:end])
    )
    format_range.format = char_format
    return format_range


def _get_baseline(area: QRect, font: QFont, line_index: int) -> int:
    """Return a fixed baseline: Qt's vertical centering shifts it on lines with Chinese characters."""
    height = get_line_height(font)
    return area.top() + (height + QFontMetrics(font).capHeight()) // 2 + line_index * height


class TextLabel(QLabel):
    """A plain-text label that is safe for user input. It extends QLabel so that screen readers read it."""

    def __init__(
        self,
        text: str = "",
        tone: Tone = "text",
        *,
        size_offset: int = 0,
        bold: bool = False,
        max_lines: int = 40,
        align: Qt.AlignmentFlag = Qt.AlignmentFlag.AlignLeft,
    ) -> None:
        super().__init__()
        self._tone, self._max_lines, self._align = tone, max_lines, align
        self._font = create_font(size_offset, bold=bold)
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.set_text(text)

    def set_text(self, text: str) -> None:
        self.setText(text[: self._max_lines * _MAX_CHARS_PER_LINE])
        self.update()

    @override
    def hasHeightForWidth(self) -> bool:
        return self._max_lines > 1

    @override
    def heightForWidth(self, width: int) -> int:
        line_count = len(wrap_text(self.text(), self._font, width, self._max_lines))
        return max(1, line_count) * get_line_height(self._font)

    @override
    def sizeHint(self) -> QSize:
        width = QFontMetrics(self._font).horizontalAdvance(self.text()[:_MAX_CHARS_PER_LINE]) + 2
        return QSize(min(width, 600), get_line_height(self._font))

    @override
    def minimumSizeHint(self) -> QSize:
        return QSize(0, get_line_height(self._font))

    @override
    def paintEvent(self, event: QPaintEvent) -> None:
        lines = wrap_text(self.text(), self._font, self.width(), self._max_lines)
        top = max(0, (self.height() - len(lines) * get_line_height(self._font)) // 2)
        with QPainter(self) as painter:
            area = self.rect().adjusted(0, top, 0, 0)
            self._paint_lines(painter, lines, area, getattr(get_colors(), self._tone))

    def _paint_lines(self, painter: QPainter, lines: list[str], area: QRect, color: str) -> None:
        paint_lines(painter, lines, area, self._font, color, self._align)


class MemoryLabel(TextLabel):
    """A left-aligned label for a memory's text."""

    @override
    def _paint_lines(self, painter: QPainter, lines: list[str], area: QRect, color: str) -> None:
        paint_memory_lines(painter, lines, area, self._font, color)


def create_caption(text: str = "", max_lines: int = 4) -> TextLabel:
    return TextLabel(text, "muted", size_offset=-1, max_lines=max_lines)


def create_field_label(text: str, tone: Tone = "accent") -> TextLabel:
    """Return a label for a value that the user must see whole. The service's limits bound its length."""
    return TextLabel(text, tone, size_offset=-1, max_lines=_MAX_FIELD_LINES)


def create_heading(text: str, max_lines: int = 3) -> TextLabel:
    return TextLabel(text, size_offset=3, bold=True, max_lines=max_lines)


def create_section_title(text: str) -> TextLabel:
    return TextLabel(text, "muted", size_offset=-1, bold=True, max_lines=1)


def format_menu_text(text: str, max_chars: int = 40) -> str:
    """Shorten `text` for a button or menu, and escape `&` and tabs, which are markup there."""
    text = " ".join(text.split())
    if len(text) > max_chars:
        text = f"{text[: max_chars // 2 - 2]}…{text[-(max_chars // 2 + 1) :]}"
    return text.replace("&", "&&")
