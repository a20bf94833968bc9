"""The `tool.*` methods: list and call the tools that a model uses."""

from typing import Any, TypedDict

from moonkeep.api.request import Request
from moonkeep.api.types import Session


class ToolDefinition(TypedDict):
    name: str
    description: str
    parameters: dict[str, Any]  # a JSON Schema


class ToolManifest(TypedDict):
    guide: str
    tools: list[ToolDefinition]


class ToolResult(TypedDict):
    text: str
    is_error: bool


class ListTools(Request[ToolManifest]):
    """Get the guide and the tool definitions to give to the model."""

    method = "tool.list"


class CallTool(Request[ToolResult]):
    """Run a tool call of the model. `text` is the tool result to give to the model."""

    method = "tool.call"
    name: str
    session: Session
    arguments: dict[str, Any] | None = None
    # Set by an agent process that Moonkeep started. The call then belongs to that task's session.
    task: str | None = None
