"""Handlers that list conversations and agents, and change a conversation's settings."""

from moonkeep.api.methods.conversations import (
    AgentList,
    ConversationList,
    ConversationRecord,
    ListAgents,
    ListConversations,
    UpdateConversation,
)
from moonkeep.api.serialization import serialize_time
from moonkeep.common.jobs import Job
from moonkeep.common.slices import map_in_slices
from moonkeep.service.conversations.repository import SWITCH_NAMES, Conversation, ConversationRepository
from moonkeep.service.runtime.rpc_method import register_rpc_method
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.tasks.protocols import DreamService


class ConversationMethods:
    def __init__(
        self, context: ServiceContext, conversations: ConversationRepository, dreams: DreamService
    ) -> None:
        self._context, self._conversations, self._dreams = context, conversations, dreams
        conversations.on_change.add(self._publish_conversation)

    @register_rpc_method(ListConversations)
    def list_conversations(self, request: ListConversations) -> Job[ConversationList]:
        conversations = self._conversations.list_conversations(request.limit, request.offset)
        return {"items": (yield from map_in_slices(self._serialize_conversation, conversations))}

    @register_rpc_method(UpdateConversation)
    def update_conversation(self, request: UpdateConversation) -> ConversationRecord:
        conversation = self._conversations.find_conversation(request.id)
        switches = {name: value for name in SWITCH_NAMES if (value := getattr(request, name)) is not None}
        self._conversations.save_switches(conversation, switches)
        return self._serialize_conversation(conversation)

    @register_rpc_method(ListAgents)
    def list_agents(self, request: ListAgents) -> AgentList:
        last_calls: dict[str, str] = {}
        for conversation in self._conversations.list_conversations():
            if conversation.agent and conversation.agent not in last_calls:
                last_calls[conversation.agent] = serialize_time(conversation.last_active)
        return {"items": [{"agent": agent, "last_call": time} for agent, time in last_calls.items()]}

    def _publish_conversation(self, conversation: Conversation) -> None:
        if self._context.events.has_subscribers and not conversation.subagent:
            record = self._serialize_conversation(conversation)
            self._context.events.publish({"type": "conversation", "conversation": record})

    def _serialize_conversation(self, conversation: Conversation) -> ConversationRecord:
        return {
            "id": conversation.id,
            "title": conversation.title,
            "agent": conversation.agent,
            "workspace": conversation.workspace,
            "cwd": conversation.cwd,
            "last_active": serialize_time(conversation.last_active),
            "recall": conversation.recall,
            "writing": conversation.writing,
            "consolidation": conversation.consolidation,
            "moon": self._dreams.get_dream_status(conversation),
        }
