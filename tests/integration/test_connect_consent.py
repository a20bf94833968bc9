from tests.support.user_home import build_user_environment


def test_connect_asks_for_consent_and_yes_alone_gives_none(running_service, tmp_path):
    env = build_user_environment(tmp_path)

    def run_and_list_allowed_agents(*arguments, answers=""):
        result = running_service.run_cli(*arguments, env=env, input=answers)
        assert result.returncode == 0, result.stderr
        return running_service.call("settings.get")["values"]["agents"]["background_tasks"]

    assert run_and_list_allowed_agents("connect", "codex", "--yes", answers="y\n") == []
    assert run_and_list_allowed_agents("connect", "codex", answers="\n") == []
    assert run_and_list_allowed_agents("connect", "claude-code", answers="y\ny\n") == ["claude-code"]
    assert run_and_list_allowed_agents("connect", "codex", "--background-tasks") == ["claude-code", "codex"]
    assert run_and_list_allowed_agents("disconnect", "claude-code", "--yes") == ["codex"]
