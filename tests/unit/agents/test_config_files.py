"""The guarantees that apply to every file that connecting edits."""

import sys
import tomllib
from codecs import BOM_UTF8

import pytest
import yaml

from moonkeep.agents import json_text
from moonkeep.agents.registry import ADAPTERS
from moonkeep.common.errors import StorageError, ValidationError

AGENT_BY_FILE = {
    ".dsh/cordis.patch.yml": "dsh",
    ".claude/settings.json": "claude-code",
    ".claude.json": "claude-code",
    ".codex/hooks.json": "codex",
    ".codex/config.toml": "codex",
    ".gemini/settings.json": "gemini",
    ".qwen/settings.json": "qwen-code",
    ".config/opencode/opencode.jsonc": "opencode",
    ".copilot/mcp-config.json": "copilot",
}
PATCH, SETTINGS, STATE, HOOKS, CONFIG, GEMINI, QWEN, OPENCODE, COPILOT = AGENT_BY_FILE

USER_HOOKS = """{
    "model": "模型",
    "permissions": {"allow": ["Bash(ls)"], "deny": []},
    "hooks": {
        "Stop": [{"matcher": "", "hooks": [{"type": "command", "command": "say done"}]}],
        "SessionStart": []
    }
}
"""
COMMENTED_JSON = """// Mine
{ // 我的
  /* "mcpServers": {"moonkeep": {}}, */
  "$schema": "https://example.org/*.json", // why
  "mcp": { /* none yet */ },
  "mcpServers": {
    // none yet
  },
  "hooks": {
    "AfterAgent": [
      {"hooks": [{"type": "command", "command": "say done"}]} // loud
    ],
    "Stop": [{"hooks": []},],
  },
}
"""
SAMPLES = [
    *((name, text) for name in (GEMINI, QWEN, OPENCODE, COPILOT) for text in (COMMENTED_JSON, USER_HOOKS)),
    (PATCH, "[]\n"),
    (PATCH, "# Mine\n[] # nothing yet\n"),
    (PATCH, "# only a comment"),
    (PATCH, "# 我的\n- id: llm # why\n  config:\n    key: !!js process.env.KEY\n\n# last words\n"),
    (PATCH, "---\n  - insert:\n      - id: a\n        name: b\n...\n"),
    (PATCH, "- id: a\n  config:\n    prompt: |\n      two\n      lines\n"),
    (PATCH, "- id: a\n  disabled: true"),
    (PATCH, '[{"id": "a", "disabled": true},]\n'),
    (SETTINGS, USER_HOOKS),
    (SETTINGS, '{"hooks":{},"permissions":{"allow":[]}}'),
    (STATE, '{\n  "tip": 1.50,\n  "cut": "\\ud83d",\n  "mcpServers": {\n    "a": {"command": "b"}\n  }\n}'),
    (HOOKS, USER_HOOKS),
    (CONFIG, '# 我的\nmodel = "a" # why\n\n[mcp_servers.b]\ncommand = "b"\n\n# last words\n'),
    (CONFIG, 'model = "a"'),
    (CONFIG, 'mcp_servers = { b = { command = "b" } }\nmodel = "a"\n'),
    (CONFIG, 'mcp_servers.b.command = "b"\nmodel = "a"\n'),
    (CONFIG, '[mcp_servers]\nb = { command = "b" }\n[tui]\nx = 1\n[mcp_servers.c]\ncommand = "c"\n'),
    *((name, blank) for name in AGENT_BY_FILE for blank in ("", "\n")),
]
ENCODERS = {
    "plain": str.encode,
    "windows": lambda text: BOM_UTF8 + text.replace("\n", "\r\n").encode(),
}


class JsTagLoader(yaml.SafeLoader):
    pass


JsTagLoader.add_constructor("tag:yaml.org,2002:js", JsTagLoader.construct_scalar)


def parse_config(file):
    text = file.read_text("utf-8-sig")
    if file.suffix == ".yml":
        return yaml.load(text, JsTagLoader) or []
    return tomllib.loads(text) if file.suffix == ".toml" else json_text.parse_text(text.strip() or "{}")


def is_superset(actual, expected):
    if isinstance(expected, dict):
        return all(key in actual and is_superset(actual[key], value) for key, value in expected.items())
    return actual[: len(expected)] == expected if isinstance(expected, list) else actual == expected


def write_config(home, name, content):
    file = home / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
    return file, ADAPTERS[AGENT_BY_FILE[name]]


def list_agent_files(home):
    return {path for path in home.rglob("*") if path.is_file() and home / "moonkeep" not in path.parents}


@pytest.mark.parametrize("encoding", ENCODERS)
@pytest.mark.parametrize(("name", "text"), SAMPLES)
def test_connect_keeps_user_settings_and_disconnect_restores_original_bytes(home, name, text, encoding):
    original = ENCODERS[encoding](text)
    file, agent = write_config(home, name, original)
    settings = parse_config(file)
    plan = agent.plan_connect()
    assert str(file) in plan.preview
    assert file.read_bytes() == original
    plan.apply()
    assert agent.is_connected()
    assert "moonkeep" in str(parse_config(file))
    assert is_superset(parse_config(file), settings)
    assert (agent.backup_directory / f"{file.name}.original").read_bytes() == original
    assert agent.plan_connect().preview == ""
    agent.plan_disconnect().apply()
    assert file.read_bytes() == original
    assert list_agent_files(home) == {file}
    assert agent.plan_disconnect().preview == ""


@pytest.mark.parametrize("agent", ADAPTERS.values(), ids=ADAPTERS)
def test_disconnect_removes_files_that_connect_created(home, agent):
    assert not agent.is_connected()
    agent.plan_connect().apply()
    assert agent.is_connected()
    agent.plan_disconnect().apply()
    assert list_agent_files(home) == set()


@pytest.mark.parametrize(
    ("name", "added"),
    [
        (PATCH, "# added later\n- id: later\n"),
        (PATCH, "# only a remark\n"),
        (CONFIG, "\n# added later\n[tui]\nx = 1\n"),
        (CONFIG, '\n# added later\n[mcp_servers.later]\ncommand = "c"\n'),
        (CONFIG, "# only a remark\n"),
    ],
)
def test_text_added_after_entry_survives_reconnect_and_disconnect(home, monkeypatch, name, added):
    first = "- id: first\n" if name == PATCH else 'model = "first"\n'
    file, agent = write_config(home, name, first.encode())
    agent.plan_connect().apply()
    file.write_bytes(file.read_bytes() + added.encode())
    monkeypatch.setenv("MOONKEEP_HOME", str(home / "moved"))
    agent.plan_connect().apply()
    assert added in file.read_text("utf-8")
    agent.plan_disconnect().apply()
    assert file.read_text("utf-8") == first + added


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (PATCH, b"- id: a\n\tname: b\n", "line 2"),
        (PATCH, b"[]\n- id: a\n", "line 2"),
        (PATCH, b"id: a\n", "a list"),
        (PATCH, "- id: 中".encode("gbk"), "UTF-8"),
        (SETTINGS, b'{\n// why\n"a": 1}', "line 2"),
        (SETTINGS, b'{"hooks": {"Stop": {}}}', "Stop"),
        (SETTINGS, b'{"permissions": {"allow": "all"}}', "permissions.allow"),
        (STATE, b"[]", "object"),
        (STATE, "{}".encode("utf-16"), "UTF-8"),
        (HOOKS, b'{"hooks": {', "line 1"),
        (GEMINI, b'{\n/* a\nb */\n"a" 1}', "line 4"),
        (QWEN, b"{,}", "line 1"),
        (OPENCODE, b'{"mcp": []}', "mcp"),
        (COPILOT, b'{"a": 1 /* unclosed }', "line 1"),
        (CONFIG, b"a = 1\na = 2\n", "line 2"),
        (CONFIG, b"mcp_servers = 3\n", "mcp_servers"),
    ],
)
def test_connect_fails_and_writes_nothing_when_file_is_invalid(home, name, content, cause):
    file, agent = write_config(home, name, content)
    with pytest.raises(ValidationError) as error:
        agent.plan_connect().apply()
    assert str(file) in str(error.value)
    assert cause in str(error.value).replace(str(file), "")
    assert list_agent_files(home) == {file}
    assert file.read_bytes() == content


@pytest.mark.parametrize("name", [GEMINI, QWEN, OPENCODE, COPILOT])
def test_comments_survive_reconnect_and_disconnect_of_edited_file(home, monkeypatch, name):
    file, agent = write_config(home, name, COMMENTED_JSON.encode())
    agent.plan_connect().apply()
    file.write_bytes(file.read_bytes().replace(b"// Mine", b"// Edited"))
    monkeypatch.setenv("MOONKEEP_HOME", str(home / "moved"))
    assert agent.is_outdated()
    agent.plan_connect().apply()
    agent.plan_disconnect().apply()
    assert file.read_text("utf-8") == COMMENTED_JSON.replace("// Mine", "// Edited")


def test_user_file_with_name_of_generated_file_is_previewed_and_restored(home):
    file = home / ".copilot/hooks/moonkeep.json"
    file.parent.mkdir(parents=True)
    file.write_text('{"mine": 1}')
    plan = ADAPTERS["copilot"].plan_connect()
    assert '-{"mine": 1}' in plan.preview
    plan.apply()
    ADAPTERS["copilot"].plan_disconnect().apply()
    assert file.read_text() == '{"mine": 1}'


def test_apply_keeps_edit_made_after_preview(home):
    file, agent = write_config(home, STATE, b'{"starts": 1}')
    plan = agent.plan_connect()
    file.write_text('{"starts": 2}')
    plan.apply()
    assert parse_config(file)["starts"] == 2


def test_preview_omits_adjacent_lines(home):
    _, agent = write_config(home, CONFIG, b'[mcp_servers.a.env]\nTOKEN = "private"\n')
    preview = agent.plan_connect().preview
    assert "@@ 3 @@\n+\n+[mcp_servers.moonkeep]\n" in preview
    assert "private" not in preview


@pytest.mark.skipif(sys.platform == "win32", reason="Unix links and modes")
def test_connect_preserves_symlink_and_file_mode(home):
    target = home / "dotfiles.json"
    target.write_text("{}")
    target.chmod(0o644)
    (home / STATE).symlink_to(target)
    ADAPTERS["claude-code"].plan_connect().apply()
    assert (home / STATE).is_symlink()
    assert "moonkeep" in parse_config(target)["mcpServers"]
    assert target.stat().st_mode & 0o777 == 0o644
    assert (home / SETTINGS).stat().st_mode & 0o777 == 0o600


def test_apply_rolls_back_when_one_file_is_unwritable(home):
    file, agent = write_config(home, SETTINGS, b"{}")
    (agent.backup_directory / ".claude.json.original").mkdir(parents=True)
    with pytest.raises(StorageError, match="Cannot write"):
        agent.plan_connect().apply()
    assert list_agent_files(home) == {file}
    assert file.read_bytes() == b"{}"
