"""The `TaskRunner` for DSH, which leases each task to one relay.

The service sends `task.offer`. The relay calls `relay.next_task` when it can start the turn, and
`relay.task_ended` when the turn ends. A lease that is not renewed within `dream.round_minutes` expires.
"""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, override

from moonkeep.api.methods.relay import EndTaskTurn, FetchTaskTurn, TaskOutcome, TaskTurnRecord
from moonkeep.common.errors import MoonkeepError
from moonkeep.common.i18n import tr
from moonkeep.common.listeners import Listeners
from moonkeep.core.changes import Change
from moonkeep.core.ids import generate_id
from moonkeep.service.conversations.repository import Conversation
from moonkeep.service.runtime.rpc_method import register_rpc_method
from moonkeep.service.runtime.scheduler import Caller
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.tasks.agent_launcher import describe_timeout
from moonkeep.service.tasks.protocols import ChangeWriter, Task, TaskRunner
from moonkeep.service.tasks.relays import RelayRegistry


@dataclass(eq=False)
class _Lease:
    conversation_id: str
    relay: Caller
    task: Task
    has_pending_offer: bool = False
    renewal_count: int = 0
    turn_id: str = ""


class _StoppedTaskWriter(ChangeWriter):
    """Rejects the writes of tool calls that were in flight when their task was stopped."""

    @override
    def commit_changes(
        self, changes: Sequence[Change], *, action: str, reason: str, needs_approval: bool
    ) -> str:
        return tr("This memory task has ended. Nothing was changed.")


class RelayTaskRunner(TaskRunner):
    def __init__(self, context: ServiceContext, relays: RelayRegistry) -> None:
        self._context, self._relays = context, relays
        # Called with the id of the turn.
        self.on_turn_start = Listeners[[str]]()
        self._leases: dict[str, _Lease] = {}
        # Keyed by relay and conversation id. A turn outlives its lease until the relay reports its end.
        self._running_turns: dict[tuple[Caller, str], _Lease] = {}
        relays.on_disconnect.add(self._fail_relay_tasks)

    @override
    def is_reachable(self, conversation: Conversation) -> bool:
        return self._relays.find_relay(conversation.id) is not None

    @override
    def is_busy(self, conversation: Conversation) -> bool:
        return self._relays.is_busy(conversation.id)

    @override
    def is_archived(self, conversation: Conversation) -> bool:
        return self._relays.is_archived(conversation.id)

    @override
    def start_task(self, conversation: Conversation, task: Task, requester: Caller | None = None) -> None:
        relay = requester or self._relays.find_relay(conversation.id)
        assert relay is not None
        self.stop_task(conversation.id)
        lease = self._leases[conversation.id] = _Lease(conversation.id, relay, task)
        self._renew_lease(lease)
        self._offer_turn(lease)

    @override
    def stop_task(self, conversation_id: str) -> None:
        if lease := self._leases.get(conversation_id):
            self._revoke_lease(lease, "interrupted")

    @override
    def get_task(self, conversation_id: str) -> Task | None:
        lease = self._leases.get(conversation_id)
        return lease.task if lease else None

    @override
    def get_task_writer(self, conversation_id: str, caller: Caller) -> ChangeWriter | None:
        lease = self._running_turns.get((caller, conversation_id))
        if lease is None:
            return None
        return lease.task if self._is_active(lease) else _StoppedTaskWriter()

    def get_turn_id(self, conversation_id: str, caller: Caller) -> str | None:
        lease = self._running_turns.get((caller, conversation_id))
        return lease.turn_id if lease else None

    @register_rpc_method(FetchTaskTurn)
    def fetch_turn(self, request: FetchTaskTurn, caller: Caller) -> TaskTurnRecord | None:
        lease = self._leases.get(request.conversation)
        if lease is None or lease.relay is not caller:
            return None
        lease.has_pending_offer = False
        try:
            turn = lease.task.start_turn()
        except MoonkeepError as error:
            self._release_lease(lease, "failed", str(error))
            return None
        if turn is None:
            self._release_lease(lease, "completed")
            return None
        self._running_turns[caller, request.conversation] = lease
        lease.turn_id = generate_id(self._context.clock())
        self.on_turn_start.notify(lease.turn_id)
        self._renew_lease(lease)
        # Queue the next turn now, so that the agent never goes idle: that would end a headless run.
        if lease.task.has_next_turn():
            self._offer_turn(lease)
        settings = self._context.settings.current.dream
        return {
            "id": lease.turn_id,
            "kind": turn.kind,
            "text": turn.prompt,
            "summary": turn.summary,
            "max_steps": settings.max_steps,
            "model": settings.model,
            "effort": settings.effort,
        }

    @register_rpc_method(EndTaskTurn)
    def end_turn(self, request: EndTaskTurn, caller: Caller) -> None:
        turn_lease = self._running_turns.pop((caller, request.conversation), None)
        lease = self._leases.get(request.conversation)
        if turn_lease:
            turn_lease.task.end_turn(request.outcome == "completed", request.tokens)
        if lease is None or lease.relay is not caller:
            return
        if turn_lease not in (None, lease):
            self._offer_turn(lease)  # the `task.stop` of the previous task also cancelled this offer
        elif request.outcome != "completed" or not lease.task.has_next_turn():
            self._release_lease(lease, request.outcome, request.error)
        elif not lease.has_pending_offer:
            self._offer_turn(lease)

    def _fail_relay_tasks(self, relay: Caller) -> None:
        self._running_turns = {
            key: lease for key, lease in self._running_turns.items() if lease.relay is not relay
        }
        for lease in [lease for lease in self._leases.values() if lease.relay is relay]:
            message = tr("DeepSeek Harness was closed. Keep it running until the dream ends.")
            self._release_lease(lease, "failed", message)

    def _offer_turn(self, lease: _Lease) -> None:
        def on_response(response: Future[Any]) -> None:
            if error := response.exception():
                self._release_lease(lease, "failed", str(error))

        lease.has_pending_offer = True
        params = {"conversation": lease.conversation_id}
        lease.relay.send_request("task.offer", params).add_done_callback(on_response)

    def _renew_lease(self, lease: _Lease) -> None:
        def on_timeout() -> None:
            if self._is_active(lease) and lease.renewal_count == renewal_count:
                self._revoke_lease(lease, "failed", describe_timeout(timeout_minutes))

        renewal_count = lease.renewal_count = lease.renewal_count + 1
        timeout_minutes = self._context.settings.current.dream.round_minutes
        self._context.scheduler.schedule_callback(timeout_minutes * 60, on_timeout)

    def _revoke_lease(self, lease: _Lease, outcome: TaskOutcome, error_message: str = "") -> None:
        lease.relay.send_notification("task.stop", {"conversation": lease.conversation_id})
        self._release_lease(lease, outcome, error_message)

    def _release_lease(self, lease: _Lease, outcome: TaskOutcome, error_message: str = "") -> None:
        if self._is_active(lease):
            del self._leases[lease.conversation_id]
            lease.task.finish_task(outcome, error_message)

    def _is_active(self, lease: _Lease) -> bool:
        return self._leases.get(lease.conversation_id) is lease
