"""When dreams and reflections start, stop and retry."""

from datetime import datetime, timedelta

import pytest

from moonkeep.api.client import ApiError
from moonkeep.common import slices
from tests.support.dreaming import START_TIME, InProcessClient, ScriptedRelay

REFLECTION_TOOL_CALLS = ["bash"] * 7


def list_run_states(simulated_host):
    return [run["state"] for run in simulated_host.list_runs()]


def get_wait_reasons(simulated_host):
    return {item["conversation"]: item["reason"] for item in simulated_host.call("dream.schedule")["items"]}


def test_stop_accepts_an_id_prefix(simulated_host, relay):
    for conversation in ("alpha", "bravo"):
        relay.run_user_turn(conversation)
        simulated_host.call("dream.start", conversation=conversation[:2])
    assert simulated_host.call("dream.stop", conversation="al") == {"stopped": 1}
    with pytest.raises(ApiError, match="not found"):
        simulated_host.call("dream.stop", conversation="charlie")
    assert list_run_states(simulated_host) == ["interrupted", "running"]


@pytest.mark.parametrize("method", ["dream.schedule", "dream.runs", "conversation.list", "inbox.list"])
def test_long_list_yields_to_other_requests(simulated_host, relay, monkeypatch, method):
    for conversation in ("alpha", "bravo"):
        relay.run_user_turn(conversation)
        relay.call_tool("memory_suggest", conversation, content=conversation)
        simulated_host.call("dream.start", conversation=conversation)
    monkeypatch.setattr(slices, "SLICE_SECONDS", 0)
    relay.send_frame(id=2, method=method, params={})
    assert not relay.responses
    simulated_host.run_until(lambda: relay.responses)
    assert len(relay.responses[0]["result"]["items"]) == 2


def test_prompt_during_the_timer_check_prevents_the_dream(simulated_host, relay, monkeypatch):
    relay.run_user_turn("a")
    simulated_host.simulate_suspend(hours=4)

    def send_prompt_between_slices(timer):
        patch.undo()
        relay.send_frame(method="session.prompt", params={"session": relay.build_session("a"), "text": "Hi"})
        return False

    with monkeypatch.context() as patch:
        patch.setattr(slices.SliceTimer, "is_expired", property(send_prompt_between_slices))
        simulated_host.advance_time(minutes=1)
    assert (list_run_states(simulated_host), get_wait_reasons(simulated_host)) == ([], {"a": "idle"})


def test_idle_dream_runs_once_across_restarts_and_suspends(simulated_host, relay):
    relay.run_user_turn()
    next_entry = simulated_host.call("dream.schedule")["next"]
    assert next_entry["text"] == "Waits for 180 idle minutes"
    assert datetime.fromisoformat(next_entry["at"]) - START_TIME - timedelta(hours=3) < timedelta(seconds=1)
    simulated_host.restart_service()
    simulated_host.simulate_suspend(hours=4)
    simulated_host.advance_time(minutes=2)
    assert (list_run_states(simulated_host), get_wait_reasons(simulated_host)) == ([], {"a": "unreachable"})

    relay = ScriptedRelay(simulated_host)
    simulated_host.simulate_suspend(minutes=15)
    simulated_host.advance_time(minutes=1)
    assert len(relay.run_remaining_turns()) == 1
    simulated_host.restart_service()
    ScriptedRelay(simulated_host)
    for _ in range(4):
        simulated_host.simulate_suspend(hours=4)
        simulated_host.advance_time(minutes=20)
    schedule = simulated_host.call("dream.schedule")
    assert (list_run_states(simulated_host), get_wait_reasons(simulated_host)) == (["done"], {"a": "dreamed"})
    assert (schedule["last"]["trigger"], schedule["next"]) == ("idle", None)


def test_skip_rules_block_automatic_dreams_but_not_manual_ones(simulated_host, relay):
    relay.run_user_turn("old")
    simulated_host.simulate_suspend(hours=24)
    for conversation in ("skipped", "archived", "busy"):
        relay.run_user_turn(conversation)
    relay.run_user_turn("short", prompt_count=1)
    relay.report_state(archived=["archived"], busy=["busy"])
    simulated_host.call("conversation.set", id="skipped", consolidation=False)
    simulated_host.call("session.prompt", session={"id": "other", "agent": "codex"}, text="hello")
    simulated_host.advance_time(hours=4)
    reasons = {"old": "too_old", "short": "trivial"} | {
        name: name for name in ("skipped", "archived", "busy")
    }
    assert (list_run_states(simulated_host), get_wait_reasons(simulated_host)) == ([], reasons)

    simulated_host.set_dream_settings(enabled=False, daily_cap=0, suppress_windows=["00:00-24:00"])
    for conversation in ("old", "skipped", "short"):
        assert simulated_host.call("dream.start", conversation=conversation)["run"]
    for conversation, cause in {
        "old": "already",
        "archived": "archived",
        "other": "Dreams are off for Codex",
        "?": "not found",
    }.items():
        with pytest.raises(ApiError, match=cause):
            simulated_host.call("dream.start", conversation=conversation)


def test_pause_stops_dreams_and_none_starts_while_memory_is_disabled(simulated_host, relay):
    relay.run_user_turn("a")
    simulated_host.call("dream.start")
    relay.run_user_turn("b")
    simulated_host.call("pause", minutes=300)
    simulated_host.advance_time(hours=4)
    assert (list_run_states(simulated_host), get_wait_reasons(simulated_host)["b"]) == (
        ["interrupted"],
        "paused",
    )
    simulated_host.call(
        "settings.set", key="disabled_workspaces", value=[str(simulated_host.workspace_directory)]
    )
    simulated_host.advance_time(hours=4)
    assert "turned memory off" in simulated_host.call("dream.start")["text"]
    assert (list_run_states(simulated_host), get_wait_reasons(simulated_host)["b"]) == (
        ["interrupted"],
        "skipped",
    )


@pytest.mark.usefixtures("set_system_time_zone")
def test_retries_and_prompt_size_are_bounded_when_model_fails(simulated_host, relay):
    simulated_host.set_dream_settings(local=False)
    notes = [
        {
            "content": f"note {n} " * 40,
            "layer": "project",
            "workspace": str(simulated_host.workspace_directory),
        }
        for n in range(1000)
    ]
    simulated_host.call("memory.add", memories=notes)
    for conversation in "abc":
        relay.call_tool("memory_search", conversation, limit=50)
        relay.run_user_turn(conversation)
    simulated_host.advance_time(hours=3)
    prompt_lengths = []
    for _ in range(12 * 4):  # the rest of the night, and the morning
        simulated_host.advance_time(minutes=15)
        for run in simulated_host.list_runs():
            if run["state"] == "running":
                prompt_lengths.append(len(relay.begin_turn(run["conversation"])))
                relay.end_turn(run["conversation"], "failed", error="bad key sk-" + "a1" * 20, tokens=7)
    runs, midnight = simulated_host.list_runs(), START_TIME + timedelta(hours=4)
    assert sum(datetime.fromisoformat(run["started_at"]) >= midnight for run in runs) == 5
    assert simulated_host.call("dream.schedule")["runs_today"] == 5
    assert max(prompt_lengths) < 30_000
    assert {(run["error"], run["tokens"]) for run in runs} == {("bad key [secret]", 7)}
    first, second, third = (
        datetime.fromisoformat(run["started_at"]) for run in runs if run["conversation"] == "a"
    )
    assert timedelta(minutes=30) <= second - first < third - second


@pytest.mark.usefixtures("set_system_time_zone")
def test_daily_cap_persists_across_restart_and_resets_at_midnight(simulated_host, relay):
    simulated_host.set_dream_settings(daily_cap=1, idle_minutes=10)
    relay.run_user_turn("a")
    relay.run_user_turn("b")
    simulated_host.advance_time(minutes=20)
    relay.run_remaining_turns("a")
    simulated_host.restart_service()
    ScriptedRelay(simulated_host)
    simulated_host.advance_time(hours=3)
    assert get_wait_reasons(simulated_host) == {"a": "dreamed", "b": "cap"}
    simulated_host.advance_time(minutes=58)
    assert list_run_states(simulated_host) == ["done", "running"]


def test_task_is_leased_to_one_relay_and_owns_only_its_calls(simulated_host, relay):
    (saved,) = relay.run_user_turn(save_contents=["The cache is in Redis"])
    owning_relay = ScriptedRelay(simulated_host, idle=["a"])
    simulated_host.call("dream.start")
    assert [len(client.list_requests("task.offer")) for client in (relay, owning_relay)] == [0, 1]
    assert relay.begin_turn() is None
    assert owning_relay.begin_turn()

    relay.run_user_turn(save_contents=["Typed in the other process"])
    assert len(owning_relay.list_requests("task.stop")) == 1
    assert "has ended" in owning_relay.call_tool("memory_forget", id=saved)
    assert (list_run_states(simulated_host), simulated_host.list_runs()[0]["changes"]) == (
        ["interrupted"],
        [],
    )
    assert simulated_host.call("status")["memories"] == 2


@pytest.mark.parametrize("cause", ["DeepSeek Harness was closed", "Moonkeep was closed", "30 minutes"])
def test_failed_dream_resumes_at_unfinished_round(simulated_host, relay, cause):
    relay.run_user_turn(save_contents=["The cache is in Redis"])
    simulated_host.advance_time(hours=3, minutes=16)
    assert "single memories" in relay.begin_turn()
    relay.end_turn()
    relay.begin_turn()
    if cause.startswith("DeepSeek"):
        relay.connection.close()
    elif cause.startswith("Moonkeep"):
        simulated_host.restart_service()
    else:
        simulated_host.advance_time(minutes=31)
    assert cause in simulated_host.list_runs()[0]["error"]
    relay = ScriptedRelay(simulated_host, idle=["a"])
    assert get_wait_reasons(simulated_host) == {"a": "retry"}
    simulated_host.advance_time(minutes=46)
    (text,) = relay.run_remaining_turns()
    assert "look after topics" in text
    assert list_run_states(simulated_host) == ["failed", "done"]


def test_rejected_offer_does_not_count_against_daily_cap(simulated_host, relay):
    relay.run_user_turn()
    simulated_host.advance_time(hours=3, minutes=16)
    relay.send_frame(
        id=relay.list_requests("task.offer")[0]["id"], error={"code": 1000, "message": "no such session"}
    )
    assert simulated_host.list_runs()[0]["error"] == "no such session"
    assert simulated_host.call("dream.schedule")["runs_today"] == 0


def test_dream_is_not_activity_and_next_dream_waits_for_cooldown(simulated_host, relay):
    relay.run_user_turn(save_contents=["The cache is in Redis"])
    (before,) = simulated_host.call("conversation.list")["items"]
    simulated_host.advance_time(minutes=1)
    simulated_host.call("dream.start")
    relay.begin_turn()
    relay.call_tool("memory_save", content="Dreamt")
    relay.end_turn()
    relay.run_remaining_turns()
    assert simulated_host.call("conversation.list")["items"] == [before | {"moon": "dreamed"}]
    relay.run_user_turn()
    simulated_host.advance_time(hours=5)
    assert get_wait_reasons(simulated_host) == {"a": "cooldown"}
    simulated_host.advance_time(hours=1, minutes=16)
    assert list_run_states(simulated_host) == ["done", "running"]


def test_dream_status_changes_are_published_as_events(simulated_host, relay):
    def get_dream_statuses():
        events = [frame["params"] for frame in subscriber.server_messages]
        tray = [event["moon"] for event in events if event["type"] == "status"]
        row = [event["conversation"]["moon"] for event in events if event["type"] == "conversation"]
        return tray[-1], row[-1]

    relay.run_user_turn()
    subscriber = InProcessClient(simulated_host)
    subscriber.call("events.subscribe")
    simulated_host.call("dream.start")
    assert get_dream_statuses() == ("dreaming", "dreaming")
    relay.run_remaining_turns()
    assert get_dream_statuses() == ("dreamed", "dreamed")
    relay.run_user_turn()
    relay.report_state(idle=["a"])
    assert get_dream_statuses() == ("none", "none")
    simulated_host.call("conversation.set", id="a", consolidation=False)
    assert get_dream_statuses() == ("none", "skipped")


@pytest.mark.parametrize(
    ("method", "params"),
    [
        ("settings.set", {"key": "reflection.enabled", "value": False}),
        ("settings.set", {"key": "reflection.tool_calls", "value": 8}),
        ("conversation.set", {"id": "a", "consolidation": False}),
        ("pause", {"minutes": 5}),
    ],
)
def test_reflection_does_not_run_when_disabled(simulated_host, relay, method, params):
    relay.run_user_turn(tools=REFLECTION_TOOL_CALLS)
    assert len(relay.run_remaining_turns()) == 1
    simulated_host.call(method, **params)
    relay.run_user_turn(tools=REFLECTION_TOOL_CALLS)
    assert relay.run_remaining_turns() == []


def test_dream_replaces_running_reflection(simulated_host, relay):
    relay.run_user_turn(tools=REFLECTION_TOOL_CALLS)
    relay.begin_turn()
    simulated_host.call("dream.start")
    relay.end_turn(outcome="failed")
    assert len(relay.list_requests("task.offer")) == 3
    assert "This is a dream" in relay.run_remaining_turns()[0]
    assert list_run_states(simulated_host) == ["done"]
