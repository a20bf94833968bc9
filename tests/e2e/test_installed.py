"""Saving and recall through every executable of an installation.

MOONKEEP_UNDER_TEST names the `moonkeep` of an installed wheel or of a bundle.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.agent_clients import HOOK_COMMAND, get_hook_context, run_mcp_session
from tests.support.running_service import MOONKEEP_COMMAND
from tests.support.scripted_model import extract_texts
from tests.support.user_home import build_user_environment
from tests.support.waiting import wait_until
from tests.support.x11_input import find_window, open_editor, run_xdotool

STAGING = "The staging database 中文 runs on port 6543"
QUESTION = "Which port does the staging database use?"
RELEASES = "Releases are signed with the heron hardware token"


@pytest.fixture(autouse=True)
def _change_to_scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def tray(stopped_service):
    with subprocess.Popen(MOONKEEP_COMMAND, env=stopped_service.env) as process:
        try:
            yield process
        finally:
            process.terminate()


def read_stored_contents(service):
    return {memory["content"] for memory in service.read_stored_memories()}


@pytest.mark.skipif(sys.platform != "linux" or not os.getenv("DISPLAY"), reason="needs packaging/desktop.sh")
def test_dropped_text_is_recalled_by_dsh_and_hotkey_saves_selection(stopped_service, tray, dsh, model):
    anchor = wait_until(lambda: find_window("Moonkeep Anchor", tray.pid))
    wait_until(lambda: json.loads(stopped_service.run_cli("status", "--json").stdout).get("desktop"))
    wait_until(lambda: find_window("Moonkeep", tray.pid))  # the welcome page, which would cover the editor
    with open_editor(STAGING) as editor:
        editor.drag_text_to(anchor)
        wait_until(lambda: STAGING in read_stored_contents(stopped_service))
        assert editor.get_text() == STAGING
    with dsh.connect(stopped_service).start_sdk() as user:
        user.run_turn("a", QUESTION)
        wait_until(lambda: find_window("Moonkeep Recall", tray.pid))
    assert any(STAGING in text for text in extract_texts(model.requests[-1]))
    with open_editor(RELEASES) as editor:
        editor.select_all_text()
        run_xdotool("key", "ctrl+alt+m")
        wait_until(lambda: RELEASES in read_stored_contents(stopped_service))
    children = psutil.Process(tray.pid).children()
    assert stopped_service.run_cli("quit").returncode == 0
    assert tray.wait(30) == 0
    assert [child for child in children if child.is_running()] == []


def test_memory_saved_through_mcp_is_recalled_by_hook(running_service, tmp_path):
    saved = run_mcp_session(
        running_service, tmp_path, lambda client: client.call_tool("memory_save", {"content": STAGING})
    )
    assert not saved.is_error
    assert STAGING in get_hook_context(running_service, "UserPromptSubmit", tmp_path, prompt=QUESTION)


def test_connect_uses_installed_executables_and_chinese_catalog(stopped_service, tmp_path):
    env = build_user_environment(tmp_path) | {"LC_ALL": "zh_CN.UTF-8", "PYTHONUTF8": "1"}
    assert "已连接" in stopped_service.run_cli("connect", "claude-code", "--yes", env=env).stdout
    server = json.loads((tmp_path / ".claude.json").read_bytes())["mcpServers"]["moonkeep"]
    program = Path(server["command"])
    assert program.with_stem("moonkeep-hook").samefile(HOOK_COMMAND[0])
    [group] = json.loads((tmp_path / ".claude/settings.json").read_bytes())["hooks"]["UserPromptSubmit"]
    assert str(program.with_stem("moonkeep-hook")) in group["hooks"][0]["command"]
    assert program.with_stem("moonkeep-desktop").is_file()
