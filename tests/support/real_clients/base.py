"""The interface through which tests drive any agent client."""

import json
import os
import subprocess
from abc import ABC, abstractmethod
from pathlib import Path

from moonkeep.common.entry_points import build_hook_command

# Where `npm install` puts the clients that package.json pins.
_BIN_DIRECTORY = Path(__file__).parents[3] / "node_modules" / ".bin"


class RealClient(ABC):
    """A subclass writes the settings that select the scripted model and turn off telemetry and updates."""

    name: str  # the argument of `moonkeep connect`
    program_name: str
    config_paths: tuple[str, ...]  # the files that `moonkeep connect` edits, relative to the home directory

    def __init__(self, home, working_directory, model):
        self.home, self.working_directory, self.model = home, working_directory, model
        self.program = _BIN_DIRECTORY / self.program_name
        assert self.program.exists(), f"{self.program} is missing: run `npm install`"
        home.mkdir()
        self.env = {"PATH": os.environ["PATH"], "HOME": str(home)}
        self.configure_client()

    @abstractmethod
    def configure_client(self): ...

    @abstractmethod
    def run_turn(self, prompt, *, resume=False):
        """Run one headless turn, and return its answer."""

    @abstractmethod
    def build_tool_call(self, tool, **arguments):
        """Return the model's call of the memory tool `tool`."""

    @abstractmethod
    def build_shell_call(self, command): ...

    @abstractmethod
    def build_read_call(self, path): ...

    @abstractmethod
    def build_write_call(self, path, text):
        """Return the model's call that creates the file `path`."""

    def trust_hooks(self):
        """Approve the hooks, in a client that asks for that."""
        return self

    def write_config(self, relative_path, text):
        path = self.home / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
        return path

    def write_commented_config(self, relative_path, settings):
        text = json.dumps(settings, indent=2).replace("{", "{ // the user's remark\n  /* another */", 1)
        return self.write_config(relative_path, text)

    def run_moonkeep(self, service, *arguments):
        """Run a Moonkeep command as this client's user."""
        return service.run_cli(*arguments, env=self.env | {"MOONKEEP_HOME": str(service.home)})

    def connect(self, service, timeout_ms=20_000):
        service.set_adapter_timeout(timeout_ms)
        result = self.run_moonkeep(service, "connect", self.name, "--yes")
        assert result.returncode == 0, result.stderr
        return self

    def simulate_uninstall(self):
        """Make the client's entries name programs that do not exist."""
        installed_directory = str(Path(build_hook_command()[0]).parent)
        paths = [self.home / name for name in self.config_paths]
        assert any(installed_directory in path.read_text("utf-8") for path in paths)
        for path in paths:
            path.write_text(path.read_text("utf-8").replace(installed_directory, str(self.home / "removed")))
        self.trust_hooks()

    def run_client(self, *arguments):
        options = {"capture_output": True, "text": True, "timeout": 120, "stdin": subprocess.DEVNULL}
        result = subprocess.run(
            [self.program, *arguments], env=self.env, cwd=self.working_directory, check=False, **options
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout.strip()

    def start_client(self, *arguments):
        """Start the client with pipes for its standard input and output."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        return subprocess.Popen(
            [self.program, *arguments], env=self.env, cwd=self.working_directory, text=True, **pipes
        )
