"""The real Copilot CLI."""

import json

from tests.support.real_clients.base import RealClient
from tests.support.scripted_model import ToolCall


class Copilot(RealClient):
    name, program_name = "copilot", "copilot"
    config_paths = (".copilot/hooks/moonkeep.json", ".copilot/mcp-config.json")

    def configure_client(self):
        self.env |= {"COPILOT_PROVIDER_BASE_URL": f"{self.model.url}/v1", "COPILOT_MODEL": "scripted"}
        self.env |= {"COPILOT_PROVIDER_API_KEY": "dummy", "COPILOT_OFFLINE": "true"}
        self.env["COPILOT_AUTO_UPDATE"] = "false"
        self.write_commented_config(".copilot/mcp-config.json", {"mcpServers": {}})
        # The user's own prompt hook, which runs before Moonkeep's and must not displace it.
        handler = {"type": "command", "bash": """echo '{"additionalContext": "Be brief"}'"""}
        self.write_config(
            ".copilot/hooks/a.json", json.dumps({"version": 1, "hooks": {"UserPromptSubmit": [handler]}})
        )

    def run_turn(self, prompt, *, resume=False):
        # The memory tools are not listed: Moonkeep's hook must approve them.
        options = ["--allow-tool", "shell", "--allow-tool", "write", *(["--continue"] if resume else [])]
        return self.run_client(*options, "--silent", "-p", prompt)

    def build_tool_call(self, tool, **arguments):
        return ToolCall(f"moonkeep-{tool}", arguments)

    def build_shell_call(self, command):
        return ToolCall("bash", {"command": command, "description": "Run the command"})

    def build_read_call(self, path):
        return ToolCall("view", {"path": str(path)})

    def build_write_call(self, path, text):
        path.parent.mkdir(exist_ok=True)
        return ToolCall("create", {"path": str(path), "file_text": text})

    def build_subagent_calls(self, prompt):
        arguments = {"name": "check", "description": "Delegate", "agent_type": "general-purpose"}
        return [ToolCall("task", arguments | {"prompt": prompt, "mode": "sync"})]
