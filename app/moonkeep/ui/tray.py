"""The tray icon, and the menu that it shares with the anchor."""

from functools import partial

from PySide6.QtCore import QObject, QRectF, Qt, Signal
from PySide6.QtGui import QIcon, QPainter, QPixmap
from PySide6.QtWidgets import QMenu, QSystemTrayIcon

from moonkeep.api.methods.service import PauseMemory, SetSetting
from moonkeep.common.i18n import tr
from moonkeep.ui.service_state import ServiceState
from moonkeep.ui.status_icon import IconState, PulseTimer, paint_disc

_ICON_SIZE_PX = 64


class TrayIcon(QSystemTrayIcon):
    page_requested = Signal(object)  # a `PageName`, or None for the current page
    search_requested = Signal()
    note_requested = Signal()
    dream_requested = Signal()
    quit_requested = Signal()

    def __init__(self, service: ServiceState, parent: QObject) -> None:
        super().__init__(parent)
        self._service = service
        self._icon_state = IconState()
        self._pulse_timer = PulseTimer(self)
        self._pulse_timer.setInterval(200)  # a low frame rate, because each frame is sent over D-Bus
        self._pulse_timer.timeout.connect(self._update_icon)
        self.menu = QMenu()
        self.menu.aboutToShow.connect(self.rebuild_menu)
        self.rebuild_menu()
        self.setContextMenu(self.menu)
        self.activated.connect(self._on_activated)
        self._update_icon()

    def set_icon_state(self, icon_state: IconState, description: str) -> None:
        self.setToolTip(description)
        self._pulse_timer.set_running(icon_state.is_pulsing)
        if icon_state != self._icon_state:
            self._icon_state = icon_state
            self._update_icon()

    def rebuild_menu(self) -> None:
        menu, send = self.menu, self._service.send
        menu.clear()
        menu.addAction(tr("Open Moonkeep"), partial(self.page_requested.emit, None))
        menu.addAction(tr("Search"), self.search_requested.emit)
        menu.addAction(tr("Quick note"), self.note_requested.emit)
        if inbox_count := self._icon_state.inbox_count:
            menu.addAction(
                tr("Inbox ({count})", count=inbox_count), partial(self.page_requested.emit, "inbox")
            )
        menu.addSeparator()
        if self._icon_state.is_paused:
            menu.addAction(tr("Resume"), partial(send, PauseMemory(minutes=0)))
        else:
            menu.addAction(tr("Pause for an hour"), partial(send, PauseMemory(minutes=60)))
        menu.addAction(tr("Dream now"), self.dream_requested.emit)
        menu.addSeparator()
        is_anchor_shown = self._service.settings.desktop.show_anchor
        toggle_anchor = partial(send, SetSetting(key="desktop.show_anchor", value=not is_anchor_shown))
        menu.addAction(tr("Hide the anchor") if is_anchor_shown else tr("Show the anchor"), toggle_anchor)
        menu.addAction(tr("Settings"), partial(self.page_requested.emit, "settings"))
        menu.addAction(tr("Quit"), self.quit_requested.emit)

    def _on_activated(self, reason: QSystemTrayIcon.ActivationReason) -> None:
        if reason == QSystemTrayIcon.ActivationReason.Trigger:
            self.page_requested.emit(None)

    def _update_icon(self) -> None:
        pixmap = QPixmap(_ICON_SIZE_PX, _ICON_SIZE_PX)
        pixmap.fill(Qt.GlobalColor.transparent)
        with QPainter(pixmap) as painter:
            paint_disc(painter, QRectF(pixmap.rect()), self._icon_state)
        self.setIcon(QIcon(pixmap))
