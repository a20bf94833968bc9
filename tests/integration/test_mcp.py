"""`moonkeep mcp`, with the official client."""

import json
import subprocess

import psutil
import pytest
from mcp import MCPError, types

from tests.support.agent_clients import get_hook_context, run_mcp_session
from tests.support.faulty_service import run_faulty_service
from tests.support.running_service import MOONKEEP_COMMAND

STAGING = "The staging database 中文 🎉 runs on port 6543"


async def save_memory(client, **options):
    return await client.call_tool("memory_save", {"content": STAGING}, **options)


def get_save_origin(service):
    """Return the only conversation's id and agent, and the workspace directory of the only memory."""
    [conversation] = service.call("conversation.list")["items"]
    [memory] = service.call("memory.list")["items"]
    paths = {row["id"]: row["paths"] for row in service.call("workspace.list")["items"]}
    return conversation["id"], conversation["agent"], *paths[memory["workspace"]]


def build_client_info(name):
    return types.Implementation(name=name, version="1")


def test_server_lists_service_tools_and_saves_in_working_directory(running_service, tmp_path):
    manifest = running_service.call("tool.list")

    async def use_client(client):
        assert client.instructions == manifest["guide"]
        assert [
            {"name": tool.name, "description": tool.description, "parameters": tool.input_schema}
            for tool in (await client.list_tools()).tools
        ] == manifest["tools"]
        assert not (await save_memory(client)).is_error
        assert STAGING in (await client.call_tool("memory_search", {"query": "staging"})).content[0].text
        invalid_result = await client.call_tool("memory_save", {})
        assert invalid_result.is_error
        assert "content" in invalid_result.content[0].text

    run_mcp_session(running_service, tmp_path, use_client, client_info=build_client_info("editor"))
    assert get_save_origin(running_service)[1:] == ("editor", str(tmp_path))
    assert STAGING in get_hook_context(
        running_service, "UserPromptSubmit", tmp_path, prompt="staging database port?"
    )


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_workspace_is_first_root_of_client(running_service, tmp_path, mode):
    project = tmp_path / "项目 100%"
    project.mkdir()

    async def list_roots(_context):
        return types.ListRootsResult(roots=[types.Root(uri=project.as_uri())])

    run_mcp_session(running_service, tmp_path, save_memory, list_roots_callback=list_roots, mode=mode)
    assert get_save_origin(running_service)[2] == str(project)


def test_claude_code_session_is_read_from_environment(running_service, tmp_path):
    env = {"CLAUDE_CODE_SESSION_ID": "abc", "CLAUDE_PROJECT_DIR": str(tmp_path)}
    run_mcp_session(
        running_service, tmp_path.parent, save_memory, env, client_info=build_client_info("claude-code")
    )
    assert get_save_origin(running_service) == ("abc", "claude-code", str(tmp_path))


def test_codex_session_is_read_from_call_metadata(running_service, tmp_path):
    meta = {"x-codex-turn-metadata": {"session_id": "abc"}}
    inherited = {"CLAUDE_CODE_SESSION_ID": "not-this", "CLAUDE_PROJECT_DIR": str(tmp_path.parent)}
    codex = build_client_info("codex-mcp-client")
    run_mcp_session(
        running_service, tmp_path, lambda client: save_memory(client, meta=meta), inherited, client_info=codex
    )
    assert get_save_origin(running_service) == ("abc", "codex", str(tmp_path))


def test_annotations_mark_reading_and_destructive_tools(stopped_service, tmp_path):
    tools = run_mcp_session(stopped_service, tmp_path, lambda client: client.list_tools()).tools
    hints = {
        tool.name: (tool.annotations.read_only_hint, tool.annotations.destructive_hint) for tool in tools
    }
    assert [hints[f"memory_{name}"] for name in ("search", "save", "forget")] == [
        (True, False),
        (False, False),
        (False, True),
    ]
    assert not any(tool.annotations.open_world_hint for tool in tools)


def test_hung_service_fails_open_and_its_late_hold_is_released(running_service, tmp_path):
    running_service.add_memory("Use pnpm, never npm", guards=["npm install"])
    running_service.set_adapter_timeout(300)
    event = {"hook_event_name": "PreToolUse", "session_id": "one", "cwd": str(tmp_path), "tool_name": "Bash"}
    event["tool_input"] = json.dumps({"command": "npm install"})

    async def use_client(client):
        async def call_hook():
            return (await client.call_tool("hook", event)).content[0].text

        psutil.Process(running_service.process.pid).suspend()
        try:
            assert await call_hook() == "{}"
            assert "nothing was saved" in (await save_memory(client)).content[0].text
        finally:
            psutil.Process(running_service.process.pid).resume()
        running_service.set_adapter_timeout()
        return await call_hook(), await call_hook()

    claude = build_client_info("claude-code")
    denial, retry = run_mcp_session(running_service, tmp_path, use_client, client_info=claude)
    assert ("Use pnpm" in denial, retry) == (True, "{}")
    assert len(running_service.call("memory.list")["items"]) == 1


def test_server_survives_stopped_or_faulty_service_and_reports_call_outcome(stopped_service, tmp_path):
    async def use_client(client):
        tools = [tool.name for tool in (await client.list_tools()).tools]
        failures = {"not running": await save_memory(client)}
        for failure_mode in ("truncated response", "wrong types"):
            with run_faulty_service(stopped_service.address, failure_mode):
                failures[failure_mode] = await save_memory(client)
        stopped_service.start()
        assert not (await save_memory(client)).is_error
        return tools, {
            failure_mode: result.content[0].text
            for failure_mode, result in failures.items()
            if result.is_error
        }

    tools, errors = run_mcp_session(stopped_service, tmp_path, use_client)
    assert tools == [tool["name"] for tool in stopped_service.call("tool.list")["tools"]]
    assert "not running" in errors["not running"]
    assert "may not have taken effect" in errors["truncated response"]
    assert errors["wrong types"] == errors["truncated response"]


def test_server_starts_with_faulty_service_and_exits_when_stdin_closes(stopped_service):
    with run_faulty_service(stopped_service.address, "wrong types"):
        result = subprocess.run(
            [*MOONKEEP_COMMAND, "mcp"],
            input=b"",
            env=stopped_service.env,
            capture_output=True,
            timeout=60,
            check=False,
        )
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")


@pytest.mark.parametrize(("language", "expected_word"), [("en", "Save"), ("zh", "保存")])
def test_prompts_name_their_tools_and_quote_argument(stopped_service, tmp_path, language, expected_word):
    assert stopped_service.run_cli("config", "set", "general.language", language).returncode == 0
    tools_by_prompt = {"remember": "memory_save", "recall": "memory_search", "dream": "memory_dream"}

    async def use_client(client):
        assert [prompt.name for prompt in (await client.list_prompts()).prompts] == list(tools_by_prompt)
        for name, tool in tools_by_prompt.items():
            assert tool in (await client.get_prompt(name)).messages[0].content.text
        [message] = (await client.get_prompt("remember", {"text": f"{{name}} {STAGING}"})).messages
        assert expected_word in message.content.text
        assert message.content.text.endswith(f"\n{{name}} {STAGING}")
        with pytest.raises(MCPError, match="remember, recall, dream"):
            await client.get_prompt("forget")

    run_mcp_session(stopped_service, tmp_path, use_client)
