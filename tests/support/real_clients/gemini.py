"""The real Gemini CLI, and its fork Qwen Code."""

import json

from tests.support.real_clients.base import RealClient
from tests.support.scripted_model import ToolCall

_OPT_OUT_SETTINGS = {
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
}


class Gemini(RealClient):
    name, program_name = "gemini", "gemini"
    config_paths = (".gemini/settings.json",)

    def configure_client(self):
        self.env |= {"GOOGLE_GEMINI_BASE_URL": self.model.url, "GEMINI_API_KEY": "dummy"}
        self.env["GEMINI_CLI_NO_RELAUNCH"] = "true"  # saves starting a second Node.js process
        trusted = {str(self.working_directory): "TRUST_FOLDER"}
        self.write_config(".gemini/trustedFolders.json", json.dumps(trusted))
        # A fixed model prevents routing requests.
        self.write_settings("gemini-api-key", model={"name": "gemini-2.5-pro"})

    def write_settings(self, authentication_type, **settings):
        settings |= _OPT_OUT_SETTINGS | {"security": {"auth": {"selectedType": authentication_type}}}
        self.write_commented_config(self.config_paths[0], settings)

    def run_turn(self, prompt, *, resume=False):
        options = ["--resume", "latest"] if resume else []
        output = self.run_client("--approval-mode", "yolo", *options, "-p", prompt)
        return output.removeprefix("MCP issues detected. Run /mcp list for status.")

    def build_tool_call(self, tool, **arguments):
        return ToolCall(f"mcp_moonkeep_{tool}", arguments)

    def build_shell_call(self, command):
        return ToolCall("run_shell_command", {"command": command})

    def build_read_call(self, path):
        return ToolCall("read_file", {"file_path": str(path)})

    def build_write_call(self, path, text):
        return ToolCall("write_file", {"file_path": str(path), "content": text})


class QwenCode(Gemini):
    name, program_name = "qwen-code", "qwen"
    config_paths = (".qwen/settings.json",)

    def configure_client(self):
        self.env |= {"OPENAI_BASE_URL": f"{self.model.url}/v1", "OPENAI_API_KEY": "dummy"}
        self.env["OPENAI_MODEL"] = "scripted"
        self.write_settings("openai", memory={"enableManagedAutoMemory": False})

    def run_turn(self, prompt, *, resume=False):
        return self.run_client("--approval-mode", "yolo", *(["--continue"] if resume else []), "-p", prompt)

    def build_tool_call(self, tool, **arguments):
        return ToolCall(f"mcp__moonkeep__{tool}", arguments)

    def build_subagent_calls(self, prompt):
        return [ToolCall("agent", {"description": "Delegate", "prompt": prompt, "run_in_background": False})]
