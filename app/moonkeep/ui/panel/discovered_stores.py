"""Other tools' stores on this computer. A store is read only when the user requests its preview."""

from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QLayout

from moonkeep.api.methods.transfer import (
    FindImportSources,
    ImportFormat,
    ImportSourceList,
    ImportSourceRecord,
)
from moonkeep.common.i18n import tr
from moonkeep.ui.controls import Button
from moonkeep.ui.labels import shorten_path
from moonkeep.ui.layout import ContentContainer, create_column, create_list_card
from moonkeep.ui.panel.options import build_option_row
from moonkeep.ui.panel.page import PanelContext
from moonkeep.ui.text import create_section_title


class DiscoveredStoreList(ContentContainer):
    def __init__(self, context: PanelContext) -> None:
        super().__init__()
        self._importer = context.importer
        self._stores: list[ImportSourceRecord] = []
        self._imported_paths: set[Path] = set()
        self.hide()
        context.importer.imported.connect(self._mark_imported)
        context.service.send(FindImportSources()).add_callbacks(self, self._on_stores_loaded)

    def _on_stores_loaded(self, result: ImportSourceList) -> None:
        self._stores = result["items"]
        self._show_stores()

    def _mark_imported(self, path: Path) -> None:
        self._imported_paths.add(path)
        self._show_stores()

    def _show_stores(self) -> None:
        rows = [self._build_row(Path(store["path"]), store["format"]) for store in self._stores]
        self.set_content(
            create_column(
                create_section_title(tr("Found on this computer")),
                create_list_card(rows),
                margins=(0, 8, 0, 0),
            )
        )
        self.setVisible(bool(rows))

    def _build_row(self, path: Path, import_format: ImportFormat) -> QLayout:
        name = {"echo": "dsh-echo-memory", "meow": "dsh-meow-memory"}.get(import_format, tr("Notes"))
        preview_button = Button(tr("Preview…"), partial(self._importer.enqueue_file, path))
        preview_button.setAccessibleName(tr("Preview {path}", path=path))
        return build_option_row(
            name,
            shorten_path(path),
            preview_button,
            icon="check" if path in self._imported_paths else "import",
        )
