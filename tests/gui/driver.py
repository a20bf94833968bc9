"""Runs the desktop app in the test process, and operates it by accessible names and visible text."""

import time
from contextlib import contextmanager
from pathlib import Path

from PySide6.QtCore import QEvent, QEventLoop, QMimeData, QPointF, Qt, QTimer, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QLabel, QWidget

from moonkeep.api.methods.service import GetStatus
from moonkeep.common.paths import Paths
from moonkeep.ui.anchor import Anchor
from moonkeep.ui.application import DesktopApp
from moonkeep.ui.memory_view import MemoryView
from moonkeep.ui.window_state import WindowState
from tests.support.running_service import RunningService
from tests.support.user_home import build_user_environment


def create_service(home):
    """Return a stopped service. Apply its `env` to this process too, to keep agents' files under `home`."""
    service = RunningService(home / "moonkeep")
    service.env = build_user_environment(home) | {"LC_ALL": "C.UTF-8"}
    service.home.mkdir(mode=0o700, parents=True)
    return service


def open_window_state(service):
    return WindowState(Paths.from_home(service.home))


@contextmanager
def open_desktop_app(service):
    window_state = open_window_state(service)
    anchor = Anchor(window_state)
    anchor.show()
    desktop = DesktopApp(anchor, window_state, service.address)
    try:
        wait_until(lambda: desktop.service.is_ready)
        wait_for_replies(desktop)  # or the first list could show only part of what the test then adds
        yield desktop
    finally:
        desktop.close()
        for window in QApplication.topLevelWidgets():
            window.deleteLater()
        desktop.deleteLater()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


def run_event_loop(duration_ms):
    loop = QEventLoop()
    QTimer.singleShot(duration_ms, loop.quit)
    loop.exec()


def wait_until(condition, timeout=30):
    """Run the Qt event loop until `condition()` is truthy, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"The condition was still false after {timeout} seconds.")
        run_event_loop(5)
    return value


def wait_for_replies(desktop):
    """Wait for the replies to all pending requests, and to the requests that those replies trigger."""
    for _ in range(2):
        replies = []
        desktop.service.send(GetStatus()).add_callbacks(desktop, replies.append)
        wait_until(replies.copy)


def find_widget(root, name, kind=QWidget):
    """Wait for a visible child of `root` whose accessible name is `name`, and return it."""

    def find_match():
        widgets = root.findChildren(kind)
        return next(
            (widget for widget in widgets if widget.isVisible() and widget.accessibleName() == name), None
        )

    return wait_until(find_match)


def click_button(root, name):
    button = find_widget(root, name, QAbstractButton)
    # New content is visible before Qt's posted layout request gives it a size, and a click would miss it.
    wait_until(lambda: not button.size().isEmpty())
    QTest.mouseClick(button, Qt.MouseButton.LeftButton)


def select_picker_choice(root, picker_name, label):
    click_button(root, picker_name)
    trigger_menu_action(label)


def trigger_menu_action(label):
    """Trigger the action named `label` in the open menu."""
    menu = wait_until(QApplication.activePopupWidget)
    action = next(action for action in menu.actions() if action.text().partition("\t")[0] == label)
    menu.close()
    action.trigger()


def get_visible_text(root):
    texts = [label.text() for label in root.findChildren(QLabel) if label.isVisible()]
    return "\n".join(
        texts + [view.toPlainText() for view in root.findChildren(MemoryView) if view.isVisible()]
    )


def wait_for_text(root, text):
    try:
        wait_until(lambda: text in get_visible_text(root))
    except TimeoutError:
        raise AssertionError(f"{text!r} is not in {get_visible_text(root)!r}") from None


def wait_for_card(text):
    """Wait for a popup that shows `text`, and return it."""

    def find_card():
        for window in QApplication.topLevelWidgets():
            if window.windowTitle().startswith("Moonkeep ") and text in get_visible_text(window):
                return window
        return None

    return wait_until(find_card)


def press_keys(*keys):
    """Send key sequences, such as "Ctrl+N", to the focused widget."""
    for key in keys:
        QTest.keySequence(wait_until(QApplication.focusWidget), key)


def type_text(text):
    QTest.keyClicks(wait_until(QApplication.focusWidget), text)


def simulate_drop(window, *payload):
    """Drop a string or paths on `window`, as from another program that proposes MoveAction."""
    mime_data = QMimeData()
    if isinstance(payload[0], Path):
        mime_data.setUrls([QUrl.fromLocalFile(path) for path in payload])
    else:
        mime_data.setText(*payload)
    actions = Qt.DropAction.MoveAction | Qt.DropAction.CopyAction
    for event_class in (QDragEnterEvent, QDropEvent):
        event = event_class(
            QPointF(20, 20), actions, mime_data, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
        )
        QApplication.sendEvent(window, event)


def open_page(desktop, page):
    """Open `page` and return it once the panel is active and its data has loaded."""
    desktop.open_panel(page)
    wait_until(desktop.panel.isActiveWindow)
    wait_for_replies(desktop)
    return desktop.panel.page


def get_row_texts(page):
    return [page.build_row(item).text for item in page.list.items]


def list_contents(service, state="active"):
    return sorted(item["content"] for item in service.call("memory.list", state=state, limit=500)["items"])
