"""Types that several API areas share.

A `TypedDict` describes decoded JSON, so its times are RFC 3339 strings and its sequences are lists.
"""

from typing import Annotated, Literal, TypedDict

import msgspec
from msgspec import Meta

from moonkeep.core.memory import Layer, State

DreamStatus = Literal["none", "dreaming", "dreamed", "skipped"]
_Name = Annotated[str, Meta(max_length=500)]


class Session(msgspec.Struct, frozen=True):
    """Identifies the agent session that sends a request. A subagent names its `parent` session."""

    id: Annotated[str, Meta(min_length=1, max_length=500)]
    cwd: Annotated[str, Meta(max_length=4096)] | None = None
    agent: _Name | None = None
    title: str | None = None
    subagent: bool | None = None
    parent: _Name | None = None

    @property
    def conversation_id(self) -> str:
        return (self.subagent and self.parent) or self.id


class TriggersRecord(TypedDict):
    """Requests, path globs, command prefixes and error fragments that make a memory relevant."""

    tasks: list[str]
    paths: list[str]
    commands: list[str]
    errors: list[str]


class MemoryRecord(TypedDict):
    """A memory with every field, defaults included, plus any unknown fields that memory.json holds."""

    id: str
    content: str
    title: str
    keywords: list[str]
    layer: Layer
    subcategory: str
    goal: str
    corrected: bool
    workspace: str
    projects: list[str]
    triggers: TriggersRecord
    applies_to: list[str]
    guards: list[str]
    origin: str
    importance: int
    strength: int
    state: State
    pinned: bool
    locked: bool
    superseded_by: str | None
    source: str
    created_at: str
    updated_at: str


class ScoredMemoryRecord(MemoryRecord):
    score: float


class ChangeRecord(TypedDict):
    """Two versions of one memory. `before` is null for a new memory."""

    before: MemoryRecord | None
    after: MemoryRecord


class ChangeSetRecord(TypedDict):
    """One entry of the change log. `run` is the id of the dream that made it."""

    id: int
    at: str
    actor: str
    action: str
    run: str | None
    reason: str
    count: int


class UndoCounts(TypedDict):
    """`change_set` is the undo's own. `skipped` counts memories that a later edit kept from reverting."""

    change_set: int | None
    undone: int
    skipped: int
