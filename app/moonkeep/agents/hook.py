"""`moonkeep-hook [--agent NAME] [--socket ADDRESS]`: the command hook, which reads one event from stdin.

It runs before every prompt, so it imports only fast standard-library modules. On any error or timeout it
prints nothing and exits with 0: an agent shows any other status as an error, and 2 blocks the prompt.
"""

import _thread
import json
import os
import sys
import zlib

from moonkeep import __version__
from moonkeep.agents.hook_adapters import detect_agent_name, get_hook_adapter
from moonkeep.agents.hook_dispatch import HookExchange
from moonkeep.agents.hook_format import HookAdapter, HookEvent
from moonkeep.api.address import get_adapter_file_path, get_socket_address, read_timeout_ms
from moonkeep.api.client import ApiError, Client, ServiceUnavailableError
from moonkeep.api.status_lines import claim_notice

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


class _HookInvocation:
    def __init__(self, options: dict[str, str]) -> None:
        self.address = options.get("--socket") or get_socket_address()
        self._agent_name = options.get("--agent")
        self._exchange: HookExchange | None = None
        self._output = self._call_checksum = ""
        self._timed_out_call_path = get_adapter_file_path(self.address, "timeout.call")

    def process_input(self) -> None:
        """Send the event on stdin to the service, and keep its reply."""
        payload = json.loads(sys.stdin.buffer.read().decode("utf-8-sig", "replace"))
        adapter = get_hook_adapter(self._agent_name or detect_agent_name(payload))
        if session_reply := adapter.format_session_reply(payload):
            self._output = session_reply
            return
        event = adapter.parse_event(payload)
        if "tool_name" in payload:
            call_key = ascii([event.session["id"], payload["tool_input"]])
            self._call_checksum = str(zlib.crc32(call_key.encode()))
            if event.kind != "before_tool" and self._has_call_timed_out():
                return
        try:
            client = Client(self.address, timeout=None)
        except ServiceUnavailableError:
            self._set_notice(adapter, event, "stopped")
            return
        exchange = HookExchange(client, self.address, adapter, event)
        try:
            self._output = exchange.fetch_reply()
        except ApiError:
            if client.call("status")["version"] != __version__:
                self._set_notice(adapter, event, "outdated")
        else:
            self._exchange = exchange

    def write_output(self) -> None:
        """Confirm only after the write, which fails if the agent has stopped waiting."""
        if self._output:
            sys.stdout.buffer.write(self._output.encode())
            sys.stdout.buffer.flush()
            if self._exchange:
                self._exchange.confirm_delivery()

    def record_timeout(self) -> None:
        """Tell the hook after this tool call not to wait too, so that a call costs one timeout at most."""
        if self._call_checksum:
            with open(self._timed_out_call_path, "w", encoding="ascii") as file:
                file.write(self._call_checksum)

    def _set_notice(self, adapter: HookAdapter, event: HookEvent, template_name: str) -> None:
        if event.name in adapter.notice_event_names and not event.session.get("subagent"):
            line = claim_notice(self.address, event.session["id"], template_name)
            self._output = adapter.add_status_line("", line)

    def _has_call_timed_out(self) -> bool:
        try:
            with open(self._timed_out_call_path, encoding="ascii") as file:
                checksum = file.read()
            os.remove(self._timed_out_call_path)
        except OSError:
            return False
        return checksum == self._call_checksum


def _run_with_timeout(function: Callable[[], None], timeout_seconds: float) -> bool:
    """Return whether `function` ended in time, normally or with an exception.

    It runs on a thread, because neither stdin nor a Windows pipe supports a timeout.
    """
    running_lock = _thread.allocate_lock()

    def run_function() -> None:
        try:
            function()
        except Exception:
            return
        finally:
            running_lock.release()

    running_lock.acquire()
    _thread.start_new_thread(run_function, ())
    return running_lock.acquire(timeout=timeout_seconds)


def main() -> None:
    try:
        invocation = _HookInvocation(dict(zip(sys.argv[1::2], sys.argv[2::2], strict=False)))
        if _run_with_timeout(invocation.process_input, read_timeout_ms(invocation.address) / 1000):
            invocation.write_output()
        else:
            invocation.record_timeout()
    finally:
        os._exit(0)  # a thread may still be blocked
