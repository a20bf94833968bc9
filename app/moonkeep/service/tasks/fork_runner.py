"""The `TaskRunner` for agents without a plugin. Each turn runs in a restricted fork of the conversation."""

import os
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import override

from moonkeep.api.methods.forks import EndForkableTurn
from moonkeep.api.methods.relay import TaskOutcome
from moonkeep.api.types import Session
from moonkeep.common.errors import MoonkeepError
from moonkeep.core.capabilities import get_capabilities
from moonkeep.service.conversations.repository import Conversation, ForkDetails
from moonkeep.service.runtime.scheduler import Caller
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.tasks.agent_commands import ForkSource
from moonkeep.service.tasks.agent_launcher import AgentLauncher, AgentProcess, AgentRun, find_program
from moonkeep.service.tasks.protocols import ChangeWriter, Task, TaskRunner
from moonkeep.service.tasks.turn_observer import TurnObserver

_MAX_CACHED_ENVIRONMENTS = 200


@dataclass(frozen=True)
class _LaunchContext:
    agent: str
    environment: Mapping[str, str] = field(repr=False)
    program: str = ""


@dataclass(eq=False)
class _RunningTask:
    conversation: Conversation
    task: Task
    launch_context: _LaunchContext
    process: AgentProcess | None = None


class ForkTaskRunner(TaskRunner):
    def __init__(self, context: ServiceContext, launcher: AgentLauncher, observer: TurnObserver) -> None:
        self._context, self._launcher, self._observer = context, launcher, observer
        # By conversation id, oldest first. They hold keys, so they exist only in this process's memory.
        self._launch_contexts: dict[str, _LaunchContext] = {}
        self._tasks: dict[str, _RunningTask] = {}

    def record_turn_end(self, conversation: Conversation, report: EndForkableTurn) -> None:
        """Keep what forking `conversation` requires. The caller saves `conversation`."""
        conversation.fork = ForkDetails(
            is_interactive=report.is_interactive,
            transcript_path=report.transcript_path,
            model=report.model,
            provider_digest=_compute_provider_digest(conversation.agent, report.environment),
        )
        self._launch_contexts.pop(conversation.id, None)
        self._launch_contexts[conversation.id] = _LaunchContext(
            conversation.agent, report.environment, report.program
        )
        if len(self._launch_contexts) > _MAX_CACHED_ENVIRONMENTS:
            del self._launch_contexts[next(iter(self._launch_contexts))]

    def stop_disallowed_tasks(self) -> None:
        """Stop the tasks, and drop the environments, of each agent that no longer has consent."""
        allowed_names = self._context.settings.current.agents.background_tasks
        self._launch_contexts = {
            conversation_id: launch_context
            for conversation_id, launch_context in self._launch_contexts.items()
            if launch_context.agent in allowed_names
        }
        for running in list(self._tasks.values()):
            if running.conversation.agent not in allowed_names:
                self.stop_task(running.conversation.id)

    @override
    def is_reachable(self, conversation: Conversation) -> bool:
        return self._context.is_resident and self._find_launch_context(conversation) is not None

    @override
    def is_busy(self, conversation: Conversation) -> bool:
        return self._observer.is_turn_open(conversation.id)

    @override
    def is_archived(self, conversation: Conversation) -> bool:
        return False

    @override
    def start_task(self, conversation: Conversation, task: Task, requester: Caller | None = None) -> None:
        launch_context = self._find_launch_context(conversation)
        assert launch_context is not None
        self.stop_task(conversation.id)
        running = self._tasks[conversation.id] = _RunningTask(conversation, task, launch_context)
        self._start_turn(running)

    @override
    def stop_task(self, conversation_id: str) -> None:
        if (running := self._tasks.get(conversation_id)) and running.process:
            running.process.stop()

    @override
    def get_task(self, conversation_id: str) -> Task | None:
        running = self._tasks.get(conversation_id)
        return running.task if running else None

    @override
    def get_task_writer(self, conversation_id: str, caller: Caller) -> ChangeWriter | None:
        return None  # a fork's tool calls carry the token of their `AgentRun`

    def _find_launch_context(self, conversation: Conversation) -> _LaunchContext | None:
        """After a restart, the service's own environment serves if it selects the same provider."""
        if launch_context := self._launch_contexts.get(conversation.id):
            return launch_context
        digest = _compute_provider_digest(conversation.agent, os.environ)
        if conversation.fork is None or conversation.fork.provider_digest != digest:
            return None
        try:
            return _LaunchContext(
                conversation.agent, os.environ, find_program(conversation.agent, os.environ)
            )
        except MoonkeepError:
            return None

    def _start_turn(self, running: _RunningTask) -> None:
        conversation, task = running.conversation, running.task
        assert conversation.fork is not None
        try:
            if (turn := task.start_turn()) is None:
                self._finish_task(running, "completed")
                return
            run = AgentRun(
                agent=conversation.agent,
                prompt=turn.prompt,
                # Like a subagent's, what a fork reads does not enter the conversation's context.
                session=Session(
                    "fork", conversation.cwd, conversation.agent, subagent=True, parent=conversation.id
                ),
                writer=task,
                environment=running.launch_context.environment,
                parent=ForkSource(
                    conversation.id, conversation.fork.transcript_path, conversation.fork.model
                ),
                fallback_program=running.launch_context.program,
            )
            process = running.process = self._launcher.start_run(run)
        except MoonkeepError as error:
            self._finish_task(running, "failed", str(error))
            return
        process.result.add_done_callback(lambda future: self._end_turn(running, *future.result()))

    def _end_turn(
        self, running: _RunningTask, outcome: TaskOutcome, error_message: str, token_count: int | None
    ) -> None:
        try:
            running.task.end_turn(outcome == "completed", token_count)
            has_next_turn = outcome == "completed" and running.task.has_next_turn()
        except MoonkeepError as error:
            has_next_turn, outcome, error_message = False, "failed", str(error)
        if has_next_turn:
            self._start_turn(running)
        else:
            self._finish_task(running, outcome, error_message)

    def _finish_task(self, running: _RunningTask, outcome: TaskOutcome, error_message: str = "") -> None:
        del self._tasks[running.conversation.id]
        running.task.finish_task(outcome, error_message)


def _compute_provider_digest(agent_name: str, environment: Mapping[str, str]) -> int:
    """Hash the variables that decide where the agent sends a transcript. Of a key, only its name counts."""
    agent = get_capabilities(agent_name)
    pattern = re.compile(f"HOME|{agent.home_variable}|{agent.provider_variables}")
    items = sorted(
        (name, "" if name.endswith(("_KEY", "_TOKEN")) else value)
        for name, value in environment.items()
        if pattern.fullmatch(name)
    )
    return zlib.crc32(ascii(items).encode())
