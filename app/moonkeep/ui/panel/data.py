"""The Data tab of the settings page: import, export and backups."""

from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QLayout

from moonkeep.api.methods.history import BackupList, ListBackups, RestoreBackup, RestoreBackupResult
from moonkeep.api.methods.transfer import (
    ExportResult,
    FollowedSourceList,
    ListFollowedSources,
    UnfollowSource,
    WriteExport,
)
from moonkeep.common.i18n import tr
from moonkeep.common.paths import Paths
from moonkeep.ui.controls import Button
from moonkeep.ui.labels import format_date_time, format_memory_count, shorten_path
from moonkeep.ui.layout import ContentContainer, LayoutItem, create_column, create_list_card
from moonkeep.ui.panel.discovered_stores import DiscoveredStoreList
from moonkeep.ui.panel.options import build_option_row
from moonkeep.ui.panel.page import PanelContext
from moonkeep.ui.text import create_section_title


def build_data_sections(context: PanelContext) -> list[LayoutItem]:
    store_path = shorten_path(Paths.from_environment().memory_file)
    import_button, export_button = (
        Button(tr("Import a file…"), context.importer.open_file_dialog),
        Button(tr("Export…"), partial(_open_export_dialog, context)),
    )
    rows = [
        build_option_row(
            tr("Import"),
            tr("From echo, meow, Markdown notes or another Moonkeep. You see a preview first."),
            import_button,
        ),
        build_repository_import_row(context),
        build_option_row(
            tr("Export"), tr("As JSON or Markdown. Locked memories are left out."), export_button
        ),
        build_option_row(tr("Your memories are in one file"), store_path),
    ]
    return [
        create_list_card(rows),
        _FollowedSection(context),
        DiscoveredStoreList(context),
        _BackupSection(context),
    ]


def _open_export_dialog(context: PanelContext) -> None:
    def on_exported(result: ExportResult) -> None:
        context.snackbar.show_message(tr("Exported {count}", count=format_memory_count(result["memories"])))

    dialog = QFileDialog(
        context.sheet.window(),
        tr("Export"),
        str(Path.home() / "moonkeep.json"),
        "JSON (*.json);;Markdown (*.md)",
    )
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.fileSelected.connect(
        lambda path: context.service.send(WriteExport(path=path)).add_callbacks(context.snackbar, on_exported)
    )
    dialog.finished.connect(dialog.deleteLater)
    dialog.open()


class _FollowedSection(ContentContainer):
    def __init__(self, context: PanelContext) -> None:
        super().__init__()
        self._context = context
        self.hide()
        context.importer.imported.connect(self._load_sources)
        self._load_sources()

    def _load_sources(self, _: object = None) -> None:
        self._context.service.send(ListFollowedSources()).add_callbacks(self, self._show_sources)

    def _show_sources(self, result: FollowedSourceList) -> None:
        rows = [
            build_option_row(
                Path(source["path"]).name,
                shorten_path(source["path"]),
                Button(tr("Stop following"), partial(self._unfollow_source, source["path"])),
            )
            for source in result["items"]
        ]
        title = create_section_title(tr("Followed files"))
        self.set_content(create_column(title, create_list_card(rows), margins=(0, 8, 0, 0)))
        self.setVisible(bool(rows))

    def _unfollow_source(self, path: str) -> None:
        self._context.service.send(UnfollowSource(path=path)).add_callbacks(self, self._load_sources)


class _BackupSection(ContentContainer):
    def __init__(self, context: PanelContext) -> None:
        super().__init__()
        self._context = context
        context.service.send(ListBackups()).add_callbacks(self, self._show_backups)

    def _show_backups(self, result: BackupList) -> None:
        rows = [
            build_option_row(
                format_date_time(backup["at"]),
                self.locale().formattedDataSize(backup["bytes"], 0),
                Button(tr("Restore"), partial(self._restore_backup, backup["name"])),
            )
            for backup in result["items"]
        ]
        if rows:
            self.set_content(
                create_column(
                    create_section_title(tr("Backups")), create_list_card(rows), margins=(0, 8, 0, 0)
                )
            )

    def _restore_backup(self, name: str) -> None:
        def on_restored(result: RestoreBackupResult) -> None:
            self._context.snackbar.show_change(
                tr("Restored {count}", count=format_memory_count(result["restored"])), result
            )

        self._context.service.send(RestoreBackup(name=name)).add_callbacks(self, on_restored)


def build_repository_import_row(context: PanelContext, icon: str = "") -> QLayout:
    open_dialog = partial(context.importer.open_file_dialog, QFileDialog.FileMode.Directory)
    return build_option_row(
        tr("Instruction files"),
        tr("CLAUDE.md, AGENTS.md and rule files. Their memories follow later changes."),
        Button(tr("Import a repository…"), open_dialog),
        icon=icon,
    )
