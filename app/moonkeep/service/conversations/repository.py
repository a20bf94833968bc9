"""Storage of conversations, and of the delivery state of each memory in each conversation."""

import itertools
import logging
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

import msgspec

from moonkeep.api.types import Session
from moonkeep.common.errors import NotFoundError, suppress_storage_error
from moonkeep.common.i18n import tr
from moonkeep.common.jobs import Job
from moonkeep.common.listeners import Listeners
from moonkeep.common.slices import SliceTimer
from moonkeep.core.ids import find_id
from moonkeep.core.injection import truncate_text
from moonkeep.core.memory import GLOBAL_WORKSPACE_ID, Memory
from moonkeep.core.memory_filter import MemoryFilter
from moonkeep.core.secrets import mask_secrets
from moonkeep.core.workspace import GIT_DIR_PREFIX, Workspace
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.state.erasure_registry import ErasedMemories

logger = logging.getLogger(__name__)

MAX_STORED_CONVERSATIONS = 2000
SWITCH_NAMES = ("recall", "writing", "consolidation")
_MAX_CACHED_CONVERSATIONS = 32
_NEW_CONVERSATIONS_PER_PRUNE = 100
# `DeliveryState.flags`: the model received the memory in an injection, from a search, or by saving it.
# AUTHORED means that this conversation wrote it, and is the only flag that survives compaction.
INJECTED, FOUND, SAVED, AUTHORED = 1, 2, 4, 8


class ForkDetails(msgspec.Struct, kw_only=True, frozen=True):
    """What the agent reported at the end of a turn. The field names are keys in state.db."""

    is_interactive: bool
    transcript_path: str
    model: str
    # Identifies the provider, so that a fork never sends the transcript to another one.
    provider_digest: int


class Conversation(msgspec.Struct, kw_only=True, omit_defaults=True):
    """The field names are the keys stored in state.db."""

    id: str
    last_active: datetime
    agent: str = ""
    title: str = ""
    cwd: str = ""
    workspace: str = GLOBAL_WORKSPACE_ID
    # True for a subagent, which has its own delivery states and is never listed.
    subagent: bool = False
    # The number of user prompts.
    prompts: int = 0
    recall: bool = True
    writing: bool = True
    consolidation: bool = True
    # The current project label, and the labels whose project views the model has requested.
    label: str = ""
    viewed: tuple[str, ...] = ()
    snapshot_due: bool = True
    compacted: bool = False
    # The keys of the guards that have held a command.
    held_guards: tuple[int, ...] = ()
    fork: ForkDetails | None = None

    def build_memory_filter(self, workspace: Workspace) -> MemoryFilter:
        """Return the filter for recall in `workspace`.

        A non-git directory often holds unrelated projects, so there labeled memories require `label`.
        """
        labels = frozenset({self.label.casefold()} if self.label else ())
        includes_all_labels = not self.label and workspace.get_fingerprints(GIT_DIR_PREFIX)
        return MemoryFilter(
            workspaces=workspace.get_visible_ids(), projects=None if includes_all_labels else labels
        )


class DeliveryState(NamedTuple):
    flags: int = 0
    # `compute_digest` of the version in the model's context, or `None` if the context has none.
    digest: int | None = None


def compute_digest(memory: Memory) -> int:
    """Hash the fields whose change requires sending the model a correction."""
    return zlib.crc32(f"{memory.state}\0{memory.locked}\0{memory.title}\0{memory.content}".encode())


@dataclass
class _CacheEntry:
    conversation: Conversation
    delivery_states: dict[str, DeliveryState] = field(default_factory=dict)


class ConversationRepository:
    """A failed write is logged, not raised: a full disk must not fail a prompt."""

    def __init__(self, context: ServiceContext) -> None:
        self.on_prompt = Listeners[[Conversation]]()
        self.on_change = Listeners[[Conversation]]()
        self._context, self._db = context, context.db
        # Least recently used first.
        self._cache: dict[str, _CacheEntry] = {}
        self._unsaved_state_rows: list[tuple[str, str, int, int | None]] = []
        self._creation_counter = itertools.count()
        context.erasure_registry.register_store(self)

    def get_conversation(self, conversation_id: str) -> Conversation | None:
        entry = self._load_entry(conversation_id)
        return entry.conversation if entry else None

    def find_conversation(self, id_or_prefix: str) -> Conversation:
        """Return the one conversation whose id, id prefix or short id is `id_or_prefix`."""
        if exact_match := self.get_conversation(id_or_prefix):
            return exact_match
        # The id of a subagent's record contains its parent's.
        ids = [
            conversation_id
            for conversation_id, body in self._db.execute(
                "SELECT id, body FROM conversations WHERE instr(id, ?)", (id_or_prefix,)
            )
            if not msgspec.json.decode(body, type=Conversation).subagent
        ]
        conversation_id = find_id(id_or_prefix, ids)
        conversation = self.get_conversation(conversation_id) if conversation_id else None
        if conversation is None:
            raise NotFoundError(
                tr(
                    "Conversation {id} not found. Run `moonkeep conversations` to list conversations.",
                    id=id_or_prefix[:80],
                )
            )
        return conversation

    def list_conversations(self, limit: int = -1, offset: int = 0) -> list[Conversation]:
        """Return read-only copies, most recently active first, excluding subagents."""
        query = """SELECT body FROM conversations
            WHERE json_extract(CAST(body AS TEXT), '$.subagent') IS NOT 1
            ORDER BY last_active DESC LIMIT ? OFFSET ?"""
        rows = self._db.execute(query, (limit, offset))
        return [msgspec.json.decode(body, type=Conversation) for (body,) in rows]

    def resolve_session(
        self, session: Session, *, is_activity: bool = True, is_action: bool = False
    ) -> tuple[Conversation, Workspace]:
        """Return the conversation of `session`, updated but not saved, and the workspace of its `cwd`.

        `is_activity` sets `last_active` to now. With `is_action`, `cwd` is a command's directory, and does
        not become the conversation's.
        """
        now = self._context.clock()
        conversation = self.get_conversation(session.conversation_id)
        cwd = session.cwd or (conversation.cwd if conversation else "")
        workspace = self._context.workspaces.resolve_directory(cwd)
        if conversation is None:
            is_orphan = bool(session.subagent and not session.parent)
            conversation = Conversation(id=session.conversation_id, last_active=now, subagent=is_orphan)
            self._add_conversation(conversation)
        if is_activity:
            conversation.last_active = now
        conversation.agent = session.agent or conversation.agent
        if (session.id == conversation.id and not is_action) or not conversation.cwd:
            conversation.cwd, conversation.workspace = cwd, workspace.id
        if session.title and session.id == conversation.id and session.title != conversation.title:
            conversation.title = make_prompt_excerpt(session.title)
        return conversation, workspace

    def resolve_recipient(self, session: Session, conversation: Conversation) -> Conversation:
        """Return the holder of the delivery states of `session`: `conversation`, or its subagent's record."""
        if not (session.subagent and session.parent):
            return conversation
        recipient_id = f"{conversation.id}/{session.id}"
        recipient = self.get_conversation(recipient_id)
        if recipient is None:
            recipient = Conversation(id=recipient_id, last_active=conversation.last_active, subagent=True)
            self._add_conversation(recipient)
        recipient.agent, recipient.label = conversation.agent, conversation.label
        return recipient

    def save_conversation(self, conversation: Conversation) -> None:
        with suppress_storage_error(logger, "save a conversation"), self._db.transaction():
            self._write_row(conversation)
            self._db.execute_many(
                "INSERT OR REPLACE INTO marks VALUES (?, ?, ?, ?)", self._unsaved_state_rows
            )
        self._unsaved_state_rows = []
        self.on_change.notify(conversation)

    def save_switches(self, conversation: Conversation, switches: dict[str, Any]) -> None:
        """Durably set the fields in `switches`. On `StorageError`, `conversation` is unchanged."""
        self._context.store.check_writable()
        with self._db.transaction(durable=True):
            self._write_row(msgspec.structs.replace(conversation, **switches))
        for name, value in switches.items():
            setattr(conversation, name, value)
        self.on_change.notify(conversation)

    def get_delivery_states(self, conversation_id: str) -> dict[str, DeliveryState]:
        """Return, by memory id, the state of every memory that the conversation has received or written.

        Modify the result only through `set_delivery_states`.
        """
        entry = self._load_entry(conversation_id)
        return entry.delivery_states if entry else {}

    def mark_delivered(self, conversation_id: str, memories: Iterable[Memory], flags: int) -> None:
        """Record that the model has the current version of `memories`, adding `flags` to their states."""
        states = self.get_delivery_states(conversation_id)
        updated_states = {
            memory.id: DeliveryState(
                states.get(memory.id, DeliveryState()).flags | flags, compute_digest(memory)
            )
            for memory in memories
        }
        self.set_delivery_states(conversation_id, updated_states)

    def set_delivery_states(self, conversation_id: str, states: dict[str, DeliveryState]) -> None:
        """Update `states` in the cache. The next `save_conversation` writes them."""
        self.get_delivery_states(conversation_id).update(states)
        self._unsaved_state_rows += [
            (conversation_id, memory_id, *state) for memory_id, state in states.items()
        ]

    def scrub_erased(self, erased: ErasedMemories) -> Job[None]:
        """Clear the titles that may hold the text: a title is often the prompt that asked to remember it."""
        rows = self._db.execute("SELECT conversation, memory FROM marks WHERE how & ?", (AUTHORED,))
        author_ids = {conversation_id for conversation_id, memory_id in rows if memory_id in erased.ids}
        timer = SliceTimer()
        for conversation_id in {
            *self._cache,
            *(row[0] for row in self._db.execute("SELECT id FROM conversations")),
        }:
            yield from timer.yield_if_expired()
            rows = self._db.execute("SELECT body FROM conversations WHERE id = ?", (conversation_id,))
            conversations = [msgspec.json.decode(body, type=Conversation) for (body,) in rows]
            # The cache may have a newer title, whose save failed. A failure here must fail the erase.
            if entry := self._cache.get(conversation_id):
                conversations.append(entry.conversation)
            for conversation in conversations:
                if conversation.title and (
                    conversation.id in author_ids or erased.quotes.has_quote(conversation.title)
                ):
                    conversation.title = ""
                    statement = "UPDATE conversations SET body = ? WHERE id = ?"
                    self._db.execute(statement, (msgspec.json.encode(conversation), conversation.id))
                    self.on_change.notify(conversation)

    def _add_conversation(self, conversation: Conversation) -> None:
        """The records of subagents count too, which bounds the rows that one request deletes."""
        self._cache_entry(_CacheEntry(conversation))
        if next(self._creation_counter) % _NEW_CONVERSATIONS_PER_PRUNE == 0:
            self._prune_conversations()

    def _load_entry(self, conversation_id: str) -> _CacheEntry | None:
        if entry := self._cache.pop(conversation_id, None):
            return self._cache_entry(entry)
        rows = self._db.execute("SELECT body FROM conversations WHERE id = ?", (conversation_id,))
        if not rows:
            return None
        query = "SELECT memory, how, digest FROM marks WHERE conversation = ?"
        states = {
            memory_id: DeliveryState(flags, digest)
            for memory_id, flags, digest in self._db.execute(query, (conversation_id,))
        }
        return self._cache_entry(_CacheEntry(msgspec.json.decode(rows[0][0], type=Conversation), states))

    def _cache_entry(self, entry: _CacheEntry) -> _CacheEntry:
        self._cache[entry.conversation.id] = entry
        if len(self._cache) > _MAX_CACHED_CONVERSATIONS:
            del self._cache[next(iter(self._cache))]
        return entry

    def _write_row(self, conversation: Conversation) -> None:
        row = (conversation.id, conversation.last_active.timestamp(), msgspec.json.encode(conversation))
        self._db.execute("INSERT OR REPLACE INTO conversations VALUES (?, ?, ?)", row)

    def _prune_conversations(self) -> None:
        """Delete the oldest conversations. One may be resumed, so a switch that is off is kept."""
        query = "SELECT id, body FROM conversations ORDER BY last_active DESC LIMIT -1 OFFSET ?"
        with suppress_storage_error(logger, "prune old conversations"), self._db.transaction():
            for conversation_id, body in self._db.execute(query, (MAX_STORED_CONVERSATIONS,)):
                self._db.execute("DELETE FROM marks WHERE conversation = ?", (conversation_id,))
                self._db.execute("DELETE FROM conversations WHERE id = ?", (conversation_id,))
                expired = msgspec.json.decode(body, type=Conversation)
                switches = {name: getattr(expired, name) for name in SWITCH_NAMES}
                if not all(switches.values()):
                    self._write_row(Conversation(id=expired.id, last_active=expired.last_active, **switches))


def make_prompt_excerpt(prompt: str) -> str:
    """Return a storable excerpt of `prompt`. Masking comes first, since it may miss a truncated key."""
    return truncate_text(" ".join(mask_secrets(prompt[:4000]).split()), 200)
