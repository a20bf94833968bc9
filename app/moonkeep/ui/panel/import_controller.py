"""The import flow: a preview of the file, then one change set that can be undone."""

import copy
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QFileDialog, QLayout

from moonkeep.api.events import Event
from moonkeep.api.methods.transfer import (
    DroppedRecord,
    ImportReport,
    PreviewImport,
    RunImport,
    count_import_changes,
)
from moonkeep.common.i18n import tr
from moonkeep.ui.controls import Button, Picker, ProgressBar, Switch, create_collapsible_section
from moonkeep.ui.fields import create_code_view
from moonkeep.ui.labels import format_memory_count, join_labels, shorten_path
from moonkeep.ui.layout import create_list_card
from moonkeep.ui.panel.note_checklist import NoteChecklist
from moonkeep.ui.panel.options import build_option_row
from moonkeep.ui.panel.sheet import Sheet
from moonkeep.ui.panel.snackbar import Snackbar
from moonkeep.ui.service_state import ServiceState
from moonkeep.ui.text import TextLabel, create_caption


class ImportController(QObject):
    """Previews and imports queued files one at a time, in the sheet."""

    imported = Signal(Path)

    def __init__(self, service: ServiceState, sheet: Sheet, snackbar: Snackbar) -> None:
        super().__init__(sheet)
        self._service, self._sheet, self._snackbar = service, sheet, snackbar
        self._queued_paths: list[Path] = []
        self._request: PreviewImport | None = None  # the request that the sheet displays
        self._progress: ProgressBar | None = None
        sheet.closed.connect(self._preview_next_file)
        service.event_received.connect(self._on_event)

    def open_file_dialog(self, mode: QFileDialog.FileMode = QFileDialog.FileMode.ExistingFile) -> None:
        dialog = QFileDialog(self._sheet.window(), tr("Import memories"), str(Path.home()))
        dialog.setFileMode(mode)
        dialog.fileSelected.connect(lambda path: self.enqueue_file(Path(path)))
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()

    def enqueue_file(self, path: Path) -> None:
        self._queued_paths.append(path)
        if self._request is None:
            self._preview_next_file()

    def _preview_next_file(self) -> None:
        self._request = self._progress = None
        if self._queued_paths:
            self._request_preview(PreviewImport(path=str(self._queued_paths.pop(0))))

    def _request_preview(self, request: PreviewImport) -> None:
        if self._request is None:
            self._show_progress(tr("Reading…"), request)
        self._request = request
        reply = self._service.send(request)
        reply.add_callbacks(self, partial(self._show_preview, request), partial(self._show_error, request))

    def _show_progress(self, title: str, request: PreviewImport) -> None:
        self._progress = ProgressBar(title)
        self._sheet.show_content(title, create_caption(shorten_path(request.path)), self._progress)
        self._progress.set_progress(0, 1)

    def _show_error(self, request: PreviewImport, message: str) -> None:
        if request is not self._request:
            self._service.request_failed.emit(message)
            return
        self._progress = None
        self._sheet.show_content(
            tr("This cannot be imported"),
            create_caption(shorten_path(request.path)),
            TextLabel(message, "danger"),
        )

    def _show_preview(self, request: PreviewImport, preview: ImportReport) -> None:
        if request is not self._request:
            return
        self._progress = None
        notes = preview["notes"]
        has_changes = count_import_changes(preview) + preview["excluded"] > 0
        checklist = NoteChecklist(notes, request.exclude) if has_changes and notes else None

        def get_request() -> PreviewImport:
            return copy.replace(request, exclude=checklist.get_excluded_ids()) if checklist else request

        omissions = [*preview["problems"], *map(_describe_dropped_text, preview["dropped"])]
        self._sheet.show_content(
            tr("Import memories") if has_changes else tr("Nothing new to import"),
            create_caption(join_labels(shorten_path(preview["path"]), _format_counts(preview))),
            *(TextLabel(warning, "danger") for warning in preview["warnings"]),
            create_list_card(self._build_destination_rows(get_request, preview)),
            checklist,
            create_collapsible_section(
                tr("Not imported ({count:,})", count=len(omissions)),
                create_code_view(tr("Not imported"), "\n".join(omissions)),
            )
            if omissions
            else None,
            confirm=Button(tr("Import"), lambda: self._run_import(get_request(), preview), "primary")
            if has_changes
            else None,
        )

    def _build_destination_rows(
        self, get_request: Callable[[], PreviewImport], preview: ImportReport
    ) -> list[QLayout]:
        """`get_request` returns the displayed request with the notes that are currently unticked."""
        request = get_request()
        picker = Picker(
            tr("Import into"),
            lambda workspace_id: self._request_preview(copy.replace(get_request(), workspace=workspace_id)),
        )
        picker.set_choices(
            {None: tr("Automatic"), **self._service.get_workspace_choices()}, request.workspace
        )
        destinations = ", ".join(
            f"{destination['name']} ({destination['memories']:,})" for destination in preview["workspaces"]
        )
        rows = [build_option_row(tr("Workspace"), destinations, picker)]
        if preview["profile"] or request.share_profile:
            name = tr("Use what it knows about you everywhere")
            share_switch = Switch(
                name,
                request.share_profile,
                lambda is_enabled: self._request_preview(
                    copy.replace(get_request(), share_profile=is_enabled)
                ),
            )
            rows.append(build_option_row(name, "", share_switch))
        return rows

    def _run_import(self, request: PreviewImport, preview: ImportReport) -> None:
        def on_imported(result: ImportReport) -> None:
            if request is self._request:
                self._sheet.hide()
            count = format_memory_count(count_import_changes(result))
            self._snackbar.show_change(tr("Imported {count}", count=count), result)
            self.imported.emit(Path(request.path))

        self._request = request
        self._show_progress(tr("Importing…"), request)
        reply = self._service.send(RunImport(digest=preview["digest"], **request.to_params()))
        reply.add_callbacks(self, on_imported, partial(self._show_error, request))

    def _on_event(self, event: Event) -> None:
        if event["type"] == "progress" and event["task"] in ("preview", "import") and self._progress:
            self._progress.set_progress(event["done"], event["total"])


def _describe_dropped_text(dropped: DroppedRecord) -> str:
    location = Path(dropped["file"]).name + (f":{dropped['line']}" if dropped["line"] else "")
    return ": ".join(filter(None, (location, dropped["reason"], dropped["text"])))


def _format_counts(preview: ImportReport) -> str:
    """Return the number of new memories and every other nonzero count."""
    optional_counts = (
        (preview["updated"], tr("updated")),
        (preview["duplicates"], tr("already here")),
        (preview["conflicts"], tr("in conflict, both kept")),
        (preview["trashed"], tr("to the trash")),
        (preview["retired"], tr("to the archive")),
        (preview["proposed"], tr("to the inbox")),
        (preview["locked"], tr("with a secret, locked")),
        (preview["skipped"], tr("skipped")),
    )
    counts = [(preview["added"], tr("new")), *((count, label) for count, label in optional_counts if count)]
    return join_labels(*(f"{count:,} {label}" for count, label in counts))
