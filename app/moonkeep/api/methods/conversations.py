"""Conversations, their per-conversation settings, and the agents that own them."""

from typing import TypedDict

from moonkeep.api.request import Count, Request
from moonkeep.api.types import DreamStatus


class ConversationRecord(TypedDict):
    """`moon` is the conversation's dream status."""

    id: str
    title: str
    agent: str
    workspace: str
    cwd: str
    last_active: str
    recall: bool
    writing: bool
    consolidation: bool
    moon: DreamStatus


class ConversationList(TypedDict):
    items: list[ConversationRecord]


class ListConversations(Request[ConversationList]):
    """List conversations, most recently active first."""

    method = "conversation.list"
    limit: Count = 100
    offset: Count = 0


class UpdateConversation(Request[ConversationRecord]):
    """Enable or disable recall, writing or consolidation in one conversation."""

    method = "conversation.set"
    id: str
    recall: bool | None = None
    writing: bool | None = None
    consolidation: bool | None = None


class AgentRecord(TypedDict):
    agent: str
    last_call: str


class AgentList(TypedDict):
    items: list[AgentRecord]


class ListAgents(Request[AgentList]):
    """List the agents that have called, most recent first."""

    method = "agent.list"
