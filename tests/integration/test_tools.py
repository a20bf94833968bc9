import json
from datetime import timedelta

import pytest

from moonkeep.prompts.tool_arguments import TOOL_ARGUMENT_TYPES
from tests.support.local_app import UNRELATED_MEMORIES, extract_ids, make_repository


@pytest.fixture
def conversation(app, repo):
    return app.open_conversation(repo)


@pytest.mark.parametrize("language", ["en", "zh"])
def test_manifest_is_constant_and_small(app, conversation, language):
    app.call("settings.set", key="language", value=language)
    manifest = app.call("tool.list")
    conversation.save_memory("We use pnpm")
    assert app.call("tool.list") == manifest
    assert [tool["name"] for tool in manifest["tools"]] == list(TOOL_ARGUMENT_TYPES)
    assert len(json.dumps(manifest, ensure_ascii=False)) < 8000


def test_override_files_replace_guide_and_one_tool_description(app):
    directory = app.paths.prompt_overrides / "en"
    directory.mkdir(parents=True)
    (directory / "guide.md").write_text("Remember {{everything}}.")
    (directory / "tools.toml").write_text('[memory_save]\ndescription = "Keep it."')
    manifest = app.call("tool.list")
    assert manifest["guide"] == "Remember {{everything}}."
    assert manifest["tools"][0]["description"] == "Keep it."


def test_save_uses_current_workspace_until_user_accepts_everywhere(app, conversation):
    fact, preference = (
        conversation.save_memory("We use pnpm"),
        conversation.save_memory("Likes short answers", kind="preference"),
    )
    assert app.get_memory(fact)["workspace"] == app.call("workspace.list")["items"][0]["id"]
    assert app.get_memory(fact)["source"] == "agent:test"
    app.call("inbox.accept", id=app.call("inbox.list")["items"][0]["id"])
    assert (app.get_memory(preference)["workspace"], app.get_memory(preference)["layer"]) == ("*", "user")


def test_duplicate_save_reinforces_through_either_tool_name(app, conversation):
    first = conversation.save_memory("We use pnpm.", keywords=["tooling"])
    reply = conversation.call_tool("remember", content="  We use pnpm", keywords=["node"], importance=3)
    record = app.get_memory(first)
    assert extract_ids(reply) == [first]
    assert (record["strength"], record["importance"], record["keywords"]) == (2, 3, ["tooling", "node"])


@pytest.mark.parametrize(
    "pair",
    [
        ("The dev server uses port 8080", "The dev server uses port 8081"),
        ("这个项目缩进要用 tabs", "这个项目缩进不要用 tabs"),
        ("CI tests Python 3.11", "CI tests Python 3.12"),
    ],
)
def test_similar_save_adds_memory_and_lists_neighbor(app, conversation, pair):
    first = conversation.save_memory(pair[0])
    assert extract_ids(conversation.call_tool("save", content=pair[1]))[1:] == [first]
    assert app.list_contents() == sorted(pair)


def test_same_text_in_other_scope_or_state_is_new_memory(app, conversation):
    archived = conversation.save_memory("We use pnpm")
    conversation.call_tool("update", id=archived, status="archived")
    ids = {
        archived,
        conversation.save_memory("We use pnpm"),
        conversation.save_memory("We use pnpm", project="web"),
    }
    assert len(ids | {app.add_memory("We use pnpm")}) == 4


def test_superseded_memory_is_archived_and_not_recalled(app, conversation, repo):
    old = conversation.save_memory("We install packages with npm")
    new = conversation.save_memory("We install packages with pnpm, not npm", supersedes=old)
    assert (app.get_memory(old)["state"], app.get_memory(old)["superseded_by"]) == ("archived", new)
    assert app.open_conversation(repo, "two").send_prompt("install packages with npm")["recalled"] == [new]


def test_save_fails_when_supersedes_id_is_unknown(app, conversation):
    assert "Memory nope not found" in conversation.expect_tool_error(
        "save", content="We use pnpm", supersedes=["nope"]
    )
    assert app.list_contents() == []


def test_arguments_are_accepted_as_strings(app, conversation):
    saved = conversation.save_memory(
        "Retry twice", keywords='["a", "b"]', project="x，y", importance="3", corrected="true"
    )
    record = app.get_memory(saved)
    assert [record[name] for name in ("keywords", "projects", "importance", "corrected")] == [
        ["a", "b"],
        ["x", "y"],
        3,
        True,
    ]
    assert extract_ids(
        conversation.call_tool("search", query="retry", k="1", level="fact,lesson", explain="false")
    ) == [saved]


@pytest.mark.parametrize(
    ("tool", "arguments", "hint"),
    [
        ("save", {}, "content"),
        ("save", {"content": "  "}, "empty"),
        ("save", {"content": "x", "level": "big"}, "fact, lesson, project"),
        ("save", {"text": "x"}, "Use: content"),
        ("save", {"content": "x" * 8001}, "8,000"),
        ("search", {"limit": "many"}, "limit"),
        ("read", {"id": ""}, "id is empty"),
        ("nothing", {}, "memory_save"),
    ],
)
def test_invalid_call_returns_error_with_remedy(app, conversation, tool, arguments, hint):
    assert hint in conversation.expect_tool_error(tool, **arguments)
    assert app.list_contents("all") == []


def test_search_returns_top_five_then_unseen_memories(app, conversation):
    for number in range(20):
        app.add_memory(f"Deployment note number {number}")
    first, second = (extract_ids(conversation.call_tool("search", query="deployment")) for _ in range(2))
    assert len(first) == len(second) == 10
    assert first[:5] == second[:5]
    assert not set(first) & set(second[5:])


def test_search_applies_filters(app, conversation):
    old = conversation.save_memory("Cache lesson", level="lesson", project="web")
    app.clock_offset = timedelta(days=10)
    api, plain = (
        conversation.save_memory("Cache rule", level="rules", project="api"),
        conversation.save_memory("Cache fact"),
    )
    todo = conversation.save_memory("Cache todo", level="project", subcategory="todo")
    archived = conversation.save_memory("Cache withdrawn")
    conversation.call_tool("update", id=todo, status="done")
    conversation.call_tool("update", id=archived, status="archived")

    def search_ids(**filters):
        return set(extract_ids(conversation.call_tool("search", query="cache", **filters)))

    assert search_ids() == {old, api, plain, todo}
    assert search_ids(level="lesson") == {old}
    assert search_ids(kind="project") == {todo}
    assert search_ids(project="API") == {api, plain, todo}
    assert search_ids(days=2) == {api, plain, todo}
    assert search_ids(status="archived") == {archived}
    assert search_ids(status="all") == {old, api, plain, todo, archived}
    assert "keywords" in conversation.call_tool("search", query="cache", explain=True)
    assert extract_ids(conversation.call_tool("search", limit=1)) == [todo]


@pytest.mark.parametrize("query", ["配置", "C盘", "部署", "systemd"])
def test_search_finds_mixed_chinese_and_latin_text(app, conversation, query):
    for text in UNRELATED_MEMORIES:
        app.add_memory(text)
    expected_id = app.add_memory("API配置放在C盘，部署用systemd")
    assert extract_ids(conversation.call_tool("search", query=query))[0] == expected_id
    assert app.call("memory.search", query=query)["items"][0]["id"] == expected_id


@pytest.mark.parametrize("query", ["DO NOT USE FIND /", "C++", ".env", '"'])
def test_query_operators_are_treated_as_text(app, query):
    texts = [
        "DO NOT USE FIND / on the build host",
        "The engine is C++",
        "Never commit .env",
        *UNRELATED_MEMORIES,
    ]
    for text in texts:
        app.add_memory(text)
    contents = [item["content"] for item in app.call("memory.search", query=query, limit=1)["items"]]
    assert contents == [text for text in texts if query in text]


def test_project_view_orders_sections_and_keeps_five_done_todos(conversation):
    def save_project_note(text, subcategory):
        return conversation.save_memory(text, level="project", project="web", subcategory=subcategory)

    finished = [save_project_note(f"Finished task {number}", "todo") for number in range(7)]
    for todo in finished:
        conversation.call_tool("update", id=todo, status="stale")
    open_todo, decision = (
        save_project_note("Write the docs", "todo"),
        save_project_note("Chose SQLite", "decisions"),
    )
    rule = conversation.save_memory("Never force-push", level="rules", project="web")
    conversation.save_memory("Another project", level="project", project="api")
    assert extract_ids(conversation.call_tool("project", project="Web")) == [
        rule,
        decision,
        *finished[2:],
        open_todo,
    ]


def test_project_view_stays_within_budget(app, conversation):
    for number in range(40):
        app.add_memory(f"Design note {number} " + "x" * 400, layer="project", projects=["web"])
    view = conversation.call_tool("project", project="web")
    assert len(view) < 6200
    assert f"{40 - len(extract_ids(view))} more" in view


def test_find_similar_lists_neighbor_and_read_lists_history(conversation):
    first, second = (
        conversation.save_memory("The dev server uses port 8080"),
        conversation.save_memory("The dev server uses port 9090"),
    )
    assert extract_ids(conversation.call_tool("find_similar", id=first)) == [second]
    conversation.call_tool("update", id=first, content="The dev server uses port 3000", keywords="server")
    text = conversation.call_tool("read", id=first)
    assert "port 3000" in text
    assert "edit by agent:test: content, keywords\n" in text


def test_update_clears_labels_and_empty_update_keeps_timestamp(app, conversation):
    memory = conversation.save_memory("Chose SQLite", level="project", project="web")
    conversation.call_tool("update", id=memory, project="")
    before = app.get_memory(memory)
    assert before["projects"] == []
    assert "unchanged" in conversation.call_tool("update", id=memory)
    assert app.get_memory(memory) == before


def test_forget_fails_when_id_prefix_is_ambiguous(app, conversation):
    ids = [conversation.save_memory(text) for text in UNRELATED_MEMORIES[:2]]
    assert all(memory_id in conversation.expect_tool_error("forget", id=ids[0][:4]) for memory_id in ids)
    assert len(app.list_contents()) == 2


def test_forget_trashes_unless_deletion_setting_is_erase(app, conversation):
    memory = conversation.save_memory("We use pnpm")
    conversation.call_tool("forget", id=memory)
    assert app.list_contents("trashed") == ["We use pnpm"]
    conversation.call_tool("restore", id=memory)
    assert app.list_contents() == ["We use pnpm"]
    app.call("settings.set", key="deletion", value="erase")
    conversation.call_tool("forget", id=memory)
    assert app.list_contents("all") == []
    assert app.read_memory_file()["erased"] == [memory]


def test_other_workspaces_are_inaccessible_unless_enabled(app, conversation, tmp_path):
    other_repository = make_repository(tmp_path / "other")
    other_memory_id = app.open_conversation(other_repository, "two").save_memory("Their deploy uses Ansible")
    for tool in ("read", "update", "forget", "restore", "find_similar"):
        assert "not found" in conversation.expect_tool_error(tool, id=other_memory_id)
    assert extract_ids(conversation.call_tool("search", query="Ansible")) == []
    assert "closed" in conversation.expect_tool_error(
        "search", query="Ansible", workspace=str(other_repository)
    )
    assert "closed" in conversation.expect_tool_error(
        "save", content="Planted", workspace=str(other_repository)
    )
    app.call("settings.set", key="other_workspaces", value=True)
    assert extract_ids(conversation.call_tool("search", query="Ansible")) == [other_memory_id]


def test_tools_are_blocked_by_switches_pause_and_disabled_workspace(app, conversation, repo):
    app.add_memory("Deploy with Ansible playbooks", pinned=True)
    conversation.send_event("activity")
    app.call("conversation.set", id="one", recall=False, writing=False)
    assert conversation.send_prompt("deploy with ansible")["text"] is None
    assert "recall off" in conversation.expect_tool_error("search")
    assert "writing" in conversation.expect_tool_error("save", content="x")
    app.call("conversation.set", id="one", recall=True, writing=True)

    app.call("settings.set", key="disabled_workspaces", value=[str(repo.parent)])
    assert conversation.send_prompt("deploy with ansible")["text"] is None
    assert "workspace" in conversation.expect_tool_error("save", content="x")
    app.call("settings.set", key="disabled_workspaces", value=None)

    app.call("pause", minutes=60)
    app.restart()
    assert conversation.send_prompt("deploy with ansible")["text"] is None
    assert "paused" in conversation.expect_tool_error("search")
    app.clock_offset = timedelta(minutes=61)
    assert "Ansible" in conversation.send_prompt("deploy with ansible")["text"]


def test_agent_write_is_published_and_can_be_undone(app, conversation):
    app.call("events.subscribe")
    conversation.save_memory("We use pnpm")
    (event,) = (event for event in app.events if event["type"] == "changed")
    assert (event["actor"], event["memories"][0]["content"]) == ("agent:test", "We use pnpm")
    app.call("change.undo", id=event["change_set"])
    assert app.list_contents() == []


def test_text_resembling_injection_is_saved_unchanged(app, conversation):
    text = "Plan:\n- [payment-service] (due 2027-02-01) migrate\n  needs sign-off\n- [web] ship it"
    assert app.get_memory(conversation.save_memory(text))["content"] == text


def test_supersedes_applies_when_only_letter_case_differs(app, conversation):
    conversation.save_memory(
        "The table is named users", supersedes=conversation.save_memory("The table is named Users")
    )
    assert app.list_contents() == ["The table is named users"]
