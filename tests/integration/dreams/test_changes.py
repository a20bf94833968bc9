"""The changes that a dream or a reflection may make, and undoing them."""

import pytest

from moonkeep.api.client import ApiError

CACHE, QUEUE, LOGS = "The cache is in Redis", "Jobs wait in RabbitMQ", "Logs rotate weekly"


def begin_dream(simulated_host, relay):
    simulated_host.advance_time(minutes=1)
    simulated_host.call("dream.start")
    return relay.begin_turn()


def get_field(simulated_host, memory_id, name="content"):
    return simulated_host.call("memory.get", id=memory_id)[name]


def test_dream_skips_memories_changed_during_run(simulated_host, relay):
    cache, queue = relay.run_user_turn(save_contents=[CACHE, QUEUE])
    begin_dream(simulated_host, relay)
    simulated_host.call("memory.update", ids=[cache], fields={"content": "The cache is in Valkey"})
    added = simulated_host.add_memory("Added meanwhile", source="agent:codex")
    replies = [
        relay.call_tool("memory_update", id=memory_id, content="Dreamt")
        for memory_id in (cache, added, queue)
    ]
    assert [reply.split()[0] for reply in replies] == ["Skipped:", "Skipped:", "Updated."]
    assert [get_field(simulated_host, memory_id) for memory_id in (cache, added)] == [
        "The cache is in Valkey",
        "Added meanwhile",
    ]
    assert simulated_host.list_runs()[0]["summary"] == "1 updated · 2 skipped"


def test_dream_change_to_user_memory_needs_approval(simulated_host, relay):
    user_memory_id = simulated_host.add_memory(CACHE)
    relay.call_tool("memory_read", id=user_memory_id)
    relay.run_user_turn()
    assert CACHE in begin_dream(simulated_host, relay)
    reply = relay.call_tool(
        "memory_save", content="The cache is in Valkey", supersedes=[user_memory_id], reason="It moved."
    )
    assert "awaits" in reply
    assert [record["content"] for record in simulated_host.call("memory.list")["items"]] == [CACHE]
    (item,) = simulated_host.list_inbox()
    assert item["reason"].endswith("It moved.")
    simulated_host.call("inbox.accept", id=item["id"])
    assert [record["content"] for record in simulated_host.call("memory.list")["items"]] == [
        "The cache is in Valkey"
    ]


def test_memories_that_user_edited_or_restored_are_protected(simulated_host, relay):
    cache, queue, logs = relay.run_user_turn(save_contents=[CACHE, QUEUE, LOGS])
    simulated_host.call("memory.update", ids=[queue], fields={"content": "Jobs wait in Kafka"})
    begin_dream(simulated_host, relay)
    relay.call_tool("memory_forget", id=cache)
    simulated_host.call("dream.undo")
    relay.end_turn(outcome="failed")
    relay.run_user_turn()
    begin_dream(simulated_host, relay)
    for memory_id in (cache, queue, logs):
        relay.call_tool("memory_forget", id=memory_id)
    assert [get_field(simulated_host, memory_id, "state") for memory_id in (cache, queue, logs)] == [
        "active",
        "active",
        "archived",
    ]
    assert len(simulated_host.list_inbox()) == 2


def test_dream_lists_only_memories_seen_in_conversation_after_compaction(simulated_host, relay):
    simulated_host.add_memory(LOGS)
    _, locked = relay.run_user_turn(save_contents=[CACHE, QUEUE])
    simulated_host.call("memory.update", ids=[locked], fields={"locked": True})
    simulated_host.call("session.event", session=relay.build_session("a"), type="compacted")
    relay.run_user_turn()
    text = begin_dream(simulated_host, relay)
    assert [content in text for content in (CACHE, QUEUE, LOGS)] == [True, False, False]


def test_archive_limit_applies_across_retries(simulated_host, relay):
    ids = relay.run_user_turn(save_contents=[f"alpha{n} beta{n}" for n in range(8)])
    for id_batch in (ids[:4], ids[4:]):
        begin_dream(simulated_host, relay)
        for memory_id in id_batch:
            relay.call_tool("memory_forget", id=memory_id)
        relay.end_turn(outcome="failed")
    assert [run["summary"] for run in simulated_host.list_runs()] == [
        "4 archived",
        "1 archived · 3 sent to the inbox",
    ]


def test_undo_reverts_one_change_set_or_run_and_keeps_later_edits(simulated_host, relay):
    cache, queue, logs = relay.run_user_turn(save_contents=[CACHE, QUEUE, LOGS])
    begin_dream(simulated_host, relay)
    relay.call_tool("memory_forget", id=cache)
    for content in ("Jobs wait in Kafka", "Jobs wait in NATS"):
        relay.call_tool("memory_update", id=queue, content=content)
    relay.call_tool("memory_update", id=logs, content="Logs rotate daily")
    relay.call_tool("memory_save", content="Dreamt")
    simulated_host.call("memory.update", ids=[logs], fields={"content": "Logs rotate hourly"})
    simulated_host.call("memory.update", ids=[queue], fields={"importance": 3})

    first_change_set = simulated_host.list_runs()[0]["changes"][0]["change_set"]
    assert simulated_host.call("dream.undo", change_set=first_change_set)["undone"] == 1
    assert [change["undone"] for change in simulated_host.list_runs()[0]["changes"]] == [True] + [False] * 4
    result = simulated_host.call("dream.undo")
    assert (result["undone"], result["skipped"]) == (3, 1)
    active = {record["content"] for record in simulated_host.call("memory.list")["items"]}
    assert (active, get_field(simulated_host, queue, "importance")) == (
        {CACHE, QUEUE, "Logs rotate hourly"},
        3,
    )
    (run,) = simulated_host.list_runs()
    assert (run["state"], [change["undone"] for change in run["changes"]]) == (
        "interrupted",
        [True, True, True, False, True],
    )
    with pytest.raises(ApiError, match="left to undo"):
        simulated_host.call("dream.undo", change_set=first_change_set)


def test_second_undo_does_not_revert_older_run(simulated_host, relay):
    cache, queue = relay.run_user_turn(save_contents=[CACHE, QUEUE])
    for memory_id in (cache, queue):
        begin_dream(simulated_host, relay)
        relay.call_tool("memory_forget", id=memory_id)
        relay.end_turn()
        relay.run_remaining_turns()
    simulated_host.call("dream.undo")
    with pytest.raises(ApiError, match="left to undo"):
        simulated_host.call("dream.undo")
    assert [get_field(simulated_host, memory_id, "state") for memory_id in (cache, queue)] == [
        "archived",
        "active",
    ]
    simulated_host.call("dream.undo", run=simulated_host.list_runs()[0]["id"])
    assert get_field(simulated_host, cache, "state") == "active"


def test_erase_removes_memory_text_from_run(simulated_host, relay):
    (cache,) = relay.run_user_turn(save_contents=[CACHE])
    begin_dream(simulated_host, relay)
    relay.call_tool("memory_update", id=cache, importance=2, reason="Redis matters")
    assert "Redis" in str(simulated_host.list_runs())
    simulated_host.call("memory.erase", ids=[cache])
    assert "Redis" not in str(simulated_host.list_runs())


def test_erase_clears_run_error_that_quotes_memory(simulated_host, relay):
    (cache,) = relay.run_user_turn(save_contents=[CACHE])
    for error in (f"The provider rejected: {CACHE}", "Rate limit exceeded"):
        begin_dream(simulated_host, relay)
        relay.end_turn(outcome="failed", error=error)
    simulated_host.call("memory.erase", ids=[cache])
    assert [run["error"] for run in simulated_host.list_runs()] == ["", "Rate limit exceeded"]


def test_erase_clears_reflection_error_that_quotes_the_memory(simulated_host, relay):
    (cache,) = relay.run_user_turn(save_contents=[CACHE], tools=["bash"] * 7)
    relay.begin_turn()
    relay.end_turn(outcome="failed", error=f"The provider rejected: {CACHE}")
    assert CACHE in simulated_host.call("dream.schedule")["reflection_error"]
    simulated_host.call("memory.erase", ids=[cache])
    assert simulated_host.call("dream.schedule")["reflection_error"] == ""


def test_project_round_lists_the_newest_memories_with_the_seen_labels(simulated_host, relay):
    simulated_host.set_dream_settings(max_memories=2)
    workspace = str(simulated_host.workspace_directory)
    labels = {
        "Oldest": ["shop"],
        "Newer": ["SHOP", "blog"],
        "Newest": ["shop"],
        "Blog": ["blog"],
        "Plain": [],
    }
    for name, projects in labels.items():
        simulated_host.add_memory(f"{name} design", layer="project", projects=projects, workspace=workspace)
    relay.call_tool("memory_save", content=CACHE, project="Shop")
    simulated_host.call("dream.start")
    prompt = relay.run_remaining_turns()[2]
    assert [name for name in labels if f"{name} design" in prompt] == ["Newer", "Newest"]


def test_reflection_changes_need_approval(simulated_host, relay):
    (cache,) = relay.run_user_turn(save_contents=[CACHE], tools=["bash"] * 7)
    relay.begin_turn()
    relay.call_tool("memory_forget", id=cache, reason="It proved wrong")
    relay.call_tool("memory_save", content=QUEUE)
    assert [record["content"] for record in simulated_host.call("memory.list")["items"]] == [CACHE]
    assert [item["kind"] for item in simulated_host.list_inbox()] == ["change", "new"]
    simulated_host.call("inbox.accept", id=simulated_host.list_inbox()[0]["id"])
    assert get_field(simulated_host, cache, "state") == "archived"
