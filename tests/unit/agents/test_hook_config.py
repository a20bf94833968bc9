"""The hook and the MCP server in the files of Claude Code and Codex."""

import json
import shlex
import sys
import tomllib
from pathlib import Path

import pytest

from moonkeep.agents.claude_code import ClaudeSettingsFile
from moonkeep.agents.registry import ADAPTERS
from moonkeep.api.address import get_socket_address

claude, codex = ADAPTERS["claude-code"], ADAPTERS["codex"]
USER_HANDLER = {"type": "command", "command": "/bin/not-moonkeep-hook-of-mine"}


def write_hooks_file(home, *groups):
    file = home / ".codex/hooks.json"
    file.parent.mkdir()
    file.write_text(json.dumps({"hooks": {"UserPromptSubmit": [{"hooks": group} for group in groups]}}))
    return file


def read_prompt_hooks(file):
    return [group["hooks"] for group in json.loads(file.read_bytes())["hooks"]["UserPromptSubmit"]]


def test_commands_are_independent_of_agent_path_and_environment(home):
    claude.plan_connect().apply()
    [[hook]] = read_prompt_hooks(home / ".claude/settings.json")
    has_args = sys.platform == "win32"
    program, *arguments = [hook["command"], *hook["args"]] if has_args else shlex.split(hook["command"])
    server = json.loads((home / ".claude.json").read_bytes())["mcpServers"]["moonkeep"]
    assert Path(program).is_absolute()
    assert Path(program).is_file()
    assert Path(server["command"]).parent == Path(program).parent
    assert arguments == ["--agent", "claude-code", "--socket", get_socket_address()]
    assert server["args"] == ["mcp", "--socket", get_socket_address()]


def test_handler_with_args_is_updated_and_removed(tmp_path):
    def create_settings_file(pipe):
        command_fields = {
            "command": r"C:\My Tools\moonkeep-hook.exe",
            "args": ["--socket", rf"\\.\pipe\{pipe}"],
        }
        return ClaudeSettingsFile(tmp_path / "settings.json", tmp_path, ["UserPromptSubmit"], command_fields)

    text = create_settings_file("new").add_entries(create_settings_file("old").add_entries("{}"))
    [group] = json.loads(text)["hooks"]["UserPromptSubmit"]
    assert [hook["args"] for hook in group["hooks"]] == [["--socket", r"\\.\pipe\new"]]
    assert json.loads(create_settings_file("new").remove_entries(text)) == {}


@pytest.mark.parametrize(("agent", "name"), [(claude, ".claude/settings.json"), (codex, ".codex/hooks.json")])
def test_connection_without_tool_hooks_is_outdated_until_reconnected(home, agent, name):
    agent.plan_connect().apply()
    current = json.loads((home / name).read_bytes())
    prompt_hooks = {event: groups for event, groups in current["hooks"].items() if "Tool" not in event}
    (home / name).write_text(json.dumps(current | {"hooks": prompt_hooks}))
    assert agent.is_outdated()
    assert "mcp_tool" in agent.plan_connect().preview
    agent.plan_connect().apply()
    assert json.loads((home / name).read_bytes()) == current
    assert not agent.is_outdated()


def test_handler_of_previous_installation_is_updated_in_place(home):
    file = write_hooks_file(
        home,
        [{"type": "command", "command": "/old/moonkeep-hook", "timeout": 9}, USER_HANDLER],
        [USER_HANDLER],
    )
    codex.plan_connect().apply()
    [[moonkeep_handler, adjacent_handler], next_group] = read_prompt_hooks(file)
    assert sys.prefix in moonkeep_handler["command"]
    assert (moonkeep_handler["timeout"], adjacent_handler, next_group) == (9, USER_HANDLER, [USER_HANDLER])
    codex.plan_disconnect().apply()
    assert read_prompt_hooks(file) == [[USER_HANDLER], [USER_HANDLER]]


@pytest.mark.parametrize(
    "entry",
    [
        '[mcp_servers.moonkeep]\ncommand = "/old"\nargs = [\n  "mcp", # why\n]\n\n'
        'default_tools_approval_mode = "prompt"\n[mcp_servers.moonkeep.env]\nMINE = "1"\n',
        '[mcp_servers."moonkeep"]\ndefault_tools_approval_mode = "prompt"\nenv.MINE = "1"\n',
        'mcp_servers.moonkeep = { default_tools_approval_mode = "prompt", env = { MINE = "1" } }\n',
        'mcp_servers = { moonkeep = { default_tools_approval_mode = "prompt", env = { MINE = "1" } } }\n',
    ],
)
def test_reconnect_keeps_user_keys_in_server_entry(home, entry):
    file = home / ".codex/config.toml"
    file.parent.mkdir()
    file.write_text(f"{entry}[tui]\nx = 1\n")
    codex.plan_connect().apply()
    server = tomllib.loads(file.read_text("utf-8"))["mcp_servers"]["moonkeep"]
    assert Path(server["command"]).is_file()
    assert (server["default_tools_approval_mode"], server["env"]["MINE"]) == ("prompt", "1")
    codex.plan_disconnect().apply()
    assert {"mcp_servers": {}} | tomllib.loads(file.read_text()) == {"mcp_servers": {}, "tui": {"x": 1}}


@pytest.mark.parametrize(
    ("agent", "variable", "names"),
    [
        (claude, "CLAUDE_CONFIG_DIR", {"settings.json", ".claude.json"}),
        (codex, "CODEX_HOME", {"hooks.json", "config.toml"}),
    ],
)
def test_connect_uses_directory_in_home_variable(home, monkeypatch, agent, variable, names):
    monkeypatch.setenv(variable, "~/elsewhere")
    agent.plan_connect().apply()
    assert {file.name for file in (home / "elsewhere").iterdir()} == names
    assert list(home.glob(".*")) == []


def test_codex_reports_problem_until_each_moonkeep_hook_is_trusted(home):
    hooks = write_hooks_file(home, [USER_HANDLER])
    codex.plan_connect().apply()
    # The first key is that of the user's handler.
    suffixes = ["user_prompt_submit:0", "session_start:0", "pre_tool_use:0", "post_tool_use:0"]
    for suffix, problem_count in (*((suffix, 1) for suffix in suffixes), ("user_prompt_submit:1", 0)):
        key = json.dumps(f"{hooks}:{suffix}:0")
        with (home / ".codex/config.toml").open("a") as config:
            config.write(f'[hooks.state.{key}]\ntrusted_hash = "sha256:0"\n')
        assert len(codex.find_problems()) == problem_count


@pytest.mark.parametrize(
    ("agent", "name", "text"),
    [
        (claude, ".claude/settings.json", '{"disableAllHooks": true}'),
        (codex, ".codex/config.toml", "features.hooks = false\n"),
    ],
)
def test_disabled_hooks_are_reported_only_when_connected(home, agent, name, text):
    (home / name).parent.mkdir()
    (home / name).write_text(text)
    assert agent.find_problems() == []
    agent.plan_connect().apply()
    [(description, remedy)] = agent.find_problems()
    assert "disabled" in description
    assert str(home / name) in remedy


def test_entries_do_not_depend_on_xdg_variables(home, monkeypatch):
    claude.plan_connect().apply()
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / ".config"))
    assert claude.plan_connect().preview == ""
