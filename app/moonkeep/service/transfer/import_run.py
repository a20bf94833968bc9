"""One pass over a source, in batches. A preview only counts; an import commits one change set."""

from collections.abc import Callable, Collection, Iterator
from copy import replace
from itertools import batched

from moonkeep.api.methods.transfer import ImportReport, NoteStatus
from moonkeep.common.errors import MoonkeepError
from moonkeep.core.changes import Change, Edit
from moonkeep.core.memory import GLOBAL_WORKSPACE_ID, Memory
from moonkeep.core.secrets import lock_if_labelled, lock_if_secret_added
from moonkeep.core.workspace import Workspace
from moonkeep.importers.source import ImportSource, SkippedRecord
from moonkeep.service.runtime.scheduler import Job
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.transfer.import_planner import ImportPlanner
from moonkeep.service.transfer.import_report import (
    count_destination,
    count_skipped_record,
    count_written_memories,
    list_note,
)
from moonkeep.service.transfer.workspace_mapper import WorkspaceMapper
from moonkeep.storage.change_set_writer import MAX_DELETION_COUNT, process_in_batches

IMPORT_ACTOR = "import"
_PROFILE_LAYERS = ("soul", "user")


class ImportRun:
    def __init__(
        self,
        context: ServiceContext,
        source: ImportSource,
        report: ImportReport,
        mapper: WorkspaceMapper,
        *,
        share_profile: bool,
        should_commit: bool,
        excluded_ids: Collection[str],
    ) -> None:
        self._store, self._source, self._report = context.store, source, report
        self._mapper, self._share_profile, self._should_commit = mapper, share_profile, should_commit
        self._planner = ImportPlanner(context, report)
        self._excluded_ids = excluded_ids
        self._workspace_edits: dict[str, Edit[Workspace]] = {}

    def process_records(self, on_progress: Callable[[int], object]) -> Job[None]:
        def apply_batch(changes: list[Change]) -> None:
            self._apply_changes(changes)
            on_progress(self._report["total"] + self._report["skipped"])

        yield from process_in_batches(apply_batch, self._plan_records())
        for id_batch in batched(self._source.erased_ids, MAX_DELETION_COUNT, strict=False):
            erased_ids = set(id_batch)
            self._apply_changes(self._planner.plan_tombstones(erased_ids))
            # Store tombstones for unknown ids, so that importing an older copy does not restore them.
            unknown_ids = {
                memory_id for memory_id in erased_ids if memory_id not in self._store.memories
            } - self._store.erased_ids
            if self._should_commit and unknown_ids:
                self._store.erase_memories(unknown_ids, IMPORT_ACTOR)
            yield None

    def _plan_records(self) -> Iterator[list[Change]]:
        previous: Memory | None = None
        for record in self._source.records:
            if isinstance(record, SkippedRecord):
                count_skipped_record(self._report, record)
                yield []
            else:
                yield self._plan_record(lock_if_labelled(previous, record))
                previous = record

    def _plan_record(self, record: Memory) -> list[Change]:
        is_profile = record.layer in _PROFILE_LAYERS and self._source.format == "meow"
        workspace_key = GLOBAL_WORKSPACE_ID if is_profile and self._share_profile else record.workspace
        try:
            workspace = self._mapper.map_workspace(workspace_key)
        except MoonkeepError as error:
            count_skipped_record(self._report, SkippedRecord(record.id, str(error)))
            return []
        count_destination(self._report, self._mapper, workspace_key)
        note_id = record.id or str(self._report["total"])
        if note_id in self._excluded_ids:
            self._report["total"] += 1
            self._report["excluded"] += 1
            list_note(self._report, note_id, "excluded", record)
            return []
        changes = self._planner.plan_record(replace(record, workspace=workspace.id))
        status: NoteStatus = "updated" if any(change.before for change in changes) else "new"
        if changes:
            list_note(self._report, note_id, status, changes[0].after if changes[0].after.locked else record)
        if any(change.after.workspace == workspace.id for change in changes):
            self._report["profile"] += is_profile and workspace.id != GLOBAL_WORKSPACE_ID
            if self._should_commit and (local := self._mapper.register_destination(workspace_key)):
                # Several source workspaces in one batch may map to `local`.
                pending = self._workspace_edits.get(local.id)
                merged = local.merge_identifiers(pending.entity) if pending else local
                self._workspace_edits[local.id] = Edit(local, merged.add_former_id(workspace_key))
        return changes

    def _apply_changes(self, changes: list[Change]) -> None:
        report = self._report
        if not self._should_commit:
            count_written_memories(report, (lock_if_secret_added(*change) for change in changes))
            return
        change_set = self._store.commit_changes(
            changes,
            actor=IMPORT_ACTOR,
            action="import",
            reason=report["path"],
            workspaces=self._workspace_edits.values(),
            change_set_id=report["change_set"],
        )
        self._workspace_edits = {}
        report["change_set"] = change_set.id if change_set else report["change_set"]
        count_written_memories(report, (self._store.memories[change.after.id] for change in changes))
