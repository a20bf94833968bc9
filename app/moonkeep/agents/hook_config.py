"""Moonkeep's handlers in JSON files with the `hooks` layout of Claude Code."""

import re
import shlex
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, override

import msgspec

from moonkeep.agents import json_text
from moonkeep.agents.adapter import Problem
from moonkeep.agents.config_file import JsonConfigFile
from moonkeep.agents.mcp_config import HOOK_TOOL_NAME, SERVER_NAME
from moonkeep.api.address import get_socket_address
from moonkeep.common.entry_points import build_hook_command
from moonkeep.common.i18n import tr

_HOOK_PROGRAM_PATTERN = re.compile(r"""(^|[\\/\s'"])moonkeep-hook(\.exe)?($|[\s'"])""")
# The agent's limit on the hook process. The hook enforces `agents.timeout_ms` itself.
HOOK_TIMEOUT_SECONDS = 60
# Shorter, because it is the only limit if the MCP server's own process hangs.
_MCP_HOOK_TIMEOUT_SECONDS = 5
NATIVE_SHELL = "powershell" if sys.platform == "win32" else "bash"
# The events that start `moonkeep-hook`. The MCP server may not be running yet when they occur.
COMMAND_EVENT_NAMES = ("SessionStart", "UserPromptSubmit", "Stop")


class HookIndex(NamedTuple):
    """The position of a handler: `hooks[event_name][group].hooks[handler]`."""

    group: int
    handler: int


class McpHook(NamedTuple):
    """A handler that sends the payload's `field_names` to the MCP server, for calls of `tool_names`."""

    event_name: str
    tool_names: Iterable[str]  # regular expressions
    field_names: Iterable[str]

    def build_handler_fields(self) -> dict[str, object]:
        names = ("hook_event_name", "session_id", "cwd", "transcript_path", "tool_name", "tool_input")
        fields = {name: f"${{{name}}}" for name in (*names, *self.field_names)}
        return {"type": "mcp_tool", "server": SERVER_NAME, "tool": HOOK_TOOL_NAME, "input": fields}


class _Handler(msgspec.Struct):
    command: str = ""
    server: str = ""
    tool: str = ""


class _Group(msgspec.Struct):
    hooks: list[_Handler] = []


class _Entry(NamedTuple):
    group_fields: Mapping[str, object]
    handler_fields: Mapping[str, object]
    timeout: int


class HooksFile(JsonConfigFile):
    """Has one command handler for each of `event_names`, and the handlers `mcp_hooks`.

    `command_fields` are the handler's keys that start the hook. They are updated on every connect, whereas
    `timeout`, which is in the agent's unit, is only the value for a new handler. `matchers` limits the
    command handler of an event to the tools that match one of its patterns.
    """

    def __init__(
        self,
        path: Path,
        backup_directory: Path,
        event_names: Iterable[str],
        command_fields: Mapping[str, object],
        timeout: int = HOOK_TIMEOUT_SECONDS,
        mcp_hooks: Iterable[McpHook] = (),
        matchers: Mapping[str, list[str]] | None = None,
    ) -> None:
        super().__init__(path, backup_directory)
        self._entries = {
            name: _Entry(
                _build_group_fields((matchers or {}).get(name, ())),
                {"type": "command", **command_fields},
                timeout,
            )
            for name in event_names
        }
        for hook in mcp_hooks:
            self._entries[hook.event_name] = _Entry(
                _build_group_fields(hook.tool_names), hook.build_handler_fields(), _MCP_HOOK_TIMEOUT_SECONDS
            )

    @override
    def add_entries(self, text: str) -> str:
        for event_name, entry in self._entries.items():
            groups, indexes = _parse_groups(text, event_name), find_hook_indexes(text, event_name)
            if not indexes:
                group = {**entry.group_fields, "hooks": [{**entry.handler_fields, "timeout": entry.timeout}]}
                text = json_text.set_value(text, ("hooks", event_name, len(groups)), group)
                continue
            # Update in place: Codex stores its approval of a handler under the handler's index.
            group_index, handler_index = indexes[0]
            group_path, handlers = ("hooks", event_name, group_index), groups[group_index].hooks
            if handlers[handler_index].command and "command" not in entry.handler_fields:
                continue  # the user has chosen `moonkeep-hook` for this event
            for key, value in entry.handler_fields.items():
                text = json_text.set_value(text, (*group_path, "hooks", handler_index, key), value)
            if len(handlers) == 1:  # otherwise the matcher applies to the user's handlers too
                for key, value in entry.group_fields.items():
                    text = json_text.set_value(text, (*group_path, key), value)
        return text

    @override
    def remove_entries(self, text: str) -> str:
        for event_name in self._entries:
            for index in reversed(find_hook_indexes(text, event_name)):
                path: json_text.KeyPath = ("hooks", event_name, index.group)
                if len(_parse_groups(text, event_name)[index.group].hooks) > 1:
                    path += ("hooks", index.handler)
                text = json_text.remove_value(text, path)
        return text


def build_hook_arguments(agent_name: str) -> list[str]:
    """Return the hook's command line, which needs neither `PATH` nor any other variable of the agent."""
    return build_hook_command("--agent", agent_name, "--socket", get_socket_address())


def build_fail_open_command(agent_name: str, shell: str = NATIVE_SHELL) -> str:
    """Return a command for `shell` that runs the hook, and succeeds silently if Moonkeep has been removed.

    Gemini CLI and Copilot CLI block the prompt or the tool call of a hook that fails.
    """
    arguments = build_hook_arguments(agent_name)
    if shell == "bash":
        return f"{shlex.join(arguments)} 2>/dev/null || true"
    # PowerShell also ends a string at a typographic single quote.
    escaped_arguments = (re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", argument) for argument in arguments)
    return f"try {{ & '{"' '".join(escaped_arguments)}' }} catch {{}}; exit 0"


def find_hook_indexes(text: str, event_name: str) -> list[HookIndex]:
    """Return the positions of Moonkeep's handlers for `event_name` in the JSON `text`."""
    return [
        HookIndex(group_index, handler_index)
        for group_index, group in enumerate(_parse_groups(text, event_name))
        for handler_index, handler in enumerate(group.hooks)
        if _HOOK_PROGRAM_PATTERN.search(handler.command)
        or (handler.server, handler.tool) == (SERVER_NAME, HOOK_TOOL_NAME)
    ]


def describe_disabled_hooks(key: str, path: Path) -> Problem:
    """Return the problem that the setting `key` in the file `path` disables every hook."""
    return Problem(
        tr("All hooks are disabled, so nothing is recalled."),
        tr("Remove {key} from {path}.", key=key, path=path),
    )


def _build_group_fields(tool_patterns: Iterable[str]) -> dict[str, object]:
    alternatives = "|".join(tool_patterns)
    return {"matcher": f"^({alternatives})$"} if alternatives else {}


class _HooksDocument(msgspec.Struct):
    hooks: dict[str, Any] = {}


def _parse_groups(text: str, event_name: str) -> list[_Group]:
    hooks = msgspec.convert(json_text.parse_text(text), _HooksDocument).hooks
    try:
        return msgspec.convert(hooks.get(event_name, []), list[_Group])
    except msgspec.ValidationError as error:
        raise ValueError(f"hooks.{event_name}: {error}") from error
