"""Tests of the quick window, against a real service."""

import pytest
from PySide6.QtGui import QInputMethodEvent
from PySide6.QtWidgets import QApplication, QTextEdit

from moonkeep.ui.panel.memory_row import build_memory_row
from tests.gui.driver import (
    get_visible_text,
    list_contents,
    press_keys,
    type_text,
    wait_for_card,
    wait_for_replies,
    wait_for_text,
    wait_until,
)

DEPLOY = "<b>Releases</b> follow the checklist in the handbook, and then:\n```sh\nmake zeppelin\n```"


@pytest.fixture
def window(desktop, running_service):
    running_service.add_memory(DEPLOY, title="Releases")
    running_service.add_memory("测试数据库在 5433 端口")
    assert running_service.run_cli("quick").returncode == 0
    wait_until(desktop.quick_window.isActiveWindow)
    wait_for_text(desktop.quick_window, "2 memories")
    return desktop.quick_window


def test_enter_copies_result_of_typed_text_even_before_it_is_listed(window):
    type_text("zeppelin")
    press_keys("Return")
    wait_for_card("Copied")
    assert QApplication.clipboard().text() == DEPLOY
    assert window.isHidden()


def test_match_is_highlighted_and_text_is_not_interpreted(desktop, window):
    type_text("zeppelin")
    wait_for_text(window, "1 memory")
    wait_for_replies(desktop)
    row = build_memory_row(desktop.service, window.list.items[0])
    assert [row.text[start:end] for start, end in row.highlights] == ["zeppelin"]
    assert row.subtitle == "Everywhere · Releases"
    assert window.findChild(QTextEdit).toPlainText() == DEPLOY.replace("```sh\n", "").removesuffix("\n```")


def test_arrow_selects_and_ctrl_o_opens_in_panel(desktop, window):
    press_keys("Down")
    expected_id = window.list.items[1]["id"]
    press_keys("Ctrl+O")
    wait_until(
        lambda: [item["id"] for item in desktop.panel.memories.list.get_selected_items()] == [expected_id]
    )


def test_ctrl_enter_saves_note_in_active_workspace(window, running_service, repo):
    running_service.call("session.prompt", session={"id": "a", "cwd": str(repo)}, text="ok")
    type_text("Quokkas vex jaguars")
    wait_for_text(window, "No memory matches")
    press_keys("Return", "Ctrl+Return")
    wait_for_card("Quokkas")
    assert running_service.call("memory.list")["items"][0]["workspace"] != "*"
    assert (window.isHidden(), window.field.text()) == (True, "")


def test_keys_are_ignored_while_input_method_is_composing(window, running_service):
    QApplication.sendEvent(window.field, QInputMethodEvent("shujuku", []))
    press_keys("Return", "Ctrl+Return", "Esc")
    commit_event = QInputMethodEvent()
    commit_event.setCommitString("数据库")
    QApplication.sendEvent(window.field, commit_event)
    wait_for_text(window, "1 memory")
    assert len(list_contents(running_service)) == 2
    press_keys("Return")
    wait_until(lambda: QApplication.clipboard().text() == "测试数据库在 5433 端口")


def test_locked_text_is_hidden(desktop, window, running_service):
    running_service.add_memory("The vault word is marzipan", locked=True)
    type_text("marzipan")
    wait_for_text(window, "1 memory")
    row = build_memory_row(desktop.service, window.list.items[0])
    assert "marzipan" not in row.text + get_visible_text(window) + window.findChild(QTextEdit).toPlainText()


def test_window_closes_and_keeps_text_when_it_loses_focus(desktop, window):
    type_text("half a note")
    desktop.open_panel()
    wait_until(window.isHidden)
    window.toggle_window()
    assert window.field.selectedText() == "half a note"
