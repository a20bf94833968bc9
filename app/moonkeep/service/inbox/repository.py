"""The tables of pending items and of the digests of rejected ones."""

import copy
from itertools import batched

import msgspec

from moonkeep.api.methods.inbox import InboxItemRecord
from moonkeep.common.errors import ConflictError, NotFoundError
from moonkeep.common.i18n import tr
from moonkeep.common.jobs import Job
from moonkeep.common.slices import SliceTimer
from moonkeep.core.ids import find_id
from moonkeep.core.memory import get_memory_texts
from moonkeep.service.inbox.items import InboxItem, serialize_item
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.state.erasure_registry import ErasedMemories

MAX_PENDING_ITEMS = 500
_MAX_STORED_REJECTIONS = 40_000
# A shorter erased text would match unrelated suggestions as a substring.
_MIN_QUOTE_CHARS = 16
_QUOTES_PER_STEP = 1000


class InboxRepository:
    """Publishes an `inbox` event after each change."""

    def __init__(self, context: ServiceContext) -> None:
        self._context, self._db = context, context.db
        # For `inbox.reopen`: the digest and item by id. The database keeps only the digest.
        self._recently_rejected: dict[str, tuple[bytes, InboxItem]] = {}
        context.erasure_registry.register_store(self)

    @property
    def item_count(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM inbox")[0][0])

    def list_items(self) -> list[InboxItem]:
        rows = self._db.execute("SELECT body FROM inbox ORDER BY id")
        return [msgspec.json.decode(body, type=InboxItem) for (body,) in rows]

    def find_item(self, reference: str) -> InboxItem:
        item_id = find_id(reference, [item_id for (item_id,) in self._db.execute("SELECT id FROM inbox")])
        if item_id is None:
            raise NotFoundError(
                tr("Inbox item {id} not found. Run `moonkeep inbox` to list the items.", id=reference[:80])
            )
        ((body,),) = self._db.execute("SELECT body FROM inbox WHERE id = ?", (item_id,))
        return msgspec.json.decode(body, type=InboxItem)

    def is_known_digest(self, digest: bytes) -> bool:
        query = "SELECT 1 FROM inbox WHERE digest = ?1 UNION SELECT 1 FROM rejected WHERE digest = ?1"
        return bool(self._db.execute(query, (digest,)))

    def add_item(self, digest: bytes, item: InboxItem) -> None:
        if self.item_count >= MAX_PENDING_ITEMS:
            raise ConflictError(
                tr(
                    "The inbox is full ({limit} items). The user must review it first.",
                    limit=MAX_PENDING_ITEMS,
                )
            )
        self._insert_item(digest, item)
        self._publish_event(serialize_item(item, self._context.store))

    def update_item(self, item: InboxItem) -> None:
        with self._db.transaction(durable=True):
            self._db.execute("UPDATE inbox SET body = ? WHERE id = ?", (msgspec.json.encode(item), item.id))
        self._publish_event()

    def remove_item(self, item: InboxItem) -> None:
        self._db.execute("DELETE FROM inbox WHERE id = ?", (item.id,))
        self._publish_event()

    def reject_item(self, item: InboxItem) -> None:
        ((digest,),) = self._db.execute("SELECT digest FROM inbox WHERE id = ?", (item.id,))
        with self._db.transaction(durable=True):
            rows = [(rejected,) for rejected in (digest, *item.statement_digests)]
            self._db.execute_many("INSERT OR IGNORE INTO rejected VALUES (?)", rows)
            prune_statement = "DELETE FROM rejected WHERE rowid <= (SELECT max(rowid) FROM rejected) - ?"
            self._db.execute(prune_statement, (_MAX_STORED_REJECTIONS,))
            self.remove_item(item)
        self._recently_rejected[item.id] = digest, item
        if len(self._recently_rejected) > MAX_PENDING_ITEMS:
            del self._recently_rejected[next(iter(self._recently_rejected))]

    def reopen_item(self, item_id: str) -> None:
        if item_id not in self._recently_rejected:
            raise NotFoundError(
                tr("Inbox item {id} can no longer be reopened. Add the memory yourself.", id=item_id[:80])
            )
        self._insert_item(*self._recently_rejected[item_id])
        del self._recently_rejected[item_id]
        self._publish_event()

    def scrub_erased(self, erased: ErasedMemories) -> Job[None]:
        quotes = [content for content in erased.contents if len(content) >= _MIN_QUOTE_CHARS]
        timer = SliceTimer()

        def scrub_item(item: InboxItem) -> Job[None]:
            memories = [*item.resulting_memories, *(before for before, _ in item.changes if before)]
            if any(memory.id in erased.ids or memory.content in erased.contents for memory in memories):
                self.remove_item(item)
                return
            if any(map(erased.quotes.has_quote, (item.reason, *item.variants))):
                self.update_item(copy.replace(item, reason="", variants=()))
            texts = "\0".join(text for memory in memories for text in get_memory_texts(memory))
            for batch in batched(quotes, _QUOTES_PER_STEP, strict=False):
                if any(quote in texts for quote in batch):
                    self.remove_item(item)
                    return
                yield from timer.yield_if_expired()

        self._recently_rejected.clear()
        for id_row in self._db.execute("SELECT id FROM inbox"):
            # Each item is read again in its slice, since the user may have answered it.
            for (body,) in self._db.execute("SELECT body FROM inbox WHERE id = ?", id_row):
                yield from scrub_item(msgspec.json.decode(body, type=InboxItem))
            yield from timer.yield_if_expired()
        self._recently_rejected.clear()

    def _insert_item(self, digest: bytes, item: InboxItem) -> None:
        with self._db.transaction(durable=True):
            rows = [(rejected,) for rejected in (digest, *item.statement_digests)]
            self._db.execute_many("DELETE FROM rejected WHERE digest = ?", rows)
            self._db.execute(
                "INSERT INTO inbox VALUES (?, ?, ?)", (item.id, digest, msgspec.json.encode(item))
            )

    def _publish_event(self, added_item: InboxItemRecord | None = None) -> None:
        self._context.events.publish({"type": "inbox", "count": self.item_count, "added": added_item})
