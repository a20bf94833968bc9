"""The entry that starts Moonkeep's MCP server, and the JSON files that list it under `mcpServers`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, override

import msgspec

from moonkeep.agents import json_text
from moonkeep.agents.config_file import JsonConfigFile
from moonkeep.api.address import get_socket_address
from moonkeep.common.entry_points import build_console_command, get_directory_environment

SERVER_NAME = "moonkeep"
# The tool that `mcp_tool` hooks call. It is not listed, so the model is not offered it.
HOOK_TOOL_NAME = "hook"

type ServerEntry = dict[str, Any]


def build_server_entry() -> ServerEntry:
    """Return an entry that works whatever environment the MCP client passes to the server."""
    command, *arguments = build_console_command("mcp", "--socket", get_socket_address())
    # Only this variable: a terminal and the tray often differ in the others, and must write the same entry.
    home = get_directory_environment().get("MOONKEEP_HOME")
    return {"command": command, "args": arguments, **({"env": {"MOONKEEP_HOME": home}} if home else {})}


def update_server_entry(entry: ServerEntry) -> ServerEntry:
    """Return `entry` with the current command, keeping the keys and variables that the user added."""
    required = build_server_entry()
    if "env" in required and isinstance(entry.get("env"), dict):
        required["env"] = entry["env"] | required["env"]
    return entry | required


def format_client_snippet() -> str:
    """Return the JSON that a user pastes into the settings of an MCP client without an adapter."""
    return json.dumps({"mcpServers": {SERVER_NAME: build_server_entry()}}, indent=2, ensure_ascii=False)


class _ServersDocument(msgspec.Struct):
    servers: dict[str, dict[str, Any]] = msgspec.field(default_factory=dict, name="mcpServers")


class McpServersFile(JsonConfigFile):
    """`default_fields` are the agent's own keys of the entry. The user's values for them take precedence."""

    def __init__(self, path: Path, backup_directory: Path, default_fields: Mapping[str, Any]) -> None:
        super().__init__(path, backup_directory)
        self._default_fields = default_fields

    @override
    def add_entries(self, text: str) -> str:
        entry = {**self._default_fields, **update_server_entry(_parse_servers(text).get(SERVER_NAME, {}))}
        return json_text.update_object(text, ("mcpServers", SERVER_NAME), entry)

    @override
    def remove_entries(self, text: str) -> str:
        if SERVER_NAME not in _parse_servers(text):
            return text
        return json_text.remove_value(text, ("mcpServers", SERVER_NAME))


def _parse_servers(text: str) -> dict[str, ServerEntry]:
    # Not `msgspec.json`: it rejects the lone surrogates that Claude Code writes, and reports no line numbers.
    return msgspec.convert(json_text.parse_text(text), _ServersDocument).servers
