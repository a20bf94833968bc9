"""A card: a header and content in a floating window, which closes after a duration."""

from typing import override

from PySide6.QtCore import QEvent, Qt, QTimer, Signal
from PySide6.QtGui import QCloseEvent, QEnterEvent, QKeyEvent
from PySide6.QtWidgets import QApplication, QLayout

from moonkeep.common.i18n import tr
from moonkeep.ui.card_window import SHADOW_PX, CardWindow
from moonkeep.ui.controls import Icon, IconButton
from moonkeep.ui.excerpt import format_preview
from moonkeep.ui.layout import ContentContainer, LayoutItem, create_column, create_row
from moonkeep.ui.text import MemoryLabel, TextLabel, Tone

WIDTH_PX, _PADDING_PX = 344, 8
CONTENT_WIDTH_PX = WIDTH_PX - 2 * _PADDING_PX
_CLOSE_DELAY_MS = 3000
_MAX_PREVIEW_CHARS = 2000


class Popup(CardWindow):
    """`PopupStack` shows an open popup, unless it would cover the panel and is not `is_required`."""

    content_changed = Signal()
    closed = Signal()

    def __init__(self, title: str, *, accepts_focus: bool = False, is_required: bool = False) -> None:
        super().__init__(title, accepts_focus=accepts_focus)
        self.is_open, self.is_required = False, is_required
        self._container = ContentContainer()
        self._duration_ms = 0
        self._close_timer = QTimer(self, singleShot=True, timerType=Qt.TimerType.PreciseTimer)
        self._close_timer.timeout.connect(self._on_close_timeout)
        self.setLayout(create_column(self._container, margins=SHADOW_PX))

    def show_content(
        self,
        icon: str,
        title: str,
        *items: LayoutItem,
        duration_ms: int,
        tone: Tone = "accent",
        header_item: LayoutItem = None,
    ) -> None:
        """Show `items` under a header. Close after `duration_ms` unless hovered, or never if it is 0."""
        title_label = TextLabel(title, size_offset=-1, bold=True, max_lines=2)
        close_button = IconButton("close", tr("Close"), self.dismiss_window)
        header = create_row(
            Icon(icon, tone),
            6,
            title_label,
            header_item,
            close_button,
            gap=0,
            expanding=title_label,
            margins=(8, 0, 0, 0),
        )
        self._content = create_column(header, *items, gap=4, margins=_PADDING_PX)
        self._container.set_content(self._content)
        self.setAccessibleDescription(title)
        self._duration_ms, self.is_open = duration_ms, True
        self._close_timer.start(duration_ms) if duration_ms else self._close_timer.stop()
        self.fit_content()

    def fit_content(self) -> None:
        content = self._content
        for layout in (content, *content.findChildren(QLayout)):
            layout.invalidate()
        height = content.totalHeightForWidth(WIDTH_PX) if content.hasHeightForWidth() else 0
        self.setFixedSize(
            WIDTH_PX + 2 * SHADOW_PX, max(height, content.minimumSize().height()) + 2 * SHADOW_PX
        )
        self.refresh_mask()
        self.content_changed.emit()

    @override
    def enterEvent(self, event: QEnterEvent) -> None:
        self._close_timer.stop()

    @override
    def leaveEvent(self, event: QEvent) -> None:
        if self._duration_ms and self.is_open:
            self._close_timer.start(_CLOSE_DELAY_MS)

    @override
    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.dismiss_window()

    @override
    def closeEvent(self, event: QCloseEvent) -> None:
        self._close_timer.stop()
        self.is_open = False
        self.closed.emit()

    def _on_close_timeout(self) -> None:
        if self.isVisible() and (self.underMouse() or QApplication.activePopupWidget()):
            self._close_timer.start(_CLOSE_DELAY_MS)
        else:
            self.close()


def create_popup_body(*items: LayoutItem) -> QLayout:
    """Return a column whose margins align its text with the labels of flat buttons."""
    return create_column(*items, gap=4, margins=(8, 0, 8, 4))


def create_preview(text: str, tone: Tone = "text", max_lines: int = 3) -> TextLabel:
    return MemoryLabel(format_preview(text[:_MAX_PREVIEW_CHARS]), tone, max_lines=max_lines)
