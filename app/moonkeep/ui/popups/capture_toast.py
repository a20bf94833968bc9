"""The toast after a capture. It moves, edits or undoes the saved memories."""

from functools import partial
from typing import Any

from PySide6.QtCore import QTimer
from PySide6.QtGui import QTextCursor

from moonkeep.api.methods.captures import CaptureResult
from moonkeep.api.methods.memories import MaskMemories, UpdateMemories, UpdateResult
from moonkeep.common.i18n import tr
from moonkeep.core.guards import suggest_guards
from moonkeep.core.memory import GLOBAL_WORKSPACE_ID
from moonkeep.ui.clipping import Clipping
from moonkeep.ui.controls import Button, Icon, Picker
from moonkeep.ui.fields import TextArea
from moonkeep.ui.labels import describe_save_result
from moonkeep.ui.layout import STRETCH, LayoutItem, create_frame, create_row
from moonkeep.ui.popups.popup import create_popup_body, create_preview
from moonkeep.ui.popups.toasts import ToastManager
from moonkeep.ui.service_state import ServiceState
from moonkeep.ui.text import TextLabel, create_caption, format_menu_text

_MAX_LABEL_CHARS = 24  # two labels share a row


class CaptureToast:
    def __init__(
        self,
        service: ServiceState,
        toasts: ToastManager,
        result: CaptureResult,
        clipping: Clipping,
        recent_workspace_id: str | None,
    ) -> None:
        self._service, self._toasts = service, toasts
        self._ids, self._text, self._origin = result["ids"], clipping.text, clipping.origin
        self._title = describe_save_result(result)
        self._locked_ids = result["locked"]
        self._change_set_ids = [result["change_set"]]
        self._workspace_id = result["workspace"]
        # The target of the one-click move away from Everywhere.
        self._last_project_id = recent_workspace_id
        # A reinforced memory may have guards, which accepting the offer would replace.
        self._can_add_guards = len(self._ids) == 1 and not result["reinforced"]
        self._names = {result["workspace"]: result["workspace_name"]}  # a new workspace is not cached yet

    def show_result(self) -> None:
        undo = self._toasts.build_undo_callback(*self._change_set_ids)
        if self._locked_ids:
            unlock = UpdateMemories(ids=self._locked_ids, fields={"locked": False})
            self._toasts.show_message(
                "lock",
                self._title,
                tr("This seems to hold a secret, so no agent will see it."),
                Button(
                    tr("Mask the secret"),
                    partial(self._send_update, MaskMemories(ids=self._locked_ids), tr("Secret masked")),
                    "link",
                ),
                Button(tr("Unlock"), partial(self._send_update, unlock, tr("Unlocked")), "quiet"),
                STRETCH,
                undo=undo,
            )
            return
        choices = self._names | self._service.get_workspace_choices()
        picker = Picker(tr("Workspace"), self._move_memories, "value")
        picker.set_choices(choices, self._workspace_id)
        picker.setText(format_menu_text(picker.accessibleDescription(), _MAX_LABEL_CHARS))
        origin_label = create_caption(self._origin.partition("://")[2], max_lines=1) if self._origin else None
        edit_button = Button(tr("Edit"), self._open_editor, "quiet") if len(self._ids) == 1 else None
        self._toasts.show_items(
            "check",
            self._title,
            create_popup_body(create_preview(self._text), origin_label),
            create_row(
                Icon("globe" if self._workspace_id == GLOBAL_WORKSPACE_ID else "folder"),
                picker,
                STRETCH,
                self._build_move_button(),
                gap=0,
                margins=(8, 0, 0, 0),
            ),
            self._build_guard_offer(),
            header_item=create_row(edit_button, Button(tr("Undo"), undo, "link"), gap=0),
            summary=f"{self._title} · {choices[self._workspace_id]}",
            undo=undo,
        )

    def _build_move_button(self) -> LayoutItem:
        if self._workspace_id != GLOBAL_WORKSPACE_ID:
            return Button(tr("Use everywhere"), partial(self._move_memories, GLOBAL_WORKSPACE_ID), "quiet")
        workspaces = self._service.workspaces
        project_id = self._last_project_id
        if project_id not in workspaces:
            project_id = max(workspaces, key=lambda key: workspaces[key]["memories"], default=None)
        if project_id is None:
            return None
        label = tr("Only in {workspace}", workspace=workspaces[project_id]["name"])
        button = Button(label, partial(self._move_memories, project_id), "quiet")
        button.setText(format_menu_text(label, _MAX_LABEL_CHARS))
        return button

    def _build_guard_offer(self) -> LayoutItem:
        guards = suggest_guards(self._text) if self._can_add_guards else []
        if not guards:
            return None
        offer = create_caption(tr("Remind the agent before it runs {commands}?", commands=", ".join(guards)))
        add_guards = partial(self._send_update, self._build_update(guards=guards), tr("Guard added"))
        row = create_row(
            offer, Button(tr("Add a guard"), add_guards, "link"), expanding=offer, margins=(8, 6, 0, 6)
        )
        return create_frame(row, "banner")

    def _move_memories(self, workspace_id: str) -> None:
        if self._workspace_id != GLOBAL_WORKSPACE_ID:
            self._last_project_id = self._workspace_id
        self._send_update(self._build_update(workspace=workspace_id), self._title)

    def _build_update(self, **fields: Any) -> UpdateMemories:
        return UpdateMemories(ids=self._ids, fields=fields)

    def _send_update(self, request: UpdateMemories | MaskMemories, title: str) -> None:
        self._service.send(request).add_callbacks(
            self._toasts, lambda result: self._show_update(result, title)
        )

    def _show_update(self, result: UpdateResult, title: str) -> None:
        self._change_set_ids.append(result["change_set"])
        self._locked_ids = [record["id"] for record in result["items"] if record["locked"]]
        self._title = tr("Saved and locked") if self._locked_ids else title
        for record in result["items"][:1]:
            self._text, self._workspace_id = record["content"], record["workspace"]
            self._can_add_guards = len(self._ids) == 1 and not record["guards"]
        self.show_result()

    def _open_editor(self) -> None:
        """Edit in a popup of its own, because a toast cannot take the keyboard focus."""

        def save_text() -> None:
            reply = self._service.send(self._build_update(content=field.get_text().strip()))
            reply.add_callbacks(popup, on_saved, on_failed)

        def on_saved(result: UpdateResult) -> None:
            popup.dismiss_window()
            self._show_update(result, tr("Saved"))

        def on_failed(message: str) -> None:
            error_label.set_text(message)
            error_label.show()
            popup.fit_content()

        self._toasts.shared_popup.close()
        popup = self._toasts.create_dedicated_popup(accepts_focus=True, is_required=True)
        field = TextArea(tr("Text"), self._text, min_rows=4, enter_submits=True)
        error_label = TextLabel("", "danger", size_offset=-1, max_lines=4)
        error_label.hide()
        actions = create_row(
            create_caption(tr("Shift+Enter adds a line"), max_lines=1),
            STRETCH,
            Button(tr("Cancel"), popup.dismiss_window, "quiet"),
            Button(tr("Save"), save_text, "primary"),
            gap=4,
        )
        popup.show_content(
            "check", tr("Edit the memory"), create_popup_body(field, error_label, 4, actions), duration_ms=0
        )
        field.submitted.connect(save_text)
        field.resized.connect(lambda: QTimer.singleShot(0, popup, popup.fit_content))
        field.moveCursor(QTextCursor.MoveOperation.End)
        field.setFocus()
        popup.fit_content()
