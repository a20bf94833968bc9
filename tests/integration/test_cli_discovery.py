"""The grouped help and shell completion."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from moonkeep.cli.group import COMMANDS_BY_TASK
from moonkeep.cli.main import create_root_command
from tests.support.running_service import MOONKEEP_COMMAND


def list_completions(service, line):
    """Return the descriptions by value that fish would get for the end of `line`."""
    variables = {
        "_MOONKEEP_COMPLETE": "fish_complete",
        "COMP_WORDS": f"moonkeep {line}",
        "COMP_CWORD": line.rpartition(" ")[2],
    }
    output = subprocess.check_output(MOONKEEP_COMMAND, env=service.env | variables, encoding="utf-8")
    return dict(item.removeprefix("plain,").partition("\t")[::2] for item in output.splitlines() if item)


def test_help_lists_each_visible_command_once():
    visible_names = [name for name, command in create_root_command().commands.items() if not command.hidden]
    assert sorted(name for names in COMMANDS_BY_TASK.values() for name in names) == sorted(visible_names)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("re", {"resume", "restore", "recalls"}),
        ("list --sort ne", {"never_used"}),
        ("connect co", {"codex", "copilot"}),
        ("config recall.max", {"recall.max_entries", "recall.max_chars"}),
        ("config set recall.enabled ", {"true", "false"}),
        ("config language z", {"zh"}),
        ("config nope ", set()),
        ("import AG", {"file,AG"}),
        ("show ", set()),
    ],
)
def test_completion_without_a_service_does_not_open_the_store(stopped_service, line, expected):
    assert set(list_completions(stopped_service, line)) == expected
    assert not stopped_service.home.exists()


def test_completion_lists_stored_ids_and_names(running_service, repo):
    memory_id = running_service.add_memory("Use tabs,\nnot \x1b[2Jspaces", workspace=str(repo))
    locked_id = running_service.add_memory("The door code", locked=True)
    trashed_id = running_service.add_memory("Old", state="trashed")
    session = {"id": "one", "cwd": str(repo)}
    running_service.call("tool.call", name="memory_suggest", arguments={"content": "Rebase"}, session=session)
    assert list_completions(running_service, "show ") == {
        memory_id[-7:]: "Use tabs, not \ufffd[2Jspaces",
        locked_id[-7:]: "[locked]",
    }
    assert set(list_completions(running_service, f"edit {memory_id[:-2]}")) == {memory_id}
    assert set(list_completions(running_service, f"forget {memory_id[-7:-1]}")) == {memory_id[-7:]}
    assert list_completions(running_service, "restore ") == {trashed_id[-7:]: "Old"}
    assert list(list_completions(running_service, "inbox accept ").values()) == ["Rebase"]
    assert set(list_completions(running_service, "dream ")) == {"one"}
    assert set(list_completions(running_service, "list -w s")) == {"shop"}


def test_completion_replaces_a_name_that_has_shell_syntax_by_the_id(running_service, repo):
    running_service.add_memory("Use tabs", workspace=str(repo))
    (workspace,) = running_service.call("workspace.list")["items"]
    running_service.run_cli("workspaces", "rename", "shop", "Q&A site")
    assert list_completions(running_service, "list -w ") == {workspace["id"]: "Q&A site"}


@pytest.mark.skipif(not shutil.which("fish"), reason="needs fish")
def test_fish_shows_a_description_that_has_a_comma(stopped_service):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = ["fish", "--no-config", "-c", "moonkeep completion fish | source; complete -C 'moonkeep sea'"]
    output = subprocess.check_output(command, env=stopped_service.env | {"PATH": path}, text=True)
    assert output == "search\tFind memories, best first.\n"
