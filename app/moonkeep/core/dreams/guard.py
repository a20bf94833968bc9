"""Decides which changes a dream may commit, which need the user's approval, and which are skipped."""

import copy
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Literal

from msgspec.structs import replace

from moonkeep.core.changes import TIMESTAMP_INCREMENT, Change, ChangeSet, get_changed_fields
from moonkeep.core.dreams.rounds import is_stable_rule, needs_backfill_approval
from moonkeep.core.dreams.text_comparison import has_near_duplicate
from moonkeep.core.memory import DREAM_SOURCE, NO_TRIGGERS, USER_SOURCE, Memory
from moonkeep.core.scope import is_user_authored
from moonkeep.core.settings.schema import DreamSettings

# "outdated" and "inaccessible" changes are skipped. The others go to the inbox.
type GuardViolation = Literal[
    "outdated", "inaccessible", "protected", "shared", "stable_rule", "archive_limit", "last_duplicate"
]


def restrict_dream_changes(changes: Iterable[Change]) -> list[Change]:
    """Return `changes` with trashing replaced by archiving, `strength` unchanged, and no-op edits removed."""
    restricted = []
    for before, requested in changes:
        after = replace(requested, state="archived") if requested.state == "trashed" else requested
        if before is None:
            restricted.append(Change(None, after))
        elif get_changed_fields(before, after := replace(after, strength=before.strength)):
            restricted.append(Change(before, after))
    return restricted


def is_trigger_backfill(changes: Iterable[Change]) -> bool:
    """Return whether `changes` only give triggers to memories without any, and may apply unasked."""
    return all(
        before
        and before.triggers == NO_TRIGGERS
        and not needs_backfill_approval(before)
        and get_changed_fields(before, after).keys() == {"triggers"}
        for before, after in changes
    )


class DreamGuard:
    """Checks the changes of one dream, across all of its attempts."""

    def __init__(self, frozen_at: datetime, settings: DreamSettings) -> None:
        self._frozen_at = frozen_at
        self._settings = settings
        self._known_versions: dict[str, Memory] = {}  # as the dream last listed or wrote them
        self._listed_ids: set[str] = set()
        self._retired_memories: dict[str, Memory] = {}

    def register_listed_memories(self, memories: Iterable[Memory]) -> None:
        for memory in memories:
            self._known_versions[memory.id] = memory
            if memory.state != "archived":
                self._listed_ids.add(memory.id)

    def find_violation(
        self, changes: Sequence[Change], history: Iterable[ChangeSet] = ()
    ) -> GuardViolation | None:
        """Return the first rule that `changes`, the changes of one tool call, violate as a batch.

        `history` holds the earlier change sets of the same memories.
        """
        targets = [change.before for change in changes if change.before]
        retiring = [change.after for change in changes if _is_retirement(change)]
        # The limit applies to the count before the last retirement in this batch.
        retired_count = len(self._retired_memories) + len(retiring) - 1
        checks: dict[GuardViolation, bool] = {
            "inaccessible": any(memory.locked or memory.state == "trashed" for memory in targets),
            "outdated": any(map(self._has_changed_since_freeze, targets)),
            "protected": any(memory.pinned or is_user_authored(memory) for memory in targets)
            or any(map(_is_user_edit, history)),
            "stable_rule": any(is_stable_rule(memory, self._frozen_at, self._settings) for memory in targets),
            "archive_limit": bool(retiring)
            and retired_count >= self._settings.archive_limit
            and retired_count > len(self._listed_ids) / 2,
            "last_duplicate": any(map(self._is_last_duplicate, retiring)),
        }
        if is_trigger_backfill(changes):
            checks["protected"] = checks["stable_rule"] = False
        return next((violation for violation, is_violated in checks.items() if is_violated), None)

    def backdate_changes(self, changes: Sequence[Change]) -> list[Change]:
        """Timestamp `changes` with `frozen_at`, so that later conversations still count as newer."""
        frozen_at = self._frozen_at
        if is_trigger_backfill(changes):  # the memory keeps its date, so a stable rule stays stable
            return [
                Change(before, replace(after, updated_at=before.updated_at + TIMESTAMP_INCREMENT))
                for before, after in changes
                if before
            ]
        return [
            Change(before, replace(after, updated_at=max(frozen_at, before.updated_at)))
            if before
            else Change(None, replace(after, source=DREAM_SOURCE, created_at=frozen_at, updated_at=frozen_at))
            for before, after in changes
        ]

    def record_changes(self, changes: Iterable[Change]) -> None:
        for change in changes:
            self._known_versions[change.after.id] = change.after
            if _is_retirement(change):
                self._retired_memories[change.after.id] = change.after

    def _has_changed_since_freeze(self, memory: Memory) -> bool:
        known = copy.replace(self._known_versions.get(memory.id, memory), stamps=memory.stamps)
        return memory.updated_at > self._frozen_at or known != memory

    def _is_last_duplicate(self, memory: Memory) -> bool:
        """Return whether the dream archived a duplicate or predecessor of `memory`, and no copy remains."""
        if memory.superseded_by:
            return False
        retired = [other for other in self._retired_memories.values() if other.id != memory.id]
        is_replacement = any(other.superseded_by == memory.id for other in retired) or has_near_duplicate(
            memory.content, (other.content for other in retired if not other.superseded_by)
        )
        active_texts = (
            other.content
            for other in self._known_versions.values()
            if other.state == "active" and other.id != memory.id
        )
        return is_replacement and not has_near_duplicate(memory.content, active_texts)


def _is_retirement(change: Change) -> bool:
    """Return whether `change` removes a memory from recall. Completing a todo or a topic does not count."""
    before, after = change
    if before is None or before.state in (after.state, "archived"):
        return False
    is_completable = before.subcategory == "todo" or before.layer == "topic"
    return after.state == "archived" or (after.state == "done" and not is_completable)


def _is_user_edit(change_set: ChangeSet) -> bool:
    """Return whether the user edited the memory or undid a change. Accepting and moving do not count."""
    return change_set.actor in (USER_SOURCE, "file") and change_set.action not in ("accept", "merge", "open")
