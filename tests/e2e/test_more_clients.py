"""Gemini CLI, OpenCode, Qwen Code and Copilot CLI. They take seconds to start, so a turn checks much."""

import json

import pytest

from tests.e2e.test_actions import GUARD_RULE, PINNED_RULE, RULES, add_rules
from tests.e2e.test_clients import QUESTION, RELEASES, STAGING, get_doctor_findings
from tests.support.real_clients import Copilot, Gemini, OpenCode, QwenCode
from tests.support.scripted_model import count_occurrences


@pytest.fixture(params=[Gemini, OpenCode, QwenCode, Copilot])
def client(request, create_client):
    return create_client(request.param)


def test_conversation_gets_recall_guard_and_tools(client, running_service, model):
    add_rules(running_service)
    running_service.add_memory(STAGING)
    running_service.add_memory(PINNED_RULE, pinned=True)
    directory, stamp_states = client.working_directory, []
    (directory / "api").mkdir()
    (directory / "api/shop.graphql").write_text("type Query\n")
    (directory / "output").write_text("E4711 advisory lease unavailable\n")

    def observe_and_touch(request):
        stamp_states.append(((directory / "stamp").exists(), count_occurrences(request, GUARD_RULE)))
        return client.build_shell_call("touch stamp")

    model.queue_replies(
        client.build_shell_call("cat output"),  # succeeds, so its output is not an error
        client.build_shell_call("tar --version"),
        client.build_read_call(directory / "api/shop.graphql"),
        client.build_write_call(directory / "db/0002.sql", "SELECT 1;"),
        client.build_shell_call("cat output; exit 3"),
        observe_and_touch,
        observe_and_touch,
        client.build_tool_call("memory_save", content=RELEASES),
    )
    assert client.connect(running_service).run_turn(QUESTION) == "ok"
    guide_line = running_service.call("tool.list")["guide"].splitlines()[0]
    first_texts = (STAGING, PINNED_RULE, guide_line)
    assert [count_occurrences(model.requests[0], text) for text in first_texts] == [1, 1, 1]
    assert [[count_occurrences(request, rule) for rule in RULES] for request in model.requests[1:6]] == [
        [0, 0, 0, 0],
        [1, 0, 0, 0],
        [1, 1, 0, 0],
        [1, 1, 1, 0],
        [1, 1, 1, 1],
    ]
    assert stamp_states == [(False, 0), (False, 1)]
    assert (directory / "stamp").exists()
    [saved] = [item for item in running_service.call("memory.list")["items"] if item["content"] == RELEASES]
    assert saved["workspace"] != "*"

    assert client.run_turn(QUESTION, resume=True) == "ok"
    assert [count_occurrences(model.requests[-1], text) for text in first_texts] == [1, 1, 1]
    # The hooks and the MCP server share one conversation.
    assert [row["agent"] for row in running_service.call("conversation.list")["items"]] == [client.name]
    [finding] = get_doctor_findings(client, running_service)
    assert "Last call" in finding["text"]


def test_stopped_or_uninstalled_moonkeep_blocks_nothing(client, stopped_service, model):
    def assert_commands_run(*first_calls):
        stamp = client.working_directory / "stamp"
        model.queue_replies(*first_calls, *map(client.build_shell_call, ("exit 3", "touch stamp")))
        assert client.run_turn(QUESTION).endswith("ok")
        assert stamp.exists()
        stamp.unlink()

    client.connect(stopped_service)
    assert_commands_run(client.build_tool_call("memory_save", content=RELEASES))
    assert "Moonkeep is not running, so nothing was saved" in json.dumps(model.requests[-1])
    client.simulate_uninstall()
    assert_commands_run()
