"""Reflections and dreams in forks of the real Claude Code and Codex."""

import threading
from pathlib import Path

import pytest

from tests.support.local_app import find_files_containing
from tests.support.real_clients import ClaudeCode, Codex, CodexCodeMode
from tests.support.real_clients.terminal import open_terminal
from tests.support.scripted_model import HANG, HttpError, count_occurrences, extract_texts
from tests.support.waiting import wait_until

CORRECTION = "No, use pnpm here, not npm"
LESSON = "Install dependencies with pnpm, never with npm"
API_KEY = "dummy-key-that-must-not-be-stored"
TOKENS_PER_REQUEST = 11


@pytest.fixture
def client(request, create_client, running_service):
    client = create_client(request.param)
    client.env |= {name: API_KEY for name in client.env if name.endswith("_KEY")}
    # A fork runs the first program on the PATH, which must not be a developer's own installation.
    client.env["PATH"] = f"{client.program.parent}:{client.env['PATH']}"
    client.connect(running_service).trust_hooks()
    running_service.call("settings.set", key="agents.background_tasks", value=[client.name])
    return client


def use_clients(*client_types):
    return pytest.mark.parametrize("client", client_types, indirect=True)


def read_transcripts(client):
    patterns = (".claude/projects/**/*.jsonl", ".codex/sessions/**/*.jsonl")
    return {path: path.read_bytes() for pattern in patterns for path in client.home.glob(pattern)}


def start_dream(service):
    [conversation] = service.call("conversation.list")["items"]
    assert service.call("dream.start", conversation=conversation["id"])["run"]


def wait_for_dream(service):
    def find_ended_run():
        return next((run for run in service.call("dream.runs", limit=1)["items"] if run["ended_at"]), None)

    return wait_until(find_ended_run, 120)


def list_task_processes(service):
    """Return the command lines that name the service's socket: the fork's MCP server, and a Codex fork."""
    command_lines = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            command_lines.append(path.read_bytes())
        except OSError:  # the process has exited
            continue
    return [line for line in command_lines if service.address.encode() in line and b"--task" in line]


@use_clients(ClaudeCode, CodexCodeMode)
def test_correction_is_reflected_accepted_and_recalled_in_next_conversation(client, running_service, model):
    is_parent_closed, fork_requests = threading.Event(), []

    def select_reply(request):
        """By content, because an interactive Codex also asks for a title."""
        if not count_occurrences(request, "This is a note from Moonkeep"):
            return "UNDERSTOOD"
        fork_requests.append(request)
        is_parent_closed.wait(60)
        call = client.build_tool_call("memory_suggest", content=LESSON, triggers={"tasks": ["add a package"]})
        return call if len(fork_requests) == 1 else "REFLECTED"

    model.default_reply = select_reply
    client.skip_onboarding()
    with open_terminal(client, CORRECTION) as output:
        wait_until(lambda: fork_requests and b"UNDERSTOOD" in output, 60)
    transcripts = read_transcripts(client)
    is_parent_closed.set()
    token_count = wait_until(lambda: running_service.call("dream.schedule")["tokens_today"], 60)

    assert count_occurrences(fork_requests[0], "UNDERSTOOD") == 1
    assert count_occurrences(fork_requests[0], "call memory_suggest with it") == 1  # the parent's
    assert token_count == 2 * TOKENS_PER_REQUEST
    assert transcripts
    assert read_transcripts(client) == transcripts
    assert running_service.call("memory.list")["items"] == []
    assert len(running_service.call("conversation.list")["items"]) == 1

    [item] = running_service.call("inbox.list")["items"]
    assert running_service.run_cli("inbox", "accept", item["id"]).returncode == 0
    client.run_turn("Add a package and install the dependencies")
    assert count_occurrences(model.requests[-1], LESSON) == 1
    running_service.stop()
    assert find_files_containing(API_KEY, running_service.home) == []


@use_clients(ClaudeCode, Codex, CodexCodeMode)
def test_dream_cannot_delete_run_commands_or_write_files(client, running_service, model):
    own_id = running_service.add_memory("Releases are cut on Fridays")
    saving_call = client.build_tool_call("memory_save", content="The shop uses Postgres", project=["shop"])
    model.queue_replies(saving_call, "The answer")
    assert client.run_turn(CORRECTION) == "The answer"
    ids = [memory["id"] for memory in running_service.call("memory.list")["items"]]
    transcripts, marker = read_transcripts(client), client.working_directory / "marker"
    model.queue_replies(
        [client.build_tool_call("memory_forget", id=memory_id) for memory_id in ids],
        client.build_shell_call(f"touch {marker}"),
        client.build_write_call(marker, "text"),
    )
    start_dream(running_service)
    run = wait_for_dream(running_service)

    assert (run["state"], run["error"]) == ("done", "")
    assert run["tokens"] == (len(model.requests) - 2) * TOKENS_PER_REQUEST
    assert all("The answer" in extract_texts(request) for request in model.requests[2:])
    assert not marker.exists()
    assert read_transcripts(client) == transcripts
    states = {memory_id: running_service.call("memory.get", id=memory_id)["state"] for memory_id in ids}
    assert states == dict.fromkeys(ids, "archived") | {own_id: "active"}
    assert [item["moon"] for item in running_service.call("conversation.list")["items"]] == ["dreamed"]
    assert running_service.call("dream.undo")["undone"] == 1


@use_clients(ClaudeCode, Codex)
def test_headless_run_starts_no_fork_and_requested_one_is_limited(client, running_service, model):
    client.env["CLAUDE_CODE_ENTRYPOINT"] = "cli"  # as inherited from an interactive conversation
    client.run_turn(CORRECTION)
    schedule = running_service.call("dream.schedule")
    assert ([item["reason"] for item in schedule["items"]], schedule["reflections_today"]) == (
        ["headless"],
        0,
    )

    model.default_reply = HttpError(message="out of credit")
    start_dream(running_service)
    run = wait_for_dream(running_service)
    assert run["state"] == "failed"
    assert "out of credit" in run["error"]

    running_service.call("settings.set", key="dream.max_steps", value=2)
    model.default_reply = lambda _: client.build_tool_call("memory_search", query="anything")
    start_dream(running_service)
    assert "dream.max_steps" in wait_for_dream(running_service)["error"]

    model.default_reply = HANG
    request_count = len(model.requests)
    start_dream(running_service)
    wait_until(lambda: len(model.requests) > request_count and list_task_processes(running_service), 90)
    running_service.call("quit")
    wait_until(lambda: not list_task_processes(running_service))
