"""`moonkeep learn` on the transcript that each real client wrote, through that client."""

import json
import os
import sys
from pathlib import Path

import pytest

from tests.support.real_clients import ClaudeCode, Codex, HeadlessDsh
from tests.support.scripted_model import HttpError, ToolCall

CORRECTION, RULE = "No, always use pnpm here.", "Install packages with pnpm"


@pytest.mark.parametrize("client_type", [ClaudeCode, Codex, HeadlessDsh])
def test_correction_becomes_a_suggestion_once(client_type, create_client, dsh, stopped_service, model):
    client = create_client(client_type)
    client.run_turn(CORRECTION)
    arguments = {"content": RULE, "origin": "1", "triggers": {"commands": ["npm install"]}}
    if client_type is HeadlessDsh:
        (dsh.home / "cordis.patch.yml").write_text(json.dumps(dsh._rows))  # disables the online rows
        env, program, call = dsh.env, Path(sys.executable), ToolCall("memory_suggest", arguments)
    else:
        env, program, call = client.env, client.program, client.build_tool_call("memory_suggest", **arguments)
    env = env | {
        "MOONKEEP_HOME": str(stopped_service.home),
        "PATH": f"{program.parent}{os.pathsep}{env['PATH']}",
    }

    def run_learn(*options):
        return stopped_service.run_cli("learn", *options, env=env, input="n\n", timeout=180)

    request_count = len(model.requests)
    assert CORRECTION in run_learn("--dry-run").stdout
    assert run_learn().returncode == 1
    assert len(model.requests) == request_count

    model.default_reply = HttpError()
    assert "again to send the rest" in run_learn("--yes").stderr
    model.default_reply = "ok"
    model.queue_replies(call)
    result = run_learn("--yes")
    assert "Suggestions: 1." in result.stdout, result.stderr
    assert CORRECTION in json.dumps(model.requests[-1])
    (item,) = stopped_service.start().call("inbox.list")["items"]
    assert (item["content"], item["triggers"]["commands"]) == (RULE, ["npm install"])
    assert CORRECTION in item["reason"]
    stopped_service.call("inbox.accept", id=item["id"])
    session = {"id": "next", "cwd": str(client.working_directory)}
    assert item["workspace"] != "*"
    assert (
        RULE
        in stopped_service.call("session.prompt", session=session, text="How do I install packages?")["text"]
    )
    assert "Nothing new" in run_learn("--yes").stdout
