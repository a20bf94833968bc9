"""`moonkeep uninstall`, as a user runs it."""

import json

import pytest

from moonkeep.core.capabilities import KNOWN_AGENTS
from tests.support.running_service import RunningService
from tests.support.user_home import build_user_environment

OWN_DIRECTORIES = ("moonkeep/", "AppData/Local/moonkeep/")
USER_FILES = {
    ".dsh/cordis.patch.yml": b"# Mine\r\n- id: llm\r\n",
    ".claude/settings.json": b'\xef\xbb\xbf{\r\n\t"hooks": {},\r\n\t"model": "opus"\r\n}',
    ".claude.json": b'{"mcpServers":{"other":{"command":"other"}}}',
    ".codex/config.toml": b'model = "gpt"  # no final newline',
    ".gemini/settings.json": b'{\n    // Mine\n    "theme": "dark"\n}\n',
    ".config/opencode/opencode.jsonc": b'{"mcp": {},}',
    ".qwen/settings.json": b"",
    ".copilot/mcp-config.json": b'{"mcpServers": {}}\n',
}


@pytest.fixture
def home(tmp_path):
    for name, content in USER_FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    return tmp_path


@pytest.fixture
def service(home):
    service = RunningService(home / "moonkeep")
    service.env = build_user_environment(home)
    yield service.start()
    service.stop()


def read_user_files(home):
    files = {path.relative_to(home).as_posix(): path for path in home.rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in files.items() if not name.startswith(OWN_DIRECTORIES)}


def test_uninstall_restores_every_file_after_confirmation_and_keeps_memories(service, home):
    memory_id = service.add_memory("Deploy on Tuesdays.")
    connection = service.run_cli("connect", "--yes", "--background-tasks")
    assert connection.stdout.count("is connected") == len(KNOWN_AGENTS)
    for command in ("autostart", "launcher"):
        service.run_cli(command, "on").check_returncode()
    installed_files = read_user_files(home)

    declined_result = service.run_cli("uninstall", input="n\n")
    assert declined_result.returncode == 1
    for expected_text in ("-[mcp_servers.moonkeep]", "at login", "applications menu"):
        assert expected_text in declined_result.stdout
    assert read_user_files(home) == installed_files

    service.run_cli("uninstall", input="y\n").check_returncode()
    assert read_user_files(home) == USER_FILES
    assert json.loads(service.run_cli("autostart", "--json").stdout) == {"enabled": False}
    assert service.call("settings.get")["values"]["agents"]["background_tasks"] == []
    assert "Deploy on Tuesdays." in service.run_cli("show", memory_id).stdout

    repetition = service.run_cli("uninstall", input="")
    assert (repetition.returncode, repetition.stdout.startswith("No agent")) == (0, True)


def test_invalid_file_does_not_stop_other_steps(service, home):
    service.run_cli("connect", "codex", "--yes").check_returncode()
    (home / ".claude.json").write_bytes(b"{")
    result = service.run_cli("uninstall", "--yes")
    assert result.returncode == 1
    assert ".claude.json as JSON" in result.stderr
    assert read_user_files(home) == USER_FILES | {".claude.json": b"{"}
