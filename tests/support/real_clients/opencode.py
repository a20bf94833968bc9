"""The real OpenCode."""

from tests.support.real_clients.base import RealClient
from tests.support.scripted_model import ToolCall

_DISABLED_FEATURES = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "CLAUDE_CODE")


class OpenCode(RealClient):
    name, program_name = "opencode", "opencode"
    config_paths = (".config/opencode/opencode.jsonc", ".config/opencode/plugins/moonkeep.js")

    def configure_client(self):
        self.env |= {f"OPENCODE_DISABLE_{feature}": "1" for feature in _DISABLED_FEATURES}
        self.env["npm_config_offline"] = "true"  # OpenCode installs its plugin SDK at start-up
        options = {"baseURL": f"{self.model.url}/v1", "apiKey": "dummy"}
        provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"scripted": {}}}
        settings = {"model": "scripted/scripted", "provider": {"scripted": provider}, "share": "disabled"}
        self.write_commented_config(self.config_paths[0], settings | {"enabled_providers": ["scripted"]})

    def run_turn(self, prompt, *, resume=False):
        return self.run_client("run", *(["--continue"] if resume else []), *prompt.split())

    def build_tool_call(self, tool, **arguments):
        return ToolCall(f"moonkeep_{tool}", arguments)

    def build_shell_call(self, command):
        return ToolCall("bash", {"command": command, "description": "Run the command"})

    def build_read_call(self, path):
        return ToolCall("read", {"filePath": str(path)})

    def build_write_call(self, path, text):
        return ToolCall("write", {"filePath": str(path), "content": text})

    def build_subagent_calls(self, prompt):
        return [ToolCall("task", {"description": "Delegate", "prompt": prompt, "subagent_type": "general"})]
