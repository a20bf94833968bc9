"""What the service needs to fork a conversation, which only a process that the agent started can know.

The hook imports this module, so it may import only fast standard-library modules.
"""

import json
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

# Any other origin counts as headless, so that an unknown one costs the user nothing.
_INTERACTIVE_CLAUDE_ENTRYPOINTS = ("cli", "claude-vscode", "claude-desktop")
_INTERACTIVE_CODEX_SOURCES = ("cli", "vscode")


def describe_turn_end(agent_name: str, payload: Mapping[str, Any]) -> dict[str, Any]:
    """Return the params of `fork.turn_ended`, without `session`, for the payload of a Stop hook."""
    transcript_path = payload.get("transcript_path") or ""
    if agent_name == "codex":
        with open(transcript_path, "rb") as file:  # noqa: PTH123 - pathlib is slow to import
            is_interactive = json.loads(file.readline())["payload"]["source"] in _INTERACTIVE_CODEX_SOURCES
    else:
        is_interactive = os.getenv("CLAUDE_CODE_ENTRYPOINT") in _INTERACTIVE_CLAUDE_ENTRYPOINTS
    return {
        "is_interactive": is_interactive,
        # The service would reject the surrogates of an undecodable variable.
        "environment": {name: value for name, value in os.environ.items() if _is_unicode(name + value)},
        "program": _find_ancestor_program(agent_name.partition("-")[0]),
        "transcript_path": transcript_path,
        "model": payload.get("model") or "",
    }


def _is_unicode(text: str) -> bool:
    return text.encode(errors="replace").decode() == text


def _find_ancestor_program(name: str) -> str:
    """Return the executable of the agent that started the hook, directly or through a shell. Linux only."""
    process_id = os.getppid()
    try:
        for _ in range(2):
            program = os.readlink(f"/proc/{process_id}/exe")  # noqa: PTH115
            if program.rpartition("/")[2].startswith(name):
                return program
            with open(f"/proc/{process_id}/stat", "rb") as file:  # noqa: PTH123
                process_id = int(file.read().rpartition(b")")[2].split()[1])
    except OSError:
        pass
    return ""
