"""What the relay shows in DSH's web page: each conversation's dream status, and each task turn's changes.

The state holds ids and counts, never memory text. A relay receives it as `page.update` notifications.
"""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from moonkeep.api.methods.relay import WatchPageState
from moonkeep.common.errors import suppress_storage_error
from moonkeep.core.capabilities import get_capabilities
from moonkeep.core.changes import ChangeSet
from moonkeep.service.conversations.repository import Conversation, ConversationRepository
from moonkeep.service.dreams.messages import count_changes
from moonkeep.service.dreams.schedule import DreamSchedule
from moonkeep.service.inbox.submissions import Inbox
from moonkeep.service.runtime.rpc_method import register_rpc_method
from moonkeep.service.runtime.scheduler import Caller, Job
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.tasks.relay_runner import RelayTaskRunner
from moonkeep.storage.change_log import Edits

logger = logging.getLogger(__name__)

_COUNTS_META_KEY = "task_turn_counts"
_MAX_STORED_TURNS = 1000
# Keeps the work out of the request that changed a conversation, for which the agent is waiting.
_PUBLISH_DELAY_SECONDS = 0.1


class PageState:
    def __init__(
        self,
        context: ServiceContext,
        conversations: ConversationRepository,
        inbox: Inbox,
        schedule: DreamSchedule,
        runner: RelayTaskRunner,
    ) -> None:
        self._context, self._conversations, self._inbox = context, conversations, inbox
        self._schedule, self._runner = schedule, runner
        self._relays: set[Caller] = set()
        self._changed_conversations: dict[str, Conversation] = {}
        # The changes of the current tool call, if it belongs to a task turn.
        self._call_counts: Counter[str] | None = None
        conversations.on_change.add(self._schedule_update)
        context.store.on_commit.add(self._count_commit)
        runner.on_turn_start.add(lambda turn_id: self._add_counts(turn_id, Counter()))

    @register_rpc_method(WatchPageState)
    def add_relay(self, request: WatchPageState, caller: Caller) -> Job[None]:
        if caller not in self._relays:
            self._relays.add(caller)
            caller.add_close_callback(lambda: self._relays.remove(caller))
        caller.send_notification("page.update", {"tasks": self._load_counts()})
        for conversation in filter(_uses_relay, self._conversations.list_conversations()):
            self._publish_conversation(self._conversations.get_conversation(conversation.id) or conversation)
            yield None

    @contextmanager
    def count_tool_call(self, conversation_id: str, caller: Caller) -> Iterator[None]:
        """Add the changes made in the block to the task turn that `caller` is running, if there is one."""
        turn_id = self._runner.get_turn_id(conversation_id, caller)
        if turn_id is None:
            yield
            return
        counts = self._call_counts = Counter()
        previous_item_count = self._inbox.repository.item_count
        try:
            yield
        finally:
            self._call_counts = None
            counts["proposed"] = self._inbox.repository.item_count - previous_item_count
            if +counts:
                self._add_counts(turn_id, +counts)

    def _count_commit(self, change_set: ChangeSet, edits: Edits) -> None:
        if self._call_counts is not None:
            self._call_counts += count_changes((before, after) for before, after in edits.memories if after)

    def _add_counts(self, turn_id: str, counts: Counter[str]) -> None:
        counts_by_turn = self._load_counts()
        counts_by_turn[turn_id] = Counter(counts_by_turn.get(turn_id)) + counts
        latest_counts = dict(list(counts_by_turn.items())[-_MAX_STORED_TURNS:])
        with suppress_storage_error(logger, "save the change counts of a task"):
            self._context.db.set_meta(_COUNTS_META_KEY, msgspec.json.encode(latest_counts))
        self._publish_update({"tasks": {turn_id: counts_by_turn[turn_id]}})

    def _load_counts(self) -> dict[str, dict[str, int]]:
        data = self._context.db.get_meta(_COUNTS_META_KEY) or b"{}"
        return msgspec.json.decode(data, type=dict[str, dict[str, int]])

    def _schedule_update(self, conversation: Conversation) -> None:
        def publish_changed() -> None:
            self._publish_conversation(self._changed_conversations.pop(conversation.id))

        if self._relays and _uses_relay(conversation):
            if conversation.id not in self._changed_conversations:
                self._context.scheduler.schedule_callback(_PUBLISH_DELAY_SECONDS, publish_changed)
            self._changed_conversations[conversation.id] = conversation

    def _publish_conversation(self, conversation: Conversation) -> None:
        dream_status = self._schedule.get_dream_status(conversation)
        record = {"moon": dream_status, "consolidation": conversation.consolidation}
        self._publish_update({"conversations": {conversation.id: record}})

    def _publish_update(self, update: dict[str, object]) -> None:
        for relay in list(self._relays):
            relay.send_notification("page.update", update)


def _uses_relay(conversation: Conversation) -> bool:
    agent = get_capabilities(conversation.agent)
    return agent.supports_background_tasks and not agent.uses_forks
