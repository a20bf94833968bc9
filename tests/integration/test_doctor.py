"""`moonkeep doctor`."""

import json
import sys

import pytest

from moonkeep.core.capabilities import KNOWN_AGENTS
from tests.support.agent_clients import get_hook_context
from tests.support.faulty_service import run_faulty_service
from tests.support.user_home import build_user_environment

requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="X11, Wayland, or no display")


@pytest.fixture
def env(tmp_path):
    return build_user_environment(tmp_path) | {"DISPLAY": "", "WAYLAND_DISPLAY": ""}


def run_doctor(service, env):
    """Run `doctor --json`, check its exit code and remedies, and return the last check of each part."""
    result = service.run_cli("doctor", "--json", env=env)
    report = json.loads(result.stdout)
    faults = [check for check in report["checks"] if check["state"] == "fault"]
    assert all(fault["remedy"] for fault in faults)
    assert (result.returncode, report["ok"]) == ((1, False) if faults else (0, True))
    return {check["part"]: check for check in report["checks"]}


def get_states(checks):
    return {part: check["state"] for part, check in checks.items()}


@requires_linux
def test_doctor_reports_states_and_last_calls_of_a_healthy_installation(running_service, env, tmp_path):
    for agent in ("dsh", "claude-code"):
        running_service.run_cli("connect", agent, "--yes", env=env)
    get_hook_context(running_service, "UserPromptSubmit", tmp_path, prompt="hello")
    checks = run_doctor(running_service, env)
    ok_states = dict.fromkeys(["service", "store", "dsh", "claude-code"], "ok")
    assert get_states(checks) == ok_states | dict.fromkeys(
        ["sync", "encoder", "tray", "hotkey", "search key", *(KNOWN_AGENTS.keys() - ok_states.keys())], "off"
    )
    assert "Last call: 20" in checks["claude-code"]["text"]
    assert "not called yet" in checks["dsh"]["text"]


def test_doctor_gives_a_remedy_for_each_misconfigured_agent(stopped_service, env, tmp_path):
    stopped_service.run_cli("connect", "claude-code", "--yes", env=env)
    (tmp_path / ".claude.json").unlink()
    for name, text in {
        ".dsh/cordis.patch.yml": "- insert: [{id: memory, name: dsh-echo-memory}]",
        ".codex/hooks.json": "{",
    }.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    checks = run_doctor(stopped_service, env)
    faulty_parts = {part for part, state in get_states(checks).items() if state == "fault"}
    assert faulty_parts == {"service", "dsh", "claude-code", "codex"}
    assert "moonkeep import" in checks["dsh"]["remedy"]
    assert "moonkeep connect claude-code" in checks["claude-code"]["remedy"]
    assert "hooks.json" in checks["codex"]["text"]


def test_doctor_reports_a_corrupt_store(stopped_service, env):
    stopped_service.run_cli("add", "The staging database runs on port 6543")
    file = stopped_service.home / "memory.json"
    file.write_bytes(file.read_bytes()[:-30])
    assert run_doctor(stopped_service.start(), env)["store"]["state"] == "fault"


def test_doctor_distinguishes_an_unresponsive_service_from_a_stopped_one(stopped_service, env):
    with run_faulty_service(stopped_service.address, "garbage"):
        lines = stopped_service.run_cli("doctor", env=env).stdout.splitlines()
    assert lines[0].split(maxsplit=2) == [
        "!",
        "service",
        f"No valid response from {stopped_service.address}.",
    ]
    assert "moonkeep.log" in lines[1]


@requires_linux
def test_doctor_probes_the_hotkey_and_suggests_a_command_without_a_portal(stopped_service, tmp_path):
    env = build_user_environment(tmp_path)
    assert run_doctor(stopped_service, env)["hotkey"]["text"] == "Ctrl+Alt+M"
    assert (
        "moonkeep capture"
        in run_doctor(stopped_service, env | {"XDG_SESSION_TYPE": "wayland"})["hotkey"]["remedy"]
    )


def test_doctor_and_status_explain_keyword_recall_without_onnxruntime(running_service, env, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['onnxruntime'] = None")
    env |= {"PYTHONPATH": str(tmp_path)}
    encoder_check = run_doctor(running_service, env)["encoder"]
    assert (encoder_check["state"], encoder_check["remedy"]) == ("off", "")
    assert "onnxruntime" in encoder_check["text"]
    assert encoder_check["text"] in running_service.run_cli("status", env=env).stdout
