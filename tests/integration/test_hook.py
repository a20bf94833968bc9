"""`moonkeep-hook`, run as Claude Code and Codex run it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from moonkeep.api.address import get_adapter_file_path
from moonkeep.api.status_lines import claim_notice
from tests.support.agent_clients import (
    HOOK_COMMAND,
    encode_hook_event,
    get_hook_context,
    get_hook_reply,
    run_hook,
)
from tests.support.faulty_service import FAILURE_MODES, run_faulty_service
from tests.support.waiting import wait_until

STAGING = "The staging database 中文 🎉 runs on port 6543"
QUESTION = "Which port does the staging database use?"
PROFILE = "The user prefers short answers"


def test_snapshot_and_memories_are_injected_once_until_compaction(running_service, tmp_path):
    running_service.add_memory(STAGING)
    running_service.add_memory(PROFILE, layer="user")

    def get_injected_memories(name, **fields):
        context = get_hook_context(running_service, name, tmp_path, **fields)
        return [text for text in (PROFILE, STAGING) if text in context]

    assert get_injected_memories("SessionStart", source="startup") == [PROFILE]
    assert (
        get_hook_context(running_service, "UserPromptSubmit", tmp_path, prompt="Write a haiku about autumn")
        == ""
    )
    assert get_injected_memories("UserPromptSubmit", prompt=QUESTION + " \ud83d") == [STAGING]
    assert get_injected_memories("SessionStart", source="resume") == []
    assert get_injected_memories("UserPromptSubmit", prompt=QUESTION) == []
    assert get_injected_memories("SessionStart", source="compact") == [PROFILE]
    assert get_injected_memories("UserPromptSubmit", prompt=QUESTION) == [STAGING]
    assert get_injected_memories("UserPromptSubmit", prompt=QUESTION, session_id="two") == [PROFILE, STAGING]


def test_tool_events_recall_and_guard_denies_once(running_service, tmp_path):
    running_service.add_memory("Use pnpm, never npm", guards=["npm install"])
    running_service.add_memory(STAGING, triggers={"errors": ["ECONNREFUSED 127.0.0.1:5432"]})
    running_service.add_memory("The otter generator overwrites this", triggers={"paths": ["api/*.graphql"]})
    call = {"tool_name": "Bash", "tool_input": {"command": "npm install"}}
    denial = get_hook_reply(running_service, "PreToolUse", tmp_path, **call)
    assert denial["permissionDecision"] == "deny"
    assert "Use pnpm" in denial["permissionDecisionReason"]
    assert get_hook_reply(running_service, "PreToolUse", tmp_path, **call) == {}
    error = "Exit code 1\nconnect ECONNREFUSED 127.0.0.1:5432"
    assert STAGING in get_hook_context(running_service, "PostToolUseFailure", tmp_path, error=error, **call)
    read = {"tool_name": "Read", "tool_input": {"file_path": str(tmp_path / "api/shop.graphql")}}
    assert "otter" in get_hook_context(running_service, "PostToolUse", tmp_path, **read)


def test_stop_event_records_activity_of_sending_agent(running_service, tmp_path):
    running_service.set_adapter_timeout()
    assert run_hook(running_service, encode_hook_event("Stop", tmp_path, session_id="a", turn_id="1")) == b""
    assert (
        run_hook(running_service, encode_hook_event("Stop", tmp_path, session_id="b", prompt_id="1")) == b""
    )
    assert (
        run_hook(running_service, encode_hook_event("Stop", tmp_path, session_id="c"), "--agent", "other")
        == b""
    )

    def get_agents_by_session():
        return {row["id"]: row["agent"] for row in running_service.call("conversation.list")["items"]}

    wait_until(lambda: len(get_agents_by_session()) == 3)
    assert get_agents_by_session() == {"a": "codex", "b": "claude-code", "c": "other"}


@pytest.mark.parametrize("failure_mode", FAILURE_MODES)
def test_hook_prints_nothing_when_service_is_faulty(stopped_service, tmp_path, failure_mode):
    with run_faulty_service(stopped_service.address, failure_mode):
        prompt = encode_hook_event("UserPromptSubmit", tmp_path, prompt=QUESTION)
        assert run_hook(stopped_service, prompt) == b""


def test_tool_call_waits_only_once_for_hung_service(stopped_service, tmp_path):
    call = {"tool_name": "run_shell_command", "tool_input": {"command": "make"}, "tool_response": {}}
    with run_faulty_service(stopped_service.address, "no response") as received:
        Path(get_adapter_file_path(stopped_service.address, "timeout")).write_text("1000")
        for name in ("BeforeTool", "AfterTool", "AfterTool"):
            assert run_hook(stopped_service, encode_hook_event(name, tmp_path, **call)) == b""
        assert [frame["params"].get("guards_only") for frame in received] == [True, None]


def get_status_line(service, name, cwd, **fields):
    return json.loads(run_hook(service, encode_hook_event(name, cwd, **fields)) or "{}").get("systemMessage")


def test_status_line_counts_injected_memories_in_configured_language(running_service, tmp_path):
    service = running_service.set_adapter_timeout()
    service.add_memory(STAGING)
    service.add_memory(PROFILE, layer="user")
    assert get_status_line(service, "SessionStart", tmp_path) == "Moonkeep: 1 memory"
    assert get_status_line(service, "UserPromptSubmit", tmp_path, prompt="Write a haiku") is None
    prompt = {"name": "UserPromptSubmit", "cwd": tmp_path, "prompt": QUESTION}
    assert get_status_line(service, **prompt, session_id="two") == "Moonkeep: 2 memories"
    service.call("settings.set", key="general.language", value="zh")
    assert get_status_line(service, **prompt, session_id="three") == "Moonkeep：2 条记忆"
    service.stop()
    assert get_status_line(service, **prompt).startswith("Moonkeep 未运行")


def test_stopped_service_is_reported_once_per_conversation_and_not_started(stopped_service, tmp_path):
    service = stopped_service.set_adapter_timeout()
    call = {"tool_name": "Bash", "tool_input": {"command": "make"}}
    assert get_status_line(service, "PreToolUse", tmp_path, **call) is None
    assert get_status_line(service, "UserPromptSubmit", tmp_path, prompt=QUESTION, agent_id="sub") is None
    assert get_status_line(service, "SessionStart", tmp_path).startswith("Moonkeep is not running")
    lines = [
        get_status_line(service, "UserPromptSubmit", tmp_path, prompt=QUESTION, session_id=session_id)
        for session_id in ("one", "two", "one", "two")
    ]
    assert list(map(bool, lines)) == [False, True, False, False]
    assert not Path(service.address).exists()


def test_record_of_notified_conversations_is_bounded(tmp_path):
    address = str(tmp_path / "missing" / "moonkeep.sock")
    assert all(claim_notice(address, f"session {number}", "stopped") for number in range(1200))
    assert not claim_notice(address, "session 1000", "stopped")
    assert Path(get_adapter_file_path(address, "notified")).stat().st_size < 5000


@pytest.mark.parametrize("payload", [b"", b"\xff\xfe", b"[]", b"{}", b'{"hook_event_name": 3'])
def test_hook_prints_nothing_for_invalid_input(stopped_service, payload):
    assert run_hook(stopped_service, payload, "--unknown") == b""


def test_hook_exits_when_stdin_stays_open(stopped_service):
    with subprocess.Popen(HOOK_COMMAND, stdin=subprocess.PIPE, env=stopped_service.env) as hook:
        assert hook.wait(30) == 0


def test_hook_imports_only_fast_standard_library_modules():
    script = "import sys; old = set(sys.modules); import moonkeep.agents.hook; print(*set(sys.modules) - old)"
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {name.split(".")[0] for name in imported} - sys.stdlib_module_names == {"moonkeep"}
    assert {"dataclasses", "logging", "pathlib", "typing"}.isdisjoint(imported)
