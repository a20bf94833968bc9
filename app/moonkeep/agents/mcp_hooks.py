"""Hooks of type `mcp_tool`: the agent sends tool events to the running MCP server, and starts no process."""

import asyncio
import logging
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any

from moonkeep.agents.hook_dispatch import HookExchange
from moonkeep.agents.hook_format import HookAdapter
from moonkeep.api.address import read_timeout_ms
from moonkeep.api.client import Client

logger = logging.getLogger(__name__)

# After this long without a response, the service is tried again.
_ABANDONED_REQUEST_TIMEOUT_SECONDS = 60


class McpHookHandler:
    """No failure reaches the agent: it gets empty output, and runs the tool call."""

    def __init__(self, address: str) -> None:
        self._address = address
        # While a timed-out request has no response, events are dropped, so a hung service costs one timeout.
        self._timed_out_requests: set[Future[str]] = set()

    async def handle_event(self, adapter: HookAdapter, payload: Mapping[str, Any]) -> str:
        """Return the hook's output for `payload`."""
        if self._timed_out_requests:
            return ""
        reply, acceptance = Future[str](), Future[bool]()
        reply.set_running_or_notify_cancel()
        # A daemon thread, because a Windows pipe has no timeout and a hung read must not delay the exit.
        arguments = (adapter, payload, reply, acceptance)
        threading.Thread(target=self._run_exchange, args=arguments, daemon=True).start()
        is_accepted = False
        try:
            await asyncio.wait([asyncio.wrap_future(reply)], timeout=read_timeout_ms(self._address) / 1000)
            is_accepted = reply.done()
        finally:  # the agent may cancel the request
            acceptance.set_result(is_accepted)
        if is_accepted:
            return reply.result()
        self._timed_out_requests.add(reply)
        reply.add_done_callback(self._timed_out_requests.discard)
        return ""

    def _run_exchange(
        self, adapter: HookAdapter, payload: Mapping[str, Any], reply: Future[str], acceptance: Future[bool]
    ) -> None:
        try:
            event = adapter.parse_event(payload, reports_completed_calls=False)
            if event.requests:
                with Client(self._address, _ABANDONED_REQUEST_TIMEOUT_SECONDS) as client:
                    exchange = HookExchange(client, self._address, adapter, event)
                    reply.set_result(exchange.fetch_reply())
                    if acceptance.result():
                        exchange.confirm_delivery()
        except Exception as error:
            logger.info("Ignored a hook event after %s", type(error).__name__)
        finally:
            if not reply.done():
                reply.set_result("")
