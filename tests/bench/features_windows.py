"""Times the panel and the quick window in their process, for `all_features`. Prints JSON."""

import faulthandler
import json
import os
import time
from contextlib import closing
from pathlib import Path
from statistics import median, quantiles

from PySide6.QtCore import QEvent, QEventLoop, QObject
from PySide6.QtWidgets import QApplication
from Xlib import XK, X, display

from moonkeep.api.methods.service import GetStatus
from tests.bench.recall_service import measure_milliseconds
from tests.bench.recall_sets import load_prompts
from tests.gui.driver import open_desktop_app, run_event_loop, type_text, wait_for_replies, wait_until
from tests.support.running_service import RunningService

_SCROLL_STEPS = 200
_WARM_UP_MS = 2000
_TIMEOUT_SECONDS = 60
_QUERIES = [prompt[:16] for prompt in load_prompts() if prompt.isascii()][:6]


class PaintTimer(QObject):
    """Measures the milliseconds from an action until the list is painted with the service's reply."""

    def __init__(self, page):
        super().__init__()
        self._page, self._is_painted = page, False
        page.list.viewport().installEventFilter(self)

    def eventFilter(self, watched, event):
        self._is_painted |= event.type() == QEvent.Type.Paint and not self._page.query.is_busy
        return False

    def measure_action(self, action, *arguments):
        self._is_painted, start = False, time.perf_counter()
        action(*arguments)
        while self._page.query.is_busy or (self._page.list.items and not self._is_painted):
            if not self._page.query.is_busy:
                self._page.list.viewport().update()  # a reply that changes nothing causes no paint
            QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
        return 1000 * (time.perf_counter() - start)


def measure_quick_window(desktop):
    def press_chord():
        for event_type in (X.KeyPress, X.KeyRelease):
            for name in ("Control_L", "Alt_L", "space"):
                x_display.xtest_fake_input(event_type, x_display.keysym_to_keycode(XK.string_to_keysym(name)))
        x_display.flush()
        while window.isHidden():
            QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)

    window = desktop.quick_window
    timer, open_times, keystroke_times = PaintTimer(window), [], []
    with closing(display.Display()) as x_display:
        for query in _QUERIES:
            open_times.append(timer.measure_action(press_chord))
            wait_until(window.isActiveWindow)
            for character in query:
                keystroke_times.append(timer.measure_action(type_text, character))
                run_event_loop(30)
            window.dismiss_window()
            run_event_loop(100)
    return {
        "Quick window, first opening": open_times[0],
        "Quick window, later openings": median(open_times[1:]),
        "Quick window, keystroke to results": median(keystroke_times),
    }


def open_page(desktop, name):
    """Return once the page is painted with its data, which the service sends before the status."""
    desktop.open_panel(name)
    loop = QEventLoop()
    desktop.service.send(GetStatus()).add_callbacks(desktop, lambda _: loop.quit())
    loop.exec()
    desktop.panel.repaint()


def measure_panel(service):
    with open_desktop_app(service) as desktop:
        run_event_loop(_WARM_UP_MS)
        quick_window_figures = measure_quick_window(desktop)
        page = desktop.panel.memories
        timer, open_times, keystroke_times = PaintTimer(page), [], []
        for _ in range(10):
            desktop.panel.close()
            run_event_loop(100)
            open_times.append(timer.measure_action(desktop.anchor.clicked.emit))
            wait_until(desktop.panel.isActiveWindow)
        for query in _QUERIES:
            for character in query:
                keystroke_times.append(timer.measure_action(type_text, character))
                run_event_loop(30)
            page.search.clear()
            wait_for_replies(desktop)
        scroll_bar, frame_times = page.list.verticalScrollBar(), []
        for _ in range(_SCROLL_STEPS):
            position = (scroll_bar.value() + 3 * page.list.rowHeight(0)) % scroll_bar.maximum()
            frame_times.append(timer.measure_action(scroll_bar.setValue, position))
        return quick_window_figures | {
            "Panel, first opening": open_times[0],
            "Panel, later openings": median(open_times[1:]),
            "Panel, keystroke to results": median(keystroke_times),
            "Panel, keystroke to results, p95": quantiles(keystroke_times, n=20)[-1],
            "Panel, a frame of scrolling": median(frame_times),
            **{
                f"Panel, first opening of {name.title()}": measure_milliseconds(open_page, desktop, name)
                for name in ("overview", "inbox", "recalls", "conversations", "dreams", "settings")
            },
        }


if __name__ == "__main__":
    faulthandler.dump_traceback_later(_TIMEOUT_SECONDS, exit=True)
    application = QApplication([])
    print(json.dumps(measure_panel(RunningService(Path(os.environ["MOONKEEP_HOME"])))))
