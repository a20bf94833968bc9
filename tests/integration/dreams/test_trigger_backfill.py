"""A dream writes the triggers of older memories."""

from pathlib import Path

import pytest

RULE = "Commit the lockfile with every dependency change"


def test_dream_fills_in_triggers_of_older_memories_once(simulated_host, relay):
    rule_id = simulated_host.add_memory(
        RULE, layer="rules", workspace=str(simulated_host.workspace_directory)
    )
    simulated_host.add_memory("Left without triggers")
    simulated_host.add_memory("Has triggers", triggers={"tasks": ["deploy"]})
    simulated_host.add_memory("Of another workspace", workspace=str(Path("/elsewhere").absolute()))
    simulated_host.simulate_suspend(days=30)
    relay.run_user_turn()
    simulated_host.call("dream.start")
    prompt = relay.begin_turn()
    assert [text in prompt for text in (RULE, "Has triggers", "Of another workspace")] == [True, False, False]
    assert relay.call_tool("memory_update", id=rule_id, triggers={"tasks": ["bump serde"]}).startswith(
        "Updated"
    )
    assert "approval" in relay.call_tool("memory_update", id=rule_id, content="Never mind")
    relay.end_turn()
    record = simulated_host.call("memory.get", id=rule_id)
    assert (record["content"], record["triggers"]["tasks"]) == (RULE, ["bump serde"])
    assert record["updated_at"][:10] == record["created_at"][:10]
    relay.run_user_turn()
    simulated_host.call("dream.start")
    assert "Left without triggers" not in relay.begin_turn()


@pytest.mark.parametrize("fields", [{"workspace": "*"}, {"pinned": True}, {"guards": ["cargo update"]}])
def test_triggers_of_shared_pinned_or_guarding_memory_need_approval(simulated_host, relay, fields):
    fields = {"workspace": str(simulated_host.workspace_directory), **fields}
    rule_id = simulated_host.add_memory(RULE, **fields)
    simulated_host.simulate_suspend(days=30)
    relay.run_user_turn()
    simulated_host.call("dream.start")
    relay.begin_turn()
    assert "approval" in relay.call_tool("memory_update", id=rule_id, triggers={"tasks": ["bump serde"]})
    assert simulated_host.call("memory.get", id=rule_id)["triggers"]["tasks"] == []
    simulated_host.call("inbox.accept", id=simulated_host.list_inbox()[0]["id"])
    assert simulated_host.call("memory.get", id=rule_id)["triggers"]["tasks"] == ["bump serde"]


def test_dream_asks_for_triggers_of_three_shared_memories_at_most(simulated_host, relay):
    for content in ("Alpha", "Bravo", "Charlie", "Delta", "Echo"):
        simulated_host.add_memory(f"Shared note {content}")
    simulated_host.simulate_suspend(days=30)
    relay.run_user_turn()
    simulated_host.call("dream.start")
    assert relay.begin_turn().count("Shared note") == 3
