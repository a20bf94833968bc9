"""The panel's navigation buttons, with the service status below them."""

from collections.abc import Callable
from functools import partial
from typing import override

from PySide6.QtCore import QRect, QRectF, Qt
from PySide6.QtGui import QColor, QKeySequence, QPainter, QPaintEvent, QShortcut
from PySide6.QtWidgets import QFrame, QWidget

from moonkeep.common.i18n import tr
from moonkeep.ui.controls import Button, Callback, Icon, ProgressBar
from moonkeep.ui.labels import describe_service_status
from moonkeep.ui.layout import STRETCH, create_column, create_row
from moonkeep.ui.panel.model_download import ModelDownload
from moonkeep.ui.panel.page import PageName
from moonkeep.ui.service_state import ServiceState
from moonkeep.ui.status_icon import IconState, paint_disc
from moonkeep.ui.text import TextLabel, create_caption, get_line_height, paint_lines
from moonkeep.ui.theme import create_font, get_colors, paint_icon


class Logo(QWidget):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.setFixedSize(size, size)

    @override
    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            paint_disc(painter, QRectF(self.rect()), IconState())


class _NavigationButton(Button):
    def __init__(self, icon: str, name: str, on_click: Callback) -> None:
        super().__init__(name, on_click, "nav")
        self.count = 0
        self._icon = icon
        self.setCheckable(True)
        self.setFixedHeight(34)

    def set_compact(self, is_compact: bool) -> None:
        self.setText("" if is_compact else self.accessibleName())
        self.setFixedWidth(36 if is_compact else 168)

    @override
    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        theme, font = get_colors(), create_font(-1, bold=True)
        with QPainter(self) as painter:
            paint_icon(
                painter, self._icon, QRectF(10, 9, 16, 16), theme.accent if self.isChecked() else theme.muted
            )
            if self.count and not self.text():
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(QColor(theme.accent))
                painter.drawEllipse(QRectF(25, 4, 7, 7))
            elif self.count:
                area = QRect(0, (self.height() - get_line_height(font)) // 2, self.width() - 12, 0)
                paint_lines(painter, [str(self.count)], area, font, theme.accent, Qt.AlignmentFlag.AlignRight)


class Sidebar(QFrame):
    def __init__(
        self, service: ServiceState, download: ModelDownload, show_page: Callable[[PageName], None]
    ) -> None:
        super().__init__()
        self._service, self._download = service, download
        page_entries: dict[PageName, tuple[str, str]] = {
            "overview": ("chart", tr("Overview")),
            "memories": ("memories", tr("Memories")),
            "inbox": ("inbox", tr("Inbox")),
            "recalls": ("recall", tr("Recall")),
            "conversations": ("conversation", tr("Conversations")),
            "dreams": ("moon", tr("Dreams")),
            "agents": ("agent", tr("Agents")),
            "settings": ("settings", tr("Settings")),
        }
        self._buttons = {
            page_name: _NavigationButton(icon, label, partial(show_page, page_name))
            for page_name, (icon, label) in page_entries.items()
        }
        for number, button in enumerate(self._buttons.values()):
            # Not the button's own shortcut, which `setText` would clear.
            keys = QShortcut(QKeySequence(f"Ctrl+{number}"), button, button.click).key()
            button.setToolTip(f"{button.accessibleName()}  ({keys.toString(keys.SequenceFormat.NativeText)})")
        self._title = TextLabel("Moonkeep", size_offset=1, bold=True, max_lines=1)
        self._status_label, self._progress = create_caption(), ProgressBar(tr("Recall by meaning"))
        *page_buttons, settings_button = self._buttons.values()
        header = create_row(Logo(24), self._title, STRETCH, margins=(6, 8, 0, 14))
        self._status_icon = Icon("pause", "accent")
        footer = create_column(
            self._status_icon, self._status_label, self._progress, gap=4, margins=(10, 0, 10, 6)
        )
        self.setObjectName("sidebar")
        self.setLayout(
            create_column(header, *page_buttons, STRETCH, footer, settings_button, gap=2, margins=8)
        )
        download.changed.connect(self._show_status)
        service.status_changed.connect(self._show_status)
        self.set_compact(False)

    def set_compact(self, is_compact: bool) -> None:
        """Show only icons, for a narrow window."""
        self.setFixedWidth(53 if is_compact else 185)
        self._title.setVisible(not is_compact)
        for button in self._buttons.values():
            button.set_compact(is_compact)
        self._show_status()

    def highlight_page(self, current_page_name: PageName) -> None:
        for page_name, button in self._buttons.items():
            button.setChecked(page_name == current_page_name)

    def _show_status(self) -> None:
        status, inbox_button = self._service.status, self._buttons["inbox"]
        inbox_button.count = status["inbox"] if status else 0
        inbox_button.setAccessibleDescription(tr("{count} waiting", count=inbox_button.count))
        inbox_button.update()
        is_downloading = self._download.state == "downloading"
        self._status_label.set_text(
            tr("Downloading the model…") if is_downloading else describe_service_status(self._service)
        )
        self._status_label.setVisible(bool(self._status_label.text()) and not self._title.isHidden())
        self._status_icon.setVisible(bool(status and status["paused_until"]) and self._title.isHidden())
        self._status_icon.setToolTip(self._status_label.text())
        if progress := self._download.progress:
            self._progress.set_progress(*progress)
        else:
            self._progress.hide()
