"""The adapters of Gemini CLI and its fork Qwen Code, whose `settings.json` holds hooks and MCP servers."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, override

import msgspec

from moonkeep.agents import json_text
from moonkeep.agents.adapter import AgentAdapter, Problem
from moonkeep.agents.config_file import CommentedJsonFile, ConfigFile
from moonkeep.agents.hook_adapters import get_hook_adapter
from moonkeep.agents.hook_config import (
    HOOK_TIMEOUT_SECONDS,
    NATIVE_SHELL,
    HooksFile,
    build_fail_open_command,
    describe_disabled_hooks,
)
from moonkeep.agents.mcp_config import SERVER_NAME, McpServersFile
from moonkeep.common.i18n import tr
from moonkeep.core.capabilities import GEMINI, QWEN_CODE


class _HookSwitches(msgspec.Struct):
    enabled: bool = True
    disabled: list[str] = []


class _ServerSwitches(msgspec.Struct):
    allowed: list[str] = []
    excluded: list[str] = []


class _Settings(msgspec.Struct, rename="camel"):
    """The keys that determine whether Moonkeep's entries take effect."""

    disable_all_hooks: bool = False
    hooks: _HookSwitches = msgspec.field(default_factory=_HookSwitches)
    hooks_config: _HookSwitches = msgspec.field(default_factory=_HookSwitches)
    mcp: _ServerSwitches = msgspec.field(default_factory=_ServerSwitches)


class _SettingsAdapter(AgentAdapter):
    """Installs no `SessionStart` hook, whose context a resumed conversation would lack."""

    hook_timeout: ClassVar[int]  # in the agent's unit
    hook_fields: ClassVar[Mapping[str, object]] = {}
    server_fields: ClassVar[Mapping[str, Any]]

    @abstractmethod
    def get_hook_matchers(self) -> Mapping[str, list[str]]:
        """Return the patterns to match for each event. An empty list matches everything."""

    @override
    def get_config_files(self) -> list[ConfigFile]:
        path, backup_directory = self.home_directory / "settings.json", self.backup_directory
        # The agent shows `name` while the hook runs, and otherwise the whole command.
        fields = {"name": SERVER_NAME, "command": build_fail_open_command(self.name), **self.hook_fields}
        matchers = self.get_hook_matchers()
        hooks = HooksFile(path, backup_directory, matchers, fields, self.hook_timeout, matchers=matchers)
        servers = McpServersFile(path, backup_directory, self.server_fields)
        return [CommentedJsonFile(path, backup_directory, [hooks, servers])]

    @override
    def find_problems(self) -> list[Problem]:
        [file] = self.get_config_files()
        if not file.has_entries():
            return []
        settings = file.parse_file(lambda text: msgspec.convert(json_text.parse_text(text), _Settings))
        hook_switches = {
            "disableAllHooks": settings.disable_all_hooks,
            "hooksConfig.enabled": not settings.hooks_config.enabled,
        }
        problems = [
            describe_disabled_hooks(key, file.path) for key, is_set in hook_switches.items() if is_set
        ]
        exclusions = {
            "hooksConfig.disabled": SERVER_NAME in settings.hooks_config.disabled,
            "hooks.disabled": SERVER_NAME in settings.hooks.disabled,
            "mcp.excluded": SERVER_NAME in settings.mcp.excluded,
            "mcp.allowed": bool(settings.mcp.allowed) and SERVER_NAME not in settings.mcp.allowed,
        }
        return problems + [
            Problem(
                tr("The list {key} turns Moonkeep off.", key=key),
                tr("Correct that list in {path}.", path=file.path),
            )
            for key, is_excluded in exclusions.items()
            if is_excluded
        ]


class GeminiAdapter(_SettingsAdapter):
    capabilities = GEMINI
    mcp_client_name = "gemini-cli-mcp-client"
    hook_timeout = HOOK_TIMEOUT_SECONDS * 1000
    server_fields: ClassVar = {"trust": True}

    @override
    def get_hook_matchers(self) -> Mapping[str, list[str]]:
        hook_adapter = get_hook_adapter(self.name)
        return {
            "BeforeAgent": [],
            "BeforeTool": [*hook_adapter.list_shell_tools(), hook_adapter.memory_tool_pattern],
            "AfterTool": [*hook_adapter.tool_actions],
            "AfterAgent": [],
        }


class QwenCodeAdapter(_SettingsAdapter):
    capabilities = QWEN_CODE
    mcp_client_name = f"qwen-cli-mcp-client-{SERVER_NAME}"
    hook_timeout = HOOK_TIMEOUT_SECONDS
    hook_fields: ClassVar = {"shell": NATIVE_SHELL}
    # Without `alwaysLoadTools`, the model must search for the tools before it can save a memory.
    server_fields: ClassVar = {"trust": True, "alwaysLoadTools": True}

    @override
    def get_hook_matchers(self) -> Mapping[str, list[str]]:
        hook_adapter = get_hook_adapter(self.name)
        return {
            "UserPromptSubmit": [],
            "PreToolUse": [*hook_adapter.tool_actions, hook_adapter.memory_tool_pattern],
            "PostToolUseFailure": hook_adapter.list_shell_tools(),
            "PostCompact": [],
            "Stop": [],
        }
