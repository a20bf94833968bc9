"""Scanning the stored memories once after the secret rules change."""

import copy
import logging
from dataclasses import dataclass
from functools import partial

from moonkeep.common.errors import StorageError, suppress_storage_error
from moonkeep.common.i18n import tr
from moonkeep.core.changes import Change
from moonkeep.core.memory import Memory
from moonkeep.core.secrets import RULES_VERSION, find_secrets, lock_if_labelled, lock_if_secret_added
from moonkeep.service.runtime.jobs import create_timer
from moonkeep.service.runtime.scheduler import Job, Scheduler
from moonkeep.service.state.excerpt_scan import mask_stored_excerpts
from moonkeep.storage.notices import Notices
from moonkeep.storage.state_db import StateDb
from moonkeep.storage.store import Store

logger = logging.getLogger(__name__)
_VERSION_KEY = "secret_rules"
# Most stores fit in the first slice, which runs before the service accepts connections.
_FIRST_SLICE_CHARS = 1_000_000
_SLICE_CHARS = 20_000
_RETRY_SECONDS = 5


@dataclass
class SecretScan:
    db: StateDb
    store: Store
    notices: Notices
    scheduler: Scheduler
    # While this is set, an unlocked memory may hold a secret, so agents must be given none.
    is_pending: bool = False

    def mark_complete(self) -> None:
        with suppress_storage_error(logger, "record the secret scan"):  # the next start scans again
            self.db.set_meta(_VERSION_KEY, RULES_VERSION)

    def scan_store(self, *, is_resident: bool) -> Job[None]:
        """Apply the current rules to all stored text. Only a resident service yields."""
        yield from self._scan_memories(is_resident=is_resident)
        yield from mask_stored_excerpts(self.db, is_resident=is_resident)

    def _scan_memories(self, *, is_resident: bool) -> Job[None]:
        if self.db.get_meta(_VERSION_KEY) == RULES_VERSION:
            return
        self.is_pending = True
        flagged: list[Memory] = []
        previous, remaining_chars = None, _FIRST_SLICE_CHARS
        for memory in list(self.store.memories.values()):
            if self._should_lock(previous, memory):
                flagged.append(memory)
            previous = memory if memory.source.startswith("import") else None
            remaining_chars -= len(memory.content) + len(memory.title)
            if remaining_chars < 0 and is_resident:
                remaining_chars = _SLICE_CHARS
                yield None
        while not self._try_lock_memories(flagged):
            yield create_timer(self.scheduler, _RETRY_SECONDS)
        self.is_pending = False

    def _should_lock(self, previous: Memory | None, memory: Memory) -> bool:
        if memory.locked or not lock_if_labelled(previous, lock_if_secret_added(None, memory)).locked:
            return False
        return not self._was_unlocked_by_user(memory)

    def _was_unlocked_by_user(self, memory: Memory) -> bool:
        secrets = find_secrets(memory)
        versions = (version.memory for version in self.store.log.list_versions(memory.id))
        return any(version and version.locked and secrets <= find_secrets(version) for version in versions)

    def _try_lock_memories(self, flagged: list[Memory]) -> bool:
        """Return false if the store cannot be written. A memory edited since the scan is checked again."""
        changes = [
            Change(current, copy.replace(current, locked=True))
            for memory in flagged
            if (current := self.store.memories.get(memory.id))
            and (current is memory or self._should_lock(None, current))
        ]
        try:
            self.db.commit_derived_changes(
                partial(self.store.commit_changes, changes, actor="file", action="lock")
            )
        except StorageError:
            return False
        self.mark_complete()
        if changes:
            message = tr(
                "Memories that seem to hold a secret are now locked ({count}): {ids}. Mask or unlock them.",
                count=len(changes),
                ids=", ".join(change.after.id for change in changes[:10]),
            )
            self.notices.add_notice("secrets", message)
        return True
