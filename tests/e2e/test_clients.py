"""Prompts and memory tools in the real command-line agents."""

import json

import pytest

from tests.support.real_clients import ClaudeCode, Codex
from tests.support.scripted_model import ToolCall, extract_texts

STAGING = "The staging database 中文 🎉 runs on port 6543"
QUESTION = "Which port does the staging database use?"
RELEASES = "Releases are signed with the heron hardware token"
PROFILE = "The user prefers short answers"


@pytest.fixture(params=[ClaudeCode, Codex])
def client(request, create_client):
    return create_client(request.param)


def count_in_last_request(model, text):
    return sum(text in message for message in extract_texts(model.requests[-1]))


def get_doctor_findings(client, service):
    checks = json.loads(client.run_moonkeep(service, "doctor", "--json").stdout)["checks"]
    return [check for check in checks if check["part"] == client.name]


def test_memories_are_shared_between_dsh_and_client(client, dsh, running_service, model):
    client.connect(running_service).trust_hooks()
    with dsh.connect(running_service).start_sdk() as user:
        model.queue_replies(ToolCall("memory_save", {"content": STAGING}))
        user.run_turn("a", "Remember that")
        model.queue_replies(client.build_tool_call("memory_save", content=RELEASES))
        assert client.run_turn(QUESTION) == "ok"
        assert count_in_last_request(model, STAGING) == 1
        # Codex defers the tools, and shows only this line until the model looks them up.
        assert count_in_last_request(model, running_service.call("tool.list")["guide"].splitlines()[0]) == 1
        user.run_turn("b", "How are releases signed?")
        assert count_in_last_request(model, RELEASES) == 1
    conversations = running_service.call("conversation.list")["items"]
    assert [row["agent"] for row in conversations].count(client.name) == 1  # hook and MCP share it
    assert len({memory["workspace"] for memory in running_service.call("memory.list")["items"]} - {"*"}) == 1
    [finding] = get_doctor_findings(client, running_service)
    assert "Last call" in finding["text"]


def test_resume_repeats_nothing_and_compaction_restores_snapshot(client, running_service, model):
    running_service.add_memory(STAGING)
    running_service.add_memory(PROFILE, layer="user")
    client.connect(running_service).trust_hooks()
    client.run_turn(QUESTION)
    client.run_turn(QUESTION, resume=True)
    assert (count_in_last_request(model, PROFILE), count_in_last_request(model, STAGING)) == (1, 1)
    client.compact_context()
    client.run_turn("Write a haiku about autumn", resume=True)
    assert (count_in_last_request(model, PROFILE), count_in_last_request(model, STAGING)) == (1, 0)


def test_turns_complete_with_stopped_service_and_after_disconnect(client, stopped_service, model):
    client.connect(stopped_service).trust_hooks()
    model.queue_replies(client.build_tool_call("memory_save", content=RELEASES))
    assert client.run_turn(QUESTION) == "ok"
    assert count_in_last_request(model, "Moonkeep is not running") == 1
    assert client.run_moonkeep(stopped_service, "disconnect", client.name, "--yes").returncode == 0
    assert client.run_turn(QUESTION) == "ok"
    assert "memory_save" not in json.dumps(model.requests[-1])


@pytest.mark.parametrize("client", [Codex], indirect=True)
def test_doctor_reports_whether_codex_hooks_are_trusted(client, running_service, model):
    running_service.add_memory(STAGING)
    client.connect(running_service).run_turn(QUESTION)
    assert count_in_last_request(model, STAGING) == 0
    assert "/hooks" in get_doctor_findings(client, running_service)[-1]["remedy"]
    client.trust_hooks()
    assert [finding["state"] for finding in get_doctor_findings(client, running_service)] == ["ok"]


@pytest.mark.parametrize("client", [ClaudeCode], indirect=True)
def test_rewind_in_claude_code_offers_memories_again(client, running_service, model):
    running_service.add_memory(STAGING)
    running_service.add_memory(RELEASES)
    client.connect(running_service).run_turn("Write a haiku about autumn")
    client.run_turn(QUESTION, resume=True)
    client.rewind_to_first_turn(f"{QUESTION} I mean on the build server.")
    assert count_in_last_request(model, STAGING) == 1
    client.rewind_to_first_turn("How are releases signed?")
    assert (count_in_last_request(model, STAGING), count_in_last_request(model, RELEASES)) == (0, 1)
    client.run_turn(f"{QUESTION} And how are releases signed again, with what token?", resume=True)
    assert count_in_last_request(model, STAGING) == 1


@pytest.mark.parametrize("client", [ClaudeCode], indirect=True)
def test_memory_tool_after_clear_belongs_to_new_conversation(client, running_service, model):
    def disable_writing_and_save(_request):
        newest = running_service.call("conversation.list")["items"][0]
        running_service.call("conversation.set", id=newest["id"], writing=False)
        return client.build_tool_call("memory_save", content=RELEASES)

    model.queue_replies("ok", disable_writing_and_save)
    client.connect(running_service).run_turns_in_one_process("Hello", "/clear", "Remember the token")
    assert len(running_service.call("conversation.list")["items"]) == 2
    assert running_service.call("memory.list")["items"] == []


@pytest.mark.parametrize("client", [Codex], indirect=True)
def test_codex_fork_repeats_nothing_that_it_inherits(client, running_service, model):
    running_service.add_memory(STAGING)
    running_service.add_memory(PROFILE, layer="user")
    client.connect(running_service).trust_hooks().run_turn(QUESTION)
    for _ in ("fork", "fork of the fork"):
        client.fork_conversation(running_service.call("conversation.list")["items"][0]["id"], QUESTION)
        assert (count_in_last_request(model, PROFILE), count_in_last_request(model, STAGING)) == (1, 1)


def test_snapshot_above_agent_size_limit_arrives_whole(client, running_service, model):
    rules = [f"第{number}条：{chr(0x4E00 + number) * 200}" for number in range(40)]
    snapshot_chars, rule_count = (12_000, 40) if client.name == "claude-code" else (5000, 18)
    running_service.call("settings.set", key="recall.snapshot_chars", value=snapshot_chars)
    running_service.call(
        "memory.add", memories=[{"content": rule, "pinned": True} for rule in rules[:rule_count]]
    )
    client.connect(running_service).trust_hooks().run_turn("Hello")
    assert [count_in_last_request(model, rule) for rule in rules[:rule_count]] == [1] * rule_count
    assert json.dumps(model.requests[-1]).count("</moonkeep-memory>") >= 2
