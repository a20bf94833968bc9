"""The `dream.*` methods: start, stop, list and undo dream runs."""

from typing import Literal, TypedDict

from moonkeep.api.request import Count, Request
from moonkeep.api.types import ChangeRecord
from moonkeep.core.dreams.schedule import BlockReason, DelayReason, RunState

DreamTrigger = Literal["idle", "manual"]


class DreamChange(TypedDict):
    change_set: int
    at: str
    action: str
    reason: str
    undone: bool
    edits: list[ChangeRecord]


class DreamRunRecord(TypedDict):
    id: str
    conversation: str
    trigger: DreamTrigger
    state: RunState
    started_at: str
    ended_at: str | None
    tokens: int | None
    error: str
    proposed: int
    skipped: int
    title: str
    summary: str
    changes: list[DreamChange]


class DreamRunPage(TypedDict):
    total: int
    items: list[DreamRunRecord]


class DreamScheduleEntry(TypedDict):
    conversation: str
    title: str
    at: str | None
    reason: DelayReason | BlockReason
    text: str


class DreamScheduleReport(TypedDict):
    last: DreamRunRecord | None
    local_at: str | None
    next: DreamScheduleEntry | None
    runs_today: int
    daily_cap: int
    reflections_today: int
    reflection_cap: int
    reflection_error: str
    tokens_today: int
    items: list[DreamScheduleEntry]


class DreamStartResult(TypedDict):
    run: str | None
    conversation: str | None
    proposed: int
    text: str


class DreamStopResult(TypedDict):
    stopped: int


class DreamUndoResult(TypedDict):
    run: str
    change_set: int | None
    undone: int
    skipped: int


class StartDream(Request[DreamStartResult]):
    """Start a dream on a conversation, by default the latest, and run the local dream (no model)."""

    method = "dream.start"
    conversation: str | None = None


class StopDream(Request[DreamStopResult]):
    """Stop the dream of `conversation`, or every dream. Committed changes stay, and can be undone."""

    method = "dream.stop"
    conversation: str | None = None


class GetDreamSchedule(Request[DreamScheduleReport]):
    """Get the last run, the next run, today's use of tokens, and why each conversation is waiting."""

    method = "dream.schedule"


class ListDreamRuns(Request[DreamRunPage]):
    """List dream runs, newest first, each with its changes as before and after."""

    method = "dream.runs"
    limit: Count = 20
    offset: Count = 0


class UndoDream(Request[DreamUndoResult]):
    """Undo one change set or a whole run, by default the latest run with changes. Later edits stay."""

    method = "dream.undo"
    run: str | None = None
    change_set: int | None = None
