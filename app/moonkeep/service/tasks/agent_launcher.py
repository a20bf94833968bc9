"""Runs the user's agent headless on one prompt, with only the memory tools, no hooks and no transcript."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from moonkeep.api.methods.relay import TaskOutcome
from moonkeep.api.types import Session
from moonkeep.common.errors import ConflictError, NotFoundError
from moonkeep.common.i18n import tr
from moonkeep.common.processes import NO_WINDOW_FLAGS
from moonkeep.core.capabilities import get_capabilities
from moonkeep.prompts.tool_manifest import build_manifest
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.tasks.agent_commands import AGENT_COMMANDS, AgentCommand, ForkSource
from moonkeep.service.tasks.protocols import ChangeWriter

_MAX_ERROR_BYTES = 300


@dataclass(frozen=True, kw_only=True)
class AgentRun:
    # A key of `AGENT_COMMANDS`.
    agent: str
    prompt: str
    # The run's tool calls belong to `session`, and their changes go to `writer`.
    session: Session
    writer: ChangeWriter
    # The user's variables, with the agent's key. They must not be stored or logged.
    environment: Mapping[str, str] = field(repr=False)
    parent: ForkSource | None = None
    # Used if the `PATH` of `environment` lacks the agent's program.
    fallback_program: str = ""


class AgentRunResult(NamedTuple):
    outcome: TaskOutcome
    # May quote the prompt, so it must not be logged.
    error_message: str = ""
    token_count: int | None = None


class AgentProcess:
    """One run. `result` completes on the service thread."""

    def __init__(self, run: AgentRun) -> None:
        self.run = run
        self.result = Future[AgentRunResult]()
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._is_killed = False

    def stop(self, outcome: TaskOutcome = "interrupted", error_message: str = "") -> None:
        """Kill the process and complete `result`, unless the run has ended."""
        self._kill_process()
        self.set_result(AgentRunResult(outcome, error_message))

    def set_result(self, result: AgentRunResult) -> None:
        if not self.result.done():
            self.result.set_result(result)

    def run_command(self, command: AgentCommand) -> AgentRunResult:
        """Block until the process exits. Runs on a worker thread."""
        arguments = [command.program, *command.build_arguments()]
        # Files instead of pipes, so that only one stream can block. They have no name on disk.
        with tempfile.TemporaryFile() as prompt_file, tempfile.TemporaryFile() as error_file:
            prompt_file.write(self.run.prompt.encode())
            prompt_file.seek(0)
            with self._lock:
                if self._is_killed:
                    return AgentRunResult("interrupted")
                process = self._process = subprocess.Popen(
                    arguments,
                    env=command.environment,
                    cwd=command.working_directory,
                    stdin=prompt_file,
                    stdout=subprocess.PIPE,
                    stderr=error_file,
                    start_new_session=True,
                    creationflags=NO_WINDOW_FLAGS,
                )
            with process:
                for line in process.stdout or ():
                    with suppress(ValueError, LookupError, TypeError):  # a warning, or an unknown event
                        command.process_event(json.loads(line))
                    if command.outcome == "exhausted":
                        self._kill_process()
                        break
            if command.outcome:
                return AgentRunResult(command.outcome, command.error_message, command.token_count)
            error_file.seek(max(error_file.seek(0, os.SEEK_END) - _MAX_ERROR_BYTES, 0))
            message = tr(
                "{program} exited with status {status}. {output}",
                program=Path(command.program).name,
                status=process.returncode,
                output=error_file.read().decode(errors="replace").strip(),
            )
            return AgentRunResult("failed", message)

    def _kill_process(self) -> None:
        """Kill the process and its descendants: a launcher script's child, and the MCP server."""
        with self._lock:
            self._is_killed = True
            if self._process is None or self._process.returncode is not None:
                return
            if sys.platform == "win32":
                command = ["taskkill", "/F", "/T", "/PID", str(self._process.pid)]
                taskkill = subprocess.Popen(
                    command,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    creationflags=NO_WINDOW_FLAGS,
                )
                # The prompt that interrupts a dream must not wait for it.
                threading.Thread(target=taskkill.wait, name="taskkill", daemon=True).start()
            else:
                with suppress(ProcessLookupError, PermissionError):  # the process has just exited
                    os.killpg(self._process.pid, signal.SIGKILL)


class AgentLauncher:
    """A run is limited by `dream.max_steps` and `dream.round_minutes`, and is killed by `close`."""

    def __init__(self, context: ServiceContext, socket_address: str | None) -> None:
        self._context, self._socket_address = context, socket_address
        # By the token that each run's tool calls carry.
        self._processes: dict[str, AgentProcess] = {}

    def start_run(self, run: AgentRun) -> AgentProcess:
        """Raises `MoonkeepError` if the agent is not installed, or if no service listens on a socket."""
        if self._socket_address is None:
            raise ConflictError(tr("Moonkeep is not running. Start it and try again."))
        command_type, settings = AGENT_COMMANDS[run.agent], self._context.settings.current.dream
        program = find_program(run.agent, run.environment, run.fallback_program)
        directory = tempfile.TemporaryDirectory(prefix="moonkeep-", ignore_cleanup_errors=True)
        # A fork needs its project's settings. A new conversation must not load a repository's.
        has_project = run.parent and run.session.cwd and Path(run.session.cwd).is_dir()
        token, process = secrets.token_hex(16), AgentProcess(run)
        command = command_type(
            program=program,
            environment={
                name: value
                for name, value in run.environment.items()
                if not command_type.session_variables.fullmatch(name)
            },
            working_directory=Path((has_project and run.session.cwd) or directory.name),
            temporary_directory=Path(directory.name),
            socket_address=self._socket_address,
            task_token=token,
            manifest=build_manifest(self._context.prompts),
            max_steps=settings.max_steps,
            parent=run.parent,
        )
        scheduler = self._context.scheduler

        def run_process() -> None:
            try:
                with directory:
                    result = process.run_command(command)
            except (OSError, subprocess.SubprocessError, ValueError, LookupError, TypeError) as error:
                message = tr("Cannot start {program}: {cause}", program=program, cause=error)
                result = AgentRunResult("failed", message)
            if not process.result.done():  # after `close`, the scheduler may be gone
                scheduler.schedule_callback(0, lambda: process.set_result(result))

        def on_timeout() -> None:
            if running_process := self._processes.get(token):
                running_process.stop("failed", describe_timeout(settings.round_minutes))

        self._processes[token] = process
        process.result.add_done_callback(lambda _: self._processes.pop(token))
        scheduler.schedule_callback(settings.round_minutes * 60, on_timeout)
        threading.Thread(target=run_process, name="agent-process", daemon=True).start()
        return process

    def get_run(self, task_token: str) -> AgentRun | None:
        """Return the run whose tool calls carry `task_token`, or `None` if it has ended."""
        process = self._processes.get(task_token)
        return process.run if process else None

    def close(self) -> None:
        for process in list(self._processes.values()):
            process.stop("failed", tr("Moonkeep was closed during this task."))


def find_program(agent_name: str, environment: Mapping[str, str], fallback_program: str = "") -> str:
    """Return the path of the agent's program. Raises `NotFoundError` if it is not installed."""
    agent = get_capabilities(agent_name)
    search_path = environment.get("PATH", os.defpath)
    if program := shutil.which(agent.program, path=search_path) or shutil.which(fallback_program):
        return program
    raise NotFoundError(
        tr("Cannot run {agent}: {program} is not on the PATH.", agent=agent.title, program=agent.program)
    )


def describe_timeout(timeout_minutes: float) -> str:
    return tr(
        "A round timed out after {minutes:g} minutes. To allow longer, raise dream.round_minutes.",
        minutes=timeout_minutes,
    )
