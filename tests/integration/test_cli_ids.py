"""Every id that a command prints is short, and the commands that take one accept it."""

import pytest

from moonkeep.common.errors import ValidationError
from moonkeep.core.ids import find_id, match_ids, shorten_ids

SESSION = {"id": "0199c2ab-7d41-7c52-9be0-5f1d3a6c84e7", "agent": "codex"}


def get_output(service, *arguments):
    result = service.run_cli(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def get_printed_id(service, *arguments, line_index=1):
    printed_id = get_output(service, *arguments).splitlines()[line_index].split()[0]
    assert len(printed_id) == 7
    return printed_id


def call_tool(service, repo, name, **arguments):
    service.call("tool.call", name=name, arguments=arguments, session=SESSION | {"cwd": str(repo)})


def test_ambiguous_suffix_is_not_used_as_short_id():
    ids = ["a-1234567", "b-1234567", "c-abcdef0", "abcdef0-d", "e-7654321"]
    short_ids = shorten_ids(ids, ids)
    assert short_ids["e-7654321"] == "7654321"
    assert [match_ids(short_ids[full_id], ids) for full_id in ids] == [[full_id] for full_id in ids]
    assert find_id("", ids[:1]) is None
    with pytest.raises(ValidationError, match="a-1234567, b-1234567"):
        find_id("1234567", ids)


def test_short_memory_conversation_and_workspace_ids_are_accepted(running_service, repo):
    call_tool(running_service, repo, "memory_save", content="Use tabs")
    memory_id = get_printed_id(running_service, "list")
    assert f"conversation:{SESSION['id']}" in get_output(running_service, "show", memory_id)
    conversation_id = get_printed_id(running_service, "conversations")
    assert "writing" in get_output(running_service, "conversations", conversation_id, "--no-writing")
    assert "Already shown" in get_output(running_service, "why", "tabs", "--conversation", conversation_id)
    workspace_id = get_printed_id(running_service, "workspaces")
    assert "Use tabs" in get_output(running_service, "list", "--workspace", workspace_id)
    get_output(running_service, "config", "agents.disabled_workspaces", workspace_id)
    assert running_service.call("recall.why", text="tabs", cwd=str(repo))["off"]


def test_inbox_shows_the_workspace_and_accepts_a_short_id(running_service, repo):
    call_tool(running_service, repo, "memory_suggest", content="Use tabs")
    assert "  shop  agent:codex" in get_output(running_service, "inbox")
    get_output(running_service, "inbox", "accept", get_printed_id(running_service, "inbox", line_index=0))
    assert "Use tabs" in get_output(running_service, "list")


def test_history_names_the_memory_and_accepts_short_numbers(running_service):
    memory_id = running_service.add_memory("Use tabs")
    running_service.call("memory.update", ids=[memory_id], fields={"content": "Use spaces"})
    revision = get_printed_id(running_service, "history", memory_id, line_index=2)
    get_output(running_service, "history", memory_id, "--revert", revision)
    change_id = get_printed_id(running_service, "history")
    running_service.add_memory("Deploy on Fridays")
    assert "Deploy on Fridays" in get_output(running_service, "history")
    assert "Use spaces" in get_output(running_service, "undo", change_id)
    assert "latest is not a number" in running_service.run_cli("undo", "latest").stderr


def test_history_names_the_changed_fields_of_the_last_listed_version(running_service):
    memory_id = running_service.add_memory("Use tabs")
    running_service.call("memory.update", ids=[memory_id], fields={"pinned": True})
    _, row = get_output(running_service, "history", memory_id, "--limit", "1").splitlines()
    assert "pinned" in row


def test_history_and_undo_hide_the_text_of_a_memory_that_was_locked_later(running_service):
    memory_id = running_service.add_memory("The door code is on the fridge")
    running_service.call("memory.update", ids=[memory_id], fields={"locked": True})
    running_service.call("memory.update", ids=[memory_id], fields={"pinned": True})
    for arguments in (["history"], ["history", "--json"], ["undo", "--json"]):
        assert "fridge" not in get_output(running_service, *arguments)


@pytest.mark.parametrize(
    "arguments", [["search", "zebra"], ["why", "--path", "zebra.txt"], ["list", "--state", "archived"]]
)
def test_command_says_so_when_nothing_matches(running_service, arguments):
    running_service.add_memory("Use tabs")
    assert get_output(running_service, *arguments) == "No memory matches.\n"
