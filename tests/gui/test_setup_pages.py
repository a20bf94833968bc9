"""The welcome, agents and settings pages and the import flow, against a real service."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QKeySequenceEdit,
    QLineEdit,
    QPlainTextEdit,
    QProgressBar,
    QWidget,
)

from moonkeep.agents.registry import ADAPTERS
from moonkeep.desktop import autostart
from moonkeep.recall.model import manifest
from moonkeep.ui.theme import DARK, get_colors
from tests.gui.driver import (
    click_button,
    find_widget,
    get_visible_text,
    list_contents,
    open_desktop_app,
    open_page,
    open_window_state,
    press_keys,
    select_picker_choice,
    simulate_drop,
    type_text,
    wait_for_replies,
    wait_for_text,
    wait_until,
)


def get_setting(service, key):
    section, name = key.split(".")
    return service.call("settings.get")["values"][section][name]


def test_welcome_page_connects_agent_enables_autostart_saves_drop_and_imports(
    qapp, running_service, demo_store, tmp_path
):
    demo_store.install_agents()
    open_window_state(running_service).set_value("welcomed", None)
    with open_desktop_app(running_service) as desktop:
        panel = desktop.panel
        click_button(panel, "Connect DeepSeek Harness")
        wait_for_text(panel.sheet, "add its memory tools and recall to DeepSeek Harness")
        assert not panel.sheet.findChild(QPlainTextEdit).isVisible()
        click_button(panel.sheet, "Show the changes")
        assert str(tmp_path / ".dsh") in find_widget(panel.sheet, "Changes").get_text()
        assert not ADAPTERS["dsh"].is_connected()
        click_button(panel.sheet, "Connect")
        click_button(panel.sheet, "Close")
        assert ADAPTERS["dsh"].is_connected()
        wait_for_text(panel, "waiting for its first call")

        assert autostart.is_enabled()
        click_button(panel, "Start at login")
        assert not autostart.is_enabled()
        simulate_drop(panel, "My first memory")
        wait_for_text(panel, "Remembered")
        click_button(panel, f"Preview {demo_store.notes_path}")
        click_button(panel.sheet, "Import")
        wait_until(lambda: len(list_contents(running_service)) == 4)
    with open_desktop_app(running_service) as desktop:
        assert desktop.panel.isHidden()


def test_agents_page_updates_status_and_does_not_modify_invalid_config(desktop, demo_store, tmp_path):
    demo_store.install_agents()
    ADAPTERS["claude-code"].plan_connect().apply()
    invalid_config = tmp_path / ".codex" / "config.toml"
    invalid_config.parent.mkdir()
    invalid_config.write_text("[oops")
    page = open_page(desktop, "agents")
    demo_store.send_prompt("prompt", "claude-code", "atlas-api")
    wait_for_text(page, "last called just now")
    click_button(page, "Connect Codex")
    wait_for_text(desktop.panel.sheet, "config.toml")
    press_keys("Esc")
    assert invalid_config.read_text() == "[oops"
    click_button(page, "Disconnect Claude Code")
    click_button(desktop.panel.sheet, "Disconnect")
    assert not ADAPTERS["claude-code"].is_connected()


def test_agents_page_offers_update_of_outdated_connection(desktop, demo_store, tmp_path):
    demo_store.install_agents()
    ADAPTERS["claude-code"].plan_connect().apply()
    settings = tmp_path / ".claude" / "settings.json"
    settings.write_text(settings.read_text().replace("PreToolUse", "Retired"))
    page = open_page(desktop, "agents")
    wait_for_text(page, "need an update")
    click_button(page, "Update Claude Code")
    click_button(desktop.panel.sheet, "Show the changes")
    assert "PreToolUse" in find_widget(desktop.panel.sheet, "Changes").get_text()
    click_button(desktop.panel.sheet, "Start at login")
    click_button(desktop.panel.sheet, "Update")
    assert not autostart.is_enabled()
    assert not ADAPTERS["claude-code"].is_outdated()


def test_dropped_files_are_previewed_in_order_and_import_can_be_undone(
    desktop, running_service, demo_store, tmp_path
):
    demo_store.install_agents()
    archive_path = tmp_path / "notes.zip"
    archive_path.write_bytes(b"PK\x03\x04\0\0")
    simulate_drop(desktop.anchor, archive_path, demo_store.notes_path)
    sheet = desktop.panel.sheet
    wait_for_text(sheet, "This cannot be imported")
    click_button(sheet, "Close")
    wait_for_text(sheet, "3 of 3 ticked")
    assert list_contents(running_service) == []
    click_button(sheet, "Import")
    wait_for_text(desktop.panel, "Imported 3 memories")

    simulate_drop(desktop.anchor, demo_store.notes_path)
    wait_for_text(sheet, "Nothing new to import")
    click_button(sheet, "Close")
    desktop.panel.snackbar.undo_last_action()
    wait_until(lambda: list_contents(running_service) == [])


@pytest.fixture
def mirror_server(stopped_service):
    """An HTTP server that sends one byte and blocks until `release_event` is set, then returns 404."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requested_paths.append(self.path)
            self.send_response(404 if server.release_event.is_set() else 200)
            self.end_headers()
            self.wfile.write(b"{")
            server.release_event.wait(60)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requested_paths, server.release_event = [], threading.Event()
        server.url = stopped_service.env["HF_ENDPOINT"] = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.release_event.set()
        server.shutdown()


def test_model_download_shows_progress_does_not_block_saves_and_reports_failure(
    mirror_server, desktop, running_service
):
    partial_download = running_service.home / "model" / "moonkeep-download" / manifest.WEIGHTS.name
    partial_download.parent.mkdir(parents=True)
    with partial_download.open("wb") as file:
        file.truncate(manifest.DOWNLOAD_BYTES // 2)
    page = open_page(desktop, "welcome")
    wait_for_text(page, f"{manifest.DOWNLOAD_BYTES // 10**6} MB download")
    click_button(page, "Download")
    wait_until(lambda: find_widget(page, "Downloading the model…", QProgressBar).value() >= 499)
    simulate_drop(desktop.anchor, "Saved meanwhile")
    wait_until(lambda: list_contents(running_service))

    page = open_page(desktop, "settings")
    click_button(page, "Recall")
    wait_for_text(page, "Downloading the model…")
    mirror_server.release_event.set()
    wait_for_text(page, "Could not download")
    find_widget(page, "Mirror").setFocus()
    type_text(f"{mirror_server.url}/second")
    press_keys("Return")
    wait_until(lambda: mirror_server.requested_paths[-1].startswith("/second/"))


def test_settings_apply_immediately_and_invalid_value_shows_error(desktop, running_service):
    page = open_page(desktop, "settings")
    select_picker_choice(page, "Colours", "Dark")
    wait_until(lambda: get_colors() is DARK)
    click_button(page, "Restore the default")
    wait_until(lambda: get_colors() is not DARK)

    wait_until(desktop.panel.isActiveWindow)
    recorder = page.findChild(QKeySequenceEdit)
    recorder.setFocus()
    press_keys("M")
    wait_for_text(page, "Hold Ctrl or Alt")
    press_keys("Ctrl+Alt+J")
    wait_until(lambda: get_setting(running_service, "desktop.hotkey") == "<ctrl>+<alt>+j")
    wait_until(lambda: desktop.hotkey.is_listening)

    running_service.call("settings.set", key="desktop.hotkey", value="control m")
    wait_for_text(desktop.panel, "control m is not a shortcut")

    click_button(page, "Advanced")
    field = find_widget(page, "Memories per prompt or action")
    field.setFocus()
    press_keys("End", "0", "0", "Return")
    wait_for_text(page, "cannot be")
    assert (field.get_text(), get_setting(running_service, "recall.max_entries")) == ("500", 5)
    press_keys("Backspace", "Return")
    wait_until(lambda: get_setting(running_service, "recall.max_entries") == 50)


def test_language_change_applies_immediately_and_keeps_unsaved_note(desktop, running_service):
    open_page(desktop, "memories").note.field.replace_text("half a note")
    running_service.call("settings.set", key="general.language", value="zh")
    wait_until(lambda: "还没有记忆" in get_visible_text(desktop.panel))
    assert desktop.panel.memories.note.field.get_text() == "half a note"
    assert desktop.tray.menu.actions()[-1].text() == "退出"


def test_workspaces_are_renamed_merged_and_split(desktop, running_service, demo_store):
    def list_workspace_names():
        return [workspace["name"] for workspace in running_service.call("workspace.list")["items"]]

    demo_store.populate_store()
    page = open_page(desktop, "settings")
    click_button(page, "Workspaces")
    wait_for_replies(desktop)
    find_widget(page, "Name of storefront").setFocus()
    press_keys("End", "2", "Return")
    find_widget(page, "Name of storefront2")
    select_picker_choice(page, "Merge into", "storefront2")
    wait_until(lambda: list_workspace_names() == ["storefront2"])
    click_button(page, "Split off")
    wait_until(lambda: len(list_workspace_names()) == 2)


def test_banner_shows_store_repair_notice_until_dismissed(qapp, running_service):
    running_service.add_memory("Survives")
    running_service.stop()
    file = running_service.home / "memory.json"
    file.write_bytes(file.read_bytes()[:-30])
    with open_desktop_app(running_service) as desktop:
        (notice,) = desktop.service.status["notices"]
        open_page(desktop, "memories")
        wait_for_text(desktop.panel, notice["text"])
        click_button(desktop.panel, "Dismiss the notice")
        wait_until(lambda: notice["text"] not in get_visible_text(desktop.panel))
        assert running_service.call("status")["notices"] == []


def test_every_control_has_accessible_name_and_is_reachable_by_tab(desktop, demo_store):
    demo_store.populate_store()
    control_types = (QAbstractButton, QAbstractItemView, QKeySequenceEdit, QLineEdit, QPlainTextEdit)
    for name in (
        "overview",
        "memories",
        "inbox",
        "recalls",
        "conversations",
        "dreams",
        "agents",
        "settings",
        "welcome",
    ):
        open_page(desktop, name)
        controls = [
            widget
            for widget in desktop.panel.findChildren(QWidget)
            if isinstance(widget, control_types)
            and widget.isVisible()
            and not isinstance(widget.parent(), control_types)
        ]
        assert all(control.accessibleName() for control in controls), name
        focused_widgets = []
        for _ in range(2 * len(controls)):
            press_keys("Tab")
            focused_widgets.append(desktop.panel.focusWidget())
        assert [control.accessibleName() for control in controls if control not in focused_widgets] == [], (
            name
        )
