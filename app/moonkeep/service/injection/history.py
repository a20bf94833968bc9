"""The history of turns, with the memories that each received."""

import logging
from datetime import datetime

import msgspec

from moonkeep.api.methods.recall import ActionRecord, ListRecalls, RecallList, RecallRecord
from moonkeep.api.serialization import serialize_memory, serialize_time
from moonkeep.common.errors import NotFoundError, suppress_storage_error
from moonkeep.common.i18n import tr
from moonkeep.common.jobs import Job
from moonkeep.common.slices import run_in_slices
from moonkeep.core.steps import Step
from moonkeep.service.injection.plan import InjectedMemory
from moonkeep.service.runtime.rpc_method import register_rpc_method
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.state.erasure_registry import ErasedMemories

logger = logging.getLogger(__name__)

MAX_STORED_RECALLS = 1000


class RecallEntry(msgspec.Struct, frozen=True, kw_only=True):
    """One turn. The field names are the keys stored in state.db."""

    at: datetime
    agent: str
    conversation: str
    workspace: str
    prompt: str
    text: str
    memories: list[InjectedMemory]
    # Masked excerpts of the actions that recalled something.
    actions: list[Step] = []
    subagent: bool = False


class RecallHistory:
    def __init__(self, context: ServiceContext) -> None:
        self._context, self._db = context, context.db
        context.erasure_registry.register_store(self)

    def save_entry(self, entry_id: int | None, entry: RecallEntry) -> int | None:
        """Insert `entry`, or update the one with `entry_id`, and return its id.

        A storage error must not fail a turn, so it leaves a new entry without an id.
        """
        body = msgspec.json.encode(entry)
        with suppress_storage_error(logger, "record an injection"), self._db.transaction():
            if entry_id is not None:
                self._db.execute("UPDATE recalls SET body = ? WHERE id = ?", (body, entry_id))
                return entry_id
            rows = self._db.execute("INSERT INTO recalls (body) VALUES (?) RETURNING id", (body,))
            new_id: int = rows[0][0]
            self._db.execute("DELETE FROM recalls WHERE id <= ?", (new_id - MAX_STORED_RECALLS,))
            return new_id
        return entry_id

    @register_rpc_method(ListRecalls)
    def list_recalls(self, request: ListRecalls) -> RecallList:
        entries = self._load_entries(request.limit, request.offset)
        return {"items": [self._serialize_entry(entry_id, entry) for entry_id, entry in entries]}

    def find_entry(self, entry_id: int) -> RecallEntry:
        rows = self._db.execute("SELECT body FROM recalls WHERE id = ?", (entry_id,))
        if not rows:
            raise NotFoundError(
                tr("Recall {id} is not in the recall history. Choose a more recent one.", id=entry_id)
            )
        return msgspec.json.decode(rows[0][0], type=RecallEntry)

    def scrub_erased(self, erased: ErasedMemories) -> Job[None]:
        def scrub_entry(row: tuple[int, bytes]) -> None:
            entry_id, entry = row[0], msgspec.json.decode(row[1], type=RecallEntry)
            has_erased_memory = any(injected.id in erased.ids for injected in entry.memories)
            texts = [entry.prompt, *(text for _, *texts in entry.actions for text in texts)]
            if has_erased_memory or any(map(erased.quotes.has_quote, texts)):
                self._db.execute("DELETE FROM recalls WHERE id = ?", (entry_id,))

        return run_in_slices(scrub_entry, self._db.execute("SELECT id, body FROM recalls"))

    def _load_entries(self, limit: int, offset: int) -> list[tuple[int, RecallEntry]]:
        rows = self._db.execute(
            "SELECT id, body FROM recalls ORDER BY id DESC LIMIT ? OFFSET ?", (limit, offset)
        )
        return [(entry_id, msgspec.json.decode(body, type=RecallEntry)) for entry_id, body in rows]

    def _serialize_entry(self, entry_id: int, entry: RecallEntry) -> RecallRecord:
        memories = self._context.store.memories
        return {
            "id": entry_id,
            "at": serialize_time(entry.at),
            "agent": entry.agent,
            "conversation": entry.conversation,
            "workspace": entry.workspace,
            "prompt": entry.prompt,
            "text": entry.text,
            "subagent": entry.subagent,
            "memories": [
                {
                    "id": memory_id,
                    "why": reason,
                    "score": score,
                    "action": None if action is None else serialize_action(entry.actions[action]),
                    "record": serialize_memory(memories[memory_id]) if memory_id in memories else None,
                }
                for memory_id, reason, score, action in entry.memories
            ],
        }


def serialize_action(step: Step) -> ActionRecord:
    return {"kind": step.kind, "text": step.text, "command": step.command}
