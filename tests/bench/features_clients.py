"""The commands, hook, MCP server, agents and windows, for `all_features`. Each yields (row, milliseconds)."""

import json
import statistics
import subprocess
import sys
import time

from tests.bench.agent_operations import prepare_dream, prepare_learning, send_excerpts
from tests.bench.feature_inputs import PROCESS_COUNT, measure_median
from tests.bench.recall_service import measure_milliseconds
from tests.bench.relay import measure_turn_delay
from tests.support.agent_clients import encode_hook_event, run_hook, run_mcp_session
from tests.support.dsh import Dsh
from tests.support.scripted_model import ScriptedModel


def measure_commands(app, inputs):
    def measure_command(label, arguments_list):
        def run_command(arguments):
            result = app.service.run_cli(*label.split(), *arguments, cwd=app.project)
            assert result.returncode == 0, result.stderr

        return f"`moonkeep {label}`", measure_median(run_command, arguments_list)

    bare_commands = [[sys.executable, "-c", ""]] * PROCESS_COUNT
    yield "A bare Python start", measure_median(subprocess.check_call, bare_commands)
    # A common word, so that the search has a match and succeeds.
    queries = [["--", f"{text[:80]} test"] for text in inputs.list_step_texts("prompt", PROCESS_COUNT)]
    for label in ("search", "why"):
        yield measure_command(label, queries)
    for label in ("status", "list", "inbox", "recalls", "usage", "learn --dry-run"):
        yield measure_command(label, [[]] * PROCESS_COUNT)
    yield measure_command("add", [["--", text] for text in inputs.take_new_texts(PROCESS_COUNT)])
    yield measure_command("undo", [[]] * PROCESS_COUNT)


def measure_hook(app, inputs):
    def measure_event(name, fields_list):
        events = [
            encode_hook_event(name, app.project, session_id=inputs.create_session_id(), **fields)
            for fields in fields_list
        ]
        return f"The hook, `{name}`", measure_median(lambda event: run_hook(app.service, event), events)

    app.wait_until_indexed()
    prompts = [{"prompt": text} for text in inputs.list_step_texts("prompt", PROCESS_COUNT)]
    calls = [
        {"tool_name": "Bash", "tool_input": {"command": text}}
        for text in inputs.list_step_texts("command", PROCESS_COUNT)
    ]
    yield measure_event("UserPromptSubmit", prompts)
    yield measure_event("PreToolUse", calls)
    errors = inputs.list_step_texts("error", PROCESS_COUNT)
    yield measure_event(
        "PostToolUseFailure", [call | {"error": text} for call, text in zip(calls, errors, strict=True)]
    )


def measure_mcp(app, inputs):
    async def measure_tool(client, name, argument, texts):
        durations = []
        for text in texts:
            start_time = time.perf_counter()
            await client.call_tool(name, {argument: text})
            durations.append((time.perf_counter() - start_time) * 1000)
        return f"MCP, `{name}`", statistics.median(durations)

    async def run_session(client):
        queries = [text[:80] for text in inputs.list_step_texts("prompt")]
        return [
            await measure_tool(client, "memory_search", "query", queries),
            await measure_tool(client, "memory_save", "content", inputs.take_new_texts()),
        ]

    return run_mcp_session(app.service, app.project, run_session)


def measure_dsh(app, inputs):
    with ScriptedModel() as model:
        dsh = Dsh(app.directory / "dsh", app.directory / "dsh", model.url)
        dsh.working_directory = app.directory / "project"
        with dsh.connect(app.service).start_sdk() as sdk_client:
            delays = [
                measure_turn_delay(sdk_client, model, inputs.create_session_id(), text)
                for text in inputs.list_step_texts("prompt")
            ]
    yield "DSH, prompt to model request", statistics.median(delays)


def measure_background_tasks(app, inputs):
    app.wait_until_indexed()
    with prepare_learning(app.directory / "claude", app.project, inputs.take_new_texts(5)) as (
        environment,
        _,
    ):
        excerpts = app.client.call("learn.scan", environment=environment)["items"]
        milliseconds = measure_milliseconds(send_excerpts, app.client, excerpts, environment)
    yield "`learn.send`, five corrections to Claude Code", milliseconds
    with prepare_dream(app.service, app.project, inputs.take_new_texts(5)) as run_dream:
        yield "A dream's rounds, with their tool calls", measure_milliseconds(run_dream)


def measure_windows(app, _inputs):
    (app.service.home / "desktop.ini").write_text("[General]\nwelcomed=true\n")
    command = [sys.executable, "-m", "tests.bench.features_windows"]
    return json.loads(subprocess.check_output(command, env=app.service.env)).items()
