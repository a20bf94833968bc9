"""When forks start and stop. The agent is a script that waits; tests/e2e runs the real ones."""

import os
import sys
from datetime import timedelta

import pytest

from moonkeep.api.client import ApiError


class ForkingAgent:
    def __init__(self, host, directory):
        self.host = host
        self.session = {"id": "a", "cwd": str(host.workspace_directory), "agent": "claude-code"}
        search_path = f"{directory}{os.pathsep}{os.defpath}"
        self.environment = {"PATH": search_path, "ANTHROPIC_BASE_URL": "http://127.0.0.1:1"}
        if sys.platform == "win32":  # npm installs agents as .cmd files
            self.environment["SYSTEMROOT"] = os.environ["SYSTEMROOT"]
            (directory / "claude.cmd").write_text(f'@"{sys.executable}" -c "import time; time.sleep(60)"')
        else:
            (directory / "claude").write_text("#!/bin/sh\nexec sleep 60\n")
            (directory / "claude").chmod(0o700)

    def send_prompt(self, text):
        return self.host.call("session.prompt", session=self.session, text=text)["text"] or ""

    def send_action(self, kind, text, **params):
        return self.host.call("session.action", session=self.session, kind=kind, text=text, **params)["text"]

    def end_turn(self):
        self.host.call(
            "fork.turn_ended", session=self.session, is_interactive=True, environment=self.environment
        )

    def run_turn(self, prompt):
        self.send_prompt(prompt)
        self.end_turn()

    def count_reflections(self):
        return self.host.call("dream.schedule")["reflections_today"]


@pytest.fixture
def agent(simulated_host, tmp_path):
    simulated_host.call("settings.set", key="agents.background_tasks", value="claude-code")
    return ForkingAgent(simulated_host, tmp_path)


def test_nothing_starts_without_consent(agent, simulated_host):
    simulated_host.call("settings.set", key="agents.background_tasks")
    assert simulated_host.call("fork.is_enabled", session=agent.session) is False
    for _ in range(2):
        agent.run_turn("No, use pnpm")
    simulated_host.advance_time(hours=4)
    assert simulated_host.call("dream.start")["run"] is None
    assert (agent.count_reflections(), simulated_host.list_runs()) == (0, [])


def test_reflections_time_out_and_are_capped_per_day(agent, simulated_host):
    simulated_host.call("settings.set", key="reflection.daily_cap", value=2)
    simulated_host.set_dream_settings(enabled=False)
    agent.run_turn("Add a button")
    assert agent.count_reflections() == 0
    for _ in range(3):
        agent.run_turn("No, use pnpm")
        simulated_host.advance_time(minutes=31)
    assert "timed out" in simulated_host.call("dream.schedule")["reflection_error"]
    simulated_host.restart_service()
    assert agent.count_reflections() == 2
    simulated_host.simulate_suspend(days=1)
    agent.run_turn("No, use pnpm")
    assert agent.count_reflections() == 1


def test_lesson_of_fixed_command_gets_its_error_as_trigger(agent, simulated_host):
    agent.send_prompt("Run the tests")
    agent.send_action("error", "bash: line 1: pytest: command not found", command="pytest")
    assert '{"errors": ["pytest: command not found"]}' in agent.send_action("command", "uv run pytest")
    agent.end_turn()
    assert agent.count_reflections() == 1
    for content in ("Tests need uv", "The user likes tea"):
        arguments = {"content": content}
        simulated_host.call("tool.call", name="memory_save", session=agent.session, arguments=arguments)
    memories = simulated_host.call("memory.list")["items"]
    assert {memory["content"]: memory["triggers"]["errors"] for memory in memories} == {
        "Tests need uv": ["pytest: command not found"],
        "The user likes tea": [],
    }


def test_retry_that_fails_too_is_no_lesson(agent):
    agent.send_prompt("Run the tests")
    agent.send_action("error", "pytest: command not found", command="pytest")
    agent.send_action("command", "uv run pytest")
    agent.send_action("error", "uv: command not found", command="uv run pytest")
    agent.end_turn()
    assert agent.count_reflections() == 0


def test_reminder_needs_writing_switch(agent, simulated_host):
    assert "memory_suggest" in agent.send_prompt("No, use pnpm")
    simulated_host.call("conversation.set", id="a", writing=False)
    assert agent.send_prompt("No, use pnpm") == ""


def test_dream_ignores_quiet_hours_and_ends_on_prompt_or_withdrawn_consent(agent, simulated_host):
    simulated_host.now += timedelta(hours=10)  # so that the dream is due at 09:00 in Shanghai
    for _ in range(2):
        agent.run_turn("Carry on")
    simulated_host.advance_time(minutes=200)
    assert simulated_host.call("conversation.list")["items"][0]["moon"] == "dreaming"
    agent.send_prompt("Carry on")
    simulated_host.call("tool.call", name="memory_dream", session=agent.session)
    assert [run["state"] for run in simulated_host.list_runs()] == ["interrupted"]
    agent.end_turn()
    assert [run["state"] for run in simulated_host.list_runs()] == ["interrupted", "running"]
    simulated_host.call("settings.set", key="agents.background_tasks")
    assert [run["state"] for run in simulated_host.list_runs()] == ["interrupted"] * 2


def test_restart_does_not_send_transcript_to_another_provider(agent, simulated_host, monkeypatch):
    agent.environment |= dict.fromkeys(("HOME", "USERPROFILE"), str(simulated_host.workspace_directory))
    agent.run_turn("Carry on")
    simulated_host.restart_service()
    monkeypatch.setattr(os, "environ", agent.environment | {"ANTHROPIC_BASE_URL": "http://127.0.0.1:2"})
    with pytest.raises(ApiError, match="after its next turn"):
        simulated_host.call("dream.start", conversation="a")
    monkeypatch.setattr(os, "environ", agent.environment)
    assert simulated_host.call("dream.start", conversation="a")["run"]


def test_call_of_ended_task_changes_nothing(agent, simulated_host):
    params = {"name": "memory_save", "session": agent.session, "arguments": {"content": "Late"}}
    assert simulated_host.call("tool.call", task="expired", **params)["is_error"]
    assert simulated_host.call("memory.list")["items"] == []
