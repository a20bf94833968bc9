"""Reviewing suggested memories and proposed changes."""

from typing import Literal, TypedDict

from moonkeep.api.request import Request
from moonkeep.api.types import ChangeRecord, MemoryRecord


class InboxItemRecord(MemoryRecord):
    """The suggested memory, or the first changed one, with the item's own `id`, `source` and `created_at`.

    `targets` holds the stored memories that `changes` would edit. An item of kind `secret` asks about a
    locked memory: accepting unlocks it, and rejecting keeps it locked. `count` is how often it was
    suggested, and `variants` holds its other wordings. `restates_similar` is true if it makes the same
    statement as `similar`.
    """

    kind: Literal["new", "change", "secret"]
    reason: str
    count: int
    variants: list[str]
    similar: MemoryRecord | None
    restates_similar: bool
    targets: list[MemoryRecord]
    changes: list[ChangeRecord]


class InboxItemList(TypedDict):
    items: list[InboxItemRecord]


class ListInboxItems(Request[InboxItemList]):
    """List pending items, most often suggested first, then oldest first."""

    method = "inbox.list"


class AcceptResult(TypedDict):
    """`id` is the saved memory's."""

    id: str
    change_set: int | None


class AcceptInboxItem(Request[AcceptResult]):
    """Save an item, optionally with other `content`, `workspace` or `guards`. `replace` archives the
    similar memory, or the memory with that id. `merge` adds the item's text and triggers to that memory
    instead.
    """

    method = "inbox.accept"
    id: str
    content: str | None = None
    workspace: str | None = None
    guards: list[str] | None = None
    replace: bool | str = False
    merge: bool | str = False


class RejectInboxItem(Request[None]):
    """Discard an item. The same suggestion is not added again."""

    method = "inbox.reject"
    id: str


class ReopenInboxItem(Request[None]):
    """Restore an item that was rejected since the service started."""

    method = "inbox.reopen"
    id: str
