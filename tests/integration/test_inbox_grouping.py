import pytest

from moonkeep.api.client import ApiError
from moonkeep.core.statements import has_word_overlap, is_same_statement, parse_statement
from tests.support.local_app import make_repository


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("Use pnpm, not npm", "Always use pnpm instead of npm in this repo.", True),
        ("Use pnpm, not npm", "Don't use npm; use pnpm", True),
        ("Run the linter before committing", "Before you commit, run the linter", True),
        ("Releases are tagged on Thursdays", "Releases are always tagged on Thursday mornings", True),
        ("这个项目用 pnpm，不要用 npm", "使用 pnpm 而不是 npm", True),
        ("Avoid running ＤＢ migrations", "Never run DB migration", True),
        ("Use pnpm, not npm", "Use npm, not pnpm", False),
        ("Run the linter before committing", "Run the linter after committing", False),
        ("Squash commits when merging", "Never squash commits when merging", False),
        ("The dev server port is 8080", "The dev server port is 8081", False),
        ("Pass -v to pytest for details", "Pass -V to pytest for details", False),
        ("Push the release branch with git push", "Push the release branch with git push --force", False),
        ("The gateway calls the worker", "The worker calls the gateway", False),
        ("Write the parser in C", "Write the parser in C++", False),
        ("Use tabs", "Use tabs in Go", False),
    ],
)
def test_same_statement(first, second, expected):
    assert is_same_statement(first, second) == is_same_statement(second, first) == expected
    if expected:
        assert has_word_overlap(first, parse_statement(second))
        assert has_word_overlap(second, parse_statement(first))


def list_items(app):
    return app.call("inbox.list")["items"]


def test_rewordings_become_one_item_with_a_count(app, repo, tmp_path):
    conversation = app.open_conversation(repo)
    conversation.call_tool("suggest", content="Tag releases on Thursdays")
    conversation.call_tool("suggest", content="Use pnpm, not npm", triggers={"commands": ["npm install"]})
    conversation.call_tool("suggest", content="Use pnpm, not npm.")
    conversation.call_tool(
        "suggest", content="Always use pnpm instead of npm", triggers={"commands": ["npx"]}
    )
    app.open_conversation(make_repository(tmp_path / "other"), "two").call_tool(
        "suggest", content="Use pnpm, not npm"
    )
    item, *others = list_items(app.restart())
    assert (item["count"], item["variants"]) == (3, ["Always use pnpm instead of npm"])
    assert [other["count"] for other in others] == [1, 1]
    saved = app.get_memory(app.call("inbox.accept", id=item["id"])["id"])
    assert (saved["content"], saved["triggers"]["commands"]) == ("Use pnpm, not npm", ["npm install", "npx"])


def test_rejection_covers_rewordings(app, repo):
    conversation = app.open_conversation(repo)
    conversation.call_tool("suggest", content="Use pnpm, not npm")
    app.call("inbox.reject", id=list_items(app)[0]["id"])
    assert "already been asked" in conversation.call_tool("suggest", content="Use pnpm rather than npm")
    assert list_items(app) == []


def test_merge_extends_the_similar_memory_and_can_be_undone(app, repo):
    stored_text, new_text = (
        "Deploy the shop with make release",
        "Deploy the shop with make release from main only",
    )
    memory_id = app.add_memory(stored_text, layer="rules", pinned=True, keywords=["shipping"])
    app.open_conversation(repo).call_tool("suggest", content=new_text, triggers={"commands": ["make"]})
    (item,) = list_items(app)
    with pytest.raises(ApiError, match="exclude each other"):
        app.call("inbox.accept", id=item["id"], merge=True, replace=True)
    result = app.call("inbox.accept", id=item["id"], merge=True)
    merged = app.get_memory(memory_id)
    assert (result["id"], app.list_contents()) == (memory_id, [f"{stored_text}\n{new_text}"])
    assert (merged["workspace"], merged["pinned"], merged["keywords"]) == ("*", True, ["shipping"])
    assert merged["triggers"]["commands"] == ["make"]
    app.call("change.undo", id=result["change_set"])
    assert app.list_contents() == [stored_text]


def test_merging_a_restatement_keeps_one_text(app, repo):
    app.add_memory("Run the linter before committing", workspace=str(repo))
    app.open_conversation(repo).call_tool("suggest", content="Always run the linter before committing")
    (item,) = list_items(app)
    assert item["restates_similar"]
    app.call("inbox.accept", id=item["id"], merge=True)
    assert app.list_contents() == ["Run the linter before committing"]


def test_accept_command_merges_with_the_similar_memory(app, repo, run_command):
    stored_text = "Deploy the shop with make release"
    memory_id = app.add_memory(stored_text, workspace=str(repo))
    conversation = app.open_conversation(repo)
    for content in (f"{stored_text} from main only", "Invoices are numbered per year"):
        conversation.call_tool("suggest", content=content)
    similar_item, unrelated_item = sorted(list_items(app), key=lambda item: item["content"])
    assert run_command("inbox", "accept", similar_item["id"], "--merge") == f"Accepted as {memory_id}.\n"
    with pytest.raises(ApiError, match="no active similar memory"):
        run_command("inbox", "accept", unrelated_item["id"], "--merge")
    assert app.list_contents() == [f"{stored_text}\n{stored_text} from main only"]
    assert list_items(app) == [unrelated_item]
