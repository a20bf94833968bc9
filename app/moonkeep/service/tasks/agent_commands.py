"""For each agent, the command line of a headless run that has only the memory tools, and its output."""

import json
import re
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, override

from moonkeep.api.methods.relay import TaskOutcome
from moonkeep.api.methods.tools import ToolManifest
from moonkeep.common.assets import RESOURCES_DIRECTORY
from moonkeep.common.entry_points import build_console_command
from moonkeep.common.processes import NO_WINDOW_FLAGS
from moonkeep.core.capabilities import CLAUDE_CODE, CODEX, DSH

_LIST_TIMEOUT_SECONDS = 60


class ForkSource(NamedTuple):
    """The conversation whose history a run continues. Empty values are unknown."""

    session_id: str
    transcript_path: str = ""
    model: str = ""


@dataclass(kw_only=True)
class AgentCommand(ABC):
    """One run. The prompt goes to standard input, and each line of standard output is a JSON event."""

    # The variables that the agent sets for its hooks. They would tie a run to the parent's process.
    session_variables: ClassVar[re.Pattern[str]] = re.compile("(?!)")

    program: str
    environment: Mapping[str, str]
    working_directory: Path
    # Deleted after the run.
    temporary_directory: Path
    socket_address: str
    task_token: str
    manifest: ToolManifest
    max_steps: int
    parent: ForkSource | None

    # Set by `process_event`. `outcome` is `None` until the agent reports the end of its turn.
    outcome: TaskOutcome | None = None
    error_message: str = ""
    token_count: int | None = None

    @abstractmethod
    def build_arguments(self) -> list[str]:
        """Return the arguments after `program`. May block, and raise `OSError` or `SubprocessError`."""

    @abstractmethod
    def process_event(self, event: dict[str, Any]) -> None:
        """Update the result. The outcome "exhausted" makes the caller kill the process."""

    def build_server_entry(self) -> dict[str, Any]:
        options = ("--socket", self.socket_address, "--task", self.task_token)
        command, *arguments = build_console_command("mcp", *options)
        return {"command": command, "args": arguments}

    def write_temporary_file(self, name: str, value: object) -> str:
        path = self.temporary_directory / name
        path.write_text(json.dumps(value), "utf-8")
        return str(path)


class ClaudeCodeCommand(AgentCommand):
    session_variables = re.compile(
        r"CLAUDECODE|CLAUDE_(PID|PROJECT_DIR|ENV_FILE)"
        r"|CLAUDE_CODE_(ENTRYPOINT|SSE_PORT|(SESSION|CHILD|MESSAGING)_\w+)"
    )

    @override
    def build_arguments(self) -> list[str]:
        servers = {"mcpServers": {"moonkeep": self.build_server_entry() | {"alwaysLoad": True}}}
        settings = {"disableAllHooks": True, "autoMemoryEnabled": False}
        parent = self.parent
        return [
            *("--print", "--no-session-persistence", "--output-format", "json"),
            *([f"--resume={parent.session_id}", "--fork-session"] if parent else []),
            *([f"--model={parent.model}"] if parent and parent.model else []),
            *("--settings", self.write_temporary_file("settings.json", settings)),
            *("--strict-mcp-config", "--mcp-config", self.write_temporary_file("mcp.json", servers)),
            *("--tools", "", "--allowedTools", "mcp__moonkeep", "--permission-mode", "dontAsk"),
            *("--max-turns", str(self.max_steps)),
        ]

    @override
    def process_event(self, event: dict[str, Any]) -> None:
        if event["type"] != "result":
            return
        # Not `modelUsage`, which includes the parent's tokens.
        kinds = ("input", "output", "cache_read_input", "cache_creation_input")
        self.token_count = sum(event["usage"].get(f"{kind}_tokens") or 0 for kind in kinds)
        if event["subtype"] == "error_max_turns":
            self.outcome = "exhausted"
        elif event["is_error"]:
            self.outcome = "failed"
            self.error_message = event.get("result") or " ".join(event.get("errors", ()))
        else:
            self.outcome = "completed"


class CodexCommand(AgentCommand):
    session_variables = re.compile("CODEX_THREAD_ID")
    _DISABLED_FEATURES = (
        *("hooks", "shell_tool", "shell_snapshot", "view_image", "image_generation", "sleep_tool", "goals"),
        *("multi_agent", "multi_agent_v2", "apps", "plugins", "tool_suggest", "memories"),
        *("browser_use", "computer_use", "skill_mcp_dependency_install"),
        # A daemon would outlive the run, and so would endless retries if the service crashed.
        *("daemon_auto_start", "unbounded_connection_retries"),
    )
    _CALL_TYPES = ("tool_call", "mcp_tool_call", "file_change")
    _parent_token_count = 0
    _step_count = 0
    _open_item_ids = frozenset[str]()

    @override
    def build_arguments(self) -> list[str]:
        # `--config`, because `--disable` rejects a feature that this version of Codex lacks.
        features = {f"features.{name}": False for name in self._DISABLED_FEATURES}
        server = self.build_server_entry()
        server |= {"enabled": True, "required": True, "default_tools_approval_mode": "approve"}
        settings = {
            **features,
            **{f"mcp_servers.{name}.enabled": False for name in self._list_server_names(features)},
            **{f"mcp_servers.moonkeep.{key}": value for key, value in server.items()},
            "approval_policy": "never",
            "web_search": "disabled",
            "agents.enabled": False,
            "notify": [],
            **self._read_parent_settings(),
        }
        return [
            *("exec", "--skip-git-repo-check", "--ephemeral", "--json", "--sandbox", "read-only"),
            *_format_overrides(settings),
            *(["fork", "--", self.parent.session_id] if self.parent else []),
            "-",
        ]

    @override
    def process_event(self, event: dict[str, Any]) -> None:
        match event:
            case {"type": "turn.completed", "usage": usage}:
                total_count = usage["input_tokens"] + usage["output_tokens"]
                self.outcome, self.token_count = "completed", max(total_count - self._parent_token_count, 0)
            case {"type": "turn.failed", "error": {"message": message}}:
                self.outcome, self.error_message = "failed", message
            case {"type": "item.started", "item": {"id": item_id}}:
                self._open_item_ids |= {item_id}
            case {"type": "item.completed", "item": {"id": item_id, "type": item_type}}:
                # Codex neither limits nor reports its requests. Calls that overlap belong to one.
                self._open_item_ids -= {item_id}
                self._step_count += item_type in self._CALL_TYPES and not self._open_item_ids
                if self._step_count >= self.max_steps:
                    self.outcome = "exhausted"

    def _list_server_names(self, settings: Mapping[str, object]) -> list[str]:
        result = subprocess.run(
            [self.program, "mcp", "list", "--json", *_format_overrides(settings)],
            env=self.environment,
            cwd=self.working_directory,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_LIST_TIMEOUT_SECONDS,
            creationflags=NO_WINDOW_FLAGS,
            check=True,
        )
        return [server["name"] for server in json.loads(result.stdout)]

    def _read_parent_settings(self) -> dict[str, object]:
        """Return the parent's model and provider. Also read its token count, which the fork's includes."""
        if not self.parent:
            return {}
        with Path(self.parent.transcript_path).open("rb") as file:
            provider = json.loads(file.readline())["payload"].get("model_provider")
            for line in file:
                if b'"total_token_usage"' in line:
                    with suppress(ValueError, LookupError, TypeError):
                        usage = json.loads(line)["payload"]["info"]["total_token_usage"]
                        self._parent_token_count = usage["input_tokens"] + usage["output_tokens"]
        settings = {"model_provider": provider, "model": self.parent.model}
        return {key: value for key, value in settings.items() if value}


class DshCommand(AgentCommand):
    """Starts a new conversation. The relay runs the tasks of an existing one."""

    # `restricted.js` refuses every other tool. Disabling these rows also saves the tokens of their schemas.
    _DISABLED_ROW_IDS = (
        *("moonkeep-relay", "session-title-llm", "agent-instructions", "tool-bash", "tool-pwsh", "tool-fs"),
        *("tool-fs-search", "tool-jobs", "tool-skill", "tool-todo", "tool-goal", "tool-web", "tool-workflow"),
        *("tool-subagent", "tool-subagent-fork", "tool-subagent-control", "tool-subagent-list-agents"),
        *("plan-mode", "tool-working-directory", "session-projection-cache"),
    )

    @override
    def build_arguments(self) -> list[str]:
        config = {"socket": self.socket_address, "task": self.task_token, "maxSteps": self.max_steps}
        plugin = {
            "id": "moonkeep-restricted",
            "name": (RESOURCES_DIRECTORY / "dsh-plugin" / "restricted.js").as_uri(),
            "config": config | {"tools": self.manifest["tools"]},
        }
        rows = [
            *({"id": row_id, "disabled": True} for row_id in self._DISABLED_ROW_IDS),
            {"id": "session-persistence-jsonl", "config": {"root": str(self.temporary_directory)}},
            {"insert": [plugin]},
        ]
        return ["--profile", "headless", "--patch", self.write_temporary_file("patch.yml", rows), "-"]

    @override
    def process_event(self, event: dict[str, Any]) -> None:
        if event["type"] == "moonkeep":  # printed by `restricted.js`
            self.outcome, self.token_count = event["outcome"], event["tokens"]
            self.error_message = event.get("error", "")


AGENT_COMMANDS: dict[str, type[AgentCommand]] = {
    CLAUDE_CODE.name: ClaudeCodeCommand,
    CODEX.name: CodexCommand,
    DSH.name: DshCommand,
}


def _format_overrides(settings: Mapping[str, object]) -> list[str]:
    """Return Codex's options for `settings`. For these value types, JSON is valid TOML."""
    return [f"--config={key}={json.dumps(value, ensure_ascii=False)}" for key, value in settings.items()]
