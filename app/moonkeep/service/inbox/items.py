"""An inbox item, its API record, and the digests that identify it after a rejection."""

import hashlib
from collections.abc import Collection
from datetime import datetime

import msgspec

from moonkeep.api.methods.inbox import InboxItemRecord
from moonkeep.api.serialization import serialize_change, serialize_memory, serialize_time
from moonkeep.core.changes import Change, get_changed_fields
from moonkeep.core.duplicates import get_duplicate_key, normalize_text
from moonkeep.core.memory import Memory
from moonkeep.core.secrets import lock_if_secret_added
from moonkeep.core.statements import is_same_statement, parse_statement
from moonkeep.storage.store import Store


class InboxItem(msgspec.Struct, frozen=True, kw_only=True):
    """A suggestion, which has `memory` and optionally `similar_id`, or a proposal, which has `changes`."""

    id: str
    created_at: datetime
    source: str
    reason: str
    memory: Memory | None = None
    similar_id: str | None = msgspec.field(default=None, name="similar")
    changes: tuple[Change, ...] = ()
    # How often `memory` was suggested, and its other texts.
    count: int = 1
    variants: tuple[str, ...] = ()

    @property
    def questioned_memory(self) -> Memory | None:
        """The locked memory, if this is a proposal to unlock it."""
        before, after = self.changes[0] if self.changes else (None, None)
        return before if before and after and before.locked and not after.locked else None

    @property
    def rewritten_topic_id(self) -> str | None:
        """The id of the topic, if this proposal gives one topic a new content and does not move it."""
        match self.changes:
            case [Change(Memory(layer="topic") as before, after)] if before.content != after.content:
                return before.id if before.workspace == after.workspace else None
        return None

    @property
    def statement_digests(self) -> list[bytes]:
        return compute_statement_digests(self.memory, self.variants) if self.memory else []

    @property
    def resulting_memories(self) -> list[Memory]:
        return [self.memory] if self.memory else [change.after for change in self.changes]


def get_similar_memory(item: InboxItem, store: Store) -> Memory | None:
    memory = store.memories.get(item.similar_id or "")
    return memory if memory and memory.state == "active" else None


def serialize_item(item: InboxItem, store: Store) -> InboxItemRecord:
    similar_memory = get_similar_memory(item, store)
    # Clients hide the text of a locked record, so report each as it would be stored.
    changes = [Change(before, lock_if_secret_added(before, after)) for before, after in item.changes]
    subject = lock_if_secret_added(None, item.memory) if item.memory else changes[0].after
    return {
        **serialize_memory(item.questioned_memory or subject),
        "id": item.id,
        "kind": "new" if item.memory else "secret" if item.questioned_memory else "change",
        "reason": item.reason,
        "source": item.source,
        "created_at": serialize_time(item.created_at),
        "count": item.count,
        "variants": list(item.variants),
        "similar": serialize_memory(similar_memory) if similar_memory else None,
        "restates_similar": bool(
            similar_memory and is_same_statement(similar_memory.content, subject.content)
        ),
        "targets": [serialize_memory(change.before) for change in item.changes if change.before],
        "changes": [] if item.questioned_memory else [serialize_change(change) for change in changes],
    }


def compute_suggestion_digest(memory: Memory) -> bytes:
    return _compute_digest("\0".join((memory.workspace, *get_duplicate_key(memory))))


def compute_format_1_digest(memory: Memory) -> bytes:
    """Return the digest under which format 1 stored the rejection of `memory`."""
    return _compute_digest(f"{memory.workspace} {normalize_text(memory.content)}")


def compute_statement_digests(memory: Memory, variants: Collection[str] = ()) -> list[bytes]:
    """Return the digests that make a rejection cover other texts of the same statement."""
    statements = map(parse_statement, (memory.content, *variants))
    return [
        _compute_digest(f"{memory.workspace}\0{memory.title}\0\0{statement.key}")
        for statement in statements
        if statement.words
    ]


def compute_proposal_digest(changes: Collection[Change]) -> bytes:
    descriptions = sorted(
        repr((before.id, before.content, get_changed_fields(before, after)) if before else after.content)
        for before, after in changes
    )
    return _compute_digest("\n".join(descriptions))


def _compute_digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()[:16]
