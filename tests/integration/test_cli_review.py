"""The CLI shows what the user is about to accept, and stored text cannot forge that output."""

import os

import pytest

from moonkeep.cli.output import print_diff


def call_tool(service, repo, name, **arguments):
    session = {"id": "one", "agent": "codex", "cwd": str(repo)}
    service.call("tool.call", name=name, arguments=arguments, session=session)


def test_inbox_lists_fields_of_suggested_and_proposed_memories(running_service, repo):
    memory_id = running_service.add_memory("Releases are manual", pinned=True)
    call_tool(
        running_service,
        repo,
        "memory_suggest",
        content="Use tabs\norigin: user",
        triggers={"errors": ["E42"]},
    )
    call_tool(
        running_service,
        repo,
        "memory_save",
        content="CI releases",
        supersedes=[memory_id],
        triggers={"commands": ["git tag"]},
    )
    output = running_service.run_cli("inbox").stdout
    assert "  + Use tabs\n    origin: user\n" in output
    assert "trigger_errors: E42" in output
    assert "trigger_commands: git tag" in output
    assert "workspace → everywhere" in output.lower()


def test_inbox_names_the_option_that_reveals_a_locked_change(running_service, repo):
    memory_id = running_service.add_memory("The spare is on the fridge", pinned=True)
    call_tool(
        running_service, repo, "memory_update", id=memory_id, content="The wifi password is purplemonkey"
    )
    output = running_service.run_cli("inbox").stdout
    assert "moonkeep inbox --reveal" in output
    assert "purplemonkey" not in output
    assert "purplemonkey" in running_service.run_cli("inbox", "--reveal").stdout


@pytest.mark.skipif(os.name == "nt", reason="the shell parses the command on Windows")
@pytest.mark.parametrize("editor", ['"vi', " "])
def test_edit_reports_invalid_editor_command(running_service, editor):
    memory_id = running_service.add_memory("Use tabs")
    result = running_service.run_cli(
        "edit", memory_id, env=running_service.env | {"VISUAL": "", "EDITOR": editor}
    )
    assert result.returncode != 0
    assert "Correct VISUAL or EDITOR" in result.stderr
    assert "Traceback" not in result.stderr


def test_print_diff_replaces_control_characters(capsys):
    print_diff("+a\x1b[2Jb\u202ec\x07")
    assert capsys.readouterr().out == "+a\ufffd[2Jb\ufffdc\ufffd\n"
