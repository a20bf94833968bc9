"""Sends a `HookEvent` to the service, whichever agent and transport it came from.

The hook imports this module, so it uses wire names: the typed requests would import msgspec.
"""

import os

from moonkeep.agents.hook_format import HookAdapter, HookEvent
from moonkeep.api.client import Client
from moonkeep.api.status_lines import format_memory_count

# The smallest `max_chars` or `max_bytes` that the service accepts.
_MIN_MESSAGE_SIZE = 1000


class HookExchange:
    """One event's requests. If `client` closes before `confirm_delivery`, the service reverts them."""

    def __init__(self, client: Client, address: str, adapter: HookAdapter, event: HookEvent) -> None:
        self._client, self._address, self._adapter, self._event = client, address, adapter, event
        self._delivery_ids: list[str] = []

    def fetch_reply(self) -> str:
        """Report the event, and return the hook's output, which may be empty."""
        event = self._event
        for method, params in event.notifications:
            self._client.notify(method, session=event.session, **params)
        # The report includes the agent's key, so it is sent only if the user has allowed forks.
        if event.stop_payload and self._client.call("fork.is_enabled", session=event.session) is True:
            from moonkeep.agents.hook_forks import describe_turn_end

            report = describe_turn_end(self._adapter.agent_name, event.stop_payload)
            self._client.notify("fork.turn_ended", session=event.session, **report)
        limit_name, remaining_size = self._adapter.size_limit
        texts, memory_count, is_held = [], 0, False
        if event.needs_guide:
            texts.append(str(self._client.call("tool.list")["guide"]))
        for method, params in event.requests:
            if remaining_size < _MIN_MESSAGE_SIZE:
                break
            delivery_id = os.urandom(8).hex()
            options = {"delivery": delivery_id, limit_name: remaining_size}
            result = self._client.call(method, session=event.session, **params, **options)
            if isinstance(text := result["text"], str) and text:
                texts.append(text)
                self._delivery_ids.append(delivery_id)
                memory_count += len(result.get("snapshot", ())) + len(result.get("recalled", ()))
                remaining_size -= len(text.encode()) + 1
                is_held |= result.get("hold") is True and event.kind == "before_tool"
        output = self._adapter.format_reply(event, "\n".join(texts), is_held=is_held) if texts else ""
        if is_held or not memory_count:  # the agent itself shows a denial
            return output
        return self._adapter.add_status_line(output, format_memory_count(self._address, memory_count))

    def confirm_delivery(self) -> None:
        """Report that the agent has received the output of `fetch_reply`."""
        for delivery_id in self._delivery_ids:
            self._client.notify(
                "session.event", session=self._event.session, type="delivered", delivery=delivery_id
            )
