"""Always-on-top windows, which by default never take the focus, and functions that keep them on a screen."""

from contextlib import suppress
from functools import cache
from typing import override

from PySide6.QtCore import QEvent, QPoint, QRect, Qt, QTimer
from PySide6.QtGui import QGuiApplication, QRegion, QShowEvent
from PySide6.QtWidgets import QWidget


class FloatingWindow(QWidget):
    is_masked = _is_awaiting_first_paint = False
    target_position = QPoint()  # the argument of the last `set_position`; see `_apply_x11_workarounds`

    def __init__(self, title: str, *, accepts_focus: bool = False) -> None:
        flags = Qt.WindowType
        # Activating a tool window would raise the panel with it.
        kind = flags.Window if accepts_focus else flags.Tool | flags.WindowDoesNotAcceptFocus
        super().__init__(
            None, kind | flags.FramelessWindowHint | flags.WindowStaysOnTopHint | flags.NoDropShadowWindowHint
        )
        self.accepts_focus = accepts_focus
        self.setWindowTitle(title)
        self.setAccessibleName(title)
        self.setAttribute(Qt.WidgetAttribute.WA_TranslucentBackground)
        self.setAttribute(Qt.WidgetAttribute.WA_ShowWithoutActivating, not accepts_focus)
        self.setAttribute(Qt.WidgetAttribute.WA_MacAlwaysShowToolWindow)
        self.setAttribute(Qt.WidgetAttribute.WA_AlwaysShowToolTips)

    def get_opaque_region(self) -> QRegion:
        """Return the window's mask. Without a compositor, translucent pixels would be black."""
        raise NotImplementedError

    def set_position(self, position: QPoint) -> None:
        self.target_position = position
        self.move(position)

    def refresh_mask(self) -> None:
        if self.is_masked:
            self.setMask(self.get_opaque_region())

    @override
    def showEvent(self, event: QShowEvent) -> None:
        self._is_awaiting_first_paint |= not event.spontaneous()

    @override
    def event(self, event: QEvent) -> bool:
        # The first paint event shows that the window manager has mapped the window.
        if event.type() == QEvent.Type.Paint and self._is_awaiting_first_paint:
            self._is_awaiting_first_paint = False
            QTimer.singleShot(0, self, self._apply_x11_workarounds)
        return super().event(event)

    def _apply_x11_workarounds(self) -> None:
        # While the window manager reparents a window, Qt may cache (0, 0) as its position.
        if self.pos() != self.target_position and can_position_windows():
            self.move(self.target_position)
        if not can_connect_to_x11():
            return
        from moonkeep.desktop import x11

        self.is_masked = not x11.has_compositor()
        self.clearMask()
        self.refresh_mask()
        x11.show_on_all_desktops(int(self.winId()))
        if self.accepts_focus and self.isVisible():
            x11.activate_window(int(self.winId()))


@cache
def can_connect_to_x11() -> bool:
    if QGuiApplication.platformName() == "xcb":
        from moonkeep.desktop import x11

        with suppress(x11.DisplayConnectionError):
            x11.has_compositor()
            return True
    return False


def can_position_windows() -> bool:
    return not QGuiApplication.platformName().startswith("wayland")


def can_show_without_focus() -> bool:
    """Return False on native Wayland, where a new window takes the focus and would interrupt typing."""
    return can_position_windows()


def find_nearest_screen_area(point: QPoint) -> QRect:
    areas = [screen.availableGeometry() for screen in QGuiApplication.screens()]
    return min(areas, key=lambda area: (clamp_position(QRect(point, point), area) - point).manhattanLength())


def clamp_position(window_rect: QRect, area: QRect) -> QPoint:
    """Return the nearest top-left position at which `window_rect` lies within `area`."""
    x = max(area.left(), min(window_rect.left(), area.right() + 1 - window_rect.width()))
    y = max(area.top(), min(window_rect.top(), area.bottom() + 1 - window_rect.height()))
    return QPoint(x, y)
