import pytest

from moonkeep.core.resume_requests import is_resume_request
from tests.support.local_app import extract_ids, make_repository


def add_todo(app, workspace, content, **fields):
    return app.add_memory(content, workspace=str(workspace), layer="project", subcategory="todo", **fields)


def test_snapshot_has_open_todos_and_latest_topic_of_its_workspace(app, repo, tmp_path):
    app.add_memory("Logging moved to JSON", workspace=str(repo), layer="topic")
    topic_id = app.add_memory("Billing migration: invoices are ported", workspace=str(repo), layer="topic")
    todo_id = add_todo(app, repo, "Port the refunds")
    app.update_memory(add_todo(app, repo, "Port the invoices"), state="done")
    add_todo(app, repo, "Rotate the signing key", locked=True)
    add_todo(app, make_repository(tmp_path / "other"), "Translate the landing page")
    conversation = app.open_conversation(repo)
    result = conversation.send_prompt("hello")
    assert extract_ids(result["text"]) == result["snapshot"] == [topic_id, todo_id]
    assert conversation.send_prompt("thanks")["text"] is None
    conversation.call_tool("update", id=todo_id, status="done")
    assert app.restart().open_conversation(repo, "two").send_prompt("hello")["snapshot"] == [topic_id]


def test_snapshot_is_brief_and_resume_request_gets_the_full_view(app, repo):
    urgent_id = add_todo(app, repo, "Fix the checkout. " + "Details follow. " * 20 + "END", importance=3)
    todo_ids = [add_todo(app, repo, f"Port module number {index}") for index in range(11)]
    app.update_memory(todo_ids[0], state="done")
    conversation = app.open_conversation(repo)
    brief = conversation.send_prompt("hello")
    assert (len(brief["snapshot"]), brief["snapshot"][0]) == (5, urgent_id)
    assert "6 more open todos" in brief["text"]
    assert "END" not in brief["text"]
    for asking_conversation in (conversation, app.open_conversation(repo, "two")):
        full = asking_conversation.send_prompt("昨天做到哪了")
        assert sorted(extract_ids(full["text"])) == sorted([urgent_id, *todo_ids])
        assert "END" in full["text"]


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("Continue where we left off", True),
        ("ok, what’s left?", True),
        ("What is still open in this project?", True),
        ("where were we", True),
        ("What was I working on yesterday?", True),
        ("any open todos?", True),
        ("继续昨天的工作", True),
        ("还有哪些没做完", True),
        ("What's left of the buffer after the split?", False),
        ("where are we parsing the header?", False),
        ("continue", False),
        ("Add a left margin to the todo list", False),
        ("这个函数还有什么问题", False),
    ],
)
def test_resume_request_detection(prompt, expected):
    assert is_resume_request(prompt) == expected
