"""Creating and updating the report of an import or a preview."""

from collections.abc import Iterable
from pathlib import Path

from moonkeep.api.methods.transfer import ImportReport, NoteStatus
from moonkeep.common.i18n import tr
from moonkeep.core.injection import truncate_text
from moonkeep.core.memory import GLOBAL_WORKSPACE_ID, Memory
from moonkeep.core.secrets import lock_if_secret_added, mask_secrets
from moonkeep.importers.source import DroppedText, ImportSource, SkippedRecord
from moonkeep.service.transfer.workspace_mapper import WorkspaceMapper

_MAX_LISTED_PROBLEMS = 20
_MAX_LOCATION_CHARS = 100
_MAX_LISTED_ITEMS = 10_000
_MAX_NOTE_CHARS = 2000
_MAX_SAMPLE_COUNT = 5
_MAX_SAMPLE_CHARS = 200


def create_report(path: Path, source: ImportSource) -> ImportReport:
    return {
        "path": str(path),
        "format": source.format,
        "digest": source.digest,
        "total": 0,
        "added": 0,
        "updated": 0,
        "duplicates": 0,
        "trashed": 0,
        "conflicts": 0,
        "retired": 0,
        "proposed": 0,
        "excluded": 0,
        "locked": 0,
        "profile": 0,
        "skipped": 0,
        "problems": [],
        "warnings": [],
        "notes": [],
        "dropped": [],
        "workspaces": [],
        "sample": [],
        "change_set": None,
    }


def count_skipped_record(report: ImportReport, record: SkippedRecord) -> None:
    report["skipped"] += 1
    if len(report["problems"]) < _MAX_LISTED_PROBLEMS:
        report["problems"].append(f"{truncate_text(record.location, _MAX_LOCATION_CHARS)}: {record.reason}")


def count_destination(report: ImportReport, mapper: WorkspaceMapper, workspace_key: str) -> None:
    """Count one record of the source workspace `workspace_key`."""
    source_name = mapper.get_source_name(workspace_key)
    destination = next((item for item in report["workspaces"] if item["source"] == source_name), None)
    if destination is None:
        workspace = mapper.map_workspace(workspace_key)
        name = tr("Everywhere") if workspace.id == GLOBAL_WORKSPACE_ID else workspace.name or workspace.id
        destination = {"source": source_name, "name": name, "new": mapper.is_new(workspace), "memories": 0}
        report["workspaces"].append(destination)
    destination["memories"] += 1


def list_note(report: ImportReport, note_id: str, status: NoteStatus, memory: Memory) -> None:
    if len(report["notes"]) < _MAX_LISTED_ITEMS:
        is_locked = lock_if_secret_added(None, memory).locked
        report["notes"].append(
            {
                "id": note_id,
                "status": status,
                "title": "" if is_locked else truncate_text(memory.title, _MAX_NOTE_CHARS),
                "content": "" if is_locked else truncate_text(memory.content, _MAX_NOTE_CHARS),
                "layer": memory.layer,
                "applies_to": list(memory.applies_to),
                "origin": memory.origin,
                "locked": is_locked,
            }
        )


def list_dropped_text(report: ImportReport, dropped: DroppedText) -> None:
    if len(report["dropped"]) < _MAX_LISTED_ITEMS:
        text = truncate_text(
            " ".join(mask_secrets(dropped.text[:_MAX_NOTE_CHARS]).split()), _MAX_SAMPLE_CHARS
        )
        report["dropped"].append(
            {"file": dropped.file, "line": dropped.line, "text": text, "reason": dropped.reason}
        )


def count_written_memories(report: ImportReport, memories: Iterable[Memory]) -> None:
    """Update `locked` and `sample`. Those of `memories` that contain a secret must already be locked."""
    for memory in memories:
        report["locked"] += memory.locked
        if len(report["sample"]) < _MAX_SAMPLE_COUNT and memory.state == "active" and not memory.locked:
            report["sample"].append(truncate_text(" ".join(memory.content.split()), _MAX_SAMPLE_CHARS))
