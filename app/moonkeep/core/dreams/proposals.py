"""Builds the proposals of the local dream."""

import re
from collections.abc import Sequence
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from moonkeep.common.i18n import tr
from moonkeep.core.changes import Change, revise_memory, supersede_memory
from moonkeep.core.dreams.text_comparison import classify_relation
from moonkeep.core.duplicates import normalize_text
from moonkeep.core.memory import Memory
from moonkeep.core.recall_fields import merge_items, merge_triggers
from moonkeep.core.records import deduplicate_words
from moonkeep.core.scope import get_scope

# Files in these directories are generated, so their absence means nothing.
GENERATED_DIRECTORIES = frozenset(
    {".git", ".venv", "venv", "node_modules", "__pycache__", "dist", "build", "target", "out", ".cache"}
)
# A name with a suffix, or a well-known one without. Chinese has no spaces, so a path in it needs backticks.
_FILE_PATH_PATTERN = re.compile(
    r"""(?<![\w./\\~:@$*{}<>-])(?:\./)?((?:[\w.-]{1,100}[/\\]){0,20}
        (?:[\w.-]{0,100}[\w-]{2}\.[A-Za-z]\w{0,9}|\w\.[A-Za-z]\w{1,9}|(?:Make|Docker|Just|Gem)file))
        (?![\w/\\(-]|\.\w)
      |`((?=[^`]{0,200}[^\x00-\x7f])[^`\s/~*:][^`\s*:]{0,200}\.[A-Za-z]\w{0,9})`""",
    re.VERBOSE | re.ASCII,
)
_HOST_PATTERN = re.compile(r"[\w-]+(?:\.[\w-]+)*\.(?:com|org|net|io|dev|cn|ai)(?:/|$)")
_MAX_FILE_PATHS = 50


class Proposal(NamedTuple):
    changes: list[Change]
    reason: str


def build_pair_proposal(first: Memory, second: Memory, now: datetime) -> Proposal | None:
    """Return a proposal to merge duplicates or to resolve a contradiction, within one scope."""
    # A title is part of the statement: "Staging" and "Production" may have the same content.
    titles = {normalize_text(memory.title) for memory in (first, second) if memory.title}
    if get_scope(first) != get_scope(second) or len(titles) > 1:
        return None
    match classify_relation(first.content, second.content):
        case "duplicate":
            redundant, retained = sorted(
                (first, second),
                key=lambda memory: (memory.pinned, len(memory.content), memory.updated_at, memory.id),
            )
            merged = revise_memory(
                retained,
                now,
                title=retained.title or redundant.title,
                keywords=deduplicate_words(retained.keywords + redundant.keywords),
                triggers=merge_triggers(retained.triggers, redundant.triggers),
                guards=merge_items(retained.guards, redundant.guards),
                importance=max(retained.importance, redundant.importance),
                strength=retained.strength + redundant.strength,
                layer=redundant.layer if retained.layer == "fact" else retained.layer,
            )
            reason = tr("These say nearly the same. Accept to archive the first and keep the second.")
            return Proposal([supersede_memory(redundant, retained.id, now), merged], reason)
        case "contradiction":
            older, newer = sorted((first, second), key=lambda memory: (memory.updated_at, memory.id))
            reason = tr("These may contradict each other. Accept to archive the first, which is older.")
            return Proposal([supersede_memory(older, newer.id, now), Change(newer, newer)], reason)
    return None


def build_missing_files_proposal(memory: Memory, files: Sequence[str], now: datetime) -> Proposal:
    reason = tr(
        "This names {files}, which is no longer in the workspace. Accept to archive it.",
        files=", ".join(files[:3]),
    )
    return Proposal([revise_memory(memory, now, state="archived")], reason)


def extract_file_paths(memory: Memory) -> list[str]:
    """Return the words in `memory` that may be relative paths, with forward slashes.

    Many are not, such as `Node.js`. The caller keeps only those that exist.
    """
    paths = (
        (plain or quoted).replace("\\", "/") for plain, quoted in _FILE_PATH_PATTERN.findall(memory.content)
    )
    return [
        path
        for path in islice(dict.fromkeys(paths), _MAX_FILE_PATHS)
        if not _HOST_PATTERN.match(path)
        and GENERATED_DIRECTORIES.isdisjoint(path.split("/"))
        and ".." not in path.split("/")
    ]
