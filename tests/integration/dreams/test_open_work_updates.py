"""Reflections and dreams keep the open todos and the topic current."""

import pytest

from tests.support.local_app import extract_ids

OLD_TOPIC, NEW_TOPIC = "Billing migration: just started", "Billing migration: invoices are ported"
OLD_TODO, NEW_TODO = "Port the invoices", "Rewrite the refund job"


@pytest.fixture
def open_work_ids(simulated_host, relay):
    """The ids of a topic and a todo that an earlier conversation saved."""
    replies = (
        relay.call_tool("memory_save", "earlier", content=OLD_TOPIC, level="topic"),
        relay.call_tool("memory_save", "earlier", content=OLD_TODO, level="project", subcategory="todo"),
    )
    simulated_host.advance_time(minutes=1)
    return [extract_ids(reply)[0] for reply in replies]


def update_open_work(relay, open_work_ids, add_tool):
    topic_id, todo_id = open_work_ids
    relay.call_tool("memory_update", id=todo_id, status="done", reason="Finished")
    relay.call_tool("memory_update", id=topic_id, content=NEW_TOPIC, reason="Progress")
    relay.call_tool(add_tool, content=NEW_TODO, level="project", subcategory="todo")
    relay.end_turn()


def list_snapshot_contents(host, relay, conversation):
    result = host.call("session.prompt", session=relay.build_session(conversation), text="hello")
    return [host.call("memory.get", id=memory_id)["content"] for memory_id in result["snapshot"]]


@pytest.mark.parametrize("add_tool", ["memory_save", "memory_suggest"])
def test_reflection_updates_open_work_once_accepted(simulated_host, relay, open_work_ids, add_tool):
    relay.run_user_turn(tools=["bash"] * 7)
    assert "subcategory todo" in relay.begin_turn()
    update_open_work(relay, open_work_ids, add_tool)
    assert list_snapshot_contents(simulated_host, relay, "before") == [OLD_TOPIC, OLD_TODO]
    for item in simulated_host.list_inbox():
        simulated_host.call("inbox.accept", id=item["id"])
    assert list_snapshot_contents(simulated_host, relay, "after") == [NEW_TOPIC, NEW_TODO]


def test_dream_updates_open_work_without_approval(simulated_host, relay, open_work_ids):
    relay.run_user_turn()
    simulated_host.advance_time(minutes=1)
    simulated_host.call("dream.start", conversation="a")
    assert OLD_TODO in relay.begin_turn()
    relay.end_turn()
    assert OLD_TOPIC in relay.begin_turn()
    update_open_work(relay, open_work_ids, "memory_save")
    assert simulated_host.list_inbox() == []
    assert list_snapshot_contents(simulated_host, relay, "after") == [NEW_TOPIC, NEW_TODO]


def test_later_rewrite_of_a_topic_replaces_the_pending_one(simulated_host, relay, open_work_ids):
    for conversation, content in (("a", "Billing migration: half done"), ("b", NEW_TOPIC)):
        relay.run_user_turn(conversation, tools=["bash"] * 7)
        relay.begin_turn(conversation)
        relay.call_tool("memory_update", conversation, id=open_work_ids[0], content=content)
        relay.end_turn(conversation)
    assert [item["content"] for item in simulated_host.list_inbox()] == [NEW_TOPIC]
