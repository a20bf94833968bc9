"""Tests of the global shortcuts, with real X11 input and with a portal on D-Bus."""

import json
from contextlib import closing

import pytest
from PySide6.QtWidgets import QApplication

from moonkeep.desktop.hotkeys.x11 import X11Backend
from moonkeep.ui import selection
from tests.gui.driver import click_button, list_contents, wait_for_card, wait_for_replies, wait_until
from tests.support.portal_backend import run_real_portal
from tests.support.shortcuts_portal import run_portal
from tests.support.x11_input import open_editor, run_xdotool

TEXT = "Deploy with the zeppelin script, 部署用飞艇脚本 🎈"


def enable_hotkeys(desktop, service):
    for key in ("desktop.hotkey", "desktop.search_hotkey"):
        service.call("settings.set", key=key, value=None)
    wait_for_replies(desktop)
    wait_until(lambda: desktop.hotkey.is_listening or desktop.hotkey.error_message)


def select_text(editor):
    changes = []
    connection = QApplication.clipboard().selectionChanged.connect(lambda: changes.append(True))
    editor.select_all_text()
    wait_until(changes.copy)
    QApplication.clipboard().disconnect(connection)


@pytest.fixture
def portal(stopped_service, monkeypatch):
    with run_portal() as portal, monkeypatch.context() as patch:
        patch.setenv("DBUS_SESSION_BUS_ADDRESS", portal.address)
        patch.setenv("XDG_SESSION_TYPE", "wayland")
        yield portal


@pytest.fixture
def portal_backend(stopped_service, monkeypatch, tmp_path):
    with run_real_portal(tmp_path / "portal") as backend, monkeypatch.context() as patch:
        patch.setenv("DBUS_SESSION_BUS_ADDRESS", backend.address)
        patch.setenv("XDG_SESSION_TYPE", "wayland")
        yield backend


@pytest.mark.parametrize("lock_key", [None, "Caps_Lock", "Num_Lock"])
def test_capture_chord_saves_selection_and_is_not_delivered_to_editor(desktop, running_service, lock_key):
    enable_hotkeys(desktop, running_service)
    lock_keys = [lock_key] if lock_key else []
    with open_editor(TEXT) as editor:
        select_text(editor)
        run_xdotool("key", *lock_keys, "ctrl+alt+m", "ctrl+alt+k", *lock_keys)
        wait_until(lambda: list_contents(running_service) == [TEXT])
        assert wait_until(editor.get_pressed_keys) == "K"


def test_held_chord_fires_once(desktop, running_service):
    enable_hotkeys(desktop, running_service)
    presses = []
    desktop.hotkey.pressed.connect(presses.append)
    run_xdotool("keydown", "ctrl+alt+m", "sleep", 1, "keyup", "m", "keyup", "ctrl+alt")
    run_xdotool("key", "ctrl+alt+space")
    wait_until(lambda: "search" in presses)
    assert presses == ["capture", "search"]


@pytest.mark.parametrize("cause", ["other program", "age", "already captured"])
def test_stale_selection_is_saved_only_on_request(desktop, running_service, monkeypatch, cause):
    enable_hotkeys(desktop, running_service)
    with open_editor("Unselected") as other_editor, open_editor(TEXT) as editor:
        select_text(editor)
        if cause == "other program":
            other_editor.activate_window()
        elif cause == "age":
            monkeypatch.setattr(selection, "MAX_AGE_SECONDS", 0)
        else:
            run_xdotool("key", "ctrl+alt+m")
            click_button(wait_for_card("zeppelin"), "Undo")
            wait_for_card("Undone")
        run_xdotool("key", "ctrl+alt+m")
        toast = wait_for_card("Nothing new is selected")
        assert list_contents(running_service) == []
        click_button(toast, "Save the earlier selection")
        wait_until(lambda: list_contents(running_service) == [TEXT])


def test_clipboard_is_saved_when_newer_than_selection(desktop, running_service):
    with open_editor(TEXT) as editor:
        select_text(editor)
        QApplication.clipboard().setText("Copied afterwards")
        running_service.call("desktop.request", action="capture")
        wait_until(lambda: list_contents(running_service) == ["Copied afterwards"])


def test_suspended_selection_owner_is_reported_and_read_after_it_resumes(desktop, running_service):
    QApplication.clipboard().setText("An earlier copy")
    with open_editor(TEXT) as editor:
        select_text(editor)
        with editor.suspend_process():
            running_service.call("desktop.request", action="capture")
            wait_for_card("is not responding")
        assert (editor.get_text(), list_contents(running_service)) == (TEXT, [])
        running_service.call("desktop.request", action="capture")
        wait_until(lambda: list_contents(running_service) == [TEXT])


def test_search_chord_opens_quick_window_and_escape_returns_focus(desktop, running_service):
    enable_hotkeys(desktop, running_service)
    with open_editor(TEXT) as editor:
        editor.activate_window()
        for _ in range(2):
            run_xdotool("key", "ctrl+alt+space")
            wait_until(desktop.quick_window.isActiveWindow)
            run_xdotool("type", "zep")
            wait_until(lambda: desktop.quick_window.field.text() == "zep")
            run_xdotool("key", "Escape")
            wait_until(
                lambda: desktop.quick_window.isHidden() and run_xdotool("getactivewindow") == editor.window
            )
        assert (editor.get_text(), editor.get_pressed_keys()) == (TEXT, "")


def test_quick_window_stays_open_during_key_grab_of_another_program(desktop):
    window = desktop.quick_window
    window.toggle_window()
    wait_until(window.isActiveWindow)
    wait_for_replies(desktop)
    with closing(X11Backend()) as input_method:
        input_method.bind_chords({"search": "<ctrl>+<space>"})
        run_xdotool("keydown", "ctrl+space")
        try:
            wait_until(lambda: not window.isActiveWindow())
        finally:
            run_xdotool("keyup", "ctrl+space")
    assert window.isVisible()
    wait_until(window.isActiveWindow)


def test_taken_chord_is_reported_and_other_chord_works(desktop, running_service):
    with closing(X11Backend()) as other_program:
        assert other_program.bind_chords({"capture": "<ctrl>+<alt>+m"}) == {}
        enable_hotkeys(desktop, running_service)
        wait_for_card("Ctrl+Alt+M is already taken")
        checks = json.loads(running_service.run_cli("doctor", "--json").stdout)["checks"]
        states = {check["part"]: check["state"] for check in checks}
        assert (states["hotkey"], states["search key"]) == ("fault", "ok")
        run_xdotool("key", "ctrl+alt+space")
        wait_until(desktop.quick_window.isVisible)
    running_service.call("settings.set", key="desktop.hotkey", value="<ctrl>+<shift>+1")
    wait_until(lambda: desktop.hotkey.is_listening and not desktop.hotkey.error_message)
    presses = []
    desktop.hotkey.pressed.connect(presses.append)
    run_xdotool("key", "ctrl+shift+1")
    assert wait_until(presses.copy) == ["capture"]


def test_portal_binds_reports_and_rebinds_shortcuts(portal, desktop, running_service):
    portal.taken_triggers.add("CTRL+ALT+m")
    enable_hotkeys(desktop, running_service)
    assert "did not grant the shortcut Ctrl+Alt+M" in desktop.hotkey.error_message
    portal.press_trigger("CTRL+ALT+space")
    wait_until(desktop.quick_window.isVisible)

    running_service.call("settings.set", key="desktop.hotkey", value="<cmd>+<shift>+,")
    wait_until(lambda: desktop.hotkey.is_listening and not desktop.hotkey.error_message)
    QApplication.clipboard().setText(TEXT)
    portal.press_trigger("SHIFT+LOGO+comma")
    wait_until(lambda: list_contents(running_service) == [TEXT])

    portal.close_session()
    wait_until(lambda: "ended" in desktop.hotkey.error_message)


def test_real_portal_delivers_presses_before_and_after_its_restart(portal_backend, desktop):
    presses = []
    desktop.hotkey.pressed.connect(presses.append)
    portal_backend.taken_triggers.add("CTRL+ALT+space")
    desktop.hotkey.set_chords({"capture": "<ctrl>+<alt>+m", "search": "<ctrl>+<alt>+<space>"})
    wait_until(lambda: desktop.hotkey.error_message)
    assert "did not grant the shortcut Ctrl+Alt+Space" in desktop.hotkey.error_message
    portal_backend.press_trigger("CTRL+ALT+m")
    wait_until(lambda: presses == ["capture"])

    portal_backend.kill_portal()
    wait_until(lambda: portal_backend.bind_count == 2)
    portal_backend.press_trigger("CTRL+ALT+m")
    wait_until(lambda: presses == ["capture", "capture"])


def test_portal_names_launcher_when_app_is_not_installed(portal, desktop, running_service):
    portal.is_app_installed = False
    enable_hotkeys(desktop, running_service)
    assert desktop.hotkey.error_message.endswith("moonkeep launcher")


def test_listener_stops_while_portal_dialog_is_pending(portal, desktop):
    portal.is_dialog_pending = True
    desktop.hotkey.set_chords({"search": "<ctrl>+<alt>+<space>"})
    wait_until(lambda: portal.ids_by_trigger)
    desktop.hotkey.stop_listening()
    wait_for_replies(desktop)
    assert (desktop.hotkey.is_listening, desktop.hotkey.error_message) == (False, "")
