"""Saving the user's drops and notes in the workspace that the user is working in."""

from typing import Any, TypedDict

from moonkeep.api.methods.memories import AddResult
from moonkeep.api.request import Request


class CaptureTarget(TypedDict):
    """`workspace` is a value for a record's field: `*`, an id, or the directory of an empty workspace."""

    workspace: str
    name: str


class GetCaptureTarget(Request[CaptureTarget]):
    """Get the workspace in which `memory.capture` would save now."""

    method = "capture.target"


class CaptureResult(AddResult):
    """`workspace` is the id of the first memory's workspace."""

    workspace: str
    workspace_name: str


class CaptureMemories(Request[CaptureResult]):
    """Save records as `memory.add` does. One without `workspace` goes to the repository or stored workspace
    that contains `cwd`, or, without `cwd`, to that of the agent that was active in the last 30 minutes.
    If there is none, it applies everywhere.
    """

    method = "memory.capture"
    memories: list[dict[str, Any]]
    cwd: str | None = None
