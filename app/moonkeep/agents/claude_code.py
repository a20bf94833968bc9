"""The Claude Code adapter: hooks inject memories, and the MCP server provides the tools."""

import json
import os
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, override

import msgspec

from moonkeep.agents import json_text
from moonkeep.agents.adapter import AgentAdapter, McpSessionInfo, Problem
from moonkeep.agents.config_file import ConfigFile
from moonkeep.agents.hook_adapters import get_hook_adapter
from moonkeep.agents.hook_config import (
    COMMAND_EVENT_NAMES,
    HooksFile,
    McpHook,
    build_hook_arguments,
    describe_disabled_hooks,
)
from moonkeep.agents.mcp_config import SERVER_NAME, McpServersFile
from moonkeep.core.capabilities import CLAUDE_CODE

_PERMISSION_RULE = f"mcp__{SERVER_NAME}"
# Without `alwaysLoad`, the model must search for the tools before it can save a memory.
_SERVER_FIELDS = {"type": "stdio", "alwaysLoad": True}


class ClaudeCodeAdapter(AgentAdapter):
    capabilities = CLAUDE_CODE
    mcp_client_name = "claude-code"

    @override
    def get_config_files(self) -> list[ConfigFile]:
        is_home_overridden = bool(os.environ.get(self.capabilities.home_variable))
        state_directory = self.home_directory if is_home_overridden else Path.home()
        servers_file = McpServersFile(state_directory / ".claude.json", self.backup_directory, _SERVER_FIELDS)
        return [self._get_settings_file(), servers_file]

    @override
    def find_problems(self) -> list[Problem]:
        settings_file = self._get_settings_file()
        if settings_file.has_entries() and settings_file.parse_file(json.loads).get("disableAllHooks"):
            return [describe_disabled_hooks("disableAllHooks", settings_file.path)]
        return []

    @override
    def identify_mcp_session(
        self, request_metadata: Mapping[str, Any], hook_session_id: str | None
    ) -> McpSessionInfo:
        # The server outlives /clear and /resume, so its variable names only the first session.
        return McpSessionInfo(
            hook_session_id or os.getenv("CLAUDE_CODE_SESSION_ID"), os.getenv("CLAUDE_PROJECT_DIR")
        )

    def _get_settings_file(self) -> ClaudeSettingsFile:
        program, *arguments = build_hook_arguments(self.name)
        command_fields: dict[str, object] = {"command": shlex.join([program, *arguments])}
        if sys.platform == "win32":
            # With `args`, no shell runs. Git Bash would halve the backslashes in the pipe name.
            command_fields = {"command": program, "args": arguments}
        hook_adapter = get_hook_adapter(self.name)
        tools, shell_tools = hook_adapter.tool_actions, hook_adapter.list_shell_tools()
        mcp_hooks = [
            # The hook before a memory tool gives the MCP server the current session id.
            McpHook("PreToolUse", [*tools, f"{_PERMISSION_RULE}__.*"], ["agent_id"]),
            McpHook("PostToolUseFailure", shell_tools, ["agent_id", "error", "is_interrupt"]),
        ]
        path = self.home_directory / "settings.json"
        return ClaudeSettingsFile(
            path, self.backup_directory, COMMAND_EVENT_NAMES, command_fields, mcp_hooks=mcp_hooks
        )


class ClaudeSettingsFile(HooksFile):
    """`settings.json`: the hooks, and the permission to call the memory tools without a prompt."""

    @override
    def add_entries(self, text: str) -> str:
        rules = _parse_allow_rules(text)
        if _PERMISSION_RULE not in rules:
            text = json_text.set_value(text, ("permissions", "allow", len(rules)), _PERMISSION_RULE)
        return super().add_entries(text)

    @override
    def remove_entries(self, text: str) -> str:
        while _PERMISSION_RULE in (rules := _parse_allow_rules(text)):
            text = json_text.remove_value(text, ("permissions", "allow", rules.index(_PERMISSION_RULE)))
        return super().remove_entries(text)


class _Permissions(msgspec.Struct):
    allow: list[Any] = []


class _Settings(msgspec.Struct):
    permissions: _Permissions = msgspec.field(default_factory=_Permissions)


def _parse_allow_rules(text: str) -> list[Any]:
    return msgspec.convert(json.loads(text), _Settings).permissions.allow
