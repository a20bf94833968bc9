"""Recall on tool calls, judged by what the scripted model receives from each real agent."""

import json
import signal

import pytest

from tests.support.real_clients import (
    ClaudeCode,
    Codex,
    CodexCodeMode,
    Copilot,
    HeadlessDsh,
    OpenCode,
    QwenCode,
)
from tests.support.scripted_model import count_occurrences

PROMPT = "Go ahead"
COMMAND_RULE = "Archives need the heron flag, or the mirror rejects them"
READ_RULE = "The otter generator overwrites this schema every night"
EDIT_RULE = "Each migration needs a matching rollback in the walrus directory"
ERROR_RULE = "Restart the puffin container to free the lock"
GUARD_RULE = "Ask the release manager before stamping anything"
PINNED_RULE = "The user prefers short answers"
RULES = (COMMAND_RULE, READ_RULE, EDIT_RULE, ERROR_RULE)


@pytest.fixture(params=[HeadlessDsh, ClaudeCode, Codex, CodexCodeMode])
def client(request, create_client):
    return create_client(request.param)


def add_rules(service):
    service.add_memory(COMMAND_RULE, triggers={"commands": ["tar --version"]})
    service.add_memory(READ_RULE, triggers={"paths": ["api/*.graphql"]})
    service.add_memory(EDIT_RULE, triggers={"paths": ["db/*.sql"]})
    service.add_memory(ERROR_RULE, triggers={"errors": ["E4711 advisory lease unavailable"]})
    service.add_memory(GUARD_RULE, guards=["touch stamp"])


def test_each_action_delivers_its_memory_once(client, running_service, model):
    add_rules(running_service)
    directory = client.working_directory
    (directory / "api").mkdir()
    (directory / "api/shop.graphql").write_text("type Query\n")
    (directory / "output").write_text("E4711 advisory lease unavailable\n")
    model.queue_replies(
        client.build_shell_call("cat output"),  # succeeds, so its output is not an error
        client.build_shell_call("tar --version"),
        client.build_read_call(directory / "api/shop.graphql"),
        client.build_write_call(directory / "db/0002.sql", "SELECT 1;"),
        client.build_shell_call("cat output; exit 3"),
        client.build_shell_call("tar --version; cat output; exit 3"),
    )
    assert client.connect(running_service).trust_hooks().run_turn(PROMPT) == "ok"
    assert [[count_occurrences(request, rule) for rule in RULES] for request in model.requests] == [
        [0, 0, 0, 0],
        [0, 0, 0, 0],
        [1, 0, 0, 0],
        [1, 1, 0, 0],
        [1, 1, 1, 0],
        [1, 1, 1, 1],
        [1, 1, 1, 1],
    ]


def test_guard_denies_command_once_with_its_reason(client, running_service, model):
    add_rules(running_service)
    stamp, observations = client.working_directory / "stamp", []

    def observe_and_retry(request):
        observations.append((stamp.exists(), count_occurrences(request, GUARD_RULE) > 0))
        return client.build_shell_call("true && TZ=UTC touch stamp")

    model.queue_replies(observe_and_retry, observe_and_retry)
    client.connect(running_service).trust_hooks().run_turn(PROMPT)
    assert observations == [(False, False), (False, True)]
    assert stamp.exists()


@pytest.mark.parametrize(
    "client", [HeadlessDsh, ClaudeCode, CodexCodeMode, OpenCode, QwenCode, Copilot], indirect=True
)
def test_subagent_gets_pinned_rules_and_what_its_parent_has_seen(client, running_service, model):
    add_rules(running_service)
    running_service.add_memory(PINNED_RULE, pinned=True)
    parent_calls = [client.build_shell_call("tar --version"), *client.build_subagent_calls("Check the tools")]
    subagent_calls, subagent_requests = [client.build_shell_call("tar --version")], []

    def generate_reply(request):
        is_parent = count_occurrences(request, PROMPT)
        if not is_parent:
            subagent_requests.append(request)
        calls = parent_calls if is_parent else subagent_calls
        return calls.pop(0) if calls else "ok"

    model.default_reply = generate_reply
    client.connect(running_service).trust_hooks().run_turn(PROMPT)
    counts = [count_occurrences(subagent_requests[-1], rule) for rule in (COMMAND_RULE, PINNED_RULE)]
    assert counts == [1, 1]
    assert len(running_service.call("conversation.list")["items"]) == 1


def test_hung_stopped_or_uninstalled_moonkeep_blocks_no_call(client, running_service, model):
    def assert_commands_run():
        stamp = client.working_directory / "stamp"
        model.queue_replies(client.build_shell_call("exit 3"), client.build_shell_call("touch stamp"))
        assert client.run_turn(PROMPT) == "ok"
        assert stamp.exists()
        stamp.unlink()

    add_rules(running_service)
    client.connect(running_service, timeout_ms=None).trust_hooks()
    running_service.process.send_signal(signal.SIGSTOP)
    try:
        assert_commands_run()
    finally:
        running_service.kill()
    assert_commands_run()
    client.simulate_uninstall()
    assert_commands_run()
    assert GUARD_RULE not in json.dumps(model.requests)
