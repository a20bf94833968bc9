"""The row of one setting, derived from its schema. A change is saved immediately."""

from collections.abc import Callable
from functools import partial
from typing import Any, get_args

from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QKeySequenceEdit, QWidget

from moonkeep.api.methods.service import SetSetting, SettingsResult
from moonkeep.common.i18n import tr
from moonkeep.core.settings.validation import SETTING_FIELDS, get_setting_description
from moonkeep.desktop.hotkeys.chord import convert_chord_to_keys, convert_keys_to_chord
from moonkeep.ui.controls import IconButton, Picker, Switch
from moonkeep.ui.fields import LineEdit
from moonkeep.ui.layout import create_column, create_row
from moonkeep.ui.service_state import ServiceState
from moonkeep.ui.text import TextLabel

_CHORD_MODIFIERS = frozenset({"Ctrl", "Alt", "Meta"})


class SettingRow(QWidget):
    def __init__(self, service: ServiceState, key: str) -> None:
        super().__init__()
        self._service, self._key = service, key
        field = SETTING_FIELDS[key]
        value_type = get_args(field.type)[0]
        self._name = get_setting_description(key)
        self._default = list(field.default) if isinstance(field.default, tuple) else field.default
        self._error_label = TextLabel("", "danger", size_offset=-1, max_lines=4)
        self._reset_button = IconButton("undo", tr("Restore the default"), partial(self._save_value, None))
        control, self._set_control_value = self._build_control(value_type)
        control.setAccessibleName(self._name)
        labels = create_column(TextLabel(self._name, max_lines=3), self._error_label, gap=0)
        self.setLayout(create_row(labels, self._reset_button, control, expanding=labels))
        self.setMinimumHeight(30)
        self._displayed_value: object = object()
        service.settings_changed.connect(self._show_current_value)
        self._error_label.hide()
        self._show_current_value()

    def _build_control(self, value_type: Any) -> tuple[QWidget, Callable[[Any], object]]:
        """Return the input widget for `value_type`, and a function that displays a value in it."""
        if value_type is bool:
            switch = Switch(self._name, False, self._save_value)
            return switch, switch.setChecked
        if self._key in ("desktop.hotkey", "desktop.search_hotkey"):
            recorder = QKeySequenceEdit(maximumSequenceLength=1, clearButtonEnabled=True)
            recorder.setFixedWidth(160)
            recorder.keySequenceChanged.connect(self._on_shortcut_recorded)
            return recorder, lambda chord: recorder.setKeySequence(QKeySequence(convert_chord_to_keys(chord)))
        if choices := [choice for choice in get_args(value_type) if isinstance(choice, str)]:
            picker = Picker(self._name, self._save_value)
            return picker, partial(
                picker.set_choices, {choice: _get_choice_label(choice) for choice in choices}
            )
        line_edit = LineEdit(self._name)
        line_edit.setFixedWidth(80 if value_type in (int, float) else 220)
        line_edit.editingFinished.connect(
            lambda: self._save_value(line_edit.text().strip()) if line_edit.isModified() else None
        )
        return line_edit, lambda value: line_edit.replace_text(_format_value(value))

    def _on_shortcut_recorded(self, keys: QKeySequence) -> None:
        chord = convert_keys_to_chord(keys.toString())
        if chord and _CHORD_MODIFIERS.isdisjoint(keys.toString().split("+")):
            # Without one of these modifiers, ordinary typing would trigger a capture.
            self._set_control_value(self._displayed_value)
            self._show_error(
                tr("{keys} cannot be the shortcut. Hold Ctrl or Alt with the key.", keys=keys.toString())
            )
        elif chord != convert_keys_to_chord(
            QKeySequence(convert_chord_to_keys(str(self._displayed_value))).toString()
        ):
            self._save_value(chord)

    def _save_value(self, value: object) -> None:
        self._service.send(SetSetting(key=self._key, value=value)).add_callbacks(
            self, self._on_saved, self._show_error
        )

    def _on_saved(self, _result: SettingsResult) -> None:
        self._error_label.hide()

    def _show_error(self, message: str) -> None:
        self._error_label.set_text(message)
        self._error_label.show()

    def _show_current_value(self) -> None:
        value = self._service.get_setting(self._key)
        value = self._default if value is None else value
        if value != self._displayed_value:
            self._displayed_value = value
            self._set_control_value(value)
        self._reset_button.setVisible(value != self._default)


def _format_value(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(value)
    return f"{value:g}" if isinstance(value, float) else str(value)


def _get_choice_label(choice: str) -> str:
    labels = {
        "auto": tr("System"),
        "system": tr("System"),
        "en": "English",
        "zh": "简体中文",
        "light": tr("Light"),
        "dark": tr("Dark"),
        "trash": tr("Move to the trash"),
        "erase": tr("Erase"),
    }
    return labels.get(choice, choice)
