"""Take screenshots of every window with a demo store, in both themes and both languages.

    export PYTHONPATH=. DESKTOP_SIZE=2880x1700
    packaging/desktop.sh .venv/bin/python packaging/screenshots.py OUTPUT_DIRECTORY

The images in docs/images are chosen from these.
"""

import argparse
import os
import tempfile
from pathlib import Path

from PySide6.QtCore import QPoint, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QImage, QLinearGradient, QPainter, QPainterPath
from PySide6.QtWidgets import QApplication

from moonkeep.common.i18n import tr
from tests.gui.demo import DemoStore
from tests.gui.driver import (
    click_button,
    create_service,
    open_desktop_app,
    run_event_loop,
    wait_for_replies,
    wait_until,
)

_SCALE = 2
_FONTS = {"en": "Noto Sans", "zh": "Noto Sans CJK SC"}
_BACKGROUND_GRADIENTS = {"light": ("#dfe3f7", "#f6ead0"), "dark": ("#232a5c", "#4a4478")}


class ScreenshotWriter:
    def __init__(self, desktop, demo, output_directory, theme):
        self._desktop, self._demo, self._output_directory, self._theme = (
            desktop,
            demo,
            output_directory,
            theme,
        )

    def capture_all_windows(self):
        self._capture_first_run()
        self._demo.populate_store()
        self._capture_cards()
        self._capture_quick_window()
        self._capture_pages()

    def _capture_first_run(self):
        panel = self._desktop.panel
        panel.resize(1000, 640)  # to fit the hero image
        self._save_window("welcome", panel)
        click_button(panel, f"{tr('Connect')} Claude Code")
        self._save_window("connect", panel)
        click_button(panel.sheet, tr("Connect"))
        panel.sheet.hide()
        panel.importer.enqueue_file(self._demo.notes_path)
        self._save_window("import", panel)
        for page in ("memories", "inbox", "recalls", "conversations", "dreams"):
            panel.show_page(page)
            self._save_window(f"empty-{page}", panel)

    def _capture_cards(self):
        desktop, demo = self._desktop, self._demo
        desktop.open_panel("memories")
        desktop.panel.move(0, 0)  # cards wait while the panel leaves them no room
        self._wait_for_repaint()
        desktop.suggestion_card.close()
        desktop.recall_bubble.close()
        demo.suggest_memory("pnpm", demo.get_phrase("why pnpm"))
        demo.send_prompt("prompt", "claude-code", "atlas-api")
        wait_until(lambda: desktop.recall_bubble.isVisible() and desktop.suggestion_card.isVisible())
        self._wait_for_repaint()
        desktop.panel.memories.search.clearFocus()
        memory_list = desktop.panel.memories.list
        memory_list.select_item(memory_list.items[1]["id"])
        self._wait_for_repaint()
        self._save_composite(
            "hero",
            (1456, 720),
            {desktop.panel: (40, 40), desktop.recall_bubble: (1056, 476), desktop.anchor: (1366, 646)},
        )
        demo.save_memory()
        self._wait_for_repaint()
        cards = {
            desktop.suggestion_card: (12, 12),
            desktop.recall_bubble: (376, 12),
            desktop.toasts.shared_popup: (376, 170),
            desktop.anchor: (682, 292),
        }
        self._save_composite("cards", (756, 364), cards)
        desktop.suggestion_card.close()
        desktop.tray.menu.popup(QPoint(0, 0))
        self._save_window("menu", desktop.tray.menu)
        desktop.tray.menu.close()

    def _capture_quick_window(self):
        window = self._desktop.quick_window
        window.toggle_window()
        window.field.setText(self._demo.get_phrase("query"))
        self._wait_for_repaint()
        self._save_composite("quick", (window.width() + 48, window.height() + 48), {window: (24, 24)})
        window.close()

    def _capture_pages(self):
        panel = self._desktop.panel
        for page in ("overview", "memories", "inbox", "recalls", "conversations", "dreams", "agents"):
            panel.show_page(page)
            if page == "inbox":
                self._wait_for_repaint()
                panel.page.list.select_item(panel.page.list.items[1]["id"])
            self._save_window(page, panel)
        panel.show_page("settings")
        for number, tab in enumerate(("General", "Recall", "Dreams", "Workspaces", "Data", "Advanced"), 1):
            click_button(panel.page, tr(tab))
            self._save_window(f"settings-{number}", panel)
        panel.show_page("memories")
        panel.memories.search.setText(self._demo.get_phrase("query"))
        self._save_window("search", panel)
        panel.memories.search.setText("postgres")
        self._save_window("locked", panel)
        panel.memories.search.clear()
        self._wait_for_repaint()
        panel.memories.list.selectAll()
        self._save_window("several", panel)
        panel.memories.search.setText("Redis")
        self._wait_for_repaint()
        click_button(panel, tr("History"))
        self._save_window("history", panel)

    def _wait_for_repaint(self):
        run_event_loop(150)
        wait_for_replies(self._desktop)
        run_event_loop(50)

    def _save_window(self, name, window):
        self._wait_for_repaint()
        window.grab().save(str(self._output_directory / f"{name}.png"))

    def _save_composite(self, name, size, window_positions):
        image = QImage(size[0] * _SCALE, size[1] * _SCALE, QImage.Format.Format_RGB32)
        image.setDevicePixelRatio(_SCALE)
        gradient = QLinearGradient(0, 0, 0, size[1])
        for position, color in enumerate(_BACKGROUND_GRADIENTS[self._theme]):
            gradient.setColorAt(position, QColor(color))
        with QPainter(image) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.fillRect(0, 0, *size, gradient)
            for window, top_left in window_positions.items():
                painter.save()
                if not window.testAttribute(Qt.WidgetAttribute.WA_TranslucentBackground):
                    outline = QPainterPath()
                    outline.addRoundedRect(QRectF(*top_left, window.width(), window.height()), 12, 12)
                    painter.setClipPath(outline)
                painter.drawPixmap(*top_left, window.grab())
                painter.restore()
        image.save(str(self._output_directory / f"{name}.png"))


def capture_variant(output_directory, language, theme):
    output_directory.mkdir(parents=True, exist_ok=True)
    QApplication.setFont(QFont(_FONTS[language], 10))
    with tempfile.TemporaryDirectory() as temp_directory:
        home = Path(temp_directory)
        service = create_service(home).start()
        os.environ.clear()
        os.environ.update(service.env)
        try:
            service.call("settings.set", key="general.language", value=language)
            service.call("settings.set", key="desktop.theme", value=theme)
            demo = DemoStore(service, home, language)
            demo.install_agents()
            with open_desktop_app(service) as desktop:
                ScreenshotWriter(desktop, demo, output_directory, theme).capture_all_windows()
        finally:
            service.stop()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("variants", nargs="*", default=["en-light", "en-dark", "zh-light", "zh-dark"])
    arguments = parser.parse_args()
    os.environ["QT_SCALE_FACTOR"] = str(_SCALE)
    application = QApplication([])
    for variant in arguments.variants:
        capture_variant(arguments.output_directory / variant, *variant.split("-"))
