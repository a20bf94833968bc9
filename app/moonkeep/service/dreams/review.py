"""Lists dream runs with their changes, and undoes those changes."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from moonkeep.api.methods.dreams import (
    DreamChange,
    DreamRunPage,
    DreamRunRecord,
    DreamUndoResult,
    ListDreamRuns,
    UndoDream,
)
from moonkeep.api.serialization import serialize_memory, serialize_time
from moonkeep.api.types import MemoryRecord
from moonkeep.common.errors import ConflictError, NotFoundError
from moonkeep.common.i18n import tr
from moonkeep.common.slices import SliceTimer, map_in_slices
from moonkeep.core.changes import Change, ChangeSet, get_changed_fields
from moonkeep.core.memory import Memory
from moonkeep.service.conversations.repository import ConversationRepository
from moonkeep.service.dreams.messages import summarize_run
from moonkeep.service.dreams.run_repository import DreamRun, DreamRunRepository
from moonkeep.service.runtime.rpc_method import register_rpc_method
from moonkeep.service.runtime.scheduler import Job
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.tasks.protocols import TaskRunner
from moonkeep.storage.undo import undo_change_sets


class _RunCommit(NamedTuple):
    """One change set of a run."""

    change_set: ChangeSet
    changes: list[Change]
    is_undone: bool


class DreamReview:
    def __init__(
        self,
        context: ServiceContext,
        conversations: ConversationRepository,
        runs: DreamRunRepository,
        runner: TaskRunner,
    ) -> None:
        self._context, self._conversations = context, conversations
        self._runs, self._runner = runs, runner

    @register_rpc_method(ListDreamRuns)
    def list_runs(self, request: ListDreamRuns) -> Job[DreamRunPage]:
        items = yield from map_in_slices(
            self.serialize_run, self._runs.list_runs(request.limit, request.offset)
        )
        return {"total": self._runs.count_runs(), "items": items}

    @register_rpc_method(UndoDream)
    def undo_dream(self, request: UndoDream) -> Job[DreamUndoResult]:
        timer = SliceTimer()
        for run in self._find_runs(request.run or ""):
            commits = self._list_commits(run)
            if commits := [
                commit for commit in commits if request.change_set in (None, commit.change_set.id)
            ]:
                break
            yield from timer.yield_if_expired()
        change_set_ids = [commit.change_set.id for commit in commits if not commit.is_undone]
        if not change_set_ids:
            raise ConflictError(
                tr(
                    "No matching dream change is left to undo."
                    " Run `moonkeep dream --runs` to list the changes."
                )
            )
        if run.state == "running" and request.change_set is None:
            self._runner.stop_task(run.conversation)
        result = yield from undo_change_sets(self._context.store, change_set_ids, self._context.clock())
        self._context.events.publish({"type": "dream", "run": run.id})
        return {
            "run": run.id,
            "change_set": result.change_set,
            "undone": result.undone,
            "skipped": result.skipped,
        }

    def serialize_run(self, run: DreamRun) -> DreamRunRecord:
        commits, conversation = (
            self._list_commits(run),
            self._conversations.get_conversation(run.conversation),
        )
        return {
            "id": run.id,
            "conversation": run.conversation,
            "trigger": run.trigger,
            "state": run.state,
            "started_at": serialize_time(run.started_at),
            "ended_at": serialize_time(run.ended_at) if run.ended_at else None,
            "tokens": run.tokens,
            "error": run.error,
            "proposed": run.proposed,
            "skipped": run.skipped,
            "title": conversation.title if conversation else "",
            "summary": summarize_run(run, (change for commit in commits for change in commit.changes)),
            "changes": [self._serialize_commit(commit) for commit in commits],
        }

    def _find_runs(self, reference: str) -> list[DreamRun]:
        """Return the one run that `reference` matches or, if it is empty, every run. Never an empty list."""
        if reference:
            if run := self._runs.find_run(reference):
                return [run]
            raise NotFoundError(
                tr("Dream {id} not found. Run `moonkeep dream --runs` to list dreams.", id=reference[:80])
            )
        if not (runs := self._runs.list_runs()):
            raise NotFoundError(tr("No dream has run yet. Run `moonkeep dream` to start one."))
        return runs

    def _serialize_commit(self, commit: _RunCommit) -> DreamChange:
        return {
            "change_set": commit.change_set.id,
            "at": serialize_time(commit.change_set.at),
            "action": commit.change_set.action,
            "reason": commit.change_set.reason,
            "undone": commit.is_undone,
            "edits": [
                {
                    "before": self._serialize_version(before) if before else None,
                    "after": self._serialize_version(after),
                }
                for before, after in commit.changes
            ],
        }

    def _serialize_version(self, version: Memory) -> MemoryRecord:
        """Serialize `version`, marked as locked if the memory was locked then or is locked now."""
        record = serialize_memory(version)
        record["locked"] |= self._context.store.memories.get(version.id, version).locked
        return record

    def _list_commits(self, run: DreamRun) -> list[_RunCommit]:
        """Return the change sets of `run`, oldest first.

        `is_undone` is derived from the current memories, so it covers any way of reverting a change.
        """
        store, commits = self._context.store, []
        previous_versions: dict[str, list[Memory | None]] = defaultdict(list)
        for change_set in reversed(store.log.list_change_sets(run=run.id)):
            edits = store.log.list_memory_edits(change_set.id)
            changes = [Change(before, after) for before, after in edits if after]
            for before, after in changes:
                previous_versions[after.id].append(before)
            is_undone = all(
                _is_undone(change, store.memories.get(change.after.id), previous_versions[change.after.id])
                for change in changes
            )
            if changes:  # empty if its memories were erased
                commits.append(_RunCommit(change_set, changes, is_undone))
        return commits


def _is_undone(change: Change, current: Memory | None, previous_versions: Sequence[Memory | None]) -> bool:
    """Return whether the fields that `change` set have, in `current`, the values of a previous version.

    `previous_versions` holds the memory before each change of the run, up to and including `change`.
    """
    if current is None or (None in previous_versions and current.state == "trashed"):
        return True
    fields = get_changed_fields(change.before, change.after).keys() if change.before else set()
    return any(
        version and fields.isdisjoint(get_changed_fields(version, current)) for version in previous_versions
    )
