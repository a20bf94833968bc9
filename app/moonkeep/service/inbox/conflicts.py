"""Asking the user which of two concurrently written texts is right."""

import logging
from contextlib import suppress

from moonkeep.common.errors import ConflictError, MoonkeepError
from moonkeep.common.i18n import tr
from moonkeep.core.changes import ChangeSet, revise_memory
from moonkeep.core.memory import Memory
from moonkeep.core.merge import is_conflict_copy
from moonkeep.service.inbox.submissions import Inbox
from moonkeep.service.state.context import ServiceContext
from moonkeep.storage.change_log import Edits
from moonkeep.storage.sync.replicas import SYNC_ACTION

logger = logging.getLogger(__name__)
_PROPOSAL_SOURCE = "sync"


class ConflictProposer:
    """Proposes to swap a memory's text with its conflict copy's, so that either answer keeps both."""

    def __init__(self, context: ServiceContext, inbox: Inbox) -> None:
        self._context, self._inbox = context, inbox

    def on_commit(self, change_set: ChangeSet, edits: Edits) -> None:
        if change_set.action != SYNC_ACTION:
            return
        rewritten_ids = {
            after.id
            for before, after in edits.memories
            if before and after and before.content != after.content
        }
        copies = [
            after for before, after in edits.memories if after and not before and is_conflict_copy(after)
        ]
        try:
            if rewritten_ids:  # for example, by the answer on another machine
                self._inbox.withdraw_proposals(_PROPOSAL_SOURCE, rewritten_ids)
            if copies:
                # One fsync for all. If the inbox fills up, those that fit are kept.
                with self._context.db.transaction(durable=True), suppress(ConflictError):
                    for conflict_copy in copies:
                        self._propose_swap(conflict_copy)
        except MoonkeepError as error:  # the copy is in the archive regardless
            logger.warning("Could not add a merge conflict to the inbox: %s", error)

    def _propose_swap(self, conflict_copy: Memory) -> None:
        memory, now = (
            self._context.store.memories.get(conflict_copy.superseded_by or ""),
            self._context.clock(),
        )
        if memory and memory.content != conflict_copy.content and not conflict_copy.stamps:
            changes = [
                revise_memory(memory, now, content=conflict_copy.content),
                revise_memory(conflict_copy, now, content=memory.content),
            ]
            reason = tr("Rewritten on two machines. Accept to use the other text; both are kept either way.")
            self._inbox.propose_changes(changes, reason, _PROPOSAL_SOURCE)
