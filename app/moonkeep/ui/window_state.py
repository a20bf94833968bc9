"""Window state that persists between runs in desktop.ini. It is readable without the service."""

from PySide6.QtCore import QPoint, QSettings

from moonkeep.common.paths import Paths


class WindowState:
    def __init__(self, paths: Paths) -> None:
        self._settings = QSettings(str(paths.config / "desktop.ini"), QSettings.Format.IniFormat)

    def get_flag(self, key: str, *, default: bool = False) -> bool:
        return bool(self._settings.value(key, default, bool))

    def get_point(self, key: str) -> QPoint | None:
        value = self._settings.value(key)
        return value if isinstance(value, QPoint) else None

    def set_value(self, key: str, value: bool | QPoint | None) -> None:
        """Store `value` immediately. None removes `key`."""
        if value is None:
            self._settings.remove(key)
        else:
            self._settings.setValue(key, value)
        self._settings.sync()
