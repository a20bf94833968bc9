"""Reading and editing memories as the user, who sees every workspace and locked memories too."""

from typing import Annotated, Any, Literal, TypedDict

from msgspec import Meta

from moonkeep.api.request import Count, Request
from moonkeep.api.types import MemoryRecord, ScoredMemoryRecord
from moonkeep.core.memory import Layer, State

StateFilter = State | Literal["all"]
SortOrder = Literal["updated", "most_used", "never_used", "irrelevant"]


class CountedMemoryRecord(MemoryRecord):
    count: int


class MemoryPage(TypedDict):
    total: int
    items: list[MemoryRecord]


class ListMemories(Request[MemoryPage]):
    """List memories, by default most recently updated first. The sort `never_used` lists only those with no
    counted injection, oldest first, and `irrelevant` only those marked irrelevant, most often first. With
    `most_used` and `irrelevant`, each record has the `count` that it is sorted by.
    """

    method = "memory.list"
    state: StateFilter = "active"
    limit: Count = 50
    offset: Count = 0
    workspace: str | None = None
    layer: Layer | None = None
    project: str | None = None
    sort: SortOrder = "updated"


class SearchResults(TypedDict):
    items: list[ScoredMemoryRecord]


class MatchedMemoryRecord(ScoredMemoryRecord):
    """`spans` are the matches in `content`, and `passage` is its best 160 characters or fewer. If there are
    none, `title_spans` are the matches in `title`. Each is `[start, end)` in code points.
    """

    spans: list[tuple[int, int]]
    passage: tuple[int, int]
    title_spans: list[tuple[int, int]]


class SearchPage(TypedDict):
    """`total` counts all memories that match by words, meaning or date, whatever the `limit`."""

    total: int
    items: list[MatchedMemoryRecord]


class SearchMemories(Request[SearchPage]):
    """Search memories, best match first. `workspace` includes global memories unless `exact_workspace` is
    set. With the model, the nearest memories are returned even if they do not match, unless
    `close_only` is set.
    """

    method = "memory.search"
    query: str
    limit: Count = 10
    workspace: str | None = None
    state: StateFilter = "active"
    layer: Layer | None = None
    project: str | None = None
    exact_workspace: bool = False
    close_only: bool = False


class MemorySelection(TypedDict):
    """`states` are the distinct states of the memories `ids`."""

    ids: list[str]
    states: list[State]
    all_pinned: bool


class SelectMemories(Request[MemorySelection]):
    """List the ids of all memories that `memory.list` has, or that match `query` in exactly `workspace`."""

    method = "memory.select"
    query: str = ""
    state: StateFilter = "active"
    workspace: str | None = None
    layer: Layer | None = None
    project: str | None = None
    sort: SortOrder = "updated"


class ShortIds(TypedDict):
    items: dict[str, str]


class ShortenIds(Request[ShortIds]):
    """Map each memory id to its last 7 characters, which every method accepts as an id. An id maps to itself
    if those are ambiguous.
    """

    method = "memory.short_ids"
    ids: list[str]


class MemoryMatches(TypedDict):
    items: list[MemoryRecord]


class CompleteId(Request[MemoryMatches]):
    """List the memories whose id or short id starts with `prefix`, newest first. `removed` selects the
    archive and the trash instead of the other states.
    """

    method = "memory.complete_id"
    prefix: str = ""
    removed: bool = False
    limit: Count = 50


class MemoryCounts(TypedDict):
    states: dict[str, int]
    workspaces: dict[str, int]
    layers: dict[str, int]
    projects: dict[str, int]


class CountMemories(Request[MemoryCounts]):
    """Count the memories for each value of each filter, with the other filters applied."""

    method = "memory.counts"
    state: StateFilter = "active"
    workspace: str | None = None
    layer: Layer | None = None
    project: str | None = None


class Completions(TypedDict):
    items: list[str]


class CompleteQuery(Request[Completions]):
    """List stored words that complete the last word of `prefix`."""

    method = "memory.complete"
    prefix: Annotated[str, Meta(max_length=1000)]
    limit: Count = 6


class GetMemory(Request[MemoryRecord]):
    """Get one memory."""

    method = "memory.get"
    id: str


class FindSimilarMemories(Request[SearchResults]):
    """List the active memories most similar to the memory `id` or to `content`."""

    method = "memory.similar"
    id: str = ""
    content: str = ""
    limit: Count = 5


class AddResult(TypedDict):
    """`reinforced` lists the ids that already held the same text; `locked`, those withheld from agents."""

    ids: list[str]
    change_set: int | None
    reinforced: list[str]
    locked: list[str]
    warning: str | None


class AddMemories(Request[AddResult]):
    """Save records, or none if one is invalid. Only `content` is required in each."""

    method = "memory.add"
    memories: list[dict[str, Any]]


class UpdateResult(TypedDict):
    """`change_set` is null if nothing changed. `warning` names memories that no longer fit the snapshot."""

    change_set: int | None
    items: list[MemoryRecord]
    warning: str | None


class UpdateMemories(Request[UpdateResult]):
    """Set the same `fields`, such as `state`, on each memory."""

    method = "memory.update"
    ids: list[str]
    fields: dict[str, Any]


class RestoreMemories(Request[UpdateResult]):
    """Restore trashed or archived memories."""

    method = "memory.restore"
    ids: list[str]


class MaskMemories(Request[UpdateResult]):
    """Replace the secrets in each memory and unlock it."""

    method = "memory.mask"
    ids: list[str]


class EraseMemories(Request[None]):
    """Delete memories permanently, from the history, backups and caches too. It cannot be undone."""

    method = "memory.erase"
    ids: list[str]
