"""Each agent's hook entry, started as that agent starts it, from a path that shells would misread."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from moonkeep.agents.registry import ADAPTERS
from moonkeep.common.entry_points import build_hook_command
from tests.support.agent_clients import encode_hook_event

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="Windows shells")

STAGING = "The staging database 中文 runs on port 6543"
QUESTION = "Which port does the 中文 staging database use?"
# PowerShell quotes an argument for a program only if it has a space.
DIRECTORY_NAMES = ["R&D", "Tools (x86) $HOME 100% a^b;`c O'Neil’s 家"]


def build_powershell_command(handler):
    return ["pwsh", "-NoProfile", "-Command", handler.get("powershell") or handler["command"]]


def build_cmd_command(handler):
    return f'{os.environ["COMSPEC"]} /c "{handler["command"]}"'


def build_direct_command(handler):
    return [handler["command"], *handler["args"]]


@pytest.mark.parametrize("directory_name", DIRECTORY_NAMES, ids=["ampersand", "spaces and quotes"])
@pytest.mark.parametrize(
    ("agent_name", "event_name", "build_command"),
    [
        ("claude-code", "UserPromptSubmit", build_direct_command),
        ("codex", "UserPromptSubmit", build_powershell_command),
        ("codex", "UserPromptSubmit", build_cmd_command),
        ("gemini", "BeforeAgent", build_powershell_command),
        ("qwen-code", "UserPromptSubmit", build_powershell_command),
        ("copilot", "userPromptTransformed", build_powershell_command),
    ],
)
def test_hook_recalls_from_path_with_shell_metacharacters(
    running_service, tmp_path, monkeypatch, directory_name, agent_name, event_name, build_command
):
    running_service.set_adapter_timeout().add_memory(STAGING)
    (tmp_path / directory_name).mkdir()
    program = str(shutil.copy(build_hook_command()[0], tmp_path / directory_name))
    adapter = ADAPTERS[agent_name]
    monkeypatch.setattr("moonkeep.agents.hook_config.build_hook_command", lambda *rest: [program, *rest])
    monkeypatch.setenv("MOONKEEP_HOME", str(running_service.home))
    hooks = json.loads(adapter.get_config_files()[0].add_entries("{}"))["hooks"]
    [group] = hooks[event_name]
    [handler] = group.get("hooks", [group])
    payload = encode_hook_event(event_name, tmp_path, prompt=QUESTION, transformedPrompt=QUESTION)
    result = subprocess.run(build_command(handler), input=payload, capture_output=True, check=True)
    assert STAGING in str(json.loads(result.stdout))
