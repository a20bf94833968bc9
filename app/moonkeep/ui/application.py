"""Creates the anchor, the tray icon, the cards and the windows, and connects them to the service."""

from pathlib import Path

from PySide6.QtCore import QObject, QPoint, QTimer, Signal
from PySide6.QtGui import QGuiApplication, QIcon

from moonkeep.api.events import Event
from moonkeep.api.methods.dreams import StartDream
from moonkeep.common.assets import RESOURCES_DIRECTORY
from moonkeep.common.heap import trim_heap
from moonkeep.common.i18n import get_language, set_language, tr
from moonkeep.ui.anchor import Anchor
from moonkeep.ui.clipping import Clipping
from moonkeep.ui.controls import Callback
from moonkeep.ui.health import HealthMonitor
from moonkeep.ui.hotkeys import HotkeyListener
from moonkeep.ui.labels import describe_service_status, get_dream_status_label, join_labels
from moonkeep.ui.panel.page import PageName
from moonkeep.ui.panel.window import Panel
from moonkeep.ui.popups.capture import TextCapture
from moonkeep.ui.popups.recall_bubble import RecallBubble
from moonkeep.ui.popups.stack import PopupStack
from moonkeep.ui.popups.suggestion_card import SuggestionCard
from moonkeep.ui.popups.toasts import ToastManager
from moonkeep.ui.processes import ServiceSupervisor
from moonkeep.ui.quick_window import QuickWindow
from moonkeep.ui.service_state import ServiceState
from moonkeep.ui.status_icon import IconState
from moonkeep.ui.theme import apply_theme
from moonkeep.ui.tray import TrayIcon
from moonkeep.ui.window_state import WindowState


class DesktopApp(QObject):
    quit_requested = Signal()

    def __init__(self, anchor: Anchor, window_state: WindowState, address: str) -> None:
        super().__init__()
        self.anchor, self._window_state = anchor, window_state
        self.service = ServiceState(address, self)
        self._supervisor, self.hotkey = ServiceSupervisor(self.service, self), HotkeyListener(self)
        self._health = HealthMonitor(self.service, self._supervisor, self.hotkey, window_state)
        self._panel: Panel | None = None
        self._quick_window: QuickWindow | None = None
        self._has_connected = self._click_opened_panel = False
        apply_theme("system")
        QGuiApplication.setWindowIcon(QIcon(str(RESOURCES_DIRECTORY / "icons" / "moonkeep.svg")))
        self._popup_stack = PopupStack(anchor)
        self.toasts = ToastManager(self.service, self._popup_stack)
        self.capture = TextCapture(self.service, self.toasts)
        self.recall_bubble = RecallBubble(self.service, self.toasts)
        self.suggestion_card = SuggestionCard(self.service, self.toasts, self._is_inbox_showing)
        self._popup_stack.add_popup(self.recall_bubble)
        self._popup_stack.add_popup(self.suggestion_card)
        self.tray = TrayIcon(self.service, self)
        self._connect_signals()
        self.tray.show()
        self._update_icons()
        self._supervisor.start_service()

    @property
    def panel(self) -> Panel:
        if self._panel is None:
            self._panel = Panel(self.service, self._health)
            self._popup_stack.set_panel(self._panel)
            self._panel.clipping_dropped.connect(self.capture.save_clipping)
            self._panel.page_changed.connect(self._close_card_of_inbox)
            self._panel.quit_requested.connect(self.quit_requested)
        return self._panel

    @property
    def quick_window(self) -> QuickWindow:
        if self._quick_window is None:
            self._quick_window = window = QuickWindow(self.service)
            window.copied.connect(lambda: self.toasts.show_message("copy", tr("Copied")))
            window.note_submitted.connect(lambda text: self.capture.save_clipping(Clipping(text)))
            window.open_requested.connect(lambda memory_id: self.open_panel("memories", memory_id))
        return self._quick_window

    def open_panel(self, page_name: PageName | None = None, item_id: str | None = None) -> None:
        """Show the panel at `page_name`, by default its current page, and select `item_id` there."""
        if page_name or not self.panel.isVisible():
            self.panel.show_page(page_name or self.panel.current_page_name, item_id)
        self.panel.bring_to_front()
        if self.panel.current_page_name == "inbox":
            self.suggestion_card.close()

    def close(self) -> None:
        if self._panel:
            self._panel.close()  # closing saves unfinished edits
        if self._quick_window:
            self._quick_window.close()
        self._popup_stack.close_popups()
        self.anchor.close()
        self.tray.hide()
        self.hotkey.stop_listening()
        self._supervisor.stop_service()

    def _connect_signals(self) -> None:
        self.service.ready.connect(self._on_service_ready)
        self.service.status_changed.connect(self._update_icons)
        self.service.settings_changed.connect(self._apply_settings)
        self.service.event_received.connect(self._on_event)
        self.service.request_failed.connect(self._show_error)
        self._health.changed.connect(self._update_icons)
        self._supervisor.quit_requested.connect(self.quit_requested)
        self._supervisor.error_changed.connect(self._show_startup_error)
        self.hotkey.pressed.connect(self._run_action)
        self.hotkey.error_changed.connect(self._report_hotkey_error)
        self.toasts.message_displaced.connect(self._show_panel_message)
        self.toasts.error_displaced.connect(self._show_panel_error)
        self.tray.search_requested.connect(lambda: self._run_action("search"))
        self.anchor.clicked.connect(self._on_anchor_clicked)
        self.anchor.double_clicked.connect(self._on_anchor_double_clicked)
        self.anchor.menu_requested.connect(self._open_menu)
        self.anchor.drop_target.clipping_dropped.connect(self.capture.save_clipping)
        self.anchor.drop_target.file_dropped.connect(self._import_file)
        self.recall_bubble.open_requested.connect(lambda memory_id: self.open_panel("memories", memory_id))
        self.suggestion_card.edit_requested.connect(lambda item_id: self.open_panel("inbox", item_id))
        self.tray.page_requested.connect(self.open_panel)
        self.tray.note_requested.connect(self._start_note)
        self.tray.dream_requested.connect(self._start_dream)
        self.tray.quit_requested.connect(self.quit_requested)
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._apply_theme)

    def _on_service_ready(self) -> None:
        if self._has_connected:
            return
        self._has_connected = True
        QTimer.singleShot(0, self, self.quick_window.prepare_window)
        QTimer.singleShot(1000, self, trim_heap)
        if not self._window_state.get_flag("welcomed"):
            self._window_state.set_value("welcomed", True)
            self.open_panel("welcome")
        elif self._health.is_panel_only_entry_point():
            self.open_panel()
        else:
            QTimer.singleShot(0, self, self.panel.prepare_window)

    def _update_icons(self) -> None:
        status = self.service.status
        inbox_count = status["inbox"] if status else 0
        icon_state = IconState(
            dream_status=status["moon"] if status else "none",
            inbox_count=inbox_count,
            is_paused=bool(status and status["paused_until"]),
            is_service_down=bool(self._health.get_outage_message()),
        )
        description = join_labels(
            "Moonkeep",
            describe_service_status(self.service),
            tr("{count} waiting", count=inbox_count) if inbox_count else None,
            get_dream_status_label(icon_state.dream_status),
        )
        self.anchor.set_icon_state(icon_state, description)
        self.tray.set_icon_state(icon_state, description)

    def _show_startup_error(self) -> None:
        if self._supervisor.error_message and not self._has_connected:
            self.panel.bring_to_front()

    def _apply_settings(self) -> None:
        self._apply_theme()
        settings = self.service.settings
        self.anchor.setVisible(settings.desktop.show_anchor)
        self._window_state.set_value("anchor_shown", settings.desktop.show_anchor)
        previous_language = get_language()
        set_language(settings.general.language)
        if get_language() != previous_language:
            self._retranslate_windows()
        self.hotkey.set_chords({"capture": settings.desktop.hotkey, "search": settings.desktop.search_hotkey})

    def _apply_theme(self) -> None:
        apply_theme(self.service.settings.desktop.theme)

    def _retranslate_windows(self) -> None:
        self.tray.rebuild_menu()
        self._update_icons()
        if old_window := self._quick_window:
            self._quick_window = None
            self.quick_window.field.setText(old_window.field.text())
            old_window.close()
            old_window.deleteLater()
        old_panel, self._panel = self._panel, None
        if old_panel is None:
            return
        self.panel.memories.note.field.replace_text(old_panel.memories.note.field.get_text())
        if old_panel.isVisible():
            self.panel.setGeometry(old_panel.geometry())
            self.open_panel(old_panel.current_page_name)
        old_panel.close()
        old_panel.deleteLater()

    def _on_event(self, event: Event) -> None:
        if event["type"] == "desktop":
            self._run_action(event["action"])

    def _run_action(self, action: str) -> None:
        if action == "capture":
            self.capture.save_selection()
        elif action == "search":
            self.quick_window.toggle_window()
        else:
            self.open_panel()

    def _report_hotkey_error(self) -> None:
        """Show a toast for a new error, unless the panel is open and shows it in a banner."""
        message = self.hotkey.error_message
        if message and not self._popup_stack.is_panel_showing() and self._health.mark_hotkey_error_reported():
            self.toasts.show_message("alert", tr("A shortcut is unavailable"), message)

    def _is_inbox_showing(self) -> bool:
        return self._popup_stack.is_panel_showing() and self.panel.current_page_name == "inbox"

    def _close_card_of_inbox(self) -> None:
        if self._is_inbox_showing():
            self.suggestion_card.close()

    def _show_panel_message(self, text: str, undo: Callback | None) -> None:
        self.panel.snackbar.show_message(text, undo)

    def _show_panel_error(self, message: str) -> None:
        self.panel.snackbar.show_error(message)

    def _show_error(self, message: str) -> None:
        if self._panel and self._panel.isActiveWindow():
            self._panel.snackbar.show_error(message)
        else:
            self.toasts.show_error(message)

    def _on_anchor_clicked(self) -> None:
        self._click_opened_panel = not self.panel.isVisible()
        self.open_panel()

    def _on_anchor_double_clicked(self) -> None:
        """Undo the first click. Delaying clicks to detect a double click would slow every opening."""
        if self._click_opened_panel:
            self.panel.close()

    def _open_menu(self, position: QPoint) -> None:
        self.tray.menu.popup(position)

    def _import_file(self, path: Path) -> None:
        self.panel.bring_to_front()
        self.panel.importer.enqueue_file(path)

    def _start_note(self) -> None:
        self.panel.start_note()
        self.panel.bring_to_front()

    def _start_dream(self) -> None:
        self.service.send(StartDream()).add_callbacks(
            self, lambda result: self.toasts.show_message("moon", tr("Dream now"), result["text"])
        )
