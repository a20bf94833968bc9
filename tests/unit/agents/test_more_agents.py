"""What is particular to Gemini CLI, OpenCode, Qwen Code and Copilot CLI, without running them."""

import json
import os

import pytest

from moonkeep.agents.hook_adapters import get_hook_adapter
from moonkeep.agents.hook_config import build_fail_open_command
from moonkeep.agents.registry import ADAPTERS, refresh_installations


def parse_event(agent_name, name, **fields):
    payload = {"hook_event_name": name, "session_id": "one", "cwd": "/shop", **fields}
    return get_hook_adapter(agent_name).parse_event(payload)


@pytest.mark.parametrize(
    ("agent_name", "variable", "expected_file"),
    [
        ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json"),
        ("opencode", "XDG_CONFIG_HOME", "opencode/opencode.json"),
        ("opencode", "OPENCODE_CONFIG_DIR", "plugins/moonkeep.js"),
        ("qwen-code", "QWEN_HOME", "settings.json"),
        ("copilot", "COPILOT_HOME", "hooks/moonkeep.json"),
    ],
)
def test_variable_moves_config_files(home, monkeypatch, agent_name, variable, expected_file):
    monkeypatch.setenv(variable, str(home / "moved"))
    assert home / "moved" / expected_file in ADAPTERS[agent_name].plan_connect().paths


@pytest.mark.parametrize(
    ("agent_name", "settings", "expected_key"),
    [
        ("gemini", {"hooksConfig": {"enabled": False}}, "hooksConfig.enabled"),
        ("gemini", {"hooksConfig": {"disabled": ["moonkeep"]}}, "hooksConfig.disabled"),
        ("gemini", {"mcp": {"allowed": ["other"]}}, "mcp.allowed"),
        ("qwen-code", {"mcp": {"excluded": ["moonkeep"]}}, "mcp.excluded"),
        ("qwen-code", {"hooks": {"disabled": ["moonkeep"]}}, "hooks.disabled"),
        ("qwen-code", {"disableAllHooks": True}, "disableAllHooks"),
        ("copilot", {"disableAllHooks": True}, "disableAllHooks"),
    ],
)
def test_setting_that_disables_moonkeep_is_reported(agent_name, settings, expected_key):
    agent = ADAPTERS[agent_name]
    agent.home_directory.mkdir()
    (agent.home_directory / "settings.json").write_text(json.dumps(settings))
    assert agent.find_problems() == []
    agent.plan_connect().apply()
    [problem] = agent.find_problems()
    assert expected_key in " ".join(problem)


def test_opencode_entry_is_removed_after_second_config_file_appears():
    agent = ADAPTERS["opencode"]
    agent.home_directory.mkdir(parents=True)
    (agent.home_directory / "opencode.jsonc").write_text("{}")
    agent.plan_connect().apply()
    (agent.home_directory / "opencode.json").write_text("{}")
    assert not agent.is_outdated()
    agent.plan_disconnect().apply()
    assert [path.read_text() for path in agent.home_directory.glob("*.json*")] == ["{}", "{}"]


def test_refresh_updates_only_opencode_plugin_of_this_home(home, monkeypatch):
    agent = ADAPTERS["opencode"]
    agent.plan_connect().apply()
    plugin = agent.home_directory / "plugins/moonkeep.js"
    current, outdated = plugin.read_text(), plugin.read_text() + "// an earlier release\n"
    plugin.write_text(outdated)
    refresh_installations()
    assert plugin.read_text() == current
    plugin.write_text(outdated)
    monkeypatch.setenv("MOONKEEP_HOME", str(home / "other"))
    refresh_installations()
    assert plugin.read_text() == outdated


def test_powershell_command_escapes_quotes_and_always_succeeds():
    command = build_fail_open_command("it's’", "powershell")
    assert "'--agent' 'it''s’’' '--socket'" in command
    assert command.endswith("' } catch {}; exit 0")


def test_gemini_prompt_omits_context_of_other_hooks():
    event = parse_event("gemini", "BeforeAgent", prompt="<hook_context>a\nb</hook_context>\n\nDeploy")
    assert event.requests == [("session.prompt", {"text": "Deploy"})]


@pytest.mark.parametrize(
    ("response", "expected_kinds"),
    [
        ({"llmContent": "Output: 0 errors"}, ["command"]),
        ({"llmContent": "Output: no\nExit Code: 2\nProcess Group PGID: 7"}, ["command", "error"]),
        ({"llmContent": "", "error": {"message": "spawn failed"}}, []),
    ],
)
def test_gemini_reports_actions_only_when_context_is_delivered(response, expected_kinds):
    call = {"tool_name": "run_shell_command", "tool_input": {"command": "make"}, "tool_response": response}
    assert [
        params["kind"] for _, params in parse_event("gemini", "AfterTool", **call).requests
    ] == expected_kinds


@pytest.mark.parametrize(
    ("last_line", "expected_ids"),
    [
        ({"$rewindTo": "b"}, ["000000000002"]),
        ({"id": "c", "content": "<state_snapshot>"}, ["000000000001", "000000000002"]),
    ],
)
def test_gemini_rewind_or_compression_names_discarded_memories(tmp_path, last_line, expected_ids):
    lines = [
        {"id": "a", "content": "&lt;moonkeep-memory&gt; [000000000001]"},
        {"id": "b", "content": "&lt;moonkeep-memory&gt; [000000000002]"},
        last_line,
    ]
    transcript = tmp_path / "session.jsonl"
    transcript.write_text("".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines))
    [(method, params)] = parse_event("gemini", "BeforeAgent", transcript_path=str(transcript)).notifications
    assert (method, params["ids"]) == ("session.rewind", expected_ids)


@pytest.mark.parametrize("tool_input", ["*** Update File: a.py\n", {"input": "*** Update File: a.py\n"}])
def test_copilot_patch_reports_its_paths(tool_input):
    [(_, params)] = parse_event("copilot", "PreToolUse", tool_name="Edit", tool_input=tool_input).requests
    assert params == {"kind": "edit", "text": os.path.join("/shop", "a.py")}  # noqa: PTH118


@pytest.mark.parametrize("tool_name", ["Bash", "moonkeep-other-memory_save", "moonkeep-memory_x-delete"])
def test_copilot_hook_approves_no_other_tool(tool_name):
    payload = {"hook_event_name": "PreToolUse", "session_id": "one", "cwd": "/", "tool_input": {}}
    assert get_hook_adapter("copilot").format_session_reply(payload | {"tool_name": tool_name}) == ""
