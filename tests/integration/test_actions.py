"""Recall on an agent's commands, reads, edits and errors."""

from pathlib import Path

import pytest

from tests.support.local_app import UNRELATED_MEMORIES, find_files_containing, make_repository, run_git

FACT = "Database migrations run with `alembic upgrade head`"
COMMAND = "alembic upgrade head"
NOTHING = {"text": None, "recalled": [], "hold": False}


@pytest.fixture
def conversation(app, repo):
    app.call("memory.add", memories=[{"content": text} for text in UNRELATED_MEMORIES])
    conversation = app.open_conversation(repo)
    conversation.send_prompt("ok")
    return conversation


def test_action_recalls_a_memory_once(app, conversation):
    fact_id = app.add_memory(FACT)
    result = conversation.send_action("command", COMMAND)
    assert (result["recalled"], result["hold"]) == ([fact_id], False)
    assert FACT in result["text"]
    assert conversation.send_action("command", COMMAND) == NOTHING


def test_subagent_gets_pinned_rules_and_recall_under_its_own_delivery_states(app, conversation, repo):
    pinned_id, fact_id = app.add_memory("Never force-push", pinned=True), app.add_memory(FACT)
    app.add_memory("Prefers Chinese", layer="user")
    for name in ("first", "second"):
        child = app.open_conversation(repo, name, subagent=True, parent="one")
        assert child.send_action("command", COMMAND)["recalled"] == [pinned_id, fact_id]
        assert child.send_action("command", COMMAND) == NOTHING
    assert conversation.send_action("command", COMMAND)["recalled"] == [fact_id]
    assert [item["id"] for item in app.call("conversation.list")["items"]] == ["one"]


def test_prompt_and_actions_share_one_budget(app, conversation):
    app.call("settings.set", key="max_chars", value=400)
    for name in ("alpha", "beta", "gamma"):
        app.add_memory(
            f"Run `{name}ctl sync` only after a backup. " + "x" * 100,
            triggers={"commands": [f"{name}ctl sync"]},
        )
    results = [conversation.send_action("command", f"{name}ctl sync") for name in ("alpha", "beta", "gamma")]
    assert sum(len(result["recalled"]) for result in results) == 2
    conversation.send_prompt("ok")
    assert conversation.send_action("command", "gammactl sync")["recalled"]


def test_guard_holds_once_per_conversation_even_if_its_memory_was_shown(app, conversation, repo):
    rule_id = app.add_memory("Use pnpm, never npm", guards=["npm install"], pinned=True)
    conversation = app.open_conversation(repo, "two")
    assert conversation.send_prompt("ok")["snapshot"] == [rule_id]
    assert not conversation.send_action("command", "echo 'npm install'")["hold"]
    assert not conversation.send_action("error", "failed", command="npm install")["hold"]
    held = conversation.send_action("command", "cd web && CI=1 npm install")
    assert (held["hold"], held["recalled"]) == (True, [rule_id])
    assert "Use pnpm, never npm" in held["text"]
    app.restart()
    assert conversation.send_action("command", "npm install") == NOTHING
    assert app.open_conversation(repo, "three").send_action("command", "npm install")["hold"]


def test_undelivered_guard_holds_again(app, conversation):
    app.add_memory("Use pnpm", guards="npm install")
    assert conversation.send_action("command", "npm install")["hold"]
    conversation.send_event("undelivered")
    assert conversation.send_action("command", "npm install")["hold"]
    assert app.call("usage.days")["items"][0]["counts"]["guards_held"] == 1


@pytest.mark.parametrize(
    "fields",
    [
        {"locked": True},
        {"state": "archived"},
        {"workspace": str(Path("/elsewhere").absolute())},
        {"applies_to": ["web/"]},
    ],
)
def test_guard_of_an_inapplicable_memory_does_not_hold(app, conversation, fields):
    app.update_memory(app.add_memory("Use pnpm", guards=["npm install"]), **fields)
    assert conversation.send_action("command", "npm install") == NOTHING


def test_action_belongs_to_the_repository_that_holds_its_path(app, tmp_path):
    nested = make_repository(tmp_path / "projects" / "shop")
    rule_id = app.add_memory("Wrap failures", workspace=str(nested), applies_to=["/cmd/*.go"])
    app.add_memory("Use pnpm", workspace=str(nested), guards=["npm install"])
    conversation = app.open_conversation(nested.parent)
    assert conversation.send_action("command", "npm install") == NOTHING
    assert conversation.send_action("edit", str(nested / "cmd" / "main.go"))["recalled"] == [rule_id]
    assert conversation.send_action("command", "cd shop && npm install")["hold"]


@pytest.mark.parametrize(
    ("kind", "text", "is_expected"),
    [
        ("prompt", "wrap failures with context in this Python script", False),
        ("prompt", "wrap failures with context", False),
        ("prompt", "wrap failures with context in tools/main.go", False),
        ("prompt", "wrap failures with context in our Go code", True),
        ("prompt", "tidy up @services/api/main.go.", True),
        ("edit", "{repo}/services/api/main.go", True),
        ("read", "services/main.go", True),
        ("edit", "{repo}/tools/wrap_failures_with_context.go", False),
        ("command", "cd services && sed -n 1,20p main.go", True),
        ("command", "ls", False),
    ],
)
def test_applies_to_restricts_a_rule_to_matching_paths(app, conversation, repo, kind, text, is_expected):
    rule = "Wrap failures with the name of the operation as context"
    rule_id = app.add_memory(rule, layer="rules", importance=3, applies_to="services/**/*.{go,proto}")
    fresh = app.open_conversation(repo, "two")
    assert fresh.send_prompt("")["snapshot"] == []
    result = fresh.send_prompt(text) if kind == "prompt" else fresh.send_action(kind, text.format(repo=repo))
    assert result["recalled"] == [rule_id] * is_expected


def test_applies_to_is_relative_to_a_worktree(app, repo):
    rule_id = app.add_memory("Wrap failures", workspace=str(repo), applies_to=["/cmd/*.go"])
    worktree = repo / ".worktrees" / "feature"
    run_git(repo, "worktree", "add", str(worktree))
    (worktree / "cmd").mkdir()
    assert app.open_conversation(worktree / "cmd").send_action("edit", "main.go")["recalled"] == [rule_id]


def test_history_lists_each_turn_once_with_its_actions_masked(app, conversation):
    secret = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
    fact_id, rule_id = app.add_memory(FACT), app.add_memory("Use pnpm", guards=["npm install"])
    app.call("events.subscribe")
    conversation.send_prompt("thanks")
    conversation.send_action("command", COMMAND)
    conversation.send_action("command", f"TOKEN={secret} npm install")
    turn, empty_turn = app.call("recall.history")["items"]
    assert (empty_turn["prompt"], empty_turn["memories"]) == ("ok", [])
    assert [(item["id"], item["why"]) for item in turn["memories"]] == [
        (fact_id, "relevant"),
        (rule_id, "guard"),
    ]
    assert turn["memories"][0]["action"] == {"kind": "command", "text": COMMAND, "command": ""}
    first, second = (event for event in app.events if event["type"] == "recalled")
    assert first["turn"] == second["turn"]
    assert find_files_containing(secret, app.home) == []


def test_irrelevant_feedback_covers_similar_actions_until_undone(app, conversation, repo):
    fact_id = app.add_memory(FACT)
    conversation.send_action("command", COMMAND)
    recall_id = app.call("recall.history")["items"][0]["id"]
    feedback = app.call("recall.irrelevant", recall=recall_id, memory=fact_id)
    assert app.call("recall.feedback")["items"] == [feedback]
    other = app.open_conversation(repo, "two")
    assert other.send_action("command", f"{COMMAND} --sql") == other.send_action("command", "ls") == NOTHING
    (item, *_) = app.call("recall.why", text=COMMAND, kind="command")["items"]
    assert (item["id"], item["reason"]) == (fact_id, "not_relevant")
    app.call("recall.remove_feedback", id=feedback["id"])
    assert app.open_conversation(repo, "three").send_action("command", COMMAND)["recalled"] == [fact_id]


def test_missed_feedback_adds_a_trigger_until_undone(app, conversation):
    rule_id = app.add_memory("Commit the lockfile", triggers={"tasks": ["release"]})
    conversation.send_prompt("bump serde")
    first = app.call("recall.missed", memory=rule_id, recall=app.call("recall.history")["items"][0]["id"])
    second = app.call("recall.missed", memory=rule_id, kind="command", text="cd api && cargo update")
    triggers = app.get_memory(rule_id)["triggers"]
    assert (triggers["tasks"], triggers["commands"]) == (["release", "bump serde"], ["cargo update"])
    assert app.open_conversation(conversation.session["cwd"], "two").send_prompt("bump serde")[
        "recalled"
    ] == [rule_id]
    for feedback in (first, second):
        app.call("recall.remove_feedback", id=feedback["id"])
    assert app.get_memory(rule_id)["triggers"] == {
        "tasks": ["release"],
        "paths": [],
        "commands": [],
        "errors": [],
    }


def test_usage_is_counted_and_erased_with_its_memory(app, conversation):
    fact_id = app.add_memory(FACT)
    text = conversation.send_action("command", COMMAND)["text"]
    conversation.call_tool("suggest", content="Releases happen on Mondays")
    app.call("inbox.accept", id=app.call("inbox.list")["items"][0]["id"])
    (day,) = app.call("usage.days")["items"]
    assert (day["agent"], day["counts"]) == (
        "test",
        {"turns": 1, "recalls": 1, "guards_held": 0, "accepted_suggestions": 1, "characters": len(text)},
    )
    assert app.call("usage.memories", id=fact_id)["items"][0]["causes"] == {"command": 1}
    app.call("recall.irrelevant", recall=1, memory=fact_id)
    app.call("memory.erase", ids=[fact_id])
    assert app.call("usage.memories")["items"] == app.call("recall.feedback")["items"] == []
    assert find_files_containing(COMMAND, app.home) == []
