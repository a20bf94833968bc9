"""The Sync tab of the settings page: the directory, the machines, and the preview before joining."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QFileDialog, QLayout

from moonkeep.api.methods.sync import (
    DisableSync,
    EnableSync,
    ForgetSyncMachine,
    GetSyncStatus,
    PreviewSync,
    SkippedSyncFile,
    SyncMachine,
    SyncPreview,
    SyncStatus,
)
from moonkeep.api.request import Request
from moonkeep.api.sync_labels import format_preview_counts
from moonkeep.common.i18n import tr
from moonkeep.ui.controls import Button
from moonkeep.ui.labels import format_date_time, shorten_path
from moonkeep.ui.layout import ContentContainer, LayoutItem, create_column, create_list_card
from moonkeep.ui.panel.options import build_option_row
from moonkeep.ui.panel.page import PanelContext
from moonkeep.ui.text import TextLabel, create_caption, create_section_title

_REFRESH_INTERVAL_MS = 2000
_MAX_LISTED_FILES = 3


class SyncSection(ContentContainer):
    def __init__(self, context: PanelContext) -> None:
        super().__init__()
        self._context = context
        self._status: SyncStatus | None = None
        timer = QTimer(self, interval=_REFRESH_INTERVAL_MS)
        timer.timeout.connect(lambda: self._request_status() if self.isVisible() else None)
        timer.start()
        self._request_status()

    def _preview_directory(self, directory: str) -> None:
        sheet = self._context.sheet
        sheet.show_content(tr("Reading…"), create_caption(shorten_path(directory)))
        self._context.service.send(PreviewSync(directory=directory)).add_callbacks(
            self,
            lambda preview: self._show_preview(preview) if sheet.isVisible() else None,
            lambda message: sheet.show_content(tr("Cannot sync"), TextLabel(message, "danger", max_lines=8)),
        )

    def _request_status(self) -> None:
        self._context.service.send(GetSyncStatus()).add_callbacks(self, self._show_status, lambda _: None)

    def _send_confirmed(self, request: Request[SyncStatus]) -> None:
        self._context.sheet.hide()
        self._context.service.send(request).add_callbacks(self, self._show_status)

    def _show_status(self, status: SyncStatus) -> None:
        if status == self._status:  # rebuilding would drop the keyboard focus
            return
        self._status = status
        parts: list[LayoutItem] = []
        if directory := status["directory"]:
            button = Button(tr("Turn off"), self._confirm_disable)
            title, description = tr("Sync is on"), shorten_path(directory)
            machine_rows = [self._build_machine_row(machine) for machine in status["machines"]]
            parts = (
                [8, create_section_title(tr("Machines")), create_list_card(machine_rows)]
                if machine_rows
                else []
            )
        else:
            button = Button(tr("Choose a directory…"), self._open_directory_dialog)
            title = tr("One memory on every machine")
            description = tr(
                "Choose a directory that Syncthing or a similar tool copies. You see a preview first."
            )
        error = status["error"] or _describe_skipped_files(status["skipped"])
        self.set_content(
            create_column(
                create_list_card([build_option_row(title, description, button, error=error)]), *parts
            )
        )

    def _build_machine_row(self, machine: SyncMachine) -> QLayout:
        if machine["is_local"]:
            return build_option_row(machine["name"], tr("This machine"))
        count = machine["pending_erasures"]
        return build_option_row(
            machine["name"],
            tr("Last heard from {time}", time=format_date_time(machine["last_heard"])),
            Button(tr("Remove"), partial(self._confirm_forget, machine)),
            error=tr("Erased memories still in its files, until it syncs or is removed: {count}", count=count)
            if count
            else "",
        )

    def _open_directory_dialog(self) -> None:
        dialog = QFileDialog(self.window(), tr("Choose a directory…"), str(Path.home()))
        dialog.setFileMode(QFileDialog.FileMode.Directory)
        dialog.fileSelected.connect(self._preview_directory)
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()

    def _show_preview(self, preview: SyncPreview) -> None:
        counts = format_preview_counts(preview)
        rows = [build_option_row(label, "", TextLabel(count)) for label, count in counts.items()]
        names, skipped = ", ".join(preview["machines"]), _describe_skipped_files(preview["skipped"])
        self._context.sheet.show_content(
            tr("Join {names}?", names=names) if names else tr("Start syncing?"),
            create_caption(shorten_path(preview["directory"])),
            create_list_card(rows) if rows else TextLabel(tr("There are no memories to exchange yet.")),
            TextLabel(skipped, "danger", max_lines=8) if skipped else None,
            confirm=Button(
                tr("Turn on"),
                partial(self._send_confirmed, EnableSync(directory=preview["directory"])),
                "primary",
            ),
        )

    def _confirm_disable(self) -> None:
        self._context.sheet.show_content(
            tr("Turn off sync?"),
            TextLabel(
                tr("This machine's files are deleted from the directory. Every machine keeps its memories."),
                max_lines=4,
            ),
            confirm=Button(tr("Turn off"), partial(self._send_confirmed, DisableSync()), "primary"),
        )

    def _confirm_forget(self, machine: SyncMachine) -> None:
        self._context.sheet.show_content(
            tr("Remove {name}?", name=machine["name"]),
            TextLabel(
                tr(
                    "Its files are deleted from the directory, and its memories stay."
                    " If it still syncs, it reappears."
                ),
                max_lines=4,
            ),
            confirm=Button(
                tr("Remove"),
                partial(self._send_confirmed, ForgetSyncMachine(machine=machine["id"])),
                "primary",
            ),
        )


def _describe_skipped_files(files: list[SkippedSyncFile]) -> str:
    return "\n".join(
        tr("Skipped {path}: {reason}", path=shorten_path(file["path"]), reason=file["reason"])
        for file in files[:_MAX_LISTED_FILES]
    )
