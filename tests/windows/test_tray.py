"""The tray, the keyboard hook and the installed programs on Windows."""

import ctypes
import subprocess
import sys
from pathlib import Path

import pytest

from moonkeep.api.client import ServiceUnavailableError
from tests.support.agent_clients import HOOK_COMMAND, get_hook_context, run_mcp_session
from tests.support.waiting import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="Windows APIs")

DESKTOP_PROGRAM = Path(HOOK_COMMAND[0]).with_stem("moonkeep-desktop")
STAGING = "The staging database 中文 runs on port 6543"
QUESTION = "Which port does the staging database use?"
VK_CONTROL, VK_MENU, KEYEVENTF_KEYUP = 0x11, 0x12, 2


def press_keys(*key_codes):
    for flags, codes in ((0, key_codes), (KEYEVENTF_KEYUP, reversed(key_codes))):
        for code in codes:
            ctypes.windll.user32.keybd_event(code, 0, flags, 0)


@pytest.mark.qt_log_ignore("Dpi")  # Wine 8 lacks per-monitor scaling
def test_hotkey_saves_clipboard_without_typing_and_agents_recall_it(stopped_service, qtbot, qapp, tmp_path):
    from PySide6.QtWidgets import QLineEdit

    def read_status():
        try:
            return stopped_service.call("status")
        except ServiceUnavailableError:
            return {}

    with subprocess.Popen([DESKTOP_PROGRAM], env=stopped_service.env) as tray:
        try:
            wait_until(lambda: read_status().get("desktop"), timeout=90)
            qtbot.addWidget(editor := QLineEdit())
            editor.show()
            qapp.clipboard().setText(STAGING)
            # Otherwise the tray reads the text from this process, which blocks while it waits for the tray.
            ctypes.windll.ole32.OleFlushClipboard()

            def press_hotkey_until_saved():  # the tray binds the hotkey asynchronously
                press_keys(VK_CONTROL, VK_MENU, ord("M"))
                qtbot.wait(500)
                return stopped_service.read_stored_memories()

            assert [memory["content"] for memory in wait_until(press_hotkey_until_saved, 60)] == [STAGING]
            editor.activateWindow()
            qtbot.waitUntil(editor.isActiveWindow, timeout=30_000)
            editor.clear()
            press_keys(VK_CONTROL, VK_MENU, ord("M"))
            press_keys(ord("X"))
            qtbot.waitUntil(lambda: "x" in editor.text(), timeout=30_000)
            assert editor.text() == "x"

            stopped_service.set_adapter_timeout()
            context = get_hook_context(stopped_service, "UserPromptSubmit", tmp_path, prompt=QUESTION)
            assert STAGING in context
            result = run_mcp_session(
                stopped_service,
                tmp_path,
                lambda client: client.call_tool("memory_search", {"query": "staging"}),
            )
            assert "6543" in result.content[0].text
        finally:
            stopped_service.run_cli("quit")
    assert tray.returncode == 0
