"""The connected relays (one per DSH process), and the state of each one's conversations."""

import logging

from moonkeep.api.methods.relay import Ping, ReportRelayState
from moonkeep.common.listeners import Listeners
from moonkeep.service.runtime.rpc_method import register_rpc_method
from moonkeep.service.runtime.scheduler import Caller

logger = logging.getLogger(__name__)


class _RelayState:
    def __init__(self, report: ReportRelayState) -> None:
        self.is_interactive = report.interactive
        self.idle_ids = frozenset(report.idle)
        self.busy_ids = frozenset(report.busy)
        self.archived_ids = frozenset(report.archived)


class RelayRegistry:
    def __init__(self) -> None:
        self.on_change = Listeners[[]]()
        self.on_disconnect = Listeners[[Caller]]()
        self._states: dict[Caller, _RelayState] = {}

    @register_rpc_method(Ping)
    def handle_ping(self, request: Ping) -> None:
        pass

    @register_rpc_method(ReportRelayState)
    def update_state(self, request: ReportRelayState, caller: Caller) -> None:
        if caller not in self._states:
            logger.info("A relay connected (interactive: %s)", request.interactive)
            caller.add_close_callback(lambda: self._remove_relay(caller))
        self._states[caller] = _RelayState(request)
        self.on_change.notify()

    def find_relay(self, conversation_id: str) -> Caller | None:
        """Return the relay that is running the conversation, else one that has it open, else one that can
        reopen it (an interactive one).
        """
        priorities = {
            relay: (
                conversation_id in state.busy_ids,
                conversation_id in state.idle_ids,
                state.is_interactive,
            )
            for relay, state in self._states.items()
        }
        candidates = (relay for relay, priority in priorities.items() if any(priority))
        return max(candidates, key=priorities.__getitem__, default=None)

    def is_interactive(self, relay: Caller) -> bool:
        return relay in self._states and self._states[relay].is_interactive

    def is_busy(self, conversation_id: str) -> bool:
        return any(conversation_id in state.busy_ids for state in self._states.values())

    def is_archived(self, conversation_id: str) -> bool:
        return any(conversation_id in state.archived_ids for state in self._states.values())

    def _remove_relay(self, relay: Caller) -> None:
        logger.info("A relay disconnected")
        del self._states[relay]
        self.on_disconnect.notify(relay)
        self.on_change.notify()
