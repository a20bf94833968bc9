"""Record the README's animation, in which a correction becomes a memory that stops the next mistake.

    export PYTHONPATH=. DESKTOP_SIZE=2880x1700
    packaging/desktop.sh uv run --with pillow python packaging/animation.py docs/images/correction.gif

The service, the cards and the agent (headless DSH) are real, and the model is scripted. This script draws the
terminal pane, as a summary of the agent's turns.
"""

import argparse
import io
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from PIL import Image
from PySide6.QtCore import QBuffer, QRect, Qt
from PySide6.QtGui import QColor, QFont, QImage, QPainter
from PySide6.QtWidgets import QApplication

from tests.gui.driver import (
    click_button,
    create_service,
    open_desktop_app,
    run_event_loop,
    wait_for_card,
    wait_until,
)
from tests.support.dsh import Dsh
from tests.support.real_clients.dsh import HeadlessDsh
from tests.support.scripted_model import ScriptedModel, ToolCall, extract_texts

_SCALE = 2
_WIDTH, _HEIGHT = 900, 330
_TERMINAL_RECT = QRect(20, 20, 480, 290)
_LINE_HEIGHT = 23
_COLORS = {
    "heading": "#8b90b8",
    "user": "#ffffff",
    "agent": "#b9c0ee",
    "denied": "#ffcf6b",
    "done": "#8fdca6",
}
_CORRECTION = "No, we use pnpm here. Never npm."
_RULE = "Use pnpm, never npm."
_GUARD = "npm install"
_FIRST_TASK = "Set up the project."
_SECOND_TASK = "Add a date picker to the checkout form."
_WRONG_COMMAND, _RIGHT_COMMAND = "npm install react-day-picker", "pnpm add react-day-picker"


class AnimationRecorder:
    def __init__(self, desktop, agent, model):
        self._desktop, self._agent, self._model = desktop, agent, model
        self._lines, self._frames, self._durations_ms = [], [], []

    def record_correction(self):
        self._lines.append(("heading", "Today"))
        self._type_prompt(_FIRST_TASK)
        self._run_turn(_FIRST_TASK, self._agent.build_shell_call(_GUARD))
        self._lines.append(("agent", f"  $ {_GUARD}"))
        self._capture_frame(1000)
        self._type_prompt(_CORRECTION)
        self._run_turn(_CORRECTION, ToolCall("memory_suggest", {"content": _RULE, "guards": [_GUARD]}))
        card = wait_for_card(_RULE)
        self._lines.append(("agent", f'  memory_suggest "{_RULE}"'))
        self._capture_frame(3000, card)
        click_button(card, "Remember")
        toast = wait_for_card("Saved")
        self._capture_frame(1600, toast)
        toast.close()

    def record_denied_command(self):
        self._lines += [("heading", ""), ("heading", "Later, in a new conversation")]
        self._type_prompt(_SECOND_TASK)
        self._lines.append(("agent", f"  $ {_WRONG_COMMAND}"))
        self._capture_frame(1100)
        self._run_turn(_SECOND_TASK, *map(self._agent.build_shell_call, (_WRONG_COMMAND, _RIGHT_COMMAND)))
        executed_commands = (self._agent.working_directory / "commands.log").read_text("utf-8").splitlines()
        if executed_commands != [_GUARD, _RIGHT_COMMAND] or _RULE not in "".join(
            extract_texts(self._model.requests[-2])
        ):
            raise RuntimeError(f"The guard did not deny {_WRONG_COMMAND!r}. Executed: {executed_commands}")
        bubble = self._desktop.recall_bubble
        wait_until(bubble.isVisible)
        self._lines.append(("denied", f"  Denied by Moonkeep: {_RULE}"))
        self._capture_frame(2200, bubble)
        self._lines.append(("done", f"  $ {_RIGHT_COMMAND}"))
        self._capture_frame(4000, bubble)

    def save_gif(self, output_path):
        """Show the last frame first too, for viewers that do not play animations."""
        durations_ms = [20, *self._durations_ms]
        self._frames[-1].save(
            output_path, save_all=True, append_images=self._frames, duration=durations_ms, loop=0
        )

    def _run_turn(self, prompt, *tool_calls):
        """Run the turn on another thread, so that the windows keep handling events."""
        self._model.queue_replies(*tool_calls)
        with ThreadPoolExecutor() as executor:
            turn = executor.submit(self._agent.run_turn, prompt)
            wait_until(turn.done, timeout=120)
            turn.result()

    def _type_prompt(self, prompt):
        line = ">"
        self._lines.append(("user", line))
        for word in prompt.split():
            line += f" {word}"
            self._lines[-1] = ("user", line)
            self._capture_frame(130)
        self._durations_ms[-1] = 800

    def _capture_frame(self, duration_ms, card=None):
        run_event_loop(300 if card else 0)
        image = QImage(_WIDTH * _SCALE, _HEIGHT * _SCALE, QImage.Format.Format_RGB32)
        image.setDevicePixelRatio(_SCALE)
        image.fill(QColor("#e3e5f5"))
        with QPainter(image) as painter:
            self._draw_terminal(painter)
            anchor = self._desktop.anchor
            anchor_top = _HEIGHT - anchor.height() - 12
            painter.drawPixmap(_WIDTH - anchor.width() - 16, anchor_top, anchor.grab())
            if card:
                painter.drawPixmap(_WIDTH - card.width() - 12, anchor_top - card.height(), card.grab())
        buffer = QBuffer()
        image.save(buffer, "PNG")
        self._frames.append(Image.open(io.BytesIO(buffer.data().data())))
        self._durations_ms.append(duration_ms)

    def _draw_terminal(self, painter):
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor("#1b1e3a"))
        painter.drawRoundedRect(_TERMINAL_RECT, 12, 12)
        painter.setFont(QFont("DejaVu Sans Mono", 11))
        for line_number, (role, text) in enumerate(self._lines, 1):
            painter.setPen(QColor(_COLORS[role]))
            painter.drawText(
                _TERMINAL_RECT.left() + 20, _TERMINAL_RECT.top() + 16 + line_number * _LINE_HEIGHT, text
            )


def install_stub_package_managers(dsh):
    """Put an `npm` and a `pnpm` on the agent's PATH that only append their command line to commands.log."""
    bin_directory = dsh.root / "bin"
    bin_directory.mkdir()
    for name in ("npm", "pnpm"):
        (bin_directory / name).write_text(f'#!/bin/sh\necho "{name} $*" >>commands.log\n', "utf-8")
        (bin_directory / name).chmod(0o755)
    dsh.env["PATH"] = f"{bin_directory}{os.pathsep}{dsh.env['PATH']}"


def record_animation(output_path):
    with tempfile.TemporaryDirectory() as temp_directory, ScriptedModel() as model:
        home = Path(temp_directory)
        service = create_service(home).start()
        os.environ.clear()
        os.environ.update(service.env)
        try:
            service.call("settings.set", key="desktop.theme", value="light")
            dsh = Dsh(home, home, model.url)
            dsh.working_directory = dsh.working_directory.rename(home / "storefront")
            install_stub_package_managers(dsh)
            agent = HeadlessDsh(dsh).connect(service)
            with open_desktop_app(service) as desktop:
                run_event_loop(500)
                desktop.panel.close()  # the first run opens it, and it would displace the cards
                recorder = AnimationRecorder(desktop, agent, model)
                recorder.record_correction()
                recorder.record_denied_command()
                recorder.save_gif(output_path)
        finally:
            service.stop()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_path", type=Path)
    arguments = parser.parse_args()
    os.environ["QT_SCALE_FACTOR"] = str(_SCALE)
    application = QApplication([])
    application.setFont(QFont("Noto Sans", 10))
    record_animation(arguments.output_path)
