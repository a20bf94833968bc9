"""Exact duplicate detection, after normalization. Similar texts are never duplicates."""

import re
import unicodedata
from datetime import datetime

from moonkeep.core.changes import Change, revise_memory
from moonkeep.core.memory import CONVERSATION_ORIGIN_PREFIX, MAX_WEIGHT, Memory
from moonkeep.core.recall_fields import merge_items, merge_triggers
from moonkeep.core.records import deduplicate_words
from moonkeep.core.scope import get_scope

# Only ordinary words are case-folded: `-v` and `-V`, `App.tsx` and `app.tsx`, `1 Mb` and `1 MB` differ.
_ORDINARY_WORD = re.compile(r"(?<![-\w/\\.$%`])(?!(?<=\d )[A-Za-z]{1,2}[Bb]\b)[^\W\d_]+(?![\w/\\`]|\.\w)")
_HAN_RUN = re.compile(r"[\u3400-\u9fff]+")
# NFKC on other characters would also equate `x²` with `x2`.
_WIDTH_VARIANTS = re.compile(r"[\u3000\uff01-\uffee]+")
# In `cd .`, `cd ..` and `git add ./.` the period is an argument.
_FINAL_FULL_STOP = re.compile(r"(?<=[^\s./\\])\.\Z|。\Z")


def normalize_text(text: str) -> str:
    """Normalize character width, whitespace, the case of ordinary words and a trailing period.

    This is for comparing similar texts. Stored ids and digests derive from it, so it must not change.
    """
    text = re.sub(r"(?<=\w)[.。]$", "", unicodedata.normalize("NFKC", text).strip())
    # Chinese is written with or without spaces around Latin words.
    text = " ".join(_HAN_RUN.sub(r" \g<0> ", text).split())
    return _ORDINARY_WORD.sub(lambda word: word[0].casefold(), text)


def hash_normalized_text(text: str) -> int:
    """Return a hash that is equal for duplicates and whenever `normalize_text` is. It runs at startup."""
    return hash("".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".。"))


def canonicalize_text(text: str) -> str:
    """Remove surrounding whitespace and a final full stop, and normalize character width and line endings."""
    text = text.replace("\r\n", "\n")
    if not text.isascii():
        text = _WIDTH_VARIANTS.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
    text = unicodedata.normalize("NFC", text).strip()
    return text[:-1] if _FINAL_FULL_STOP.search(text[-2:]) else text


def get_duplicate_key(memory: Memory) -> tuple[str, str]:
    """Return the canonical title and content, which are equal for two memories that say the same."""
    return canonicalize_text(memory.title), canonicalize_text(memory.content)


def is_duplicate(first: Memory, second: Memory) -> bool:
    return get_scope(first) == get_scope(second) and get_duplicate_key(first) == get_duplicate_key(second)


def reinforce_memory(stored: Memory, duplicate: Memory, now: datetime) -> Change:
    """Increment the strength of `stored`, and merge in the metadata of `duplicate`."""
    return revise_memory(
        stored,
        now,
        strength=min(stored.strength + 1, MAX_WEIGHT),
        importance=max(stored.importance, duplicate.importance),
        keywords=deduplicate_words(stored.keywords + duplicate.keywords),
        triggers=merge_triggers(stored.triggers, duplicate.triggers),
        guards=merge_items(stored.guards, duplicate.guards),
        # A conversation that repeats a stored text is not its origin.
        origin=stored.origin
        or ("" if duplicate.origin.startswith(CONVERSATION_ORIGIN_PREFIX) else duplicate.origin),
        layer=stored.layer if duplicate.layer == "fact" else duplicate.layer,
        subcategory=duplicate.subcategory or stored.subcategory,
        goal=duplicate.goal or stored.goal,
        corrected=stored.corrected or duplicate.corrected,
        pinned=stored.pinned or duplicate.pinned,
        locked=stored.locked or duplicate.locked,
    )
