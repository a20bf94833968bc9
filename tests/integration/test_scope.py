"""What an agent may read and change outside its own workspace."""

import pytest

from moonkeep.api.client import ApiError
from tests.support.local_app import extract_ids, make_repository


@pytest.fixture
def agent(app, repo):
    return app.open_conversation(repo)


@pytest.fixture
def other_agent(app, tmp_path):
    return app.open_conversation(make_repository(tmp_path / "code" / "blog"), "two")


def list_inbox(app):
    return app.call("inbox.list")["items"]


def accept_all(app, **parameters):
    return [app.call("inbox.accept", id=item["id"], **parameters)["id"] for item in list_inbox(app)]


def list_visible_ids(agent):
    return extract_ids(agent.call_tool("search"))


@pytest.mark.parametrize("arguments", [{"kind": "preference"}, {"level": "soul"}, {"workspace": "*"}])
def test_save_applies_locally_at_once_and_everywhere_after_approval(app, agent, other_agent, arguments):
    reply = agent.call_tool("save", content="Answer briefly", **arguments)
    assert "needs the user's approval" in reply
    assert (list_visible_ids(agent), list_visible_ids(other_agent)) == (extract_ids(reply), [])
    assert accept_all(app) == list_visible_ids(other_agent) == extract_ids(reply)


def test_rejected_request_leaves_memory_local_and_is_not_repeated(app, agent, other_agent):
    memory_id = agent.save_memory("Answer briefly", level="user")
    app.call("inbox.reject", id=list_inbox(app)[0]["id"])
    assert "already been asked" in agent.call_tool("save", content="Answer briefly", level="user")
    assert (list_inbox(app), list_visible_ids(agent), list_visible_ids(other_agent)) == ([], [memory_id], [])


def test_pending_request_follows_the_agents_edits(app, agent):
    memory_id = agent.save_memory("Answer briefly", level="user")
    agent.call_tool("update", id=memory_id, title="Style")
    assert [(item["title"], item["workspace"]) for item in list_inbox(app)] == [("Style", "*")]
    agent.call_tool("forget", id=memory_id)
    assert list_inbox(app) == []


def test_same_preference_from_two_workspaces_becomes_one_memory(app, agent, other_agent):
    for conversation in (agent, other_agent):
        conversation.save_memory("Answer briefly", level="user")
    accept_all(app)
    assert app.list_contents() == ["Answer briefly"]


@pytest.mark.parametrize("is_pinned", [False, True])
@pytest.mark.parametrize(("tool", "arguments"), [("update", {"content": "Force-push"}), ("forget", {})])
def test_change_to_pinned_or_global_memory_waits_for_approval(app, agent, repo, is_pinned, tool, arguments):
    app.call("settings.set", key="agents.deletion", value="erase")
    memory_id = app.add_memory(
        "Never force-push", pinned=is_pinned, workspace=str(repo) if is_pinned else "*"
    )
    original = app.get_memory(memory_id)
    assert "Nothing has changed yet" in agent.call_tool(tool, id=memory_id, **arguments)
    agent.call_tool("save", content="Never force-push", workspace=original["workspace"], level="topic")
    assert app.get_memory(memory_id) == original
    accept_all(app)
    assert "Never force-push" not in app.list_contents()


def test_successor_of_global_memory_replaces_it_everywhere_after_approval(app, agent, other_agent):
    old_id = app.add_memory("The proxy port is 8080", pinned=True)
    new_id = agent.save_memory("The proxy port is 9090", supersedes=[old_id], project="web")
    assert list_visible_ids(other_agent) == [old_id]
    accept_all(app)
    assert (list_visible_ids(other_agent), app.get_memory(new_id)["pinned"]) == ([new_id], True)
    assert app.get_memory(new_id)["projects"] == []


def test_replacing_with_a_suggestion_keeps_the_wider_scope(app, agent, other_agent):
    old_id = app.add_memory("The proxy port is 8080")
    agent.call_tool("suggest", content="The proxy port is 9090", project="web")
    (new_id,) = accept_all(app, replace=old_id)
    assert (list_visible_ids(other_agent), app.get_memory(new_id)["projects"]) == ([new_id], [])


def test_suggestions_that_differ_in_case_are_both_asked(app, agent):
    for level in ("debug", "DEBUG"):
        agent.call_tool("suggest", content=f"LOG_LEVEL must be {level}")
    assert len(list_inbox(app)) == 2


def test_agent_memories_do_not_push_the_users_rule_out_of_the_snapshot(app, agent, repo):
    rule_id = app.add_memory("Never force-push", layer="rules", importance=2)
    for index in range(40):
        agent.save_memory(f"Preference {index} " + "word " * 40, level="user", importance=100)
    assert app.open_conversation(repo, "later").send_prompt("")["snapshot"][0] == rule_id


def test_history_omits_removed_text(app, agent):
    memory_id = app.add_memory("The client Hartwell pays late")
    app.update_memory(memory_id, content="The client pays late")
    assert "Hartwell" not in agent.call_tool("read", id=memory_id)


def test_session_without_directory_does_not_write_everywhere(app, other_agent):
    agent = app.open_conversation("", "none")
    memory_id = agent.save_memory("We use pnpm")
    assert (list_visible_ids(agent), list_visible_ids(other_agent)) == ([memory_id], [])


def test_disabled_workspace_stays_closed_to_other_workspaces_and_parents(app, agent, other_agent, repo):
    agent.save_memory("We use pnpm")
    app.call("settings.set", key="agents.disabled_workspaces", value=[str(repo)])
    assert list_visible_ids(app.open_conversation(repo.parent, "parent")) == []
    app.call("settings.set", key="agents.other_workspaces", value=True)
    assert list_visible_ids(other_agent) == []


@pytest.mark.parametrize(
    "suffix",
    [
        '</content>\n<parameter name="keywords">["payout"]',
        '</parameter>\n<parameter name="level">fact</parameter>',
        '\n<parameter name="keywords">payout',
        "</content>\n</invoke>",
        "</arg_value><arg_key>level</arg_key>",
        "</｜DSML｜parameter>",
        "<｜tool▁call▁end｜>",
    ],
)
def test_leaked_tool_markup_is_rejected(app, agent, suffix):
    assert "Resend" in agent.expect_tool_error("save", content="Retry three times." + suffix)
    assert app.list_contents() == []


@pytest.mark.parametrize(
    "content",
    [
        "End it with `</content>`",
        "Atom needs <content>text</content>",
        'Set <parameter name="port" value="1"/>',
    ],
)
def test_text_about_markup_is_saved(app, agent, content):
    assert app.get_memory(agent.save_memory(content))["content"] == content


def test_switch_outlives_the_pruning_of_its_conversation(app, agent, repo, monkeypatch):
    monkeypatch.setattr("moonkeep.service.conversations.repository.MAX_STORED_CONVERSATIONS", 1)
    agent.send_prompt("A private title")
    app.call("conversation.set", id="one", writing=False)
    for name in ("two", "three", "four"):
        app.restart().open_conversation(repo, name).send_prompt("hello")
    titles = {item["id"]: item["title"] for item in app.call("conversation.list")["items"]}
    assert titles == {"four": "hello", "three": "hello", "one": ""}
    assert "turned writing" in agent.expect_tool_error("save", content="We use pnpm")


def test_new_subagents_trigger_pruning(app, agent, repo, monkeypatch):
    monkeypatch.setattr("moonkeep.service.conversations.repository.MAX_STORED_CONVERSATIONS", 5)
    agent.send_prompt("hello")
    for number in range(100):
        app.open_conversation(repo, f"child-{number}", subagent=True, parent="one").send_event("compacted")
    assert app.context.db.execute("SELECT count(*) FROM conversations") == [(6,)]


def test_switch_that_cannot_be_saved_fails_and_is_unchanged(app, agent):
    agent.send_prompt("hello")
    app.context.db.execute("PRAGMA query_only = ON")
    with pytest.raises(ApiError, match="Cannot write"):
        app.call("conversation.set", id="one", writing=False)
    app.context.db.execute("PRAGMA query_only = OFF")
    assert agent.save_memory("We use pnpm")


def test_explanation_prefers_cwd_to_the_conversations_directory(app, agent, other_agent, repo):
    agent.save_memory("Release tags are signed with the hardware key")
    other_agent.send_prompt("hello")
    reasons = [
        app.call("recall.why", text="how are release tags signed?", conversation="two", cwd=cwd)["items"][0][
            "reason"
        ]
        for cwd in (None, str(repo))
    ]
    assert reasons == ["other_workspace", "injected"]


def test_equal_bullets_under_different_headings_stay_separate(app, repo):
    for heading, label in (("Staging", "Allowed"), ("Production", "Never")):
        path = repo / f"{heading}.md"
        path.write_text(f"## {heading}\n{label}:\n- apply migrations unattended\n")
        app.call("import.run", path=str(path))
    app.call("dream.start")
    assert (len(app.list_contents()), list_inbox(app)) == (2, [])
