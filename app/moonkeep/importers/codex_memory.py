"""Reads the MEMORY.md of Codex's memory directory, whose task groups each name a working directory."""

import re
from collections.abc import Iterator
from copy import replace

from moonkeep.common.i18n import tr
from moonkeep.core.memory import GLOBAL_WORKSPACE_ID, TITLE_SEPARATOR
from moonkeep.importers.notes import read_notes
from moonkeep.importers.source import DroppedText, Note, NoteFile, NoteRecord

_GROUP_PATTERN = re.compile(r"^(?=# Task Group:)", re.MULTILINE)
_DIRECTORY_PATTERN = re.compile(r"\bcwd=[`\"']?((?:[A-Za-z]:)?[/\\~][^;,`\"'\r\n)]*)")
_TASK_REFERENCE_PATTERN = re.compile(r" ?\[Task \d+\]")
_INDEX_HEADINGS = ("rollout_summary_files", "keywords")
_SUMMARY_INDEX_HEADING = "What's in Memory"


def is_codex_memory(file: NoteFile) -> bool:
    """A file in a project is never Codex's: it must not send notes to other workspaces."""
    filename = file.path.name.lower()
    has_groups = filename == "memory.md" and _GROUP_PATTERN.search(file.text) is not None
    return file.workspace == GLOBAL_WORKSPACE_ID and (has_groups or filename == "memory_summary.md")


def read_codex_memory(file: NoteFile) -> Iterator[NoteRecord]:
    line_offset = 0
    for group in _GROUP_PATTERN.split(file.text):
        directory = _DIRECTORY_PATTERN.search(group)
        # A remark may follow the path, as in "/src/app and its worktrees".
        workspace = (
            re.split(r" (?:and|or) | \(", directory[1])[0].strip() if directory else GLOBAL_WORKSPACE_ID
        )
        for record in read_notes(
            replace(file, text=_TASK_REFERENCE_PATTERN.sub("", group), workspace=workspace)
        ):
            if not isinstance(record, Note):
                yield record
                continue
            memory = record.memory
            lines = range(record.lines.start + line_offset, record.lines.stop + line_offset)
            headings = memory.title.removeprefix("Task Group: ").split(TITLE_SEPARATOR)
            if (
                headings[-1] in _INDEX_HEADINGS
                or _SUMMARY_INDEX_HEADING in headings
                or re.match(r"scope:|applies_to:|v\d+$", memory.content)
            ):
                yield DroppedText(
                    memory.origin, lines.start, memory.content, tr("Codex's index of its sessions")
                )
            else:
                yield Note(replace(memory, title=TITLE_SEPARATOR.join(headings)), lines)
        line_offset += group.count("\n")
