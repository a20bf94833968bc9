"""A memory or a search result in a list or a card: its text first, then its heading."""

from collections.abc import Sequence

from moonkeep.api.methods.memories import SortOrder
from moonkeep.api.types import MemoryRecord
from moonkeep.core.memory import get_innermost_heading
from moonkeep.ui.excerpt import Excerpt, build_excerpt, format_preview
from moonkeep.ui.labels import format_sort_count, get_display_text, join_labels
from moonkeep.ui.panel.rows import Row
from moonkeep.ui.service_state import ServiceState
from moonkeep.ui.text import MemoryLabel


def get_visible_matches(record: MemoryRecord) -> Sequence[Sequence[int]]:
    """Return the spans that a search matched in the record's display text."""
    spans = record.get("spans")
    return spans if isinstance(spans, list) and not record["locked"] else ()


def create_memory_label(record: MemoryRecord, max_lines: int) -> MemoryLabel:
    return MemoryLabel(format_preview(get_display_text(record)), max_lines=max_lines)


def build_memory_row(service: ServiceState, record: MemoryRecord, sort: SortOrder = "updated") -> Row:
    """The subtitle starts with the count that `sort` orders by, if there is one."""
    count = record.get("count")
    count_label = format_sort_count(sort, count) if isinstance(count, int) else None
    passage = record.get("passage")
    passage_start = passage[0] if isinstance(passage, list) else 0
    matches = [span for span in get_visible_matches(record) if span[0] >= passage_start]
    excerpt = build_excerpt(get_display_text(record), matches)
    heading = _build_heading(record)
    subtitle = join_labels(count_label, service.get_workspace_name(record["workspace"]), heading.text)
    offset = len(subtitle) - len(heading.text)
    flags = (("pin", record["pinned"]), ("lock", record["locked"]))
    return Row(
        record["layer"],
        excerpt.text,
        subtitle,
        tuple(icon for icon, is_set in flags if is_set),
        is_dimmed=record["locked"],
        highlights=excerpt.highlights,
        subtitle_highlights=tuple((start + offset, end + offset) for start, end in heading.highlights),
    )


def _build_heading(record: MemoryRecord) -> Excerpt:
    """Return the innermost heading, or the matching part of the title if only that matches."""
    if record["locked"]:
        return Excerpt("")
    if isinstance(title_spans := record.get("title_spans"), list) and title_spans:
        return build_excerpt(record["title"], title_spans)
    return Excerpt(get_innermost_heading(record["title"]))
