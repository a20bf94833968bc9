"""An agent is not sent the notes of a file that it loads itself."""

import pytest

from moonkeep.core.loading_rules import LOADING_RULES
from moonkeep.importers.claude_projects import get_project_slug
from tests.support.local_app import run_git
from tests.support.note_files import find_record, import_path, send_first_prompt, write_files

RULE = "Never edit the generated clients"


def list_skipped_agents(app, cwd):
    return {agent for agent in LOADING_RULES if RULE not in send_first_prompt(app, cwd, agent=agent)}


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ({"CLAUDE.md": RULE}, {"claude-code", "dsh", "opencode", "copilot"}),
        ({"AGENTS.md": RULE}, set(LOADING_RULES) - {"gemini"}),
        ({"AGENTS.md": RULE, "CLAUDE.md": "Hello"}, set(LOADING_RULES) - {"gemini", "claude-code"}),
        ({"AGENTS.md": RULE, "CLAUDE.md": "@AGENTS.md"}, set(LOADING_RULES) - {"gemini"}),
        ({"AGENTS.md": RULE, "AGENTS.override.md": "Hello"}, set(LOADING_RULES) - {"gemini", "codex"}),
        ({"AGENTS.md": RULE, "GEMINI.md": RULE}, set(LOADING_RULES)),
        ({"AGENTS.md": "@docs/rules.md", "docs/rules.md": RULE}, {"claude-code", "qwen-code", "copilot"}),
        ({"AGENTS.md": "Filler. " * 5000 + f"\n\n{RULE}"}, set(LOADING_RULES) - {"gemini", "codex"}),
        ({"GEMINI.md": RULE}, {"gemini", "copilot"}),
        ({"QWEN.md": RULE}, {"qwen-code"}),
        ({".claude/rules/team/clients.md": RULE}, {"claude-code"}),
        ({".github/copilot-instructions.md": RULE}, {"copilot"}),
        ({".cursorrules": RULE}, set()),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, dict) else "",
)
def test_project_rule_is_withheld_from_agents_that_load_it(app, repo, texts, expected):
    write_files(repo, texts)
    import_path(app, repo)
    assert list_skipped_agents(app, repo) == expected


def test_claude_code_in_subdirectory_loads_file_above_it_but_not_its_includes(app, repo):
    write_files(repo, {"CLAUDE.md": "Never squash\n\n@rules.md", "rules.md": RULE, "src/main.py": ""})
    import_path(app, repo)
    text = send_first_prompt(app, repo / "src", agent="claude-code")
    assert ("Never squash" in text, RULE in text) == (False, True)


def test_personal_file_is_withheld_from_agents_that_load_it(app, repo, tmp_path):
    write_files(tmp_path, {".claude/CLAUDE.md": RULE})
    import_path(app, tmp_path / ".claude/CLAUDE.md")
    assert list_skipped_agents(app, repo) == {"claude-code", "opencode"}


@pytest.mark.parametrize(
    ("variable", "path", "expected"),
    [
        ("GEMINI_CLI_HOME", "custom/.gemini/GEMINI.md", {"gemini"}),
        ("GEMINI_CLI_HOME", ".gemini/GEMINI.md", set()),
        ("XDG_CONFIG_HOME", "custom/opencode/AGENTS.md", {"opencode"}),
        ("XDG_CONFIG_HOME", ".config/opencode/AGENTS.md", set()),
        ("OPENCODE_CONFIG_DIR", ".claude/CLAUDE.md", {"claude-code", "opencode"}),
    ],
)
def test_personal_file_is_located_by_the_agents_variable(
    app, repo, tmp_path, monkeypatch, variable, path, expected
):
    monkeypatch.setenv(variable, str(tmp_path / "custom"))
    write_files(tmp_path, {path: RULE})
    import_path(app, tmp_path / path, workspace="*")
    assert list_skipped_agents(app, repo) == expected


def test_note_is_sent_if_edited_or_absent_from_the_checkout(app, repo, tmp_path):
    write_files(repo, {"CLAUDE.md": RULE})
    import_path(app, repo)
    run_git(repo, "worktree", "add", "--detach", tmp_path / "old")
    assert RULE in send_first_prompt(app, tmp_path / "old", agent="claude-code")
    write_files(tmp_path / "old", {"CLAUDE.md": RULE})
    assert RULE not in send_first_prompt(app, tmp_path / "old", agent="claude-code")
    app.update_memory(find_record(app, RULE)["id"], content=f"{RULE}, except in an emergency")
    assert RULE in send_first_prompt(app, repo, agent="claude-code")


@pytest.mark.parametrize("is_from_other_machine", [False, True])
@pytest.mark.parametrize(
    ("agent", "cwd", "is_sent"), [("dsh", "", False), ("codex", "", True), ("codex", "web", False)]
)
def test_nested_rule_is_sent_only_if_the_agent_does_not_load_it(
    app, repo, agent, cwd, is_sent, is_from_other_machine
):
    write_files(repo, {"web/AGENTS.md": RULE, "web/api.ts": ""})
    import_path(app, repo)
    if is_from_other_machine:
        app.update_memory(find_record(app, RULE)["id"], origin=str(repo.parent / "absent/web/AGENTS.md"))
    session = {"id": "c", "cwd": str(repo / cwd), "agent": agent}
    result = app.call("session.action", session=session, kind="edit", text=str(repo / "web/api.ts"))
    assert (RULE in (result["text"] or "")) == is_sent


def test_claude_code_gets_topic_files_but_not_its_memory_index(app, repo, tmp_path):
    directory = tmp_path / ".claude/projects" / get_project_slug(repo) / "memory"
    topic = "---\nname: tea\ntype: user\n---\nLin drinks oolong"
    write_files(directory, {"MEMORY.md": "- I prefer short answers", "tea.md": topic})
    import_path(app, directory)
    text = send_first_prompt(app, repo, agent="claude-code")
    assert ("oolong" in text, "short answers" in text) == (True, False)
    assert "short answers" in send_first_prompt(app, repo, agent="codex")
