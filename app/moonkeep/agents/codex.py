"""The Codex adapter: hooks inject memories, and the MCP server provides the tools."""

import re
import shlex
import subprocess
import sys
import tomllib
from collections.abc import Mapping
from typing import Any, override

import msgspec
import tomlkit
from tomlkit.items import InlineTable

from moonkeep.agents.adapter import AgentAdapter, McpSessionInfo, Problem
from moonkeep.agents.config_file import ConfigFile
from moonkeep.agents.hook_adapters import get_hook_adapter
from moonkeep.agents.hook_config import (
    COMMAND_EVENT_NAMES,
    HooksFile,
    McpHook,
    build_hook_arguments,
    describe_disabled_hooks,
    find_hook_indexes,
)
from moonkeep.agents.mcp_config import SERVER_NAME, ServerEntry, update_server_entry
from moonkeep.common.i18n import tr
from moonkeep.core.capabilities import CODEX

# Matches one of Moonkeep's tables, from the blank line before it to its last value. tomlkit would also remove
# the comments above the user's next table.
_SERVER_TABLE_PATTERN = re.compile(
    rf"^\n?\[mcp_servers\.{SERVER_NAME}[.\]].*\n?(?:(?:[ \t]*(?:#.*)?\n)*[ \t]*[^\s#\[].*\n?)*", re.MULTILINE
)
# The events on which recall depends, and their names in the keys of `hooks.state`.
_TRUST_KEYS = {
    "SessionStart": "session_start",
    "UserPromptSubmit": "user_prompt_submit",
    "PreToolUse": "pre_tool_use",
    "PostToolUse": "post_tool_use",
}


class CodexAdapter(AgentAdapter):
    capabilities = CODEX
    mcp_client_name = "codex-mcp-client"

    @override
    def get_config_files(self) -> list[ConfigFile]:
        arguments = build_hook_arguments(self.name)
        if sys.platform == "win32":
            # Codex runs this in PowerShell, or in cmd if that is missing. After `--%`, which cmd ignores,
            # PowerShell neither expands $ nor drops the quotes. `@` keeps cmd from stripping them.
            command = f'cmd --% /d /c @"{arguments[0]}" {subprocess.list2cmdline(arguments[1:])}'
        else:
            command = shlex.join(arguments)
        # Codex fails a hook whose input names a missing field, such as `agent_id` outside a subagent.
        mcp_hooks = [
            McpHook("PreToolUse", get_hook_adapter(self.name).tool_actions, []),
            McpHook("PostToolUse", ["Bash"], ["tool_use_id", "tool_response"]),
        ]
        home = self.home_directory
        return [
            HooksFile(
                home / "hooks.json",
                self.backup_directory,
                COMMAND_EVENT_NAMES,
                {"command": command},
                mcp_hooks=mcp_hooks,
            ),
            CodexConfigFile(home / "config.toml", self.backup_directory),
        ]

    @override
    def describe_next_step(self) -> str:
        return tr("Start Codex, type /hooks and trust Moonkeep's hooks: it skips them until you do.")

    @override
    def find_problems(self) -> list[Problem]:
        hooks_file, config_file = self.get_config_files()
        key_suffixes = hooks_file.parse_file(_list_trust_key_suffixes)
        settings = config_file.parse_file(lambda text: msgspec.toml.decode(text, type=_HookSettings))
        if key_suffixes and settings.features.get("hooks") is False:
            return [describe_disabled_hooks("features.hooks", config_file.path)]
        trusted_keys = [
            key for key, hook in settings.hooks.state.items() if hook.trusted_hash and hook.enabled
        ]
        if all(any(key.endswith(suffix) for key in trusted_keys) for suffix in key_suffixes):
            return []
        description = tr("Some hooks are not trusted yet, so memories are not recalled.")
        return [Problem(description, self.describe_next_step())]

    @override
    def complete_hook_payload(
        self, payload: Mapping[str, Any], request_metadata: Mapping[str, Any]
    ) -> Mapping[str, Any]:
        thread_id = request_metadata.get("threadId")
        return payload if thread_id == payload.get("session_id") else {"agent_id": thread_id, **payload}

    @override
    def identify_mcp_session(
        self, request_metadata: Mapping[str, Any], hook_session_id: str | None
    ) -> McpSessionInfo:
        turn_metadata = request_metadata.get("x-codex-turn-metadata")
        return McpSessionInfo(turn_metadata.get("session_id") if isinstance(turn_metadata, dict) else None)


class CodexConfigFile(ConfigFile):
    """`config.toml`: the MCP server, with its tools approved."""

    format_name = "TOML"
    empty_text = ""

    @override
    def add_entries(self, text: str) -> str:
        current_entry = _parse_servers(text).get(SERVER_NAME, {})
        entry = {"default_tools_approval_mode": "approve"} | update_server_entry(current_entry)
        if entry == current_entry:
            return text
        document = tomlkit.parse(self.remove_entries(text))
        if isinstance(servers := document.get("mcp_servers"), InlineTable):
            servers[SERVER_NAME] = entry
            return document.as_string()
        # Append the table: anywhere else, the user's keys that follow it would become part of it.
        user_text = document.as_string()
        return user_text + ("\n" if user_text else "") + tomlkit.dumps({"mcp_servers": {SERVER_NAME: entry}})

    @override
    def remove_entries(self, text: str) -> str:
        if SERVER_NAME not in _parse_servers(text):
            return text
        document: Any = tomlkit.parse(_SERVER_TABLE_PATTERN.sub("", text))
        document.get("mcp_servers", {}).pop(SERVER_NAME, None)  # an inline table, or dotted keys
        return str(document.as_string())


class _HookState(msgspec.Struct):
    trusted_hash: str = ""
    enabled: bool = True


class _HooksTable(msgspec.Struct):
    state: dict[str, _HookState] = {}


class _HookSettings(msgspec.Struct):
    """The keys of `config.toml` that determine whether a hook runs."""

    features: dict[str, object] = {}
    hooks: _HooksTable = msgspec.field(default_factory=_HooksTable)


class _ServersDocument(msgspec.Struct):
    mcp_servers: dict[str, dict[str, Any]] = {}


def _list_trust_key_suffixes(hooks_text: str) -> list[str]:
    return [
        f"hooks.json:{key}:{index.group}:{index.handler}"
        for event_name, key in _TRUST_KEYS.items()
        for index in find_hook_indexes(hooks_text, event_name)
    ]


def _parse_servers(text: str) -> dict[str, ServerEntry]:
    return msgspec.convert(tomllib.loads(text), _ServersDocument).mcp_servers
