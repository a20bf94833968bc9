"""The conditions under which a dream can start in a conversation."""

from moonkeep.common.errors import ConflictError, ValidationError
from moonkeep.common.i18n import tr
from moonkeep.core.capabilities import KNOWN_AGENTS, get_capabilities
from moonkeep.service.conversations.repository import Conversation
from moonkeep.service.dreams.dream import DreamTask
from moonkeep.service.dreams.schedule import DreamSchedule
from moonkeep.service.runtime.scheduler import Caller
from moonkeep.service.tasks.protocols import TaskRunner


def check_preconditions(
    conversation: Conversation, schedule: DreamSchedule, runner: TaskRunner, requester: Caller | None
) -> None:
    """Raise an error that names the remedy if a dream cannot start in `conversation` now."""
    agent = get_capabilities(conversation.agent)
    if not agent.supports_background_tasks:
        titles = (known.title for known in KNOWN_AGENTS.values() if known.supports_background_tasks)
        raise ValidationError(
            tr(
                "The agent of conversation {id} cannot run dreams. Choose a conversation in {agents}.",
                id=conversation.id,
                agents=", ".join(titles),
            )
        )
    if not schedule.can_run_tasks(conversation):
        raise ConflictError(
            tr(
                "Dreams are off for {agent}, because they use its tokens. To allow them: {command}",
                agent=agent.title,
                command=f"moonkeep connect {agent.name} --background-tasks",
            )
        )
    if reason := schedule.get_disabled_reason(conversation):
        raise ConflictError(reason)
    if isinstance(runner.get_task(conversation.id), DreamTask):
        raise ConflictError(
            tr(
                "Conversation {id} is already dreaming. Wait for that dream, or stop it.",
                id=conversation.id,
            )
        )
    if runner.is_archived(conversation):
        raise ConflictError(
            tr(
                "Conversation {id} is archived in {agent}. Restore it there first.",
                id=conversation.id,
                agent=agent.title,
            )
        )
    if agent.uses_forks and not runner.is_reachable(conversation):
        raise ConflictError(
            tr(
                "Conversation {id} can dream after its next turn in {agent}, while Moonkeep is running.",
                id=conversation.id,
                agent=agent.title,
            )
        )
    if not (requester or runner.is_reachable(conversation)):
        raise ConflictError(
            tr(
                "Conversation {id} can dream only while {agent} is running. Start it and try again.",
                id=conversation.id,
                agent=agent.title,
            )
        )
