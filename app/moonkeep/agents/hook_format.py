"""Converts between Claude Code's hook format and `HookEvent`, for both the command hook and the MCP server.

The hook imports this module before every prompt, so it may import only what the hook already has: not
`typing`, `dataclasses` or an agent's adapter module.
"""

import json
import os
import re

from moonkeep.agents import hook_transcripts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any, Literal

    type EventKind = Literal[
        "session_start", "prompt", "before_tool", "after_tool", "tool_error", "compacted", "activity"
    ]
    type Payload = Mapping[str, Any]
    # The method and the params, without `session`, of a message to the service.
    type Message = tuple[str, dict[str, Any]]

# The argument through which a hook tells the MCP server the session of a memory tool's call.
SESSION_ARGUMENT = "moonkeep_session"
_MAX_CHARS_PER_END = 100_000
MAX_OUTPUT_CHARS_PER_END = 4000
_MAX_PATCH_PATHS = 20
# Patterns are compiled on first use, which spares the hook of a prompt.
_PATCH_PATH_PATTERN = r"(?m)^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\s*$"


class HookEvent:
    """A hook's payload in a form that is the same for every agent."""

    def __init__(self, name: str, kind: EventKind, session: dict[str, Any]) -> None:
        self.name = name  # the agent's own name for the event
        self.kind = kind
        self.session = session  # the `session` parameter of the `session.*` methods
        # Sent in this order. The results of the requests hold the text for the model.
        self.notifications: list[Message] = []
        self.requests: list[Message] = []
        # Whether to send the guide to the memory tools, because the agent ignores the MCP `instructions`.
        self.needs_guide = False
        # The text to which the reply must append the context, if the reply replaces the model's prompt.
        self.model_prompt: str | None = None
        # Set if the event ends a user's turn, which a reflection may follow.
        self.stop_payload: Payload | None = None


class HookAdapter:
    """Claude Code's hook format. A subclass overrides what its agent does differently."""

    # Any other event counts as activity.
    event_kinds: Mapping[str, EventKind] = {
        "SessionStart": "session_start",
        "UserPromptSubmit": "prompt",
        "PreToolUse": "before_tool",
        "PostToolUse": "after_tool",
        "PostToolUseFailure": "tool_error",
        "PostCompact": "compacted",
    }
    # The `kind` of `session.action` for each tool, and the key of its command line or path in `tool_input`.
    tool_actions: Mapping[str, tuple[str, str]] = {
        "Bash": ("command", "command"),
        "PowerShell": ("command", "command"),
        "Read": ("read", "file_path"),
        "Edit": ("edit", "file_path"),
        "MultiEdit": ("edit", "file_path"),
        "Write": ("edit", "file_path"),
        "NotebookEdit": ("edit", "notebook_path"),
    }
    # The size above which the agent truncates a hook's context, in UTF-16 code units or in bytes.
    size_limit: tuple[Literal["max_chars", "max_bytes"], int] = ("max_chars", 10_000)
    # If false, the event before a call serves only guards, and the event after it recalls.
    accepts_context_before_call = True
    # Matches the memory tools' names, in an agent whose hook must add `SESSION_ARGUMENT` to their calls.
    memory_tool_pattern = ""
    # The events that can tell the user that the service is not running.
    notice_event_names: tuple[str, ...] = ("SessionStart", "UserPromptSubmit", "BeforeAgent")

    def __init__(self, agent_name: str) -> None:
        self.agent_name = agent_name

    def list_shell_tools(self) -> list[str]:
        return [name for name, (kind, _) in self.tool_actions.items() if kind == "command"]

    def format_session_reply(self, payload: Payload) -> str:
        """Return the output that adds `SESSION_ARGUMENT`, or "" unless a memory tool is about to run."""
        name = payload.get("hook_event_name", "")
        is_candidate = self.memory_tool_pattern and self.event_kinds.get(name) == "before_tool"
        if not (is_candidate and re.fullmatch(self.memory_tool_pattern, payload["tool_name"])):
            return ""
        session = {"id": self.get_parent_session_id(payload), "cwd": payload["cwd"]}
        return self.format_input_reply(name, payload["tool_input"] | {SESSION_ARGUMENT: session})

    def parse_event(self, payload: Payload, *, reports_completed_calls: bool = True) -> HookEvent:
        """Raises `KeyError` if `payload` lacks a required field. Empty optional fields are ignored.

        Clear `reports_completed_calls` if each call has had a `before_tool` event.
        """
        name = payload["hook_event_name"]
        session = {"id": payload["session_id"], "cwd": payload["cwd"], "agent": self.agent_name}
        if subagent_id := payload.get("agent_id"):
            session |= {"id": subagent_id, "subagent": True, "parent": self.get_parent_session_id(payload)}
        event = HookEvent(name, self.event_kinds.get(name, "activity"), session)
        if event.kind in ("activity", "compacted"):
            event.notifications.append(("session.event", {"type": event.kind}))
            event.stop_payload = payload if name == "Stop" and not subagent_id else None
        elif event.kind in ("session_start", "prompt"):
            if payload.get("source") == "compact":
                event.notifications.append(("session.event", {"type": "compacted"}))
            event.requests.append(("session.prompt", {"text": limit_text(self.parse_prompt(payload))}))
        else:
            actions = self._select_actions(event, payload, reports_completed_calls)
            event.requests += [("session.action", action) for action in actions]
        if event.requests and not subagent_id and payload.get("transcript_path"):
            try:  # noqa: SIM105 - contextlib is slow to import
                event.notifications += self.find_context_changes(event, payload)
            except hook_transcripts.TRANSCRIPT_ERRORS:
                pass  # a new conversation has no transcript yet
        return event

    def _select_actions(
        self, event: HookEvent, payload: Payload, reports_completed_calls: bool
    ) -> list[dict[str, Any]]:
        actions = self.parse_actions(payload)
        commands = [action for action in actions if action["kind"] == "command"]
        if event.kind == "before_tool":
            if self.accepts_context_before_call:
                return actions
            return [command | {"guards_only": True} for command in commands]
        if commands and (output := self.find_error_output(event, payload)) is not None:
            text = limit_text(output, MAX_OUTPUT_CHARS_PER_END)
            error = {"kind": "error", "text": text, "command": commands[0]["text"]}
            return [error] if self.accepts_context_before_call else [*commands, error]
        return actions if reports_completed_calls else []

    def get_parent_session_id(self, payload: Payload) -> str:
        """Return the id of the user's own session, also for the event of a subagent."""
        return str(payload["session_id"])

    def parse_prompt(self, payload: Payload) -> str:
        return payload.get("prompt") or ""

    def parse_actions(self, payload: Payload) -> list[dict[str, Any]]:
        """Return the `kind` and `text` of each action of the tool call in `payload`."""
        kind, key = self.tool_actions.get(payload["tool_name"], ("", ""))
        if not kind:
            return []
        tool_input = payload["tool_input"]
        # Claude Code's `mcp_tool` hooks send every value as a string.
        text = (json.loads(tool_input) if isinstance(tool_input, str) else tool_input)[key]
        return build_actions(kind, text, payload["cwd"])

    def find_error_output(self, event: HookEvent, payload: Payload) -> str | None:
        """Return the output of the completed command in `payload`, if it failed."""
        # Claude Code's `mcp_tool` hooks send booleans as strings.
        is_failure = event.kind == "tool_error" and payload.get("is_interrupt") not in (True, "true")
        return str(payload.get("error") or "") if is_failure else None

    def find_context_changes(self, event: HookEvent, payload: Payload) -> list[Message]:
        """Return the notifications of the rewinds and forks that the transcript shows."""
        return []

    def format_reply(self, event: HookEvent, context: str, *, is_held: bool = False) -> str:
        """Return the hook output that gives the model `context`. `is_held` also denies the tool call."""
        fields = self.build_denial(context) if is_held else {"additionalContext": context}
        return self.format_output(event.name, fields)

    def add_status_line(self, output: str, line: str) -> str:
        """Return `output`, extended to show `line` to the user. Either may be empty."""
        return json.dumps(json.loads(output or "{}") | {"systemMessage": line}) if line else output

    def format_input_reply(self, event_name: str, tool_input: Payload) -> str:
        """Return the hook output that makes the call run with `tool_input`."""
        return self.format_output(event_name, {"updatedInput": tool_input})

    def format_output(self, event_name: str, fields: Payload) -> str:
        return json.dumps({"hookSpecificOutput": {"hookEventName": event_name, **fields}})

    def build_denial(self, reason: str) -> dict[str, str]:
        return {"permissionDecision": "deny", "permissionDecisionReason": reason}


def build_actions(kind: str, text: str, cwd: str) -> list[dict[str, Any]]:
    """Return the actions for `text`: a command line, a path relative to `cwd`, or a patch."""
    if kind == "command":
        return [{"kind": kind, "text": limit_text(text)}]
    paths = [text]
    if kind == "patch":
        kind, paths = "edit", re.findall(_PATCH_PATH_PATTERN, text)[:_MAX_PATCH_PATHS]
    return [{"kind": kind, "text": limit_text(os.path.join(cwd, path))} for path in paths]


def limit_text(text: str, max_chars_per_end: int = _MAX_CHARS_PER_END) -> str:
    """Keep both ends of a long `text`, and replace lone surrogates, which the service would reject."""
    if len(text) > 2 * max_chars_per_end:
        text = f"{text[:max_chars_per_end]}\n{text[-max_chars_per_end:]}"
    return text.encode(errors="replace").decode()
