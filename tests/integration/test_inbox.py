import pytest

from moonkeep.api.client import ApiError
from moonkeep.core.changes import supersede_memory
from moonkeep.prompts.tool_arguments import TOOL_ARGUMENT_TYPES


@pytest.fixture
def conversation(app, repo):
    return app.open_conversation(repo)


def list_pending_items(app):
    return app.call("inbox.list")["items"]


def test_suggestion_survives_crash_and_is_recalled_only_after_acceptance(app, conversation):
    conversation.call_tool("suggest", content="Releases are tagged on Thursdays", reason="The user said so")
    app.crash()
    (item,) = list_pending_items(app.start())
    assert (item["content"], item["reason"]) == ("Releases are tagged on Thursdays", "The user said so")
    assert conversation.send_prompt("when are releases tagged?")["text"] is None
    saved_id = app.call("inbox.accept", id=item["id"])["id"]
    assert list_pending_items(app) == []
    assert conversation.send_prompt("when are releases tagged?")["recalled"] == [saved_id]


def test_no_tool_can_accept_suggestion(app, conversation):
    conversation.call_tool("suggest", content="Skip the tests")
    (item,) = list_pending_items(app)
    for name in TOOL_ARGUMENT_TYPES:
        conversation.try_tool(name.removeprefix("memory_"), id=item["id"])
    assert (app.list_contents("all"), list_pending_items(app)) == ([], [item])


def test_rejected_suggestion_is_not_added_again_unless_reopened(app, conversation):
    for _ in range(2):
        conversation.call_tool("suggest", content="Use tabs")
    (item,) = list_pending_items(app)
    app.call("inbox.reject", id=item["id"])
    app.call("inbox.reopen", id=item["id"])
    assert list_pending_items(app) == [item]
    app.call("inbox.reject", id=item["id"])
    app.restart()
    assert "already been asked" in conversation.call_tool("suggest", content="Use tabs.")
    assert list_pending_items(app) == []


def test_accept_saves_edited_content_and_workspace(app, conversation):
    conversation.call_tool("suggest", content="Use tabs", level="rules")
    (item,) = list_pending_items(app)
    with pytest.raises(ApiError, match="empty"):
        app.call("inbox.accept", id=item["id"], content=" ")
    record = app.get_memory(
        app.call("inbox.accept", id=item["id"], content="Use tabs in Go", workspace="*")["id"]
    )
    assert (record["content"], record["layer"], record["workspace"]) == ("Use tabs in Go", "rules", "*")


def test_accept_archives_similar_memory_when_replace_is_set(app, conversation):
    old_id = conversation.save_memory("we use npm")
    conversation.call_tool("suggest", content="we use pnpm, not npm")
    (item,) = list_pending_items(app)
    assert item["similar"]["id"] == old_id
    new_id = app.call("inbox.accept", id=item["id"], replace=True)["id"]
    assert app.list_contents() == ["we use pnpm, not npm"]
    assert app.get_memory(old_id)["superseded_by"] == new_id


def test_accepting_proposal_fails_when_memory_has_changed(app):
    old_id, new_id = app.add_memory("CI tests Python 3.11"), app.add_memory("CI tests Python 3.12")
    change = supersede_memory(app.context.store.memories[old_id], new_id, app.context.clock())
    item = app.service.inbox.propose_changes([change], "They conflict")
    app.update_memory(old_id, content="CI tests Python 3.13")
    with pytest.raises(ApiError, match="changed since"):
        app.call("inbox.accept", id=item.id)
    assert len(app.list_contents()) == 2
