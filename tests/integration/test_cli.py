import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from moonkeep.cli import main, options
from moonkeep.core.memory import LAYERS, STATES
from tests.support.running_service import MOONKEEP_COMMAND
from tests.support.waiting import wait_until

SECRET_TOKEN = "ghp_" + "made0up1" * 4


def get_output(service, *arguments, **options):
    """Run a command that must succeed and return its stdout, decoded if `arguments` has --json."""
    result = service.run_cli(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


def test_commands_add_edit_trash_restore_and_erase_a_memory(running_service, repo):
    (memory_id,) = get_output(
        running_service, "add", "We", "use", "pnpm", "-w", ".", "-k", "node", "--json", cwd=repo
    )["ids"]
    assert get_output(running_service, "search", "pnpm").splitlines()[1].split()[:3] == [
        memory_id[-7:],
        "fact",
        "shop",
    ]
    get_output(running_service, "edit", memory_id[:15], "We use bun", "--layer", "rules", "--pin", "--yes")
    assert "We use bun" in get_output(running_service, "show", memory_id)
    assert "snapshot" in get_output(running_service, "why", "bun", cwd=repo)
    assert "another workspace" in get_output(running_service, "why", "bun", cwd=repo.parent)
    get_output(running_service, "forget", memory_id)
    assert get_output(running_service, "list", "--json") == {"total": 0, "items": []}
    get_output(running_service, "restore", memory_id)
    get_output(running_service, "undo")
    assert len(get_output(running_service, "history", memory_id, "--json")["items"]) == 5
    assert running_service.run_cli("erase", "--trash", stdin=subprocess.DEVNULL).returncode == 1
    assert running_service.call("memory.list", state="all")["total"] == 1
    get_output(running_service, "erase", "--trash", "--yes")
    assert running_service.call("memory.list", state="all")["total"] == 0


def test_concurrent_commands_lose_no_write_while_the_service_starts(stopped_service):
    assert get_output(stopped_service, "status", "--json")["running"] is False
    assert not stopped_service.home.exists()
    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(get_output, stopped_service, "add", f"Note {number}") for number in range(4)]
        stopped_service.start()
    assert all("Saved" in future.result() for future in futures)
    get_output(stopped_service, "quit")
    assert len(stopped_service.read_stored_memories()) == 4
    assert stopped_service.process.wait(20) == 0


def test_command_prints_notice_when_it_repairs_the_store(stopped_service):
    get_output(stopped_service, "add", "Kept")
    (stopped_service.home / "memory.json").write_text("{")
    result = stopped_service.run_cli("list")
    assert "Kept" in result.stdout
    assert "repaired" in result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="other platforms always have a display")
def test_root_command_starts_only_the_service_without_a_display(stopped_service):
    env = {name: value for name, value in stopped_service.env.items() if "DISPLAY" not in name}
    with subprocess.Popen(
        MOONKEEP_COMMAND, env=env, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL
    ) as process:
        wait_until(lambda: get_output(stopped_service, "status", "--json")["running"])
        process.terminate()
        assert b"no display" in process.stderr.read()


def test_locked_text_is_redacted_without_reveal(running_service):
    memory_id = running_service.add_memory(f"The deploy token is {SECRET_TOKEN}")
    for command in (
        ["list"],
        ["search", "deploy"],
        ["show", memory_id],
        ["why", "deploy"],
        ["history", memory_id],
    ):
        assert SECRET_TOKEN not in get_output(running_service, *command) + str(
            get_output(running_service, *command, "--json")
        )
    assert SECRET_TOKEN in get_output(running_service, "show", memory_id, "--reveal")
    get_output(running_service, "mask", memory_id)
    assert "The deploy token is [secret]" in get_output(running_service, "list")


def test_output_keeps_unicode_and_replaces_escapes_under_a_legacy_code_page(running_service):
    env = running_service.env | {"PYTHONIOENCODING": "cp1252"}
    get_output(running_service, "add", "-", input="中文 Đ 🎉 [bold]x[/bold] \x1b[2J\n", env=env)
    assert "中文 Đ 🎉 [bold]x[/bold] \ufffd[2J" in get_output(running_service, "list", env=env)


def test_edit_saves_editor_text_and_keeps_the_draft_when_it_is_rejected(running_service):
    memory_id = running_service.add_memory("Draft")

    def edit_with_expression(expression):
        script = f"import pathlib, sys; pathlib.Path(sys.argv[1]).write_text({expression})"
        return running_service.run_cli(
            "edit", memory_id, env=running_service.env | {"VISUAL": f'"{sys.executable}" -c "{script}"'}
        )

    edit_with_expression("'Final'")
    assert running_service.call("memory.get", id=memory_id)["content"] == "Final"
    assert "kept in" in edit_with_expression("'x' * 9000").stderr
    assert [len(path.read_text()) for path in running_service.home.glob("*.txt")] == [9000]


def test_edit_leaves_no_draft_when_the_editor_cannot_start(running_service):
    memory_id = running_service.add_memory("Draft")
    result = running_service.run_cli(
        "edit", memory_id, env=running_service.env | {"VISUAL": "no-such-editor"}
    )
    assert result.returncode == 1
    assert not list(running_service.home.glob("*.txt"))


def test_inbox_conversations_pause_and_config_commands_change_service_state(running_service):
    session = {"id": "one", "cwd": str(running_service.home)}
    for text in ("Use tabs", "Skip reviews"):
        running_service.call("tool.call", name="memory_suggest", arguments={"content": text}, session=session)
    first_id = get_output(running_service, "inbox", "--json")["items"][0]["id"]
    assert "+ Skip reviews" in get_output(running_service, "inbox")
    get_output(running_service, "inbox", "accept", first_id, "--text", "Use tabs in Go")
    get_output(running_service, "inbox", "reject", "--all")
    assert [item["content"] for item in running_service.call("memory.list")["items"]] == ["Use tabs in Go"]
    assert "writing" in get_output(running_service, "conversations", "one", "--no-writing")
    get_output(running_service, "pause", "5")
    assert "Paused until" in get_output(running_service, "status")
    assert get_output(running_service, "config", "language", "zh") == 'general.language = "zh"\n'
    assert "收件箱" in get_output(running_service, "inbox")


@pytest.mark.parametrize("arguments", [["show", "nope"], ["add", " "], ["config", "max_entries", "-1"]])
def test_invalid_input_exits_with_1_and_a_one_line_error(stopped_service, arguments):
    result = stopped_service.run_cli(*arguments)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)


def test_command_table_matches_the_modules_and_every_command_accepts_yes():
    for module, names in main.COMMANDS_BY_MODULE.items():
        commands = main.create_root_command([module]).commands
        assert sorted(commands) == sorted(names)
        assert all(any("--yes" in option.opts for option in command.params) for command in commands.values())


@pytest.mark.parametrize(
    ("arguments", "stdin", "expected_message"),
    [
        (["add", "caf\udce9"], b"", b"TEXT is not UTF-8"),
        (["add", "-"], b"tea\ncaf\xe9", b"line 2"),
        (["add", "-"], b"x" + b" " * 2**20 + b"y", b"exceeds 1,048,576 bytes"),
    ],
    ids=["latin-1 argument", "latin-1 stdin", "oversized stdin"],
)
def test_add_rejects_invalid_text_and_names_the_cause(stopped_service, arguments, stdin, expected_message):
    result = stopped_service.run_cli(*arguments, input=stdin, encoding=None)
    assert result.returncode == 1
    assert expected_message in result.stderr


@pytest.mark.parametrize("arguments", [["status"], ["search", "tabs"]])
def test_frequent_command_imports_no_slow_module(running_service, arguments):
    running_service.add_memory("Use tabs")
    result = running_service.run_cli(*arguments, env=running_service.env | {"PYTHONPROFILEIMPORTTIME": "1"})
    modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "click" in modules
    assert not modules & {"logging", "hashlib", "sqlite3", "numpy", "PySide6", "moonkeep.service"}


def test_option_choices_match_the_record_layers_and_states():
    assert options.LAYER_NAMES == LAYERS
    assert options.STATE_NAMES == STATES


@pytest.mark.parametrize(("log_options", "is_logged"), [([], False), (["--log-level", "debug"], True)])
def test_serve_logs_requests_only_at_debug_level(stopped_service, log_options, is_logged):
    command = [*MOONKEEP_COMMAND, "serve", *log_options]
    with subprocess.Popen(command, env=stopped_service.env, stdout=subprocess.PIPE) as process:
        try:
            assert b"listening" in process.stdout.readline()
            stopped_service.call("memory.list")
            stopped_service.call("status")  # a request is logged after its response
        finally:
            process.terminate()
    assert ("memory.list" in (stopped_service.home / "moonkeep.log").read_text("utf-8")) is is_logged
