"""The real DSH's headless profile, behind the interface of the other clients."""

from pathlib import Path

from tests.support.scripted_model import ToolCall


class HeadlessDsh:
    name = "dsh"

    def __init__(self, dsh):
        self._dsh, self.working_directory = dsh, dsh.working_directory
        # DSH's sandbox needs bubblewrap, which containers often lack. The tests script every command.
        dsh.env["DSH_PERMISSION_MODE"] = "danger-full-access"

    def connect(self, service, timeout_ms=20_000):
        self._dsh.connect(service, timeout_ms)
        self._socket_address = service.address
        return self

    def trust_hooks(self):
        return self

    def simulate_uninstall(self):
        """The relay's files are in DSH's home, so only the socket disappears."""
        Path(self._socket_address).unlink(missing_ok=True)

    def run_turn(self, prompt):
        result = self._dsh.run_headless(prompt)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout.strip()

    def build_shell_call(self, command):
        return ToolCall("bash", {"command": command, "description": "Run the command"})

    def build_read_call(self, path):
        return ToolCall("read", {"file_path": str(path)})

    def build_write_call(self, path, text):
        return ToolCall("write", {"file_path": str(path), "content": text})

    def build_subagent_calls(self, prompt):
        return [
            ToolCall("subagent", {"description": "Delegate", "prompt": prompt, "run_in_background": False})
        ]
