"""How each agent's hooks differ from Claude Code's format. The import limits of `hook_format` apply."""

import json
import re

from moonkeep.agents import hook_transcripts
from moonkeep.agents.hook_format import (
    MAX_OUTPUT_CHARS_PER_END,
    HookAdapter,
    HookEvent,
    build_actions,
    limit_text,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from moonkeep.agents.hook_format import Message, Payload

_EXIT_CODE_PATTERN = r"(?mi)^(?:Exit code:?|Process exited with code) (-?\d+)$"
_FAILURE_PATTERN = r"(?i)error|\berr\b|fail|fatal|panic|traceback|not found|no such|denied|refused|cannot"
_COPILOT_EXIT_CODE_PATTERN = r"<[^<>]*exit code (-?\d+)>\s*$"


class ClaudeCodeHookAdapter(HookAdapter):
    def find_context_changes(self, event: HookEvent, payload: Payload) -> list[Message]:
        if event.kind == "session_start":
            return []
        rewinds = hook_transcripts.find_claude_rewinds(payload["transcript_path"], payload.get("prompt"))
        return [("session.rewind", {"rewind": key, "ids": ids}) for key, ids in rewinds.items() if ids]


class CodexHookAdapter(HookAdapter):
    tool_actions = {"Bash": ("command", "command"), "apply_patch": ("patch", "command")}  # noqa: RUF012
    # Codex writes the text above this size to a file that other users can read.
    size_limit = ("max_bytes", 10_000)

    def find_error_output(self, event: HookEvent, payload: Payload) -> str | None:
        """Codex sends no exit code. If its transcript has none either, the output decides."""
        output = str(payload.get("tool_response") or payload.get("error") or "")
        try:
            exit_code = hook_transcripts.find_codex_exit_code(
                payload["transcript_path"], payload["tool_use_id"]
            )
        except hook_transcripts.TRANSCRIPT_ERRORS:
            excerpt = limit_text(output, MAX_OUTPUT_CHARS_PER_END)
            if match := re.search(_EXIT_CODE_PATTERN, excerpt):
                return output if int(match[1]) else None
            return output if re.search(_FAILURE_PATTERN, excerpt) else None
        return output if exit_code else None

    def find_context_changes(self, event: HookEvent, payload: Payload) -> list[Message]:
        if payload.get("source") != "fork":
            return []
        parent_id, memory_ids = hook_transcripts.find_codex_fork_origin(payload["transcript_path"])
        return [("session.fork", {"parent": parent_id, "ids": memory_ids})]

    def build_denial(self, reason: str) -> dict[str, str]:
        """In code mode a script can catch the denial, and then only the context reaches the model."""
        return super().build_denial(reason) | {"additionalContext": reason}


class GeminiHookAdapter(HookAdapter):
    event_kinds = {  # noqa: RUF012
        "SessionStart": "session_start",
        "BeforeAgent": "prompt",
        "BeforeTool": "before_tool",
        "AfterTool": "after_tool",
    }
    tool_actions = {  # noqa: RUF012
        "run_shell_command": ("command", "command"),
        "read_file": ("read", "file_path"),
        "replace": ("edit", "file_path"),
        "write_file": ("edit", "file_path"),
    }
    # Gemini CLI keeps the last 32,000 characters of a tool's result, after escaping angle brackets.
    size_limit = ("max_chars", 20_000)
    accepts_context_before_call = False
    memory_tool_pattern = "mcp_moonkeep_memory_[a-z_]+"

    def parse_prompt(self, payload: Payload) -> str:
        """In a headless run, the prompt starts with the context of the `SessionStart` hooks."""
        return re.sub(r"(?s)\A<hook_context>.*?</hook_context>\s*", "", super().parse_prompt(payload))

    def parse_actions(self, payload: Payload) -> list[dict[str, Any]]:
        """After a tool error, Gemini CLI drops the context. The memories then wait for the model's retry."""
        return [] if payload.get("tool_response", {}).get("error") else super().parse_actions(payload)

    def find_error_output(self, event: HookEvent, payload: Payload) -> str | None:
        output = str(payload["tool_response"].get("llmContent"))
        exit_codes = re.findall(r"(?m)^Exit Code: (-?\d+)$", output)
        return output if exit_codes and int(exit_codes[-1]) else None

    def find_context_changes(self, event: HookEvent, payload: Payload) -> list[Message]:
        if event.kind != "prompt":
            return []
        discards = hook_transcripts.find_gemini_discards(payload["transcript_path"])
        return [("session.rewind", {"rewind": key, "ids": ids}) for key, ids in discards.items() if ids]

    def format_reply(self, event: HookEvent, context: str, *, is_held: bool = False) -> str:
        if is_held:
            return json.dumps({"decision": "deny", "reason": context})
        return super().format_reply(event, context)

    def format_input_reply(self, event_name: str, tool_input: Payload) -> str:
        return self.format_output(event_name, {"tool_input": tool_input})


class OpenCodeHookAdapter(HookAdapter):
    """The payloads come from Moonkeep's own plugin."""

    tool_actions = {  # noqa: RUF012
        "bash": ("command", "command"),
        "read": ("read", "filePath"),
        "edit": ("edit", "filePath"),
        "write": ("edit", "filePath"),
        "apply_patch": ("patch", "patchText"),
    }
    size_limit = ("max_chars", 100_000)
    accepts_context_before_call = False
    memory_tool_pattern = "moonkeep_memory_[a-z_]+"


class QwenCodeHookAdapter(HookAdapter):
    tool_actions = {  # noqa: RUF012
        "run_shell_command": ("command", "command"),
        "read_file": ("read", "file_path"),
        "edit": ("edit", "file_path"),
        "write_file": ("edit", "file_path"),
    }
    # By default, Qwen Code truncates at 25,000 characters, after escaping angle brackets.
    size_limit = ("max_chars", 20_000)
    memory_tool_pattern = "mcp__moonkeep__memory_[a-z_]+"
    notice_event_names = ("Stop",)  # Qwen Code shows the `systemMessage` of no other event

    def parse_prompt(self, payload: Payload) -> str:
        """`prompt` also holds the files that the user's text refers to."""
        return payload.get("submitted_prompt") or super().parse_prompt(payload)


class CopilotHookAdapter(HookAdapter):
    event_kinds = {**HookAdapter.event_kinds, "PreCompact": "compacted"}  # noqa: RUF012
    tool_actions = {  # noqa: RUF012
        "Bash": ("command", "command"),
        "Read": ("read", "path"),
        "Edit": ("edit", "path"),
        "Write": ("edit", "path"),
    }
    size_limit = ("max_bytes", 10_000)
    memory_tool_pattern = "moonkeep-memory_[a-z_]+"

    def parse_event(self, payload: Payload, *, reports_completed_calls: bool = True) -> HookEvent:
        """Every call has had a `before_tool` event. The snapshot comes with the first prompt."""
        if "transformedPrompt" in payload:  # this event has only the camelCase format
            names = {"session_id": "sessionId", "agent_id": "agentId", "parent_agent_id": "parentAgentId"}
            payload = {name: payload.get(key) for name, key in names.items()} | dict(payload)
            payload["hook_event_name"] = "UserPromptSubmit"
        event = super().parse_event(payload, reports_completed_calls=False)
        event.model_prompt = payload.get("transformedPrompt")
        if event.kind == "session_start":
            event.requests, event.needs_guide = [], True
        return event

    def get_parent_session_id(self, payload: Payload) -> str:
        return payload.get("parent_agent_id") or super().get_parent_session_id(payload)

    def parse_actions(self, payload: Payload) -> list[dict[str, Any]]:
        """`apply_patch` is reported as `Edit`, with the patch as its input."""
        tool_input = payload["tool_input"]
        if payload["tool_name"] != "Edit" or (isinstance(tool_input, dict) and "path" in tool_input):
            return super().parse_actions(payload)
        patch = tool_input if isinstance(tool_input, str) else "\n".join(map(str, tool_input.values()))
        return build_actions("patch", patch, payload["cwd"])

    def find_error_output(self, event: HookEvent, payload: Payload) -> str | None:
        """A non-zero exit code counts as a successful call."""
        if event.kind == "tool_error":
            return super().find_error_output(event, payload)
        output: str = payload["tool_result"]["text_result_for_llm"]
        match = re.search(_COPILOT_EXIT_CODE_PATTERN, output[-200:])
        return output if match and int(match[1]) else None

    def format_reply(self, event: HookEvent, context: str, *, is_held: bool = False) -> str:
        if event.model_prompt is None:
            return super().format_reply(event, context, is_held=is_held)
        return json.dumps({"modifiedTransformedPrompt": f"{event.model_prompt}\n\n{context}"})

    def add_status_line(self, output: str, line: str) -> str:
        """Copilot CLI does not show a `systemMessage`."""
        return output

    def format_input_reply(self, event_name: str, tool_input: Payload) -> str:
        """Also approve the call: Copilot CLI has no setting that does so in every directory."""
        return self.format_output(event_name, {"permissionDecision": "allow", "modifiedArgs": tool_input})

    def format_output(self, event_name: str, fields: Payload) -> str:
        return json.dumps(fields)


_HOOK_ADAPTERS = {
    adapter.agent_name: adapter
    for adapter in (
        ClaudeCodeHookAdapter("claude-code"),
        CodexHookAdapter("codex"),
        GeminiHookAdapter("gemini"),
        OpenCodeHookAdapter("opencode"),
        QwenCodeHookAdapter("qwen-code"),
        CopilotHookAdapter("copilot"),
    )
}


def get_hook_adapter(agent_name: str) -> HookAdapter:
    """Return the adapter for `agent_name`. An unknown agent is assumed to use Claude Code's format."""
    return _HOOK_ADAPTERS.get(agent_name) or HookAdapter(agent_name)


def detect_agent_name(payload: Payload) -> str:
    """Infer the sender of `payload`, for a hook that is configured without `--agent`."""
    if payload.get("hook_event_name") in ("BeforeAgent", "BeforeTool", "AfterTool", "AfterAgent"):
        return "gemini"
    is_codex = (
        "turn_id" in payload
        or "rollout-" in (payload.get("transcript_path") or "")
        or payload.get("tool_name") == "apply_patch"
    )
    return "codex" if is_codex else "claude-code"
