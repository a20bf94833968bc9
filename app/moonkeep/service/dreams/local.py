"""The local dream, which needs no model. It changes no memory: it only adds proposals to the inbox."""

import logging
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import chain, zip_longest

from moonkeep.common.slices import SliceTimer
from moonkeep.core.dreams.proposals import Proposal, build_missing_files_proposal, build_pair_proposal
from moonkeep.core.memory import DREAM_SOURCE
from moonkeep.core.memory_filter import MemoryFilter
from moonkeep.service.inbox.repository import MAX_PENDING_ITEMS
from moonkeep.service.inbox.submissions import Inbox
from moonkeep.service.notes.file_references import FileReferences
from moonkeep.service.runtime.scheduler import Job
from moonkeep.service.state.context import ServiceContext

logger = logging.getLogger(__name__)

# Users ignore an inbox that fills faster than they can review it.
_MAX_PENDING_PROPOSALS = 20
_LAST_RUN_KEY, _LAST_REVISION_KEY = "local_dream_at", "local_dream_revision"


class LocalDream:
    def __init__(self, context: ServiceContext, inbox: Inbox, file_references: FileReferences) -> None:
        self._context, self._inbox, self._file_references = context, inbox, file_references

    @property
    def last_run_at(self) -> datetime | None:
        timestamp = self._context.db.get_meta(_LAST_RUN_KEY)
        return datetime.fromisoformat(timestamp) if timestamp else None

    def is_due(self, last_active: datetime | None) -> bool:
        """Return whether the user is idle, and either the store has changed or a day has passed.

        The daily run finds deleted files, which do not change the store.
        """
        context, now = self._context, self._context.clock()
        settings, last_run_at = context.settings.current.dream, self.last_run_at
        activity_times = [last_active, *(change.at for change in context.store.log.list_change_sets(limit=1))]
        is_idle = all(
            now - timestamp >= timedelta(minutes=settings.idle_minutes)
            for timestamp in activity_times
            if timestamp
        )
        has_changed = context.db.get_meta(_LAST_REVISION_KEY) != context.store.revision
        return (
            settings.local
            and is_idle
            and (has_changed or not last_run_at or now - last_run_at >= timedelta(days=1))
        )

    def propose_cleanups(self) -> Job[int]:
        """Propose fixes for duplicates, contradictions and missing files. Return the number of proposals."""
        context, store, now = self._context, self._context.store, self._context.clock()
        context.db.set_meta(_LAST_RUN_KEY, now.isoformat())
        context.db.set_meta(_LAST_REVISION_KEY, store.revision)
        pairs = []
        for batch in context.recall.find_similar_pairs(MemoryFilter()):
            pairs += batch
            yield None
        pairs.sort(key=lambda pair: -pair[2])

        active_memories = [
            memory for memory in store.memories.values() if memory.state == "active" and not memory.locked
        ]
        missing_files = yield from self._file_references.scan_workspaces(active_memories)

        file_proposals = (build_missing_files_proposal(memory, files, now) for memory, files in missing_files)
        pair_proposals = (build_pair_proposal(first, second, now) for first, second, _ in pairs)
        # Interleave the two kinds, so that neither uses the whole capacity.
        added_count = yield from self._submit_proposals(
            chain.from_iterable(zip_longest(pair_proposals, file_proposals))
        )
        logger.info("The local dream added %d proposals", added_count)
        return added_count

    def _submit_proposals(self, proposals: Iterator[Proposal | None]) -> Job[int]:
        memories, items = self._context.store.memories, self._inbox.repository.list_items()
        capacity = min(
            _MAX_PENDING_PROPOSALS - sum(item.source == DREAM_SOURCE for item in items),
            MAX_PENDING_ITEMS - len(items),
        )
        # At most one pending proposal per memory: accepting one would invalidate the others.
        pending_target_ids = {before.id for item in items for before, _ in item.changes if before}
        added_count, timer = 0, SliceTimer()
        for proposal in proposals:
            if added_count >= capacity:
                break
            yield from timer.yield_if_expired()
            if proposal is None:
                continue
            targets = {before.id: before for before, _ in proposal.changes if before}
            is_current = all(memories.get(memory_id) == memory for memory_id, memory in targets.items())
            if (
                is_current
                and pending_target_ids.isdisjoint(targets)
                and self._inbox.propose_changes(*proposal)
            ):
                pending_target_ids.update(targets)
                added_count += 1
        return added_count
