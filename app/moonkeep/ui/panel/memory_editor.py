"""The form that edits one memory. A text field is saved on focus loss, and is a draft until that succeeds."""

from functools import partial
from typing import Any, override

from PySide6.QtGui import QHideEvent, QTextCursor
from PySide6.QtWidgets import QWidget

from moonkeep.api.methods.memories import MaskMemories, UpdateMemories, UpdateResult
from moonkeep.api.types import MemoryRecord
from moonkeep.common.i18n import tr
from moonkeep.core.guards import suggest_guards
from moonkeep.core.memory import SUBCATEGORIES, Layer
from moonkeep.ui.controls import Button, Icon, Picker, Switch, create_collapsible_section
from moonkeep.ui.fields import LineEdit, TextArea
from moonkeep.ui.guard_offer import describe_guards
from moonkeep.ui.labels import (
    MemoryField,
    describe_update_result,
    get_field_labels,
    get_importance_labels,
    get_layer_labels,
    get_state_labels,
)
from moonkeep.ui.layout import STRETCH, ContentContainer, create_column, create_frame, create_row
from moonkeep.ui.panel.memory_commands import MemoryCommands
from moonkeep.ui.panel.memory_summary import MemorySummary
from moonkeep.ui.panel.memory_text import MemoryText
from moonkeep.ui.panel.page import PanelContext
from moonkeep.ui.panel.trigger_input import TriggerInput, encode_triggers
from moonkeep.ui.text import TextLabel

_LABEL_WIDTH_PX = 96
# The form's fields in display order. The value is the only layer that uses the field, or None for all layers.
_FORM_FIELD_LAYERS: dict[MemoryField, Layer | None] = {
    "title": None,
    "workspace": None,
    "layer": None,
    "subcategory": "project",
    "goal": "topic",
    "projects": None,
    "keywords": None,
    "applies_to": None,
    "guards": None,
    "importance": None,
    "state": None,
    "corrected": "lesson",
    "pinned": None,
    "locked": None,
    "origin": None,
}
_UNFOLDED_FIELDS = ("title", "workspace", "layer", "subcategory", "goal")
_LINE_FIELDS: tuple[MemoryField, ...] = (
    "title",
    "goal",
    "projects",
    "keywords",
    "applies_to",
    "guards",
    "origin",
)
_PICKER_FIELDS: tuple[MemoryField, ...] = ("workspace", "layer", "subcategory", "importance", "state")
_SWITCH_FIELDS: tuple[MemoryField, ...] = ("corrected", "pinned", "locked")

type _Draft = dict[MemoryField, str]


class MemoryEditor(QWidget):
    def __init__(self, context: PanelContext, commands: MemoryCommands) -> None:
        super().__init__()
        self._context, self._commands = context, commands
        self._record: MemoryRecord | None = None
        self._drafts: dict[str, _Draft] = {}  # by memory id
        self._pending_drafts: dict[str, _Draft] = {}  # sent, and awaiting the reply
        self._save_errors: dict[str, str] = {}
        self._is_populating = self._is_revealed = False
        self._toolbar, self._lock_notice = ContentContainer(), ContentContainer()
        self._toolbar_state: object = None
        self._error_label = TextLabel("", "danger", size_offset=-1)
        self._text, self._summary = MemoryText(), MemorySummary(context.service)
        field_labels = get_field_labels()
        self._content = self._text.field
        self._content.focus_lost.connect(self.save_draft)
        self._content.submitted.connect(self.save_draft)
        self._triggers, self._guard_offer = TriggerInput(_LABEL_WIDTH_PX), ContentContainer()
        self._triggers.editing_finished.connect(self.save_draft)
        self._text_inputs: dict[MemoryField, TextArea | LineEdit | TriggerInput] = {
            "content": self._content,
            "triggers": self._triggers,
        }
        for field in _LINE_FIELDS:
            line_edit = self._text_inputs[field] = LineEdit(
                field_labels[field], placeholder=tr("None"), kind="bare"
            )
            line_edit.editingFinished.connect(self.save_draft)
        for field, widget in self._text_inputs.items():
            widget.textChanged.connect(partial(self._update_draft, field))
        self._pickers = {
            field: Picker(field_labels[field], partial(self._set_field, field), "value")
            for field in _PICKER_FIELDS
        }
        self._switches = {
            field: Switch(field_labels[field], False, partial(self._set_field, field))
            for field in _SWITCH_FIELDS
        }
        self._rows = {field: self._build_form_row(field, field_labels[field]) for field in _FORM_FIELD_LAYERS}
        folded_rows = (row for field, row in self._rows.items() if field not in _UNFOLDED_FIELDS)
        form = create_column(
            self._summary,
            8,
            *(row for field, row in self._rows.items() if field in _UNFOLDED_FIELDS),
            4,
            create_collapsible_section(tr("More fields"), create_column(*folded_rows, self._triggers, gap=0)),
            gap=0,
            margins=(8, 8, 0, 0),
        )
        parts = (
            self._toolbar,
            self._lock_notice,
            self._text,
            self._guard_offer,
            self._error_label,
            form,
            STRETCH,
        )
        self.setLayout(create_column(*parts, gap=4, margins=(12, 8, 16, 12)))
        context.service.ready.connect(self._send_all_drafts)

    @property
    def _memory_id(self) -> str:
        return self._record["id"] if self._record else ""

    def show_record(self, record: MemoryRecord) -> None:
        if record["id"] != self._memory_id:
            self.save_draft()
            self._is_revealed = False
            if isinstance(focused := self.window().focusWidget(), TextArea | LineEdit) and self.isAncestorOf(
                focused
            ):
                self.setFocus()  # further key presses must not edit the newly displayed memory
        self._record = record
        self._update_error_label()
        self._populate_text_inputs()
        choices: dict[MemoryField, dict[Any, str]] = {
            "workspace": self._context.service.get_workspace_choices(),
            "layer": get_layer_labels(),
            "subcategory": {"": tr("None"), **{name: name for name in SUBCATEGORIES}},
            "importance": get_importance_labels(),
            "state": get_state_labels(),
        }
        for field, picker in self._pickers.items():
            picker.set_choices(choices[field], record[field])
        for field, switch in self._switches.items():
            switch.setChecked(bool(record[field]))
        for field, layer in _FORM_FIELD_LAYERS.items():
            self._rows[field].setVisible(layer in (None, record["layer"]) or bool(record[field]))
        self._update_toolbar()

    def start_editing(self) -> None:
        self._reveal_content()
        self._text.start_editing()
        self._content.moveCursor(QTextCursor.MoveOperation.End)

    def save_draft(self) -> None:
        self._send_draft(self._memory_id)

    @override
    def hideEvent(self, event: QHideEvent) -> None:
        self.save_draft()

    def _build_form_row(self, field: MemoryField, name: str) -> QWidget:
        label = TextLabel(name, "muted", max_lines=1)
        label.setFixedWidth(_LABEL_WIDTH_PX)
        control = (self._text_inputs | self._pickers | self._switches)[field]
        indent = 6 if field in self._switches else None
        form_row = create_frame(
            create_row(label, indent, control, None if field in self._text_inputs else STRETCH, gap=0)
        )
        form_row.setFixedHeight(30)
        return form_row

    def _populate_text_inputs(self) -> None:
        self._is_populating = True
        draft = self._drafts.get(self._memory_id, {})
        for field, widget in self._text_inputs.items():
            if (text := draft.get(field, self._get_stored_text(field))) != widget.get_text():
                widget.replace_text(text)
        self._is_populating = False

    def _get_stored_text(self, field: MemoryField) -> str:
        value = self._record[field] if self._record else ""
        if isinstance(value, dict):
            return encode_triggers(value)
        return ", ".join(value) if isinstance(value, list) else str(value)

    def _update_toolbar(self) -> None:
        if (record := self._record) is None:
            return
        is_concealed = record["locked"] and not self._is_revealed
        self._text.setVisible(not is_concealed)
        self._text.show_record(record)
        self._summary.show_record(record, is_concealed=is_concealed)
        self._triggers.setVisible(not is_concealed)
        self._lock_notice.setVisible(record["locked"])
        if self._toolbar_state == (record, is_concealed):
            return
        self._toolbar_state = record, is_concealed
        self._show_guard_offer([] if record["guards"] or is_concealed else suggest_guards(record["content"]))
        successor_id = record["superseded_by"]
        show_successor = partial(self._context.show_page, "memories", successor_id)
        successor_button = Button(tr("See its replacement"), show_successor, "link") if successor_id else None
        buttons = (command.build_button("icon") for command in self._commands.get_commands([record]))
        self._toolbar.set_content(create_row(successor_button, STRETCH, *buttons, gap=0))
        if record["locked"]:
            notice_label = TextLabel(tr("Locked: no agent sees this."), size_offset=-1)
            show_button = Button(tr("Show"), self._reveal_content, "link") if is_concealed else None
            mask_button = Button(tr("Mask the secret"), self._mask_secret, "link")
            notice = create_row(
                Icon("lock", "accent"),
                8,
                notice_label,
                show_button,
                mask_button,
                gap=0,
                expanding=notice_label,
                margins=(12, 6, 6, 6),
            )
            self._lock_notice.set_content(create_column(create_frame(notice, "banner"), margins=(8, 0, 0, 8)))

    def _show_guard_offer(self, guards: list[str]) -> None:
        self._guard_offer.setVisible(bool(guards))
        if guards:
            label = TextLabel(describe_guards(guards), "muted", size_offset=-1)
            button = Button(tr("Add guard"), partial(self._set_field, "guards", guards), "link")
            self._guard_offer.set_content(create_row(label, button, expanding=label, margins=(8, 0, 0, 0)))

    def _reveal_content(self) -> None:
        self._is_revealed = True
        self._update_toolbar()

    def _mask_secret(self) -> None:
        reply = self._context.service.send(MaskMemories(ids=[self._memory_id]))
        reply.add_callbacks(self, lambda _: self._context.snackbar.show_message(tr("Secret masked")))

    def _set_field(self, field: MemoryField, value: object) -> None:
        self._commands.update_memories([self._memory_id], tr("Saved"), {field: value})

    def _update_draft(self, field: MemoryField, *_text: str) -> None:
        if self._is_populating:
            return
        draft = self._drafts.setdefault(self._memory_id, {})
        draft[field] = self._text_inputs[field].get_text()
        if draft[field] == self._get_stored_text(field) and self._memory_id not in self._pending_drafts:
            del draft[field]
            self._update_error_label()

    def _update_error_label(self) -> None:
        memory_id = self._memory_id
        self._error_label.set_text(
            self._save_errors.get(memory_id, "") if self._drafts.get(memory_id) else ""
        )
        self._error_label.setVisible(bool(self._error_label.text()))

    def _send_all_drafts(self) -> None:
        for memory_id in self._drafts:
            self._send_draft(memory_id)

    def _send_draft(self, memory_id: str) -> None:
        if (draft := self._drafts.get(memory_id)) and draft != self._pending_drafts.get(memory_id):
            sent_draft = self._pending_drafts[memory_id] = dict(draft)
            reply = self._context.service.send(
                UpdateMemories(ids=[memory_id], fields=dict(sent_draft.items()))
            )
            reply.add_callbacks(
                self,
                partial(self._on_draft_saved, memory_id, sent_draft),
                partial(self._on_save_failed, memory_id),
            )

    def _on_draft_saved(self, memory_id: str, sent_draft: _Draft, result: UpdateResult) -> None:
        self._pending_drafts.pop(memory_id, None)
        self._save_errors.pop(memory_id, None)
        self._drafts[memory_id] = {
            field: text for field, text in self._drafts[memory_id].items() if sent_draft.get(field) != text
        }
        if memory_id == self._memory_id and result["items"]:
            self._is_revealed |= "content" in sent_draft  # do not hide a secret that the user just typed
            self.show_record(result["items"][0])
        self._context.snackbar.show_change(describe_update_result(result, tr("Saved")), result)

    def _on_save_failed(self, memory_id: str, message: str) -> None:
        self._pending_drafts.pop(memory_id, None)
        self._save_errors[memory_id] = tr("Not saved: {reason}", reason=message)
        self._update_error_label()
        if memory_id != self._memory_id or not self.isVisible():
            self._context.service.request_failed.emit(self._save_errors[memory_id])
