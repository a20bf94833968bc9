"""The `TaskRunner` of all agents, which delegates to the one that a conversation's agent supports."""

from typing import override

from moonkeep.core.capabilities import get_capabilities
from moonkeep.service.conversations.repository import Conversation
from moonkeep.service.runtime.scheduler import Caller
from moonkeep.service.tasks.protocols import ChangeWriter, Task, TaskRunner


class RoutingTaskRunner(TaskRunner):
    def __init__(self, relay_runner: TaskRunner, fork_runner: TaskRunner) -> None:
        self._relay_runner, self._fork_runner = relay_runner, fork_runner

    @override
    def is_reachable(self, conversation: Conversation) -> bool:
        return self._select_runner(conversation).is_reachable(conversation)

    @override
    def is_busy(self, conversation: Conversation) -> bool:
        return self._select_runner(conversation).is_busy(conversation)

    @override
    def is_archived(self, conversation: Conversation) -> bool:
        return self._select_runner(conversation).is_archived(conversation)

    @override
    def start_task(self, conversation: Conversation, task: Task, requester: Caller | None = None) -> None:
        self._select_runner(conversation).start_task(conversation, task, requester)

    @override
    def stop_task(self, conversation_id: str) -> None:
        self._relay_runner.stop_task(conversation_id)
        self._fork_runner.stop_task(conversation_id)

    @override
    def get_task(self, conversation_id: str) -> Task | None:
        return self._relay_runner.get_task(conversation_id) or self._fork_runner.get_task(conversation_id)

    @override
    def get_task_writer(self, conversation_id: str, caller: Caller) -> ChangeWriter | None:
        return self._relay_runner.get_task_writer(conversation_id, caller)

    def _select_runner(self, conversation: Conversation) -> TaskRunner:
        return self._fork_runner if get_capabilities(conversation.agent).uses_forks else self._relay_runner
