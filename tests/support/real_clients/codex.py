"""The real Codex, in both of its tool modes."""

import json

import tomlkit

from tests.support.real_clients.base import RealClient
from tests.support.scripted_model import ToolCall


class Codex(RealClient):
    """With the one listed model that calls tools directly."""

    name = program_name = "codex"
    config_paths = (".codex/hooks.json", ".codex/config.toml")
    model_setting = 'model = "gpt-5.5"'

    def configure_client(self):
        self.env["SCRIPTED_KEY"] = "dummy"
        config = f"""\
{self.model_setting}
model_provider = "scripted"
model_auto_compact_token_limit = 50000
sandbox_mode = "workspace-write"
mcp_optional_startup_grace_ms = 30000  # by default, a turn starts without a server that takes over 1 s
web_search = "disabled"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false

[features]
apps = false
plugins = false
remote_plugin = false
daemon_auto_start = false
daemon_updates = false

[model_providers.scripted]
name = "scripted"
base_url = "{self.model.url}/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"
"""
        self._config_path = self.write_config(".codex/config.toml", config)

    def run_turn(self, prompt, *, resume=False):
        return self.run_client(
            "exec", "--skip-git-repo-check", *(["resume", "--last"] if resume else []), prompt
        )

    def skip_onboarding(self):
        """Answer the questions of a first interactive start."""
        config = tomlkit.parse(self._config_path.read_text("utf-8"))
        config["projects"] = {str(self.working_directory): {"trust_level": "trusted"}}
        self._config_path.write_text(config.as_string(), "utf-8")

    def fork_conversation(self, conversation_id, prompt):
        self.run_client("exec", "--skip-git-repo-check", "fork", conversation_id, prompt)

    def compact_context(self):
        """Fill the context, so that the next turn begins with a compaction."""
        original_tokens, self.model.input_tokens = self.model.input_tokens, 60000
        self.run_turn("Go on", resume=True)
        self.model.input_tokens = original_tokens

    def trust_hooks(self):
        """Record in the scratch home what a user's approval under /hooks would."""
        requests = [
            ("initialize", {"clientInfo": {"name": "test", "version": "0"}}),
            ("hooks/list", {"cwds": [str(self.working_directory)]}),
        ]
        with self.start_client("app-server") as server:
            for request_id, (method, params) in enumerate(requests):
                request = json.dumps({"id": request_id, "method": method, "params": params})
                print(request, file=server.stdin, flush=True)
                response = next(
                    frame for frame in map(json.loads, server.stdout) if frame.get("id") == request_id
                )
            server.communicate(timeout=30)
        hooks = response["result"]["data"][0]["hooks"]
        config = tomlkit.parse(self._config_path.read_text("utf-8"))
        config["hooks"] = {"state": {hook["key"]: {"trusted_hash": hook["currentHash"]} for hook in hooks}}
        self._config_path.write_text(config.as_string(), "utf-8")
        return self

    def build_tool_call(self, tool, **arguments):
        return self._build_call(tool, arguments, "mcp__moonkeep")

    def build_shell_call(self, command):
        return self._build_call("exec_command", {"cmd": command, "login": False})

    def build_read_call(self, path):
        return self.build_shell_call(f"sed -n 1,80p {path.relative_to(self.working_directory)}")

    def build_write_call(self, path, text):
        relative_path = path.relative_to(self.working_directory)
        patch = f"*** Begin Patch\n*** Add File: {relative_path}\n+{text}\n*** End Patch\n"
        return self._build_call("apply_patch", patch)

    def _build_call(self, name, arguments, namespace=None):
        return ToolCall(name, arguments, namespace)


class CodexCodeMode(Codex):
    """With the default model, which calls tools from JavaScript. These scripts discard a tool's error."""

    model_setting = ""

    def build_subagent_calls(self, prompt):
        arguments = {"task_name": "delegate", "message": prompt, "fork_turns": "none"}
        return [
            ToolCall("spawn_agent", arguments, "collaboration"),
            ToolCall("wait_agent", {}, "collaboration"),
        ]

    def _build_call(self, name, arguments, namespace=None):
        function = f"{namespace}__{name}" if namespace else name
        return ToolCall("exec", f"try {{ text(await tools.{function}({json.dumps(arguments)})) }} catch {{}}")
