"""The preview of `moonkeep import`, whose notes are numbered for `--skip`."""

import re
import textwrap
from collections.abc import Sequence
from pathlib import Path

from moonkeep.api.methods.transfer import DroppedRecord, ImportNote, ImportReport, count_import_changes
from moonkeep.cli.output import print_table, print_text
from moonkeep.common.errors import ValidationError
from moonkeep.common.i18n import tr

_MAX_LISTED_PER_REASON = 3
_RANGE_PATTERN = re.compile(r"(\d{1,9})(?:-(\d{1,9}))?")


def select_excluded_ids(notes: Sequence[ImportNote], numbers: str) -> list[str]:
    """Return the ids of the notes that `numbers` names, as in "2,5-7", and of those already left out."""
    excluded_ids = [note["id"] for note in notes if note["status"] == "excluded"]
    for part in re.split(r"[,，\s]+", numbers.strip(",， ")):
        match = _RANGE_PATTERN.fullmatch(part)
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
        if not 1 <= first <= last <= len(notes):
            raise ValidationError(
                tr(
                    "Invalid --skip value {value}. Use numbers from 1 to {count}, as in 2,5-7.",
                    value=part,
                    count=len(notes),
                )
            )
        excluded_ids += [note["id"] for note in notes[first - 1 : last]]
    return excluded_ids


def print_preview(preview: ImportReport) -> None:
    labelled_counts = (
        (preview["added"], tr("to add")),
        (preview["updated"], tr("to update, being newer in the file")),
        (preview["duplicates"], tr("already here, or erased")),
        (preview["conflicts"], tr("rewritten on both sides; the older text goes to the archive")),
        (preview["trashed"], tr("erased there, and moved to the trash here")),
        (preview["retired"], tr("no longer in the file, and archived here")),
        (preview["proposed"], tr("changed in the file; the inbox will ask")),
        (preview["excluded"], tr("left out; --all imports them")),
        (preview["locked"], tr("locked, so no agent will see them")),
        (
            preview["profile"],
            tr("about you or the agent, for this workspace only; --share-profile applies them everywhere"),
        ),
        (preview["skipped"], tr("skipped:")),
    )
    print_text(f"{preview['path']} ({preview['format']})")
    root = Path(preview["path"])
    _print_notes(preview["notes"], root)
    if preview["dropped"]:
        print_text("\n" + tr("Not imported:"))
    _print_dropped(preview["dropped"], root)
    print_text("")
    for count, label in labelled_counts:
        if count:
            print_text(f"{count:>9,} {label}")
    for problem in preview["problems"]:
        print_text(f"{'':12}{problem}")
    if preview["workspaces"]:
        print_text("")
        rows = (
            (
                f"{item['memories']:,}",
                tr("{name} (new)", name=item["name"]) if item["new"] else item["name"],
                item["source"],
            )
            for item in preview["workspaces"]
        )
        print_table((tr("Memories"), tr("Workspace"), tr("In the file")), rows)
    for warning in preview["warnings"]:
        print_text(f"\n{warning}")
    if count_import_changes(preview) and len(preview["notes"]) > 1:
        print_text("\n" + tr("To leave notes out, add --skip with their numbers."))


def _print_notes(notes: Sequence[ImportNote], root: Path) -> None:
    status_labels = {
        "updated": tr("updated"),
        "retired": tr("to archive"),
        "proposed": tr("for the inbox"),
        "excluded": tr("left out"),
    }
    origin = None
    for number, note in enumerate(notes, 1):
        if note["status"] == "unchanged":
            continue
        if note["origin"] != origin:
            origin = note["origin"]
            print_text(f"\n{_format_path(origin, root)}" if origin and Path(origin) != root else "")
        labels = filter(None, (status_labels.get(note["status"]), note["layer"], *note["applies_to"]))
        text = tr("[locked]") if note["locked"] else "\n".join(filter(None, (note["title"], note["content"])))
        print_text(f"{number:>5}  ({', '.join(labels)}) {textwrap.indent(text, ' ' * 7).lstrip()}")


def _print_dropped(records: Sequence[DroppedRecord], root: Path) -> None:
    """Print one line for each record, or one for all of a file's records that share a frequent reason."""
    groups: dict[tuple[str, str], list[DroppedRecord]] = {}
    for record in records:
        groups.setdefault((_format_path(record["file"], root), record["reason"]), []).append(record)
    for (path, reason), group in groups.items():
        if len(group) > _MAX_LISTED_PER_REASON:
            lines = ", ".join(str(record["line"]) for record in group)
            print_text("  " + tr("{path}, lines {lines}: {reason}", path=path, lines=lines, reason=reason))
            continue
        for record in group:
            location = path + (f":{record['line']}" if record["line"] else "")
            print_text("  " + ": ".join(filter(None, (location, reason, record["text"]))))


def _format_path(path: str, root: Path) -> str:
    directory = root if root in Path(path).parents else root.parent
    return str(Path(path).relative_to(directory)) if directory in Path(path).parents else path
