"""Text dropped on the anchor is recalled in the real DSH. Requires `packaging/desktop.sh`."""

import subprocess

import pytest

from moonkeep.api.client import ServiceUnavailableError
from tests.support.running_service import MOONKEEP_COMMAND
from tests.support.scripted_model import ToolCall, count_occurrences, extract_texts
from tests.support.waiting import wait_until
from tests.support.x11_input import find_window, open_editor

DROPPED = "The staging database is called heron and runs on port 6543（预发环境）"
QUESTION = "Which port does the staging database use?"
SAVED = "Releases are signed with the key on the build server"


@pytest.fixture
def start_desktop_app(stopped_service, dsh):
    """A function that starts the desktop app, and returns its process once the tray is connected."""
    processes = []

    def has_desktop():
        try:
            return stopped_service.call("status")["desktop"]
        except ServiceUnavailableError:
            return False

    def start_app():
        processes.append(
            subprocess.Popen(MOONKEEP_COMMAND, env=stopped_service.env | dsh.get_home_variables())
        )
        wait_until(has_desktop)
        if len(processes) == 1:  # if the welcome page opened later, it would cover the test's editor
            wait_until(lambda: find_window("Moonkeep", processes[0].pid))
        return processes[-1]

    yield start_app
    for app in processes:
        app.terminate()
        app.wait(30)


def test_dropped_text_is_recalled_and_saved_memory_survives_restart(
    start_desktop_app, stopped_service, dsh, model
):
    def find_recall_bubble():
        return find_window("Moonkeep Recall", app.pid)

    app = start_desktop_app()
    anchor = wait_until(lambda: find_window("Moonkeep Anchor", app.pid))
    with open_editor(DROPPED) as editor:
        editor.drag_text_to(anchor)
        wait_until(
            lambda: [record["content"] for record in stopped_service.read_stored_memories()] == [DROPPED]
        )
        assert editor.get_text() == DROPPED

    with dsh.connect(stopped_service).start_sdk() as user:
        user.run_turn("a", "Write a haiku about autumn leaves")
        assert not find_recall_bubble()
        user.send_prompt("a", QUESTION)
        wait_until(find_recall_bubble)
        user.wait_until_idle("a")
        user.run_turn("a", QUESTION)
        assert [count_occurrences(request, DROPPED) for request in model.requests] == [0, 1, 1]
        recalled, prompt = extract_texts(model.requests[1], "user")[-2:]
        assert (DROPPED in recalled, prompt) == (True, QUESTION)

        model.queue_replies(ToolCall("memory_save", {"content": SAVED}))
        user.run_turn("a", "Remember how we sign")
        wait_until(lambda: not find_recall_bubble())
        assert stopped_service.run_cli("quit").returncode == 0
        assert app.wait(30) == 0
        model.queue_replies(ToolCall("memory_search", {"query": "signed"}))
        user.run_turn("b", "Look it up")
        assert "Moonkeep is not running" in model.get_last_text()

        start_desktop_app()
        model.queue_replies(ToolCall("memory_search", {"query": "heron"}))
        user.run_turn("c", "How are releases signed?")
    assert count_occurrences(model.requests[-1], SAVED) == 1
    assert DROPPED in model.get_last_text()
