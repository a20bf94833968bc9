"""The reasons for which a step recalls a memory."""

from typing import Literal, NamedTuple

type EvidenceKind = Literal["text", "meaning", "task", "path", "command", "error"]


class Evidence(NamedTuple):
    """The strongest match between a memory and the turn so far."""

    kind: EvidenceKind = "text"
    # The trigger or literal that matched. Empty for a match of words or meaning.
    detail: str = ""
