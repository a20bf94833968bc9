import json
import os
import sys
from compression import zstd
from contextlib import nullcontext
from pathlib import Path

import pytest

from moonkeep.api.client import ApiError
from moonkeep.cli.commands import learn
from moonkeep.common.jobs import finish_job
from moonkeep.core import secrets
from moonkeep.core.capabilities import HOME_VARIABLES
from moonkeep.server.in_process import InProcessClient
from moonkeep.service.learning import scan_process
from moonkeep.service.learning.excerpts import ExcerptCollector
from tests.support.local_app import find_files_containing, make_repository

SAMPLES = Path(__file__).parents[1] / "data" / "transcripts"


@pytest.fixture
def scan(app, tmp_path):
    environment = dict.fromkeys(("HOME", "USERPROFILE"), str(tmp_path))
    return lambda **params: app.call("learn.scan", environment=environment, **params)


@pytest.fixture
def write_transcript(tmp_path, repo):
    """Append messages to a Claude Code transcript. A message is a prompt, or `(command, error)`."""

    def append_messages(session_id, *messages, cwd=repo):
        entries = []
        for message in messages:
            if isinstance(message, str):
                entries.append(("user", message))
                continue
            command, error = message
            call = {"type": "tool_use", "id": "1", "name": "Bash", "input": {"command": command}}
            result = {"type": "tool_result", "tool_use_id": "1", "content": error, "is_error": bool(error)}
            entries += [("assistant", [call]), ("user", [result])]
        path = tmp_path / ".claude" / "projects" / "project" / f"{session_id}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            for index, (role, content) in enumerate(entries):
                line = {"type": role, "uuid": f"{session_id}{index}", "cwd": str(cwd)}
                print(json.dumps(line | {"message": {"content": content}}), file=file)
        return path

    return append_messages


@pytest.mark.parametrize(
    ("sample", "location"),
    [
        ("dsh", ".dsh/sessions/project/one/session.v4.jsonl.zstd"),
        ("claude-code", ".claude/projects/project/one.jsonl"),
        ("codex-code-mode", ".codex/sessions/2027/01/06/rollout-one.jsonl"),
        ("codex-direct-tools", ".codex/archived_sessions/rollout-one.jsonl.zst"),
    ],
)
def test_correction_is_found_and_damaged_lines_are_counted(scan, tmp_path, sample, location):
    data = (SAMPLES / f"{sample}.jsonl").read_bytes().replace(b"\n", b'\n{"cut\n{"type":"new"}\n\xff\n', 1)
    path = tmp_path / location
    path.parent.mkdir(parents=True)
    path.write_bytes(data if path.suffix == ".jsonl" else zstd.compress(data))
    result = scan()
    (item,) = result["items"]
    assert (item["text"], item["context"]) == ("No, always use port 8443.", "The port is now 8080.")
    assert (item["workspace_name"], result["skipped_lines"]) == ("project", 3)


def test_each_kind_is_found_with_the_most_repeated_first(scan, write_transcript):
    instruction = "Run the linter before you commit."
    write_transcript("a", f"Add a footer. {instruction}", ("git push", ""))
    write_transcript("a", "[Request interrupted by user]", "open a pull request first")
    write_transcript("b", instruction, ("npm test", "sh: vitest: command not found"), ("pnpm test", ""))
    write_transcript("c", "Rename the footer using kebab case", "No, use tabs")
    assert [(item["kind"], item["count"], item["text"]) for item in scan()["items"]] == [
        ("instruction", 2, instruction),
        ("correction", 1, "No, use tabs"),
        ("fix", 1, "pnpm test"),
        ("interruption", 1, "open a pull request first"),
    ]


def test_scan_reads_only_changes_and_omits_skipped_excerpts(app, scan, write_transcript):
    write_transcript("a", "No, use tabs")
    write_transcript("b", "hello")
    app.call("learn.skip", ids=[scan()["items"][0]["id"]])
    write_transcript("a", "以后都用中文回答")
    app.restart()
    result = scan()
    assert (result["read_transcripts"], [item["text"] for item in result["items"]]) == (
        1,
        ["以后都用中文回答"],
    )
    with pytest.raises(ApiError, match="not in the last scan"):
        app.call("learn.send", ids=["unknown"])


def test_transcripts_are_masked_again_after_the_secret_rules_change(scan, write_transcript, monkeypatch):
    write_transcript("a", "No, use tabs")
    assert [scan()["read_transcripts"] for _ in range(2)] == [1, 0]
    monkeypatch.setattr(secrets, "RULES_VERSION", secrets.RULES_VERSION + 1)
    assert scan()["read_transcripts"] == 1


def test_secrets_erased_text_and_disabled_workspaces_are_withheld(app, scan, write_transcript, tmp_path):
    token, private = "ghp_" + "a1B2c3D4e5" * 3 + "F6g7H8", make_repository(tmp_path / "private")
    write_transcript("a", f"No, use the token {token}", "Never deploy the heron cluster on Fridays")
    write_transcript("b", "No, use tabs", cwd=private)
    app.call("settings.set", key="agents.disabled_workspaces", value=[str(private)])
    assert len(scan()["items"]) == 2
    app.call("memory.erase", ids=[app.add_memory("Never deploy the heron cluster on Fridays")])
    assert [item["text"] for item in scan()["items"]] == ["No, use the token [secret]"]
    assert find_files_containing(token, app.home) == find_files_containing("heron", app.home) == []


def test_erase_interrupts_a_scan_that_has_loaded_the_text(app, scan, write_transcript, monkeypatch):
    text, build_excerpts = "Never deploy the heron cluster on Fridays", ExcerptCollector.build_excerpts
    write_transcript("a", text)

    def build_excerpts_during_erase(collector, handled_ids):
        finish_job(app.context.erasure_registry.scrub_stores([], [text]))
        return build_excerpts(collector, handled_ids)

    monkeypatch.setattr(ExcerptCollector, "build_excerpts", build_excerpts_during_erase)
    with pytest.raises(ApiError, match="interrupted"):
        scan()


@pytest.fixture
def codex_prompt_file(app, tmp_path, monkeypatch):
    """Prepare the `learn` command, with a script as `codex` that appends its prompt to the returned file."""
    if os.name != "posix":
        pytest.skip("the agent is a shell script")
    prompt_file, program = tmp_path / "prompts.txt", tmp_path / "bin" / "codex"
    event = {"type": "turn.completed", "usage": {"input_tokens": 70, "output_tokens": 7}}
    program.parent.mkdir()
    program.write_text(
        f"""#!/bin/sh
[ "$1" = mcp ] && echo '[]' && exit
cat >> '{prompt_file}'
[ -n "$SHOULD_BLOCK" ] && exec sleep 60
echo '{json.dumps(event)}'
"""
    )
    program.chmod(0o700)
    for name in HOME_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", f"{program.parent}:{os.defpath}")
    monkeypatch.setattr(learn, "ensure_service", nullcontext)
    app.stop()
    app.start(socket_address=str(tmp_path / "socket"))
    return prompt_file


def test_via_sends_to_another_agent_and_skip_withholds_an_excerpt(
    codex_prompt_file, run_command, write_transcript
):
    write_transcript("a", "No, use tabs", "Never deploy on Fridays")
    items = json.loads(run_command("learn", "--dry-run", "--json"))["items"]
    (skipped_id,) = (item["id"] for item in items if "Fridays" in item["text"])
    options = ("--skip", skipped_id, "--via", "codex")
    preview = run_command("learn", "--dry-run", *options)
    assert ("Excerpts for Codex: 1." in preview, "Fridays" in preview) == (True, False)
    assert not codex_prompt_file.exists()
    assert "Excerpts sent: 1. Suggestions: 0. Tokens used: 77." in run_command("learn", "--yes", *options)
    prompt = codex_prompt_file.read_text()
    assert ("No, use tabs" in prompt, "Fridays" in prompt) == (True, False)
    assert "Nothing new" in run_command("learn", "--yes")


def stop_when(app, condition):
    """Call `learn.stop` from a second client, once `condition` holds."""
    if condition():
        InProcessClient(app.service, app.loop).call("learn.stop")
    else:
        app.loop.schedule_callback(0.01, lambda: stop_when(app, condition))


def test_stopped_run_sends_no_further_batch_and_can_be_resumed(
    codex_prompt_file, app, scan, write_transcript, tmp_path
):
    write_transcript("a", "No, use tabs")
    write_transcript("b", "Never deploy on Fridays", cwd=make_repository(tmp_path / "other"))
    params = {"ids": [item["id"] for item in scan()["items"]], "via": "codex"}
    stop_when(app, lambda: codex_prompt_file.exists() and codex_prompt_file.read_text())
    result = app.call("learn.send", **params, environment={**os.environ, "SHOULD_BLOCK": "1"})
    assert (result["sent"], result["errors"]) == (0, [])
    assert codex_prompt_file.read_text().count('"excerpt"') == 1
    assert len(scan()["items"]) == 2
    assert app.call("learn.send", **params)["sent"] == 2


def test_stopped_scan_can_be_resumed(app, scan, write_transcript, monkeypatch):
    write_transcript("a", "No, use tabs")
    with monkeypatch.context() as patch:
        blocking_command = [sys.executable, "-c", "import time; time.sleep(60)"]

        def build_blocking_command(*arguments):
            app.loop.schedule_callback(0, lambda: stop_when(app, lambda: True))
            return blocking_command

        patch.setattr(scan_process, "build_module_command", build_blocking_command)
        with pytest.raises(ApiError, match="interrupted"):
            scan()
    assert [item["text"] for item in scan()["items"]] == ["No, use tabs"]
