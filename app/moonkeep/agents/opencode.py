"""The OpenCode adapter: a plugin passes events to `moonkeep-hook`, and the MCP server provides the tools."""

import json
from typing import Any, override

import msgspec

from moonkeep.agents import json_text
from moonkeep.agents.adapter import AgentAdapter
from moonkeep.agents.config_file import CommentedJsonFile, ConfigFile, GeneratedFile, JsonConfigFile
from moonkeep.agents.hook_adapters import get_hook_adapter
from moonkeep.agents.hook_config import HOOK_TIMEOUT_SECONDS, build_hook_arguments
from moonkeep.agents.hook_format import SESSION_ARGUMENT
from moonkeep.agents.mcp_config import SERVER_NAME, build_server_entry
from moonkeep.agents.plan import FileChange
from moonkeep.common.assets import RESOURCES_DIRECTORY
from moonkeep.core.capabilities import OPENCODE


class OpenCodeAdapter(AgentAdapter):
    capabilities = OPENCODE
    mcp_client_name = "opencode"

    @override
    def get_config_files(self) -> list[ConfigFile]:
        return [self._get_plugin_file(), self._select_config_file()]

    @override
    def build_refresh_changes(self) -> list[FileChange]:
        """Update the installed plugin, unless it runs the hook of another installation or home."""
        plugin_file, command = self._get_plugin_file(), json.dumps(build_hook_arguments(self.name))
        return (
            [plugin_file.build_connect_change()]
            if plugin_file.parse_file(lambda text: command in text)
            else []
        )

    def _get_plugin_file(self) -> GeneratedFile:
        hook_adapter = get_hook_adapter(self.name)
        settings = {
            "command": build_hook_arguments(self.name),
            "timeoutMs": HOOK_TIMEOUT_SECONDS * 1000,
            "toolActions": hook_adapter.tool_actions,
            "memoryToolPattern": f"^{hook_adapter.memory_tool_pattern}$",
            "sessionArgument": SESSION_ARGUMENT,
        }
        source = (RESOURCES_DIRECTORY / "opencode-plugin.js").read_text("utf-8")
        text = source.replace("const SETTINGS = {}", f"const SETTINGS = {json.dumps(settings)}")
        return GeneratedFile(self.home_directory / "plugins" / "moonkeep.js", self.backup_directory, text)

    def _select_config_file(self) -> ConfigFile:
        """OpenCode merges these files. Select the one that has the entry, or else the first that exists."""
        paths = (self.home_directory / name for name in ("opencode.json", "opencode.jsonc"))
        files = [
            CommentedJsonFile(path, self.backup_directory, [_ServersFile(path, self.backup_directory)])
            for path in paths
        ]
        return max(files, key=lambda file: (file.has_entries(), file.path.exists()))


class _ServersFile(JsonConfigFile):
    @override
    def add_entries(self, text: str) -> str:
        server, current = build_server_entry(), _parse_servers(text).get(SERVER_NAME, {})
        entry = {"type": "local", "command": [server["command"], *server["args"]]}
        if "env" in server:
            entry["environment"] = msgspec.convert(current.get("environment", {}), dict) | server["env"]
        return json_text.update_object(text, ("mcp", SERVER_NAME), entry)

    @override
    def remove_entries(self, text: str) -> str:
        return (
            json_text.remove_value(text, ("mcp", SERVER_NAME))
            if SERVER_NAME in _parse_servers(text)
            else text
        )


class _ServersDocument(msgspec.Struct):
    mcp: dict[str, dict[str, Any]] = {}


def _parse_servers(text: str) -> dict[str, dict[str, Any]]:
    return msgspec.convert(json_text.parse_text(text), _ServersDocument).mcp
