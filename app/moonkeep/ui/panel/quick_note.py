"""The input bar for a new memory. Its text is cleared only after the service has saved it."""

from functools import partial
from typing import override

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QFrame

from moonkeep.api.methods.captures import CaptureMemories, CaptureResult, CaptureTarget, GetCaptureTarget
from moonkeep.api.methods.memories import UpdateMemories
from moonkeep.common.i18n import tr
from moonkeep.core.guards import suggest_guards
from moonkeep.core.memory import GLOBAL_WORKSPACE_ID
from moonkeep.ui.controls import Button, Icon, Picker
from moonkeep.ui.fields import TextArea
from moonkeep.ui.guard_offer import describe_guards
from moonkeep.ui.labels import describe_save_result
from moonkeep.ui.layout import create_column, create_row, create_separator
from moonkeep.ui.panel.page import PanelContext


class QuickNote(QFrame):
    def __init__(self, context: PanelContext) -> None:
        super().__init__()
        self._context = context
        self.field = TextArea(tr("Quick note"), kind="search", min_rows=1, enter_submits=True)
        self.field.setPlaceholderText(tr("Write a note and press Enter…"))
        self.field.submitted.connect(self._save_note)
        self._workspace_picker = Picker(tr("Workspace of the note"), self._choose_workspace, "quiet")
        bar = create_row(Icon("plus"), self.field, self._workspace_picker, gap=4, margins=(20, 8, 12, 8))
        self.setLayout(create_column(create_separator(), bar, gap=0))
        self.setFocusProxy(self.field)
        self._target: CaptureTarget = {"workspace": GLOBAL_WORKSPACE_ID, "name": tr("Everywhere")}
        # While this is `None`, the note goes to the workspace of the active agent.
        self._chosen_workspace: str | None = None
        context.service.workspaces_changed.connect(self._update_workspace_picker)
        self.field.textChanged.connect(self._load_target)
        self._update_workspace_picker()

    @override
    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._load_target()

    def _load_target(self) -> None:
        def on_loaded(target: CaptureTarget) -> None:
            self._target = target
            self._update_workspace_picker()

        # A failure leaves the previous target: saving reports a lost connection.
        self._context.service.send(GetCaptureTarget()).add_callbacks(self, on_loaded, lambda _: None)

    def _choose_workspace(self, workspace: str) -> None:
        self._chosen_workspace = workspace
        self.field.setFocus()

    def _update_workspace_picker(self) -> None:
        choices = self._context.service.get_workspace_choices()
        choices.setdefault(self._target["workspace"], self._target["name"])
        if self._chosen_workspace not in choices:
            self._chosen_workspace = None
        self._workspace_picker.set_choices(choices, self._chosen_workspace or self._target["workspace"])

    def _save_note(self) -> None:
        if text := self.field.get_text().strip():
            self.field.setReadOnly(True)
            note = {"content": text, "workspace": self._chosen_workspace}
            self._context.service.send(CaptureMemories(memories=[note])).add_callbacks(
                self, self._on_saved, self._on_save_failed
            )

    def _on_saved(self, result: CaptureResult) -> None:
        self.field.setReadOnly(False)
        guards = [] if result["locked"] or result["reinforced"] else suggest_guards(self.field.get_text())
        offer = (
            Button(describe_guards(guards), partial(self._add_guards, result["ids"], guards), "link")
            if guards
            else None
        )
        self.field.clear()
        self._context.snackbar.show_change(
            f"{describe_save_result(result)} · {result['workspace_name']}", result, offer=offer
        )

    def _add_guards(self, memory_ids: list[str], guards: list[str]) -> None:
        reply = self._context.service.send(UpdateMemories(ids=memory_ids, fields={"guards": guards}))
        reply.add_callbacks(self, partial(self._context.snackbar.show_change, tr("Saved")))

    def _on_save_failed(self, message: str) -> None:
        self.field.setReadOnly(False)
        self._context.service.request_failed.emit(tr("Not saved: {reason}", reason=message))
