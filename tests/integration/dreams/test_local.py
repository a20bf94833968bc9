"""The local dream, which needs no model, and the `dream` command."""

import json

from tests.support.dreaming import ScriptedRelay

DUPLICATES = ["Deploys run from the release branch", "Deploys run from the release branch only"]
CONTRADICTIONS = ["The staging API listens on port 8080", "The staging API listens on port 8081"]


def list_proposal_targets(simulated_host):
    return sorted([target["content"] for target in item["targets"]] for item in simulated_host.list_inbox())


def test_local_dream_proposes_once_when_idle_and_changes_nothing(simulated_host):
    for content in [*DUPLICATES, *CONTRADICTIONS, "Logs rotate weekly"]:
        simulated_host.add_memory(content)
    before = simulated_host.call("memory.list", state="all")
    simulated_host.advance_time(hours=2)
    assert simulated_host.call("dream.schedule")["local_at"] is None
    simulated_host.advance_time(hours=1, minutes=16)
    simulated_host.run_until(simulated_host.list_inbox)
    assert list_proposal_targets(simulated_host) == [DUPLICATES, CONTRADICTIONS]
    assert simulated_host.call("memory.list", state="all") == before

    for item in simulated_host.list_inbox():
        simulated_host.call(
            "inbox.accept" if item["content"] in DUPLICATES else "inbox.reject", id=item["id"]
        )
    assert simulated_host.call("dream.start")["proposed"] == 0
    active = {record["content"] for record in simulated_host.call("memory.list")["items"]}
    assert active == {DUPLICATES[1], *CONTRADICTIONS, "Logs rotate weekly"}


def test_local_dream_does_not_run_when_disabled(simulated_host):
    simulated_host.set_dream_settings(local=False)
    simulated_host.advance_time(hours=4)
    assert simulated_host.call("dream.schedule")["local_at"] is None


def test_local_dream_reports_deleted_files_but_not_missing_directory(simulated_host, tmp_path):
    (simulated_host.workspace_directory / "packages/web/src").mkdir(parents=True)
    for name in ("routes.ts", "Legacy.ts"):
        (simulated_host.workspace_directory / "packages/web/src" / name).touch()
    legacy = "Old pages are in legacy.ts"
    for content in ("Routes are declared in src/routes.ts", legacy):
        simulated_host.add_memory(content, workspace=str(simulated_host.workspace_directory))
    simulated_host.add_memory("Start with docs/intro.md", workspace=str(tmp_path / "unplugged drive"))
    simulated_host.add_memory("Every project has a tools/check.sh")
    assert simulated_host.call("dream.start")["proposed"] == 0
    (simulated_host.workspace_directory / "packages/web/src/Legacy.ts").unlink()
    simulated_host.call("dream.start")
    assert list_proposal_targets(simulated_host) == [[legacy]]


def test_local_dream_limits_proposals_and_skips_locked_memories(simulated_host):
    for number in range(30):
        for port in (8080, 8081):
            simulated_host.add_memory(
                f"svc{number} host{number} zone{number} listens on port {port}", locked=number == 0
            )
    assert [simulated_host.call("dream.start")["proposed"] for _ in range(2)] == [20, 0]
    assert not any(item["locked"] for item in simulated_host.list_inbox())


def test_dream_tool_runs_local_dream_for_agent_without_tasks(simulated_host):
    for content in DUPLICATES:
        simulated_host.add_memory(content)
    reply = ScriptedRelay(simulated_host).call(
        "tool.call", name="memory_dream", session={"id": "c", "agent": "codex"}
    )
    assert "inbox" in reply["text"]
    simulated_host.run_until(simulated_host.list_inbox)
    assert list_proposal_targets(simulated_host) == [DUPLICATES]


def test_dream_command_lists_and_undoes_run_when_service_is_stopped(simulated_host, relay, stopped_service):
    cache, secret = relay.run_user_turn(save_contents=["The cache is in Redis", "Private words"])
    simulated_host.call("dream.start")
    relay.begin_turn()
    relay.call_tool(
        "memory_update", id=cache, content="The cache is in Valkey", importance=2, reason="It moved"
    )
    relay.call_tool("memory_update", id=secret, importance=2)
    relay.end_turn(tokens=1200)
    relay.run_remaining_turns()
    simulated_host.call("memory.update", ids=[secret], fields={"locked": True})
    simulated_host.call("memory.add", memories=[{"content": content} for content in DUPLICATES])
    with simulated_host.stop_temporarily():
        runs_output = stopped_service.run_cli("dream", "--runs").stdout
        assert json.loads(stopped_service.run_cli("dream", "--undo", "--json").stdout)["undone"] == 2
        start_output = stopped_service.run_cli("dream").stdout
    for text in ("1,200 tokens", "It moved", "- The cache is in Redis", "+ The cache is in Valkey", "1 → 2"):
        assert text in runs_output
    assert "Private words" not in runs_output
    assert "only while DeepSeek Harness is running" in start_output
    assert list_proposal_targets(simulated_host) == [DUPLICATES]
