from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moonkeep.core.dreams.reflection import should_reflect
from moonkeep.core.dreams.schedule import (
    Attempt,
    Candidate,
    decide_schedule,
    find_first_allowed_time,
    get_day_start,
)
from moonkeep.core.settings.schema import DreamSettings

SHANGHAI, BERLIN = ZoneInfo("Asia/Shanghai"), ZoneInfo("Europe/Berlin")
HOUR, MINUTE = timedelta(hours=1), timedelta(minutes=1)
NO_WINDOW_SETTINGS = DreamSettings(suppress_windows=())


def make_shanghai_time(hour, minute=0, day=1):
    return datetime(2027, 3, day, hour, minute, tzinfo=SHANGHAI)


EVENING = make_shanghai_time(19)
IDLE_CANDIDATE = Candidate(last_active=EVENING, prompt_count=2)


def test_dream_is_due_after_three_idle_hours():
    assert decide_schedule(IDLE_CANDIDATE, DreamSettings(), make_shanghai_time(21, 59), 0) == (
        "idle",
        make_shanghai_time(22),
    )
    assert decide_schedule(IDLE_CANDIDATE, DreamSettings(), make_shanghai_time(22), 0) == (
        "due",
        make_shanghai_time(22),
    )


@pytest.mark.parametrize(
    ("time", "expected"),
    [((8, 44), (8, 44)), ((8, 45), (12, 0)), ((11, 59), (12, 0)), ((12, 0), (12, 0)), ((13, 45), (18, 0))],
)
def test_window_starts_early_by_lead_and_excludes_end(time, expected):
    assert find_first_allowed_time(make_shanghai_time(*time), DreamSettings()) == make_shanghai_time(
        *expected
    )


@pytest.mark.parametrize(
    ("window", "time", "expected"),
    [
        ("22:00-02:00", make_shanghai_time(23), make_shanghai_time(2, day=2)),
        ("22:00-02:00", make_shanghai_time(1), make_shanghai_time(2)),
        ("0:05-1:00", make_shanghai_time(23, 50), make_shanghai_time(1, day=2)),
        ("20:00-24:00", make_shanghai_time(23, 59), make_shanghai_time(0, day=2)),
        ("09:00-09:00", make_shanghai_time(8, 59), make_shanghai_time(8, 59)),
        ("00:00-24:00", make_shanghai_time(12), None),
    ],
)
def test_windows_can_cross_midnight(window, time, expected):
    assert find_first_allowed_time(time, DreamSettings(suppress_windows=(window,))) == expected


def test_window_follows_wall_clock_across_daylight_saving_change():
    settings = DreamSettings(suppress_windows=("01:00-04:00",), time_zone="Europe/Berlin")
    spring, autumn = (datetime(2027, *day, 1, tzinfo=BERLIN).astimezone(UTC) for day in ((3, 28), (10, 31)))
    assert find_first_allowed_time(spring, settings) - spring == 2 * HOUR
    assert find_first_allowed_time(autumn, settings) - autumn == 4 * HOUR


def test_day_follows_daylight_saving_change(set_system_time_zone):
    set_system_time_zone("Europe/Berlin")
    spring = datetime(2027, 3, 28, 12, tzinfo=BERLIN)
    assert get_day_start(spring, days_later=1) - get_day_start(spring) == 23 * HOUR


def test_window_ending_in_skipped_hour_ends_at_transition():
    settings = DreamSettings(suppress_windows=("01:00-02:30",), time_zone="Europe/Berlin")
    night = datetime(2027, 3, 28, 1, 30, tzinfo=BERLIN)
    assert find_first_allowed_time(night, settings) == datetime(2027, 3, 28, 3, tzinfo=BERLIN)


@pytest.mark.parametrize("name", ["", "Mars/Olympus", "../etc", "Asia"])
def test_unknown_time_zone_falls_back_to_system_zone(name):
    settings = DreamSettings(suppress_windows=("09:00-12:00",), time_zone=name)
    morning = datetime(2027, 3, 1, 10).astimezone()
    assert find_first_allowed_time(morning, settings) == morning + 2 * HOUR


def test_dream_is_due_after_suspend_unless_conversation_is_too_old():
    assert decide_schedule(IDLE_CANDIDATE, DreamSettings(), make_shanghai_time(7, day=2), 0).reason == "due"
    assert decide_schedule(IDLE_CANDIDATE, DreamSettings(), make_shanghai_time(10, day=2), 0) == (
        "quiet_hours",
        make_shanghai_time(12, day=2),
    )
    assert decide_schedule(IDLE_CANDIDATE, DreamSettings(), make_shanghai_time(19, 1, day=2), 0) == (
        "too_old",
        None,
    )


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"is_skipped": True}, "skipped"),
        ({"is_archived": True}, "archived"),
        ({"prompt_count": 1}, "trivial"),
        ({"is_reachable": False}, "unreachable"),
        ({"is_busy": True}, "busy"),
        ({"attempts": [Attempt("running", EVENING, None)]}, "dreaming"),
        ({"attempts": [Attempt("done", EVENING, make_shanghai_time(22))]}, "dreamed"),
        ({"attempts": [Attempt("interrupted", EVENING, make_shanghai_time(22))]}, "dreamed"),
        ({"attempts": [Attempt("failed", EVENING, make_shanghai_time(22))] * 3}, "gave_up"),
    ],
)
def test_blocked_conversation_has_reason_and_no_start_time(fields, reason):
    assert decide_schedule(
        IDLE_CANDIDATE._replace(**fields), DreamSettings(), make_shanghai_time(7, day=2), 0
    ) == (
        reason,
        None,
    )


@pytest.mark.parametrize("settings", [DreamSettings(enabled=False), DreamSettings(daily_cap=0)])
def test_no_dream_is_scheduled_when_disabled(settings):
    assert decide_schedule(IDLE_CANDIDATE, settings, make_shanghai_time(23), 0) == ("off", None)


def test_new_activity_schedules_dream_after_cooldown():
    candidate = IDLE_CANDIDATE._replace(attempts=[Attempt("done", EVENING - 5 * HOUR, EVENING - HOUR)])
    assert decide_schedule(candidate, DreamSettings(), make_shanghai_time(23), 0) == (
        "cooldown",
        EVENING + 5 * HOUR,
    )


def test_retries_back_off_exponentially():
    failure = Attempt("failed", EVENING, make_shanghai_time(22))
    decisions = [
        decide_schedule(
            IDLE_CANDIDATE._replace(attempts=[failure] * n), DreamSettings(), make_shanghai_time(22), n
        )
        for n in (1, 2)
    ]
    assert decisions == [("retry", make_shanghai_time(22, 30)), ("retry", make_shanghai_time(23))]


def test_daily_cap_resets_at_midnight_in_system_zone(set_system_time_zone):
    set_system_time_zone("Europe/Berlin")
    assert decide_schedule(IDLE_CANDIDATE, DreamSettings(), make_shanghai_time(23), 5) == (
        "cap",
        datetime(2027, 3, 2, tzinfo=BERLIN),
    )


@given(
    st.lists(st.tuples(st.integers(1, 900), st.sampled_from(["done", "failed", "interrupted"])), max_size=40)
)
def test_idle_period_gets_one_dream_and_three_attempts_for_any_check_times(checks):
    now, attempts = EVENING, []
    for elapsed_minutes, state in checks:
        now += elapsed_minutes * MINUTE
        if (
            decide_schedule(IDLE_CANDIDATE._replace(attempts=attempts), NO_WINDOW_SETTINGS, now, 0).reason
            == "due"
        ):
            attempts.append(Attempt(state, EVENING, now))
    assert len(attempts) <= 3
    assert all(attempt.state == "failed" for attempt in attempts[:-1])


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        ("", False),
        ("wwwwww", False),
        ("wwwwwww", True),
        ("wwwwmwwww", False),
        ("wwwwwwwm", False),
        ("mwwwwwwwmw", True),
        ("mmmmmmmw", False),
    ],
)
def test_reflection_follows_seven_consecutive_other_tool_calls(calls, expected):
    names = [{"w": "bash", "m": "memory_search"}[call] for call in calls]
    assert should_reflect(names, 7) is expected
