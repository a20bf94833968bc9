from datetime import timedelta

from tests.support.local_app import extract_ids, make_repository


def capture_text(app, content, **parameters):
    return app.call("memory.capture", memories=[{"content": content}], **parameters)


def test_capture_goes_to_workspace_of_last_active_agent_for_30_minutes(app, repo, tmp_path):
    other = app.open_conversation(make_repository(tmp_path / "other"), "two")
    other.send_prompt("hello")
    app.open_conversation(repo).send_prompt("hello")
    app.clock_offset = timedelta(minutes=29)
    assert app.call("capture.target") == {"workspace": str(repo), "name": "shop"}
    result = capture_text(app, "We use pnpm")
    assert app.call("capture.target") == {"workspace": result["workspace"], "name": result["workspace_name"]}
    app.clock_offset = timedelta(minutes=31)
    late = capture_text(app, "I prefer short answers")
    assert (result["workspace_name"], late["workspace"]) == ("shop", "*")
    assert extract_ids(other.call_tool("search")) == late["ids"]


def test_explicit_workspace_and_memory_add_ignore_active_agent(app, repo):
    app.open_conversation(repo).send_prompt("hello")
    assert app.call("memory.capture", memories=[{"content": "A", "workspace": "*"}])["workspace"] == "*"
    assert app.get_memory(app.add_memory("B"))["workspace"] == "*"


def test_capture_with_cwd_goes_to_its_repository_or_everywhere(app, repo, tmp_path):
    app.open_conversation(tmp_path / "notes").save_memory("Drafts are in Markdown")
    assert capture_text(app, "A", cwd=str(repo / "src"))["workspace_name"] == "shop"
    assert capture_text(app, "B", cwd=str(tmp_path / "notes"))["workspace_name"] == "notes"
    assert capture_text(app, "C", cwd=str(tmp_path / "downloads"))["workspace"] == "*"
