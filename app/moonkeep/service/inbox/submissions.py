"""Adding suggestions and proposals to the inbox, without repeating a pending or a rejected one."""

import copy
import logging
from collections.abc import Collection

from moonkeep.common.errors import suppress_storage_error
from moonkeep.core.changes import Change, ChangeSet, get_changed_fields, revise_memory
from moonkeep.core.duplicates import canonicalize_text, get_duplicate_key
from moonkeep.core.ids import generate_id
from moonkeep.core.memory import DREAM_SOURCE, GLOBAL_WORKSPACE_ID, Memory, is_model_source
from moonkeep.core.memory_filter import MemoryFilter
from moonkeep.core.memory_joining import join_memories
from moonkeep.core.records import validate_content_length
from moonkeep.core.scope import get_scope
from moonkeep.core.secrets import find_secrets
from moonkeep.core.statements import has_word_overlap, is_same_statement, parse_statement
from moonkeep.service.inbox.items import (
    InboxItem,
    compute_format_1_digest,
    compute_proposal_digest,
    compute_statement_digests,
    compute_suggestion_digest,
)
from moonkeep.service.inbox.repository import InboxRepository
from moonkeep.service.state.context import ServiceContext
from moonkeep.storage.change_log import Edits

logger = logging.getLogger(__name__)

_MAX_VARIANTS = 5


class Inbox:
    def __init__(self, context: ServiceContext) -> None:
        self._context, self.repository = context, InboxRepository(context)
        context.store.on_commit.add(self._refresh_move_proposals)

    def suggest_memory(self, memory: Memory, reason: str = "", count: int = 1) -> InboxItem | None:
        """Add a suggestion, or add `count` to the pending one that says the same, and return that item.

        Return `None` if it was rejected in that workspace.
        """
        validate_content_length(memory.content)
        if pending_item := self._find_same_suggestion(memory):
            return self._count_repetition(pending_item, memory, reason, count)
        digest = compute_suggestion_digest(memory)
        digests = [digest, compute_format_1_digest(memory), *compute_statement_digests(memory)]
        if any(map(self.repository.is_known_digest, digests)):
            return None
        memory_filter = MemoryFilter(workspaces=frozenset({memory.workspace, GLOBAL_WORKSPACE_ID}))
        hits = self._context.recall.find_similar(memory, memory_filter, 1)
        now = self._context.clock()
        item = InboxItem(
            id=generate_id(now),
            created_at=now,
            source=memory.source,
            reason=reason,
            memory=memory,
            similar_id=next((hit.memory.id for hit in hits if hit.is_relevant), None),
            count=count,
        )
        self.repository.add_item(digest, item)
        return item

    def propose_changes(
        self, changes: Collection[Change], reason: str, source: str = DREAM_SOURCE
    ) -> InboxItem | None:
        """Add a proposal. Return `None` if the same `changes` are pending or were rejected.

        A change whose two versions are equal is displayed as context. A rewrite of a topic replaces the
        pending one, since only one of them could be accepted.
        """
        digest, now = compute_proposal_digest(changes), self._context.clock()
        if self.repository.is_known_digest(digest):
            return None
        item = InboxItem(
            id=generate_id(now), created_at=now, source=source, reason=reason, changes=tuple(changes)
        )
        self.repository.add_item(digest, item)
        if topic_id := item.rewritten_topic_id:
            for pending_item in self.repository.list_items():
                if pending_item.rewritten_topic_id == topic_id and pending_item.id != item.id:
                    self.repository.remove_item(pending_item)
        return item

    def remove_secret_questions(self, memory_ids: Collection[str]) -> None:
        for item in self.repository.list_items():
            if item.questioned_memory and item.questioned_memory.id in memory_ids:
                self.repository.remove_item(item)

    def withdraw_proposals(self, source: str, memory_ids: Collection[str]) -> None:
        """Remove the proposals from `source` that change one of `memory_ids`."""
        for item in self.repository.list_items():
            if item.source == source and any(after.id in memory_ids for _, after in item.changes):
                self.repository.remove_item(item)

    def _find_same_suggestion(self, memory: Memory) -> InboxItem | None:
        duplicate_key, statement = get_duplicate_key(memory), parse_statement(memory.content)
        for item in self.repository.list_items():
            if (pending := item.memory) is None or pending.workspace != memory.workspace:
                continue
            if get_duplicate_key(pending) == duplicate_key or (
                (get_scope(pending), pending.title) == (get_scope(memory), memory.title)
                and has_word_overlap(pending.content, statement)
                and is_same_statement(pending.content, memory.content)
                # Clients hide a secret only in the item's own text, not in `variants`.
                and not (find_secrets(pending) or find_secrets(memory))
            ):
                return item
        return None

    def _count_repetition(self, item: InboxItem, memory: Memory, reason: str, count: int) -> InboxItem:
        (pending,) = item.resulting_memories
        joined = join_memories(pending, memory, self._context.clock())
        texts = dict.fromkeys((*item.variants, pending.content, memory.content))
        variants = [text for text in texts if canonicalize_text(text) != canonicalize_text(joined.content)]
        item = copy.replace(
            item,
            memory=joined,
            reason=item.reason or reason,
            count=item.count + count,
            variants=tuple(variants[:_MAX_VARIANTS]),
        )
        self.repository.update_item(item)
        return item

    def _refresh_move_proposals(self, change_set: ChangeSet, edits: Edits) -> None:
        """Replace each proposal to move a memory that a model has edited, so that it shows what moves."""
        if not is_model_source(change_set.actor):
            return
        edited = {
            after.id: after
            for before, after in edits.memories
            if before and after and get_changed_fields(before, after).keys() != {"strength"}
        }
        with suppress_storage_error(logger, "refresh the inbox"):
            for item in self.repository.list_items() if edited else ():
                before, after = item.changes[0] if item.changes else (None, None)
                if before and after and before.workspace != after.workspace and before.id in edited:
                    self.repository.remove_item(item)
                    if (current := edited[before.id]).state == "active":
                        move = revise_memory(current, change_set.at, **get_changed_fields(before, after))
                        self.propose_changes([move, *item.changes[1:]], item.reason, item.source)
