"""Scheduling rules for automatic dreams: pure functions of a conversation, the settings and the time."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from moonkeep.core.settings.schema import DreamSettings

RunState = Literal["running", "done", "interrupted", "failed"]
# A dream is scheduled: the constraint that determines its start time.
DelayReason = Literal["due", "idle", "cooldown", "retry", "cap", "quiet_hours"]
# No dream is scheduled until the conversation, the agent or the settings change.
BlockReason = Literal[
    "dreaming",
    "dreamed",
    "gave_up",
    "skipped",
    "archived",
    "trivial",
    "headless",
    "too_old",
    "unreachable",
    "busy",
    "paused",
    "off",
]

_MINUTES_PER_DAY = 24 * 60


class Attempt(NamedTuple):
    """One run on a conversation. `frozen_at` is the last activity that the run covered."""

    state: RunState
    frozen_at: datetime
    ended_at: datetime | None


class Candidate(NamedTuple):
    """The state of one conversation. `attempts` are oldest first."""

    last_active: datetime
    prompt_count: int
    attempts: Sequence[Attempt] = ()
    is_skipped: bool = False
    is_archived: bool = False
    is_reachable: bool = True
    is_busy: bool = False
    is_headless: bool = False
    # Whether `dream.suppress_windows`, which are DeepSeek's peak prices, apply.
    has_quiet_hours: bool = True


class ScheduleDecision(NamedTuple):
    reason: DelayReason | BlockReason
    start_at: datetime | None = None


def decide_schedule(
    candidate: Candidate, settings: DreamSettings, now: datetime, runs_today: int
) -> ScheduleDecision:
    """Return the earliest start of an automatic dream, or the reason that none is scheduled."""
    if block_reason := _find_block_reason(candidate, settings):
        return ScheduleDecision(block_reason)
    expires_at = candidate.last_active + timedelta(hours=settings.max_age_hours)
    if now > expires_at:
        return ScheduleDecision("too_old")
    earliest_at, reason = max(_iter_delays(candidate, settings, now, runs_today), key=lambda delay: delay[0])
    allowed_at = find_first_allowed_time(earliest_at, settings) if candidate.has_quiet_hours else earliest_at
    if allowed_at is None or allowed_at > expires_at:
        return ScheduleDecision(
            "cap" if reason == "cap" else "quiet_hours" if earliest_at <= expires_at else "too_old"
        )
    if not candidate.is_reachable or candidate.is_busy:
        return ScheduleDecision("busy" if candidate.is_busy else "unreachable")
    return ScheduleDecision(reason if allowed_at == earliest_at else "quiet_hours", allowed_at)


def is_dreamed(candidate: Candidate) -> bool:
    """Return whether a run covers the last activity. An interrupted run counts, so it is not repeated."""
    return any(
        attempt.state in ("done", "interrupted") for attempt in _get_attempts_since_activity(candidate)
    )


def get_day_start(now: datetime, days_later: int = 0) -> datetime:
    """Return midnight in the system's time zone, which is when the daily caps reset."""
    day = now.astimezone().date() + timedelta(days=days_later)
    return datetime.combine(day, datetime.min.time()).astimezone(UTC)


def find_first_allowed_time(time: datetime, settings: DreamSettings) -> datetime | None:
    """Return the first time from `time` outside the suppression windows and their lead, if there is one."""
    zone = _get_time_zone(settings.time_zone)
    windows = [_parse_window(window, settings.suppress_lead_minutes) for window in settings.suppress_windows]
    time = time.astimezone(UTC)
    # Stepping through UTC minutes stays correct across a daylight saving change inside a window.
    for _ in range(2 * _MINUTES_PER_DAY):
        local_time = time.astimezone(zone)
        minute = local_time.hour * 60 + local_time.minute
        if not any((minute - start) % _MINUTES_PER_DAY < length for start, length in windows):
            return time
        time = time.replace(second=0, microsecond=0) + timedelta(minutes=1)
    return None


def _find_block_reason(candidate: Candidate, settings: DreamSettings) -> BlockReason | None:
    checks: dict[BlockReason, bool] = {
        "dreaming": any(attempt.state == "running" for attempt in candidate.attempts),
        "off": not settings.enabled or settings.daily_cap == 0,
        "skipped": candidate.is_skipped,
        "archived": candidate.is_archived,
        "dreamed": is_dreamed(candidate),
        "headless": candidate.is_headless,
        "gave_up": len(_get_attempts_since_activity(candidate)) >= settings.max_tries,
        "trivial": candidate.prompt_count < settings.min_prompts,
    }
    return next((block_reason for block_reason, is_blocked in checks.items() if is_blocked), None)


def _iter_delays(
    candidate: Candidate, settings: DreamSettings, now: datetime, runs_today: int
) -> Iterable[tuple[datetime, DelayReason]]:
    """Yield each lower bound on the start time, with its reason."""
    yield now, "due"
    yield candidate.last_active + timedelta(minutes=settings.idle_minutes), "idle"
    for attempt in candidate.attempts:
        if attempt.ended_at and attempt.state != "failed":
            yield attempt.ended_at + timedelta(hours=settings.cooldown_hours), "cooldown"
    for failure_count, attempt in enumerate(_get_attempts_since_activity(candidate), start=1):
        if attempt.ended_at:
            yield attempt.ended_at + timedelta(minutes=settings.check_minutes * 2**failure_count), "retry"
    if runs_today >= settings.daily_cap:
        yield get_day_start(now, days_later=1), "cap"


def _get_attempts_since_activity(candidate: Candidate) -> list[Attempt]:
    return [attempt for attempt in candidate.attempts if attempt.frozen_at >= candidate.last_active]


def _parse_window(window: str, lead_minutes: int) -> tuple[int, int]:
    """Return the start minute and length of "HH:MM-HH:MM". It may cross midnight; the end is exclusive."""
    start, end = (int(time[:-3]) * 60 + int(time[-2:]) for time in window.split("-"))
    length = end - start if end >= start else end - start + _MINUTES_PER_DAY
    return start - lead_minutes, length and length + lead_minutes


def _get_time_zone(name: str) -> tzinfo | None:
    """Return `None`, which means the system's zone, if `name` is empty or unknown."""
    try:
        return ZoneInfo(name)
    except ZoneInfoNotFoundError, ValueError, OSError:
        return None
