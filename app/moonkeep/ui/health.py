"""Describes service outages, and features that the desktop environment does not support."""

import shlex
import zlib

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtWidgets import QSystemTrayIcon

from moonkeep.common.entry_points import build_module_command
from moonkeep.common.i18n import tr
from moonkeep.ui.floating_window import can_position_windows
from moonkeep.ui.hotkeys import HotkeyListener
from moonkeep.ui.processes import ServiceSupervisor
from moonkeep.ui.service_state import ServiceState
from moonkeep.ui.window_state import WindowState

_STARTUP_GRACE_MS = 5000


def get_capture_command() -> str:
    return shlex.join(build_module_command("capture"))


class HealthMonitor(QObject):
    changed = Signal()

    def __init__(
        self,
        service: ServiceState,
        supervisor: ServiceSupervisor,
        hotkey: HotkeyListener,
        window_state: WindowState,
    ) -> None:
        super().__init__(service)
        self.hotkey = hotkey
        self._service, self._supervisor, self._window_state = service, supervisor, window_state
        self._startup_timer = QTimer(self, singleShot=True, interval=_STARTUP_GRACE_MS)
        self._startup_timer.start()
        service.ready.connect(self._startup_timer.stop)
        for signal in (self._startup_timer.timeout, supervisor.error_changed, hotkey.error_changed):
            signal.connect(self.changed)

    def get_outage_message(self) -> str:
        """Return an empty string while the service is ready or within its startup grace period."""
        if error_message := self._supervisor.error_message:
            return tr("The memory service cannot start: {reason}", reason=error_message)
        if self._service.is_ready or self._startup_timer.isActive():
            return ""
        return tr("The memory service is not running. Moonkeep is starting it.")

    def is_panel_only_entry_point(self) -> bool:
        """Return whether neither the anchor nor a tray icon is available."""
        has_anchor = can_position_windows() and self._service.settings.desktop.show_anchor
        return not (has_anchor or QSystemTrayIcon.isSystemTrayAvailable())

    def describe_unacknowledged_limitations(self) -> str:
        return " ".join(
            message
            for flag_name, message in self._get_limitations().items()
            if not self._window_state.get_flag(flag_name)
        )

    def acknowledge_limitations(self) -> None:
        for flag_name in self._get_limitations():
            self._window_state.set_value(flag_name, True)
        self.changed.emit()

    def mark_hotkey_error_reported(self) -> bool:
        """Record that the current shortcut error was reported. Return False if it was before."""
        flag_name = f"reported_{self._get_hotkey_error_key()}"
        is_new = not self._window_state.get_flag(flag_name)
        self._window_state.set_value(flag_name, True)
        return is_new

    def _get_hotkey_error_key(self) -> str:
        """Return a key for the error's message, so that acknowledging one error does not hide a later one."""
        return f"hotkey_error_{zlib.crc32(self.hotkey.error_message.encode())}"

    def _get_limitations(self) -> dict[str, str]:
        """Return each limitation's message, keyed by the stored flag that acknowledges it."""
        limitations = {}
        if not QSystemTrayIcon.isSystemTrayAvailable():
            limitations["knows_no_tray"] = tr(
                "This desktop has no tray. Right-click the moon for the menu, or start Moonkeep again."
            )
        if not can_position_windows():
            limitations["knows_no_placing"] = tr(
                "Without XWayland the moon cannot stay on top or show bubbles."
            )
        if error_message := self.hotkey.error_message:
            limitations[f"knows_{self._get_hotkey_error_key()}"] = tr(
                "{reason} Your desktop's settings can also bind moonkeep capture and moonkeep quick to keys.",
                reason=error_message,
            )
        return limitations
