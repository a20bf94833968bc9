"""Runs the hook and calls the MCP server as an agent does."""

import json
import subprocess
from pathlib import Path

import anyio
from mcp import Client, StdioServerParameters

from moonkeep.common.entry_points import build_hook_command
from tests.support.running_service import MOONKEEP_COMMAND

_PROGRAM = Path(MOONKEEP_COMMAND[0])
HOOK_COMMAND = (
    [str(_PROGRAM.with_stem("moonkeep-hook"))] if len(MOONKEEP_COMMAND) == 1 else build_hook_command()
)


def run_hook(service, payload, *arguments):
    """Return the hook's stdout."""
    result = subprocess.run(
        [*HOOK_COMMAND, *arguments],
        input=payload,
        env=service.env,
        capture_output=True,
        timeout=60,
        check=False,
    )
    assert (result.returncode, result.stderr) == (0, b"")
    return result.stdout


def encode_hook_event(name, cwd, **fields):
    event = {"hook_event_name": name, "session_id": "one", "cwd": str(cwd), "transcript_path": None}
    return json.dumps(event | fields).encode()


def get_hook_reply(service, name, cwd, **fields):
    """Send the event `name` with a long timeout, and return the hook's `hookSpecificOutput`."""
    service.set_adapter_timeout()
    output = run_hook(service, encode_hook_event(name, cwd, **fields))
    reply = json.loads(output)["hookSpecificOutput"] if output else {}
    assert reply.get("hookEventName", name) == name
    return reply


def get_hook_context(service, name, cwd, **fields):
    """Send the event `name`, and return the text that the hook adds to the model's context."""
    return get_hook_reply(service, name, cwd, **fields).get("additionalContext", "")


def run_mcp_session(service, cwd, use_client, env=None, **client_options):
    """Run `async use_client(client)` with the official client, and return its result."""
    server = StdioServerParameters(
        command=MOONKEEP_COMMAND[0],
        args=[*MOONKEEP_COMMAND[1:], "mcp"],
        env=service.env | (env or {}),
        cwd=cwd,
    )

    async def run_client():
        async with Client(server, **client_options) as client:
            return await use_client(client)

    return anyio.run(run_client)
