"""The input for a memory's triggers: one list per kind, with one trigger per line."""

import json
from collections.abc import Mapping

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from moonkeep.ui.fields import TextArea
from moonkeep.ui.labels import get_trigger_labels
from moonkeep.ui.layout import STRETCH, create_column, create_row
from moonkeep.ui.text import TextLabel


def encode_triggers(triggers: Mapping[str, object]) -> str:
    """Return the text that a `TriggerInput` holds for `triggers`."""
    return json.dumps({kind: "\n".join(items) for kind, items in triggers.items() if isinstance(items, list)})


class TriggerInput(QWidget):
    """Acts as one text input, whose text is the JSON that `memory.update` accepts for `triggers`."""

    textChanged = Signal()
    editing_finished = Signal()

    def __init__(self, label_width_px: int) -> None:
        super().__init__()
        self._areas: dict[str, TextArea] = {}
        rows = []
        for kind, (name, placeholder) in get_trigger_labels().items():
            area = self._areas[kind] = TextArea(name, kind="bare", min_rows=1)
            area.setPlaceholderText(placeholder)
            area.textChanged.connect(self.textChanged)
            area.focus_lost.connect(self.editing_finished)
            area.submitted.connect(self.editing_finished)
            label = TextLabel(name, "muted", max_lines=1)
            label.setFixedWidth(label_width_px)
            rows.append(create_row(create_column(8, label, STRETCH, gap=0), area, gap=0))
        self.setLayout(create_column(*rows, gap=0))

    def get_text(self) -> str:
        return json.dumps({kind: area.get_text() for kind, area in self._areas.items()})

    def replace_text(self, text: str) -> None:
        for kind, lines in json.loads(text).items():
            if lines != self._areas[kind].get_text():
                self._areas[kind].replace_text(lines)
