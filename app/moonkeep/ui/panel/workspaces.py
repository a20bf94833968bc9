"""The Workspaces tab of the settings page: rename, merge and split workspaces."""

from functools import partial

from PySide6.QtWidgets import QLayout

from moonkeep.api.methods.workspaces import MergeWorkspaces, RenameWorkspace, SplitWorkspace, WorkspaceRecord
from moonkeep.common.i18n import tr
from moonkeep.ui.controls import Button, Picker
from moonkeep.ui.fields import LineEdit
from moonkeep.ui.labels import format_memory_count, shorten_path
from moonkeep.ui.layout import STRETCH, ContentContainer, create_column, create_list_card, create_row
from moonkeep.ui.panel.page import PanelContext
from moonkeep.ui.text import TextLabel, create_caption


class WorkspaceEditor(ContentContainer):
    def __init__(self, context: PanelContext) -> None:
        super().__init__()
        self._context, self._service = context, context.service
        self._service.workspaces_changed.connect(self._show_workspaces)
        self._service.fetch_workspaces()  # refreshes the memory counts
        self._show_workspaces()

    def _show_workspaces(self) -> None:
        rows = [self._build_row(workspace) for workspace in self._service.workspaces.values()]
        description = tr("Each repository or folder in which an agent saves something has its own memories.")
        self.set_content(
            create_column(TextLabel(description, "muted"), create_list_card(rows) if rows else None, gap=12)
        )

    def _build_row(self, workspace: WorkspaceRecord) -> QLayout:
        send, workspace_id, paths = self._service.send, workspace["id"], workspace["paths"]
        name_input = LineEdit(
            tr("Name of {workspace}", workspace=workspace["name"]), workspace["name"], kind="bare"
        )
        name_input.editingFinished.connect(
            lambda: name_input.isModified() and send(RenameWorkspace(id=workspace_id, name=name_input.text()))
        )
        merge_targets = {
            other_id: label
            for other_id, label in self._service.get_workspace_choices().items()
            if other_id in self._service.workspaces and other_id != workspace_id
        }
        merge_picker = Picker(tr("Merge into"), partial(self._merge_workspaces, workspace_id), "quiet")
        merge_picker.set_choices(merge_targets, None)
        path_rows = (
            create_row(
                create_caption(shorten_path(path), max_lines=1),
                STRETCH,
                Button(tr("Split off"), partial(send, SplitWorkspace(id=workspace_id, path=path)), "quiet")
                if len(paths) > 1
                else None,
                margins=(9, 0, 0, 0),
            )
            for path in paths
        )
        return create_column(
            create_row(
                name_input,
                create_caption(format_memory_count(workspace["memories"]), max_lines=1),
                merge_picker if merge_targets else None,
                expanding=name_input,
            ),
            *path_rows,
            gap=0,
        )

    def _merge_workspaces(self, source_id: str, target_id: str) -> None:
        reply = self._service.send(MergeWorkspaces(source=source_id, target=target_id))
        reply.add_callbacks(self, partial(self._context.snackbar.show_change, tr("Merged")))
