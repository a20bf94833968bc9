"""Fitting a plan within the size at which the agent truncates injected text."""

import re
from collections.abc import Container
from typing import NamedTuple

from moonkeep.api.methods.recall import InjectionReason
from moonkeep.common.i18n import tr
from moonkeep.core.injection import truncate_text
from moonkeep.service.injection.plan import InjectionPlan

# Highest first. The snapshot is last, because its remainder follows with the next prompt.
_REASONS_BY_PRIORITY: tuple[InjectionReason, ...] = ("guard", "correction", "relevant", "snapshot")
_MIN_TRUNCATED_CHARS = 100
_ENTRY_ID_PATTERN = re.compile(r"- \[([^\]]+)\] \(")


class SizeLimit(NamedTuple):
    # UTF-16 code units, which is how a JavaScript agent counts characters.
    max_chars: int | None = None
    max_bytes: int | None = None

    def is_exceeded_by(self, text: str | None) -> bool:
        return text is not None and (
            (self.max_chars is not None and len(text.encode("utf-16-le")) // 2 > self.max_chars)
            or (self.max_bytes is not None and len(text.encode()) > self.max_bytes)
        )


def remove_delivered_snapshot_entries(plan: InjectionPlan, delivered_ids: Container[str]) -> None:
    """Remove the snapshot's entries that the model has, from an earlier part or from a fork's parent."""
    removed_ids = {memory_id for memory_id in plan.list_ids("snapshot") if memory_id in delivered_ids}
    if not removed_ids:
        return
    for _, lines in (sections := _copy_sections(plan)):
        line_ids = [_parse_entry_id(line) for line in lines]
        if not removed_ids.isdisjoint(line_ids):
            # The lines without an id list project labels, and came with the first part.
            lines[:] = [
                line
                for line, memory_id in zip(lines, line_ids, strict=True)
                if memory_id and memory_id not in removed_ids
            ]
    plan.sections = sections
    for memory_id in removed_ids:
        del plan.injected[memory_id]


def fit_plan(plan: InjectionPlan, limit: SizeLimit) -> bool:
    """Remove whole entries until `plan` is within `limit`. Return whether it keeps all snapshot entries.

    A last entry that exceeds `limit` by itself is truncated, or else it could never be delivered.
    """
    if not limit.is_exceeded_by(plan.render_text()):
        return True
    snapshot_ids, plan.sections = plan.list_ids("snapshot"), _copy_sections(plan)
    removable_ids = [memory_id for reason in _REASONS_BY_PRIORITY for memory_id in plan.list_ids(reason)]
    while len(removable_ids) > 1 and limit.is_exceeded_by(plan.render_text()):
        memory_id = removable_ids.pop()
        del plan.injected[memory_id]
        for _, lines in plan.sections:
            lines[:] = [line for line in lines if _parse_entry_id(line) != memory_id]
    _truncate_longest_line(plan, limit)
    return snapshot_ids == plan.list_ids("snapshot")


def _truncate_longest_line(plan: InjectionPlan, limit: SizeLimit) -> None:
    hint = " " + tr("(memory_read has the rest)")
    while limit.is_exceeded_by(plan.render_text()):
        positions = ((lines, index) for _, lines in plan.sections for index in range(len(lines)))
        lines, index = max(positions, key=lambda position: len(position[0][position[1]]))
        text = lines[index].removesuffix(hint)
        if len(text) > _MIN_TRUNCATED_CHARS:
            lines[index] = truncate_text(text, len(text) * 9 // 10) + hint
        else:
            plan.injected.pop(_parse_entry_id(lines.pop(index)) or "", None)


def _copy_sections(plan: InjectionPlan) -> list[tuple[str, list[str]]]:
    """A section's list of lines may belong to the snapshot cache."""
    return [(heading, lines.copy()) for heading, lines in plan.sections]


def _parse_entry_id(line: str) -> str | None:
    match = _ENTRY_ID_PATTERN.match(line)
    return match[1] if match else None
