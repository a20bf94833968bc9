"""`moonkeep mcp`: an MCP server on stdio that forwards memory tool calls and hook events to the service."""

import logging
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

import anyio
import msgspec
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from moonkeep import __version__
from moonkeep.agents.adapter import AgentAdapter, McpSessionInfo
from moonkeep.agents.hook_adapters import get_hook_adapter
from moonkeep.agents.hook_format import SESSION_ARGUMENT
from moonkeep.agents.mcp_config import HOOK_TOOL_NAME, SERVER_NAME
from moonkeep.agents.mcp_hooks import McpHookHandler
from moonkeep.agents.mcp_prompts import get_prompt, list_prompts
from moonkeep.api.address import read_timeout_ms
from moonkeep.api.client import ApiError, Client, ServiceUnavailableError
from moonkeep.api.methods.relay import Ping
from moonkeep.api.methods.tools import CallTool, ListTools, ToolDefinition, ToolManifest, ToolResult
from moonkeep.api.request import Request
from moonkeep.api.types import Session
from moonkeep.common.i18n import tr
from moonkeep.common.paths import Paths

logger = logging.getLogger(__name__)

_MANIFEST_TIMEOUT_SECONDS = 1
_ROOTS_TIMEOUT_SECONDS = 2
_CALL_TIMEOUT_SECONDS = 20
# A save is worth a longer wait than a recall, which a later step can make up for.
_MIN_PING_TIMEOUT_SECONDS = 1
_READ_ONLY_TOOLS = {"memory_search", "memory_project", "memory_find_similar", "memory_read"}
_DESTRUCTIVE_TOOLS = {"memory_update", "memory_forget"}


class _NotRunningError(ServiceUnavailableError):
    """The connection failed, so the request was not sent."""


class _TimeoutError(ServiceUnavailableError):
    """The service accepted the connection, but did not respond in time."""


class _ToolProxy:
    def __init__(self, address: str, task_token: str | None) -> None:
        self._address, self._task_token = address, task_token
        self._default_session_id = f"mcp-{uuid.uuid4().hex}"  # for clients that identify no session
        self._tools: list[types.Tool] = []
        self._hook_handler = McpHookHandler(address)
        self._hook_session_id: str | None = None

    async def run_server(self) -> None:
        manifest = await self._load_manifest()
        self._tools = [_build_tool(definition) for definition in manifest["tools"]]
        server: Server[Any] = Server(
            SERVER_NAME,
            version=__version__,
            instructions=manifest["guide"],
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_list_prompts=list_prompts,
            on_get_prompt=get_prompt,
        )
        async with stdio_server() as (read_stream, write_stream):
            await server.run(read_stream, write_stream, server.create_initialization_options())

    async def _load_manifest(self) -> ToolManifest:
        try:
            return await self._send_request(ListTools(), ToolManifest, _MANIFEST_TIMEOUT_SECONDS)
        except (ServiceUnavailableError, ApiError) as error:
            from moonkeep.prompts.tool_manifest import load_installed_manifest  # slow to import

            logger.info("Using the installed tool manifest, because the service sent none: %r", error)
            return msgspec.convert(load_installed_manifest(Paths.from_environment()), ToolManifest)

    async def _list_tools(self, *_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=self._tools)

    async def _call_tool(
        self, context: ServerRequestContext[Any], call: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        agent_name, adapter = _identify_client(context)
        metadata = context.meta or {}
        if adapter and call.name == HOOK_TOOL_NAME:
            payload = adapter.complete_hook_payload(call.arguments or {}, metadata)
            self._hook_session_id = payload.get("session_id")
            output = await self._hook_handler.handle_event(get_hook_adapter(agent_name), payload)
            return _build_result(output or "{}", is_error=False)
        arguments = dict(call.arguments or {})
        match arguments.pop(SESSION_ARGUMENT, None):
            case {"id": str(hook_id), "cwd": str(hook_cwd)} if (
                adapter and get_hook_adapter(agent_name).memory_tool_pattern
            ):
                session_info = McpSessionInfo(hook_id, hook_cwd)
            case _:
                session_info = (
                    adapter.identify_mcp_session(metadata, self._hook_session_id)
                    if adapter
                    else McpSessionInfo()
                )
        session_id, directory = session_info
        if not directory:
            roots = await _fetch_roots(context, call)
            if isinstance(roots, types.InputRequiredResult):
                return roots
            directory = url2pathname(urlsplit(str(roots[0].uri)).path) if roots else str(Path.cwd())
        session = Session(id=session_id or self._default_session_id, cwd=directory, agent=agent_name)
        request = CallTool(name=call.name, session=session, arguments=arguments, task=self._task_token)
        if not self._task_token and await self._is_service_hung():  # no user waits for a task
            message = tr(
                "Moonkeep does not respond, so nothing was saved or read. "
                "Ask the user to run `moonkeep doctor`."
            )
            return _build_result(message, is_error=True)
        try:
            result = await self._send_request(request, ToolResult, _CALL_TIMEOUT_SECONDS)
        except _NotRunningError:
            message = tr("Moonkeep is not running, so nothing was saved or read. Ask the user to start it.")
        except ServiceUnavailableError:
            message = tr(
                "Moonkeep did not respond, so this call may not have taken effect. "
                "Ask the user to run `moonkeep doctor`."
            )
        except ApiError as error:
            message = str(error)
        else:
            return _build_result(result["text"], is_error=result["is_error"])
        return _build_result(message, is_error=True)

    async def _is_service_hung(self) -> bool:
        """A ping has no side effects, so unlike a write it can be abandoned early."""
        timeout_seconds = max(read_timeout_ms(self._address) / 1000, _MIN_PING_TIMEOUT_SECONDS)
        try:
            await self._send_request(Ping(), type(None), timeout_seconds)
        except (ServiceUnavailableError, ApiError) as error:
            return isinstance(error, _TimeoutError)
        return False

    async def _send_request[Result](
        self, request: Request[Result], result_type: type[Result], timeout_seconds: float
    ) -> Result:
        """Raises `ServiceUnavailableError` on a timeout, or if the result is not a valid `result_type`."""

        # One connection per request, because the service may start or restart at any time.
        def send_blocking_request() -> Result:
            try:
                client = Client(self._address, timeout=timeout_seconds + 1)
            except ServiceUnavailableError as error:
                raise _NotRunningError(*error.args) from error
            with client:
                return client.send(request)

        # The client's timeout only ends the thread, and does not apply to a Windows pipe.
        with anyio.move_on_after(timeout_seconds) as scope, suppress(msgspec.ValidationError):
            result = await anyio.to_thread.run_sync(send_blocking_request, abandon_on_cancel=True)
            return msgspec.convert(result, result_type)
        error_type = _TimeoutError if scope.cancelled_caught else ServiceUnavailableError
        raise error_type(f"No valid response to {request.method} within {timeout_seconds} s.")


def _identify_client(context: ServerRequestContext[Any]) -> tuple[str, AgentAdapter | None]:
    """Return the calling agent's name and adapter.

    The handshake decides, because a client inherits the variables of the agent that started it.
    """
    from moonkeep.agents.registry import find_mcp_adapter  # its parsers would delay the agent's start-up

    client_params = context.session.client_params
    client_name = client_params.client_info.name if client_params else "mcp"
    adapter = find_mcp_adapter(client_name)
    return (adapter.name if adapter else client_name), adapter


async def _fetch_roots(
    context: ServerRequestContext[Any], call: types.CallToolRequestParams
) -> list[types.Root] | types.InputRequiredResult:
    """Return the directories that the client has open.

    Protocol version 2026-07-28 deprecates roots, so they are requested only from a client that declares them.
    There a server cannot send requests: it returns `InputRequiredResult`, and the client retries `call`.
    """
    capabilities = context.session.client_capabilities
    if capabilities is None or capabilities.roots is None:
        return []
    if context.session.can_send_request:
        try:
            result = await context.session.send_request(
                types.ListRootsRequest(), types.ListRootsResult, _ROOTS_TIMEOUT_SECONDS
            )
        except (MCPError, ValueError) as error:
            logger.warning("Using the working directory, because roots/list failed: %s", error)
            return []
        return result.roots
    if call.input_responses is None:
        return types.InputRequiredResult(input_requests={"roots": types.ListRootsRequest()})
    response = call.input_responses.get("roots")
    return response.roots if isinstance(response, types.ListRootsResult) else []


def _build_tool(definition: ToolDefinition) -> types.Tool:
    """Without annotations, a client must assume that a tool is destructive and uses the network."""
    name = definition["name"]
    annotations = types.ToolAnnotations(
        read_only_hint=name in _READ_ONLY_TOOLS,
        destructive_hint=name in _DESTRUCTIVE_TOOLS,
        open_world_hint=False,
    )
    return types.Tool(
        name=name,
        description=definition["description"],
        input_schema=definition["parameters"],
        annotations=annotations,
    )


def _build_result(text: str, *, is_error: bool) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=is_error)


def serve_stdio(address: str, task_token: str | None = None) -> None:
    """Serve the tools of the service at `address` until the client closes stdin."""
    anyio.run(_ToolProxy(address, task_token).run_server)
