"""The Copilot CLI adapter: a hooks file of Moonkeep's own, and the MCP server."""

import json
from typing import override

import msgspec

from moonkeep.agents import json_text
from moonkeep.agents.adapter import AgentAdapter, Problem
from moonkeep.agents.config_file import CommentedJsonFile, ConfigFile, GeneratedFile
from moonkeep.agents.hook_adapters import get_hook_adapter
from moonkeep.agents.hook_config import (
    HOOK_TIMEOUT_SECONDS,
    NATIVE_SHELL,
    build_fail_open_command,
    describe_disabled_hooks,
)
from moonkeep.agents.mcp_config import McpServersFile
from moonkeep.core.capabilities import COPILOT

_SERVER_FIELDS = {"type": "local", "tools": ["*"]}


class _Settings(msgspec.Struct, rename="camel"):
    disable_all_hooks: bool = False


class CopilotAdapter(AgentAdapter):
    capabilities = COPILOT
    mcp_client_name = "copilot-cli"

    @override
    def get_config_files(self) -> list[ConfigFile]:
        home, backup_directory = self.home_directory, self.backup_directory
        servers = McpServersFile(home / "mcp-config.json", backup_directory, _SERVER_FIELDS)
        return [
            GeneratedFile(home / "hooks" / "moonkeep.json", backup_directory, self._render_hooks()),
            CommentedJsonFile(servers.path, backup_directory, [servers]),
        ]

    @override
    def find_problems(self) -> list[Problem]:
        file = CommentedJsonFile(self.home_directory / "settings.json", self.backup_directory, [])
        if self.is_connected() and file.parse_file(_parse_settings).disable_all_hooks:
            return [describe_disabled_hooks("disableAllHooks", file.path)]
        return []

    def _render_hooks(self) -> str:
        hook_adapter = get_hook_adapter(self.name)
        # Event names in PascalCase select Claude Code's payload format and tool names.
        matchers = {
            "SessionStart": [],
            # Of all `UserPromptSubmit` hooks, only the first one's context would reach the model.
            "userPromptTransformed": [],
            "PreToolUse": [*hook_adapter.tool_actions, hook_adapter.memory_tool_pattern],
            "PostToolUse": ["Bash", "bash", "powershell"],
            "PreCompact": [],
            "Stop": [],
        }
        command = build_fail_open_command(self.name)
        handler = {"type": "command", NATIVE_SHELL: command, "timeoutSec": HOOK_TIMEOUT_SECONDS}
        hooks = {
            event_name: [handler | ({"matcher": "|".join(patterns)} if patterns else {})]
            for event_name, patterns in matchers.items()
        }
        return json.dumps({"version": 1, "hooks": hooks}, indent=2, ensure_ascii=False) + "\n"


def _parse_settings(text: str) -> _Settings:
    return msgspec.convert(json_text.parse_text(text), _Settings)
