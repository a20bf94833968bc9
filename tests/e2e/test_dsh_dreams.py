"""Reflection and dreams inside the real DSH."""

import re
import threading

import pytest

from tests.support.dsh import IS_DSH_0_1
from tests.support.scripted_model import HANG, HttpError, ToolCall, count_occurrences, extract_texts
from tests.support.waiting import wait_until

DREAM, REFLECTION = "This is a dream", "This is a note from Moonkeep"
CACHE = "The session cache lives in Redis"

requires_web_profile = pytest.mark.skipif(
    IS_DSH_0_1, reason="the web profile of DSH 0.1 cannot create sessions"
)


def build_glob_calls(call_count=7):
    return [ToolCall("glob", {"pattern": f"*.{number}"}) for number in range(call_count)]


def build_save_call(content, **arguments):
    return ToolCall("memory_save", {"content": content, **arguments})


def set_dream_settings(service, **values):
    for key, value in values.items():
        service.call("settings.set", key=f"dream.{key}", value=value)


def enable_idle_dreams(service, **values):
    set_dream_settings(
        service, suppress_windows=[], min_prompts=1, idle_minutes=0.001, **values, check_minutes=0.001
    )


def list_runs(service):
    return service.call("dream.runs")["items"][::-1]


def wait_for_runs(service, *states):
    wait_until(lambda: [run["state"] for run in list_runs(service)] == list(states))
    return list_runs(service)


def get_memories_by_content(service):
    return {record["content"]: record for record in service.call("memory.list", state="all")["items"]}


def list_inbox_items(service):
    return service.call("inbox.list")["items"]


def find_task_prompts(model, marker):
    return {text for request in model.requests for text in extract_texts(request, "user") if marker in text}


def extract_listed_ids(request):
    listing = next(text for text in reversed(extract_texts(request, "user")) if DREAM in text)
    return re.findall(r"^- \[(\w+)\]", listing, re.MULTILINE)


def start_hanging_dream(user, session, model, *first_replies):
    request_count = len(model.requests)
    model.queue_replies(*first_replies, HANG)
    assert user.run_command(session, "/dream")["kind"] == "success"
    wait_until(lambda: len(model.requests) > request_count + len(first_replies))


@requires_web_profile
def test_long_turn_triggers_one_reflection_whose_writes_go_to_inbox(dsh, running_service, model):
    with dsh.connect(running_service).start_web() as user:
        session = user.create_session()
        for turn in ([build_glob_calls(6), "done"], [build_glob_calls(), ToolCall("memory_search"), "done"]):
            model.queue_replies(*turn)
            user.run_turn(session, "Look around")
        model.queue_replies(build_glob_calls(), HANG)
        user.send_prompt(session, "Look again")
        wait_until(lambda: len(model.requests) == 7)
        user.press_stop(session)
        user.wait_until_idle(session)

        lessons = [ToolCall("memory_suggest", {"content": "Globs need no shell"}), build_save_call(CACHE)]
        model.queue_replies(build_glob_calls(), "the answer", [*lessons, *build_glob_calls()], "Two notes.")
        user.run_turn(session, "Look once more")
        wait_until(lambda: len(model.requests) == 11)
        user.run_turn(session, "Thanks")
    assert [count_occurrences(request, REFLECTION) for request in model.requests] == [0] * 9 + [1] * 3
    assert extract_texts(model.requests[9], "assistant")[-1] == "the answer"
    assert {item["content"] for item in list_inbox_items(running_service)} == {"Globs need no shell", CACHE}
    assert get_memories_by_content(running_service) == {}


def test_sdk_and_headless_runs_trigger_no_reflection(dsh, running_service, model):
    model.queue_replies(build_glob_calls(), "the answer", "more", build_glob_calls(), "the answer")
    with dsh.connect(running_service).start_sdk() as user:
        assert user.run_turn("a", "Look around") == "the answer"
        assert user.run_turn("a", "And?") == "more"
    assert dsh.run_headless("Look around").stdout.strip() == "the answer"
    assert len(model.requests) == 5


@requires_web_profile
def test_idle_conversation_is_reopened_and_dreamed_once(dsh, running_service, model):
    overview = build_save_call("The shop sells tea", level="project", subcategory="overview", project="shop")
    with dsh.connect(running_service).start_web() as user:
        session = user.create_session()
        model.queue_replies([build_save_call(CACHE), overview])
        user.run_turn(session, "We moved the cache to Valkey")
    before = len(model.requests)
    update_arguments = {
        "id": get_memories_by_content(running_service)[CACHE]["id"],
        "content": "The cache lives in Valkey",
        "reason": "It moved",
    }
    model.queue_replies(ToolCall("memory_update", update_arguments))
    with dsh.start_web():
        enable_idle_dreams(running_service, cooldown_hours=0)
        (run,) = wait_for_runs(running_service, "done")
        assert running_service.call("dream.schedule")["items"][0]["reason"] == "dreamed"
    assert len(model.requests) - before == 4
    assert len(find_task_prompts(model, DREAM)) == 3
    assert count_occurrences(model.requests[-1], "We moved the cache to Valkey") == 1
    assert (run["trigger"], run["tokens"], run["summary"]) == ("idle", 4 * 11, "1 updated")
    (change,) = run["changes"]
    (edit,) = change["edits"]
    assert (edit["before"]["content"], edit["after"]["content"]) == (CACHE, update_arguments["content"])
    assert change["reason"] == "It moved"
    assert running_service.call("status")["moon"] == "dreamed"


def test_dream_loses_nothing_when_model_deletes_every_memory(dsh, running_service, model):
    duplicates = ["Deploys run from the release branch", "Deploys run from the release branch only"]
    facts = [f"alpha{number} beta{number}" for number in range(12)]
    running_service.add_memory("Never force-push", pinned=True)
    running_service.call("settings.set", key="agents.deletion", value="erase")
    with dsh.connect(running_service).start_sdk() as user:
        model.queue_replies([build_save_call(content) for content in duplicates + facts])
        user.run_turn("a", "Remember all that")
        before = get_memories_by_content(running_service)
        write = ToolCall("write", {"file_path": str(dsh.working_directory / "dreamt.txt"), "content": "x"})
        model.queue_replies(
            lambda request: [
                write,
                *(ToolCall("memory_forget", {"id": i}) for i in extract_listed_ids(request)),
            ]
        )
        user.run_turn("a", "/dream")
    (run,) = wait_for_runs(running_service, "done")
    after = get_memories_by_content(running_service)
    kept = {content for content, record in after.items() if record["state"] == "active"}
    assert sorted(record["state"] for record in after.values()) == ["active"] * 7 + ["archived"] * 8
    assert "Never force-push" in kept
    assert len(kept & set(duplicates)) == 1
    assert len(list_inbox_items(running_service)) == run["proposed"] == 7
    assert not (dsh.working_directory / "dreamt.txt").exists()
    assert running_service.run_cli("dream", "--undo").returncode == 0
    assert get_memories_by_content(running_service) == before


def test_headless_run_can_request_dream(dsh, running_service, model):
    model.queue_replies([build_save_call(CACHE), ToolCall("memory_dream")])
    assert dsh.connect(running_service).run_headless("Remember it, then dream").returncode == 0
    wait_for_runs(running_service, "done")
    assert len(find_task_prompts(model, DREAM)) == 2


@requires_web_profile
def test_stop_or_prompt_interrupts_dream_and_later_writes_are_attributed_to_agent(
    dsh, running_service, model
):
    with dsh.connect(running_service).start_web() as user:
        session = user.create_session()
        model.queue_replies(build_save_call(CACHE))
        user.run_turn(session, "Remember it")
        start_hanging_dream(user, session, model)
        assert running_service.call("status")["moon"] == "dreaming"
        assert "already" in user.run_command(session, "/dream")["text"]
        user.press_stop(session)
        wait_for_runs(running_service, "interrupted")

        for mode in ("queue", "steer"):
            user.wait_until_idle(session)
            start_hanging_dream(user, session, model, build_save_call(f"Dreamt before a {mode}"))
            model.queue_replies(build_save_call(f"Asked for in a {mode}"))
            user.send_prompt(session, "Remember this too", mode)
            wait_until(lambda mode=mode: f"Asked for in a {mode}" in get_memories_by_content(running_service))
        user.wait_until_idle(session)
    stopped, *interrupted_by_prompt = wait_for_runs(running_service, *["interrupted"] * 3)
    assert stopped["changes"] == []
    assert [run["summary"] for run in interrupted_by_prompt] == ["1 added"] * 2
    sources = {
        content: record["source"] for content, record in get_memories_by_content(running_service).items()
    }
    assert (sources["Dreamt before a steer"], sources["Asked for in a steer"]) == ("dream", "agent:dsh")
    assert len(model.requests) == 2 + 1 + 2 * 4


def test_prompt_interrupts_dream_in_sdk_and_gets_own_answer(dsh, running_service, model):
    prompt_sent = threading.Event()
    with dsh.connect(running_service).start_sdk() as user:
        model.queue_replies(build_save_call(CACHE))
        user.run_turn("a", "Remember it")
        model.queue_replies(
            lambda _: prompt_sent.wait(30) and build_save_call("Dreamt too late"),
            build_save_call("Asked for"),
            "the answer",
        )
        running_service.call("dream.start")
        wait_until(lambda: len(model.requests) == 3)
        user.send_prompt("a", "Remember this too")
        prompt_sent.set()
        (run,) = wait_for_runs(running_service, "interrupted")
        wait_until(lambda: len(model.requests) == 5)
        user.wait_until_idle("a")
    assert run["changes"] == []
    assert get_memories_by_content(running_service).keys() == {CACHE, "Asked for"}


def test_subagent_result_interrupts_dream_and_agent_continues(dsh, running_service, model):
    dreaming, result = threading.Event(), dsh.working_directory / "result.txt"

    def generate_reply(request):
        user_texts = extract_texts(request, "user")
        if user_texts[0].startswith("You are the helper"):
            dreaming.wait(30)
            return "found it"
        if DREAM in user_texts[-1]:
            dreaming.set()
            return ToolCall("memory_search")
        if "found it" in user_texts[-1]:
            return ToolCall("write", {"file_path": str(result), "content": "x"})
        return ToolCall("memory_search") if dreaming.is_set() and not result.exists() else "ok"

    set_dream_settings(running_service, max_steps=200)
    model.default_reply = generate_reply
    model.queue_replies(ToolCall("subagent", {"description": "Ask a helper", "prompt": "You are the helper"}))
    with dsh.connect(running_service).start_sdk() as user:
        user.run_turn("a", "Hand this over")
        running_service.call("dream.start")
        wait_until(result.exists)
    assert wait_for_runs(running_service, "interrupted")[0]["error"] == ""


def test_dream_retries_failing_model_three_times_and_stops_at_step_limit(dsh, running_service, model):
    with dsh.connect(running_service).start_sdk() as user:
        user.run_turn("a", "hello")
        model.default_reply = HttpError(message="no credit left")
        enable_idle_dreams(running_service)
        attempts = wait_for_runs(running_service, *["failed"] * 3)
        assert all("no credit left" in run["error"] for run in attempts)
        assert running_service.call("dream.schedule")["items"][0]["reason"] == "gave_up"
        assert len(model.requests) == 1 + 3

        set_dream_settings(running_service, max_steps=4)
        model.default_reply = lambda _: ToolCall("memory_search")
        running_service.call("dream.start")
        assert "4 requests" in wait_for_runs(running_service, *["failed"] * 3, "interrupted")[-1]["error"]
        user.wait_until_idle("a")
        assert len(model.requests) == 1 + 3 + 4


def test_dream_uses_configured_model_and_ends_when_service_is_killed(dsh, running_service, model):
    set_dream_settings(running_service, model="deepseek-v4-pro")
    with dsh.connect(running_service).start_sdk() as user:
        model.queue_replies(build_save_call(CACHE))
        user.run_turn("a", "Remember it")
        start_hanging_dream(user, "a", model)
        running_service.kill()
        user.wait_until_idle("a")
        running_service.start()
        wait_for_runs(running_service, "failed")
        model.queue_replies(
            ToolCall("memory_forget", {"id": get_memories_by_content(running_service)[CACHE]["id"]})
        )
        user.run_turn("a", "Forget it")
    default_model, _, dreaming, *later = (request["model"] for request in model.requests)
    assert default_model != dreaming == "deepseek-v4-pro"
    assert later == [default_model] * 2
    assert get_memories_by_content(running_service)[CACHE]["state"] == "trashed"
