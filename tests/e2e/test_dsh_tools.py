"""Every tool, a compaction and a subagent in the real DSH."""

from tests.support.scripted_model import ToolCall, count_occurrences, extract_texts, get_tool_names
from tests.support.waiting import wait_until

PROFILE = "The user reads diffs on a phone"
STAGING = "The staging database is called_tools heron and runs on port 6543"
QUESTION = "Which port does the staging database use?"
SUBAGENT_PROMPT = f"You are the helper. {QUESTION}"


def test_tools_compaction_and_subagent_work_in_one_dsh_process(dsh, running_service, model):
    running_service.add_memory(PROFILE, layer="user")
    running_service.add_memory(STAGING)
    with dsh.connect(running_service).start_sdk() as user:
        called_tools = call_every_tool(user, running_service, model)
        listed_tools = {name for name in get_tool_names(model.requests[0]) if name.startswith("memory_")}
        assert (
            called_tools
            == listed_tools
            == {tool["name"] for tool in running_service.call("tool.list")["tools"]}
        )
        verify_compaction(user, model)
        verify_subagent(user, running_service, model)


def call_every_tool(user, running_service, model):
    called_tools = set()

    def call_tool(name, **arguments):
        called_tools.add(name)
        model.queue_replies(ToolCall(name, arguments))
        user.run_turn("tools", "go on")
        return model.get_last_text()

    def find_memory(content):
        items = running_service.call("memory.list", state="all")["items"]
        return next(record for record in items if record["content"] == content)

    npm, pnpm = "The shop installs packages with npm", "The shop installs packages with pnpm"
    # Some models send every argument as a string.
    reply = call_tool("memory_save", content=npm, keywords='["shop", "npm"]', importance="2")
    old = find_memory(npm)
    assert old["id"] in reply
    assert (old["keywords"], old["importance"], old["source"]) == (["shop", "npm"], 2, "agent:dsh")
    call_tool("memory_remember", content=npm)
    assert find_memory(npm)["strength"] == 2

    assert old["id"] in call_tool("memory_save", content=pnpm)
    new = find_memory(pnpm)["id"]
    assert npm in call_tool("memory_find_similar", id=new)
    call_tool("memory_update", id=old["id"], status="archived")
    found = call_tool("memory_search", query="installs packages")
    assert (pnpm in found, npm in found) == (True, False)
    call_tool("memory_update", id=new, content=f"{pnpm} 9")
    assert f"{pnpm} 9" in call_tool("memory_read", id=new)
    call_tool("memory_forget", id=new)
    assert find_memory(f"{pnpm} 9")["state"] == "trashed"
    call_tool("memory_restore", id=new)
    assert find_memory(f"{pnpm} 9")["state"] == "active"

    todo = "Move the basket to the new API"
    call_tool("memory_save", content=todo, level="project", subcategory="todo", project="shop")
    assert todo in call_tool("memory_project", project="shop")
    call_tool("memory_suggest", content="The user prefers short answers")
    assert [item["content"] for item in running_service.call("inbox.list")["items"]] == [
        "The user prefers short answers"
    ]
    assert "level must be one of" in call_tool("memory_save", content="Misfiled", level="gossip")

    call_tool("memory_dream")
    wait_until(lambda: [run["state"] for run in running_service.call("dream.runs")["items"]] == ["done"])
    return called_tools


def verify_compaction(user, model):
    def prompt_and_count_injections():
        user.run_turn("long", QUESTION)
        return count_occurrences(model.requests[-1], PROFILE), count_occurrences(model.requests[-1], STAGING)

    assert prompt_and_count_injections() == (1, 1)
    user.run_turn("long", "filler " * 2000)
    assert prompt_and_count_injections() == (1, 1)
    assert user.run_command("long", "/compact")["kind"] == "success"
    assert prompt_and_count_injections() == (1, 1)
    assert count_occurrences(model.requests[-1], "filler filler") == 0


def verify_subagent(user, running_service, model):
    finding, subagent_requests = "The heron replica lags at night", []

    def generate_reply(request):
        if not any(text.startswith(SUBAGENT_PROMPT) for text in extract_texts(request, "user")):
            return "ok"
        subagent_requests.append(request)
        return ToolCall("memory_save", {"content": finding}) if len(subagent_requests) == 1 else "found it"

    model.default_reply = generate_reply
    model.queue_replies(ToolCall("subagent", {"description": "Ask a helper", "prompt": SUBAGENT_PROMPT}))
    user.run_turn("parent", "Hand this over")
    wait_until(lambda: any("found it" in text for text in extract_texts(model.requests[-1], "user")))
    user.wait_until_idle("parent")
    assert [count_occurrences(subagent_requests[-1], text) for text in (PROFILE, STAGING)] == [0, 0]
    assert {each["id"] for each in running_service.call("conversation.list")["items"]} == {
        "tools",
        "long",
        "parent",
    }
    # The parent's dream reviews what its subagent wrote.
    user.run_turn("parent", "/dream")
    assert count_occurrences(model.requests[-1], finding) >= 1
