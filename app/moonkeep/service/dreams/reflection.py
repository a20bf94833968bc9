"""A reflection: one extra turn after a lesson or long work, which asks the agent what to remember."""

import logging
from collections.abc import Sequence
from typing import override

from moonkeep.api.methods.relay import TaskOutcome
from moonkeep.common.i18n import tr
from moonkeep.core.changes import Change
from moonkeep.core.dreams.guard import restrict_dream_changes
from moonkeep.core.memory import AGENT_SOURCE
from moonkeep.core.secrets import mask_secrets
from moonkeep.prompts.loader import PromptLoader
from moonkeep.service.dreams.dream import MAX_ERROR_CHARS
from moonkeep.service.dreams.reflection_usage import ReflectionUsage
from moonkeep.service.inbox.submissions import Inbox
from moonkeep.service.tasks.protocols import Task, TaskTurn
from moonkeep.service.tasks.turn_observer import format_error_triggers

logger = logging.getLogger(__name__)


class ReflectionTask(Task):
    """Sends every change to the inbox, whichever tool the agent calls."""

    def __init__(
        self,
        prompts: PromptLoader,
        inbox: Inbox,
        agent_name: str,
        usage: ReflectionUsage,
        error_fragments: list[str],
    ) -> None:
        self._usage, self._error_fragments = usage, error_fragments
        self._prompts, self._inbox, self._agent_name = prompts, inbox, agent_name

    @override
    def start_turn(self) -> TaskTurn:
        prompt = self._prompts.load_text("reflection")
        if self._error_fragments:
            prompt += "\n\n" + tr(
                "A command failed and then worked in another form."
                " Give that lesson its error from {triggers}.",
                triggers=format_error_triggers(self._error_fragments),
            )
        return TaskTurn(prompt, tr("Moonkeep: what is worth keeping?"), "reflection")

    @override
    def has_next_turn(self) -> bool:
        return False

    @override
    def end_turn(self, is_completed: bool, token_count: int | None) -> None:
        self._usage.add_usage(token_count=token_count or 0)

    @override
    def finish_task(self, outcome: TaskOutcome, error_message: str) -> None:
        self._usage.last_error = mask_secrets(error_message)[:MAX_ERROR_CHARS] if outcome == "failed" else ""
        # `error_message` is not logged: a provider's error may quote the prompt.
        level = logging.WARNING if outcome == "failed" else logging.INFO
        logger.log(level, "A reflection in %s ended: %s", self._agent_name, outcome)

    @override
    def commit_changes(
        self, changes: Sequence[Change], *, action: str, reason: str, needs_approval: bool
    ) -> str:
        match restrict_dream_changes(changes):
            case []:
                return tr("Memory already says this. Nothing was changed.")
            case [Change(None, new_memory)]:
                self._inbox.suggest_memory(new_memory, reason)
            case edits:
                self._inbox.propose_changes(edits, reason, source=f"{AGENT_SOURCE}:{self._agent_name}")
        return tr("This awaits the user's approval. Nothing has changed yet.")
