"""After an upgrade: the service that still runs, and the agents that 0.1.0 connected."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from moonkeep import __version__
from moonkeep.common.assets import RESOURCES_DIRECTORY
from tests.support.agent_clients import HOOK_COMMAND, encode_hook_event, run_hook
from tests.support.running_service import RunningService
from tests.support.user_home import build_user_environment
from tests.support.waiting import wait_until

DATA_DIRECTORY = Path(__file__).parents[1] / "data"
# The user's files before 0.1.0 connected DSH, Claude Code and Codex.
ORIGINAL_FILES = {
    ".claude/settings.json": '{"model": "opus"}\n',
    ".codex/config.toml": 'model = "gpt"\n',
    ".dsh/cordis.patch.yml": "# Mine\n- id: llm\n",
}
OLD_SERVICE_SCRIPT = """
import moonkeep
moonkeep.__version__ = "0.0.0"
from moonkeep.cli.main import main
from moonkeep.server import main as server

def build_old_table(service, build_table=server.build_method_table):
    table = build_table(service)
    return {name: table[name] for name in ("status", "quit")}

server.build_method_table = build_old_table
main()
"""
requires_posix = pytest.mark.skipif(sys.platform == "win32", reason="the sample was written on Linux")


@pytest.fixture
def old_process(stopped_service):
    """A service of another version, which lacks most methods."""
    stopped_service.set_adapter_timeout()
    command = [sys.executable, "-c", OLD_SERVICE_SCRIPT, "serve"]
    with subprocess.Popen(command, env=stopped_service.env, stdout=subprocess.PIPE) as process:
        try:
            assert b"listening" in process.stdout.readline()
            yield process
        finally:
            process.terminate()


@pytest.fixture
def upgraded_service(tmp_path):
    """This version's service, on a home and agents' files from 0.1.0. The relay's scripts are stubs."""
    service = RunningService(shutil.copytree(DATA_DIRECTORY / "home-v1", tmp_path / "moonkeep"))
    service.env = build_user_environment(tmp_path)
    values = {"@BIN@": Path(HOOK_COMMAND[0]).parent, "@HOME@": tmp_path, "@SOCKET@": service.address}
    sample = (DATA_DIRECTORY / "connected-agents-0.1.0.json").read_text()
    for placeholder, value in values.items():
        sample = sample.replace(placeholder, str(value))
    for name, text in json.loads(sample).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    yield service.start()
    service.stop()


def wait_for_relay_update(home):
    expected = {path.name for path in (RESOURCES_DIRECTORY / "dsh-plugin").iterdir()} | {"manifest.json"}
    wait_until(lambda: {path.name for path in (home / ".dsh/moonkeep-relay").iterdir()} == expected)
    wait_until(lambda: json.loads((home / ".dsh/moonkeep-relay/manifest.json").read_bytes()))


def test_serve_replaces_service_of_another_version(stopped_service, old_process):
    stopped_service.start()
    assert old_process.wait(30) == 0
    wait_until(lambda: f"Moonkeep {__version__} is running" in stopped_service.run_cli("status").stdout)


def test_commands_and_hook_name_outdated_service_as_cause(stopped_service, old_process, tmp_path):
    result = stopped_service.run_cli("search", "staging")
    assert result.returncode == 1
    assert result.stderr.startswith(f"Version 0.0.0 is running, and {__version__} is installed.")
    checks = json.loads(stopped_service.run_cli("doctor", "--json").stdout)["checks"]
    assert [check["part"] for check in checks if check["state"] == "fault"] == ["service"]

    payload = encode_hook_event("UserPromptSubmit", tmp_path, prompt="Which port?")
    assert json.loads(run_hook(stopped_service, payload))["systemMessage"].startswith("Moonkeep was upgraded")
    assert run_hook(stopped_service, payload) == b""


@requires_posix
def test_hooks_of_first_release_recall_without_reconnecting(upgraded_service, tmp_path):
    upgraded_service.set_adapter_timeout().add_memory("The heron database runs on port 6543")
    for name in (".claude/settings.json", ".codex/hooks.json"):
        [group] = json.loads((tmp_path / name).read_bytes())["hooks"]["UserPromptSubmit"]
        prompt = "Which port does the heron database use?"
        payload = encode_hook_event("UserPromptSubmit", tmp_path, session_id=name, prompt=prompt)
        assert b"6543" in subprocess.check_output(shlex.split(group["hooks"][0]["command"]), input=payload)


@requires_posix
@pytest.mark.parametrize("should_reconnect", [False, True])
def test_uninstall_restores_files_that_first_release_edited(upgraded_service, tmp_path, should_reconnect):
    wait_for_relay_update(tmp_path)
    if should_reconnect:
        for agent_name in ("claude-code", "codex"):
            upgraded_service.run_cli("connect", agent_name, "--yes").check_returncode()
        assert "mcp_tool" in (tmp_path / ".codex/hooks.json").read_text()
    upgraded_service.run_cli("uninstall", "--yes").check_returncode()
    files = {path.relative_to(tmp_path).as_posix(): path for path in tmp_path.rglob("*") if path.is_file()}
    texts = {name: path.read_text() for name, path in files.items() if not name.startswith("moonkeep/")}
    assert texts == ORIGINAL_FILES
