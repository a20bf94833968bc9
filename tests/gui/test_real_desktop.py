"""Tests of the app as a separate process, with real X11 pointer and keyboard input."""

import math
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from PySide6.QtCore import QPoint

from moonkeep.api.client import ServiceUnavailableError
from tests.gui.driver import list_contents, open_window_state
from tests.support.running_service import MOONKEEP_COMMAND
from tests.support.waiting import wait_until
from tests.support.x11_input import (
    drag_pointer,
    find_window,
    get_center,
    get_geometry,
    open_editor,
    run_xdotool,
)

TEXT = "Deploy with the zeppelin script, 部署用飞艇脚本 🎈"
OLD_VERSION_COMMAND = (
    sys.executable,
    "-c",
    "import moonkeep; moonkeep.__version__ = '0.0.0'; from moonkeep.cli.main import main; main()",
)


def get_status(service):
    with suppress(ServiceUnavailableError):
        return service.call("status")
    return {}


@contextmanager
def launch_app(service, command=MOONKEEP_COMMAND):
    with subprocess.Popen(command, env=service.env) as app:
        try:
            app.anchor = wait_until(lambda: find_window("Moonkeep Anchor", app.pid))
            wait_until(lambda: get_status(service).get("desktop"))
            yield app
        finally:
            app.terminate()


def wait_for_window(app, title):
    return wait_until(lambda: find_window(title, app.pid))


def test_dragged_text_is_copied_saved_and_recalled_without_focus_change(stopped_service, tmp_path):
    with launch_app(stopped_service) as app, open_editor(TEXT) as editor:
        editor.drag_text_to(app.anchor)
        assert [record["content"] for record in wait_until(stopped_service.read_stored_memories)] == [TEXT]
        assert editor.get_text() == TEXT
        toast = wait_for_window(app, "Moonkeep Toast")
        assert math.dist(get_center(toast), get_center(app.anchor)) < 250

        session = {"id": "one", "cwd": str(tmp_path)}
        stopped_service.call("session.prompt", session=session, text="Deploy it with the zeppelin script")
        wait_for_window(app, "Moonkeep Recall")
        stopped_service.call(
            "tool.call", name="memory_suggest", arguments={"content": "Use tabs"}, session=session
        )
        run_xdotool("mousemove", *get_center(wait_for_window(app, "Moonkeep Suggestion")), "click", 1)
        assert run_xdotool("getactivewindow") == editor.window


def test_anchor_position_persists_until_double_click_and_click_opens_panel(stopped_service):
    with launch_app(stopped_service) as app:
        default_center = get_center(app.anchor)
        drag_pointer(default_center, (700, 60))
        wait_until(lambda: open_window_state(stopped_service).get_point("anchor_position"))
        assert get_center(app.anchor) == (700, 60)
        assert not find_window("Moonkeep", app.pid)
    with launch_app(stopped_service) as app:
        assert get_center(app.anchor) == (700, 60)
        run_xdotool("mousemove", 700, 60, "click", "--repeat", 2, "--delay", 60, 1)
        wait_until(lambda: get_center(app.anchor) == default_center)
        wait_until(lambda: not find_window("Moonkeep", app.pid))

        run_xdotool("mousemove", *default_center, "click", 1)
        panel = wait_for_window(app, "Moonkeep")
        wait_until(lambda: run_xdotool("getactivewindow") == panel)
        run_xdotool("key", "ctrl+n", "type", "typed note")
        run_xdotool("key", "Return")
        wait_until(lambda: list_contents(stopped_service) == ["typed note"])


def test_dragged_text_is_copied_and_saved_when_dropped_on_panel_field(stopped_service):
    with launch_app(stopped_service) as app:
        stopped_service.call("desktop.request", action="open_panel")
        x, y, width, height = get_geometry(wait_for_window(app, "Moonkeep"))
        with open_editor(TEXT) as editor:
            editor.select_all_text()
            left, top, _, _ = get_geometry(editor.window)
            drag_pointer((left + 16, top + 12), (x + width // 2, y + height - 28))  # the quick note
            wait_until(lambda: list_contents(stopped_service) == [TEXT])
            assert editor.get_text() == TEXT


def test_anchor_is_clamped_to_scaled_screen_when_saved_position_is_off_screen(stopped_service):
    stopped_service.env["QT_SCALE_FACTOR"] = "2"
    open_window_state(stopped_service).set_value("anchor_position", QPoint(5000, -300))
    with launch_app(stopped_service) as app:
        x, y, width, _ = get_geometry(app.anchor)
        assert x + width == int(run_xdotool("getdisplaygeometry").split()[0])
        assert y >= 0


def test_capture_command_saves_the_selection_while_clipboard_owner_is_unresponsive(stopped_service, qapp):
    # This process runs no event loop below, so it answers no request for the clipboard.
    qapp.clipboard().setText("An earlier copy")
    qapp.processEvents()
    with launch_app(stopped_service), open_editor(TEXT) as editor:
        editor.select_all_text()
        assert stopped_service.run_cli("capture").returncode == 0
        wait_until(lambda: list_contents(stopped_service) == [TEXT])
    assert "not running" in stopped_service.run_cli("capture").stderr
    assert "Started the desktop app" in (stopped_service.home / "desktop.log").read_text("utf-8")


@pytest.mark.parametrize("quit_method", ["signal", "command"])
def test_tray_restarts_killed_service_and_stops_children_on_quit(stopped_service, quit_method):
    (stopped_service.home / "settings.toml").unlink()
    with launch_app(stopped_service) as app:
        killed_pid = get_status(stopped_service)["pid"]
        psutil.Process(killed_pid).kill()
        wait_until(
            lambda: (status := get_status(stopped_service)).get("desktop") and status["pid"] != killed_pid
        )
        children = wait_until(lambda: len(processes := psutil.Process(app.pid).children()) == 1 and processes)
        app.send_signal(signal.SIGINT) if quit_method == "signal" else stopped_service.run_cli("quit")
        assert app.wait(30) == 0
        assert not any(child.is_running() for child in children)


def test_second_launch_opens_panel_and_external_service_survives_tray_exit(running_service):
    with launch_app(running_service) as app:
        assert running_service.run_cli().returncode == 0
        wait_for_window(app, "Moonkeep")
    assert get_status(running_service)["pid"] == running_service.process.pid


def test_tray_replaces_service_when_version_differs(stopped_service):
    with subprocess.Popen(
        [*OLD_VERSION_COMMAND, "serve"], env=stopped_service.env, stdout=subprocess.DEVNULL
    ) as old_process:
        wait_until(lambda: get_status(stopped_service))
        stopped_service.add_memory("Kept through the upgrade")
        with launch_app(stopped_service):
            assert old_process.wait(30) == 0
            wait_until(lambda: get_status(stopped_service).get("version", "0.0.0") != "0.0.0")
            assert list_contents(stopped_service) == ["Kept through the upgrade"]


def test_running_tray_exits_when_another_version_launches(stopped_service):
    with subprocess.Popen(
        [*OLD_VERSION_COMMAND, "serve"], env=stopped_service.env, stdout=subprocess.DEVNULL
    ):
        wait_until(lambda: get_status(stopped_service))
        with launch_app(stopped_service, OLD_VERSION_COMMAND) as old_process, launch_app(stopped_service):
            assert old_process.wait(30) == 0


def test_panel_opens_and_lists_limitations_when_tray_and_hotkey_are_unavailable(stopped_service):
    (stopped_service.home / "settings.toml").write_text("[desktop]\nshow_anchor = false\n")
    script = """
import os
from pathlib import Path
from PySide6.QtWidgets import QApplication
from tests.gui.driver import click_button, get_visible_text, open_desktop_app, wait_until
from tests.support.running_service import RunningService
application = QApplication([])
with open_desktop_app(RunningService(Path(os.environ["MOONKEEP_HOME"]))) as desktop:
    wait_until(lambda: desktop.panel.isVisible() and desktop.hotkey.error_message)
    print(get_visible_text(desktop.panel))
    click_button(desktop.panel, "Copy the command")
    print(application.clipboard().text())
    click_button(desktop.panel, "Got it")
    assert "no tray" not in get_visible_text(desktop.panel)
"""
    # Qt's offscreen platform has no tray.
    environment = stopped_service.env | {"QT_QPA_PLATFORM": "offscreen", "XDG_SESSION_TYPE": "wayland"}
    output = subprocess.check_output(
        [sys.executable, "-c", script], env=environment, cwd=Path(__file__).parents[2], encoding="utf-8"
    )
    assert "This desktop has no tray" in output
    assert "Wayland gives apps no global shortcut" in output
    assert output.endswith("moonkeep capture\n")
