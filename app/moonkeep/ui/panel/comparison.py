"""Widgets that show the differences between two versions of a memory."""

from moonkeep.api.types import MemoryRecord
from moonkeep.common.i18n import tr
from moonkeep.ui.controls import Button
from moonkeep.ui.field_descriptions import describe_new_fields, format_field_value
from moonkeep.ui.labels import get_field_labels
from moonkeep.ui.layout import ContentContainer, LayoutItem, create_column, create_row
from moonkeep.ui.memory_view import create_fitted_view
from moonkeep.ui.panel.memory_row import create_memory_label
from moonkeep.ui.service_state import ServiceState
from moonkeep.ui.text import create_field_label
from moonkeep.ui.text_diff import compute_diff


def build_comparison(
    service: ServiceState,
    before: MemoryRecord | None,
    after: MemoryRecord,
    *,
    is_locked: bool = False,
    is_proposal: bool = False,
) -> list[LayoutItem]:
    """Return widgets for the text and each changed field. `before` is None for a new memory.

    The text is behind a Show button if `is_locked` is set or either version is locked, since both may
    hold the secret. An unchanged text is elided, unless `is_proposal` is set: a proposal may widen its scope.
    """
    is_locked = is_locked or after["locked"] or bool(before and before["locked"])
    is_text_changed = before is not None and before["content"] != after["content"]
    changed_fields = [field for field in get_field_labels() if before and before[field] != after[field]]

    def build_text() -> list[LayoutItem]:
        if before is None:
            return [
                create_fitted_view(after["content"]),
                *map(create_field_label, describe_new_fields(service, after)),
            ]
        if not (is_text_changed or is_proposal or is_locked):
            return [create_memory_label(after, max_lines=4)]
        text = compute_diff(before["content"], after["content"]) if is_text_changed else after["content"]
        # A wider scope also applies to the fields that stay as they are.
        is_rescoped = is_proposal and bool({"workspace", "pinned", "layer"}.intersection(changed_fields))
        descriptions = describe_new_fields(service, after, changed_fields) if is_rescoped else []
        return [create_fitted_view(text), *(create_field_label(line, "muted") for line in descriptions)]

    if is_locked:
        container = ContentContainer()
        label = create_memory_label({**after, "locked": True}, max_lines=4)
        show_button = Button(
            tr("Show"), lambda: container.set_content(create_column(*build_text(), gap=4)), "link"
        )
        notice = create_field_label(tr("The text differs.")) if is_text_changed else None
        container.set_content(create_column(create_row(label, show_button, expanding=label), notice, gap=4))
    parts: list[LayoutItem] = [container] if is_locked else build_text()
    for field, name in get_field_labels().items():
        if before and field in changed_fields:
            old_value, new_value = (
                format_field_value(service, field, record[field]) for record in (before, after)
            )
            parts.append(
                create_field_label(tr("{field}: {old} → {new}", field=name, old=old_value, new=new_value))
            )
    return parts
