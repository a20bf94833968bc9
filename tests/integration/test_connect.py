"""`moonkeep connect` and `disconnect`, as a user runs them."""

import json
import re

import pytest

from moonkeep.common.assets import RESOURCES_DIRECTORY
from tests.support.running_service import RunningService
from tests.support.user_home import build_user_environment
from tests.support.waiting import wait_until

PATCH = "# Mine\n- id: llm\n  config: { key: !!js process.env.KEY }\n"


@pytest.fixture
def env(tmp_path):
    return build_user_environment(tmp_path) | {"DSH_HOME": str(tmp_path / "harness")}


@pytest.fixture
def patch(tmp_path):
    file = tmp_path / "harness/cordis.patch.yml"
    file.parent.mkdir()
    file.write_text(PATCH)
    return file


@pytest.mark.parametrize("answer", ["n\n", ""])
def test_connect_shows_preview_and_changes_nothing_without_confirmation(stopped_service, env, patch, answer):
    result = stopped_service.run_cli("connect", "dsh", env=env, input=answer)
    assert "+    - id: moonkeep-relay" in result.stdout
    assert result.returncode == 1
    assert "Nothing was changed" in result.stderr
    assert list(patch.parent.iterdir()) == [patch]
    assert patch.read_text() == PATCH


def test_connect_is_idempotent_and_disconnect_restores_file(stopped_service, env, patch):
    assert "is connected" in stopped_service.run_cli("connect", "dsh", env=env, input="y\n").stdout
    connected = patch.read_text()
    assert "is already connected" in stopped_service.run_cli("connect", "dsh", env=env).stdout
    assert patch.read_text() == connected != PATCH
    assert "is disconnected" in stopped_service.run_cli("disconnect", "dsh", "--yes", env=env).stdout
    assert list(patch.parent.iterdir()) == [patch]
    assert patch.read_text() == PATCH


@pytest.fixture
def connect_from_list(stopped_service, tmp_path):
    """Return a function that runs `connect` with only Gemini CLI, Qwen Code and Copilot CLI installed."""
    for name in (".gemini", ".qwen", ".copilot"):
        (tmp_path / name).mkdir()
    env = build_user_environment(tmp_path) | {"PATH": ""}

    def run_connect(*arguments, answers=""):
        result = stopped_service.run_cli("connect", *arguments, env=env, input=answers)
        return result, re.findall(r"(\w+) \w+ is connected", result.stdout)

    return run_connect


@pytest.mark.parametrize(
    ("answers", "expected_agents", "expected_exit_code"),
    [
        ("4\n3, qwen\ny\ny\n", ["Copilot", "Qwen"], 0),
        ("\ny\nn\ny\n", ["Gemini", "Copilot"], 1),
        ("none\n", [], 0),
        ("", [], 1),
    ],
)
def test_connect_without_argument_connects_chosen_agents(
    connect_from_list, answers, expected_agents, expected_exit_code
):
    result, agents = connect_from_list(answers=answers)
    assert re.findall(r"\d\. (\w+) ", result.stdout) == ["Gemini", "Qwen", "Copilot"]
    assert (agents, result.returncode) == (expected_agents, expected_exit_code)


def test_invalid_file_does_not_stop_other_agents(connect_from_list, tmp_path):
    (tmp_path / ".gemini/settings.json").write_text("{")
    result, agents = connect_from_list("--yes")
    assert (agents, result.returncode) == (["Qwen", "Copilot"], 1)
    assert "settings.json as JSON" in result.stderr


def test_agent_can_be_named_by_its_program_or_title(stopped_service, env):
    assert "Claude Code is connected" in stopped_service.run_cli("connect", "claude", "--yes", env=env).stdout
    assert "is disconnected" in stopped_service.run_cli("disconnect", "Claude Code", "--yes", env=env).stdout


def test_service_start_replaces_outdated_relay(stopped_service, env, patch):
    stopped_service.run_cli("connect", "dsh", "--yes", env=env)
    script = patch.parent / "moonkeep-relay/index.js"
    script.write_text("// an earlier version")
    service = RunningService(stopped_service.home, **env).start()
    try:
        assert wait_until(
            lambda: script.read_bytes() == (RESOURCES_DIRECTORY / "dsh-plugin/index.js").read_bytes()
        )
    finally:
        service.stop()


def test_connect_codex_prints_approval_step_once(stopped_service, env):
    assert stopped_service.run_cli("connect", "codex", "--yes", env=env).stdout.count("type /hooks") == 1


def test_connect_prints_one_error_line_with_path_for_invalid_file(stopped_service, env, patch):
    patch.write_text("- id: [")
    result = stopped_service.run_cli("connect", "dsh", "--yes", env=env)
    [line] = result.stderr.splitlines()
    assert result.returncode == 1
    assert f"{patch} as YAML" in line


def test_connect_mcp_prints_snippet_for_other_clients(stopped_service, env):
    assert "moonkeep connect mcp" in stopped_service.run_cli("connect", "cursor", env=env).stderr
    server = json.loads(stopped_service.run_cli("connect", "mcp", env=env).stdout)["mcpServers"]["moonkeep"]
    assert server["args"] == ["mcp", "--socket", stopped_service.address]


@pytest.mark.parametrize(
    ("options", "answers", "is_enabled"),
    [
        ((), "y\n\n", True),
        ((), "y\nn\n", False),
        ((), "y\n", False),
        (("--yes",), "", True),
        (("--yes", "--no-start-at-login"), "", False),
    ],
)
def test_connect_offers_start_at_login(stopped_service, env, options, answers, is_enabled):
    assert stopped_service.run_cli("connect", "dsh", *options, env=env, input=answers).returncode == 0
    assert json.loads(stopped_service.run_cli("autostart", "--json", env=env).stdout)["enabled"] is is_enabled
