"""The real Claude Code."""

import json

from tests.support.real_clients.base import RealClient
from tests.support.scripted_model import ToolCall

_OPT_OUT_VARIABLES = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_TELEMETRY",
    "DISABLE_AUTOUPDATER",
    "DISABLE_ERROR_REPORTING",
)


class ClaudeCode(RealClient):
    name, program_name = "claude-code", "claude"
    config_paths = (".claude/settings.json", ".claude.json")

    def configure_client(self):
        self.env |= dict.fromkeys(_OPT_OUT_VARIABLES, "1")
        self.env |= {"ANTHROPIC_BASE_URL": self.model.url, "ANTHROPIC_API_KEY": "dummy"}
        permissions = {"allow": ["Bash", "Read", "Write"], "defaultMode": "default"}
        self.write_config(".claude/settings.json", json.dumps({"permissions": permissions}))

    def run_turn(self, prompt, *, resume=False):
        return self.run_client("-p", *(["--continue"] if resume else []), prompt)

    def skip_onboarding(self):
        """Answer the questions of a first interactive start."""
        state = json.loads((self.home / ".claude.json").read_bytes()) | {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [self.env["ANTHROPIC_API_KEY"][-20:]]},
            "projects": {str(self.working_directory): {"hasTrustDialogAccepted": True}},
        }
        self.write_config(".claude.json", json.dumps(state))

    def run_turns_in_one_process(self, *prompts):
        formats = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
        with self.start_client("-p", *formats) as process:
            for prompt in prompts:
                line = json.dumps({"type": "user", "message": {"role": "user", "content": prompt}})
                print(line, file=process.stdin, flush=True)
                next(frame for frame in map(json.loads, process.stdout) if frame["type"] == "result")
            process.communicate(timeout=60)

    def rewind_to_first_turn(self, prompt):
        """Discard every turn of the only conversation except its first, and send `prompt`."""
        [transcript] = self.home.glob(".claude/projects/*/*.jsonl")
        lines = map(json.loads, transcript.read_bytes().splitlines())
        answer = next(line for line in lines if line["type"] == "assistant")
        self.run_client("-p", "--resume", answer["sessionId"], "--resume-session-at", answer["uuid"], prompt)

    def compact_context(self):
        self.run_turn("/compact", resume=True)

    def build_tool_call(self, tool, **arguments):
        return ToolCall(f"mcp__moonkeep__{tool}", arguments)

    def build_shell_call(self, command):
        return ToolCall("Bash", {"command": command})

    def build_read_call(self, path):
        return ToolCall("Read", {"file_path": str(path)})

    def build_write_call(self, path, text):
        return ToolCall("Write", {"file_path": str(path), "content": text})

    def build_subagent_calls(self, prompt):
        return [ToolCall("Agent", {"description": "Delegate", "prompt": prompt, "run_in_background": False})]
