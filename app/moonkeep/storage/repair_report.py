"""The notice that says what a repair of memory.json kept."""

from pathlib import Path

from moonkeep.common.i18n import tr
from moonkeep.storage.document import Document

_MAX_LISTED_LINES = 20


def describe_repair(document: Document, memory_count: int, kept_count: int, copy_path: Path | None) -> str:
    """`kept_count` memories were absent from the invalid `document`, which is saved at `copy_path`."""
    sentences = [
        tr(
            "memory.json was repaired ({problem}). Memories now: {total}; found intact in it: {intact}.",
            problem=document.parse_error,
            total=memory_count,
            intact=len(document.memories),
        )
    ]
    if ranges := [
        str(first) if first == last else f"{first}-{last}" for first, last, _ in document.unread_texts
    ]:
        lines = ", ".join(ranges[:_MAX_LISTED_LINES]) + (", …" if len(ranges) > _MAX_LISTED_LINES else "")
        sentences.append(
            tr("These lines were not read, so edits in them are not applied: {lines}.", lines=lines)
        )
    if kept_count:
        sentences.append(tr("Memories that were not found in it and were kept: {count}.", count=kept_count))
    if copy_path:
        sentences.append(tr("The damaged file is kept as {path}.", path=copy_path))
    return " ".join(sentences)
