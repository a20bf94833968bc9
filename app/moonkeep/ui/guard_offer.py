"""The switch that adds guards to a suggested rule when the user accepts it."""

from collections.abc import Callable

from PySide6.QtWidgets import QLayout

from moonkeep.api.types import MemoryRecord
from moonkeep.common.i18n import tr
from moonkeep.core.guards import suggest_guards
from moonkeep.ui.controls import Switch
from moonkeep.ui.layout import create_row
from moonkeep.ui.text import create_field_label


def describe_guards(guards: list[str]) -> str:
    return tr("Block “{commands}” once", commands="”, “".join(guards))


def get_offered_guards(record: MemoryRecord) -> list[str]:
    return record["guards"] or list(suggest_guards(record["content"]))


def build_guard_offer(
    record: MemoryRecord, selected: list[str] | None, on_change: Callable[[list[str]], object]
) -> QLayout | None:
    """Offer the guards of `record`, switched on, or else those that its text suggests, switched off.

    `selected` is the user's earlier choice, if there was one.
    """
    guards = get_offered_guards(record)
    if not guards:
        return None
    is_checked = bool(record["guards"] if selected is None else selected)
    switch = Switch(tr("Guard"), is_checked, lambda is_on: on_change(guards if is_on else []))
    label = create_field_label(describe_guards(guards), "text")
    return create_row(switch, label, gap=4, expanding=label)
