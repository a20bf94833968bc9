"""Applies the scheduling rules in `core.dreams.schedule` to the current conversations, runs and runner."""

from datetime import datetime

from moonkeep.api.methods.dreams import DreamRunRecord, DreamScheduleEntry, DreamScheduleReport
from moonkeep.api.serialization import serialize_time
from moonkeep.api.types import DreamStatus
from moonkeep.common.jobs import Job
from moonkeep.common.slices import map_in_slices
from moonkeep.core.capabilities import get_capabilities
from moonkeep.core.dreams.consent import can_run_tasks
from moonkeep.core.dreams.schedule import (
    Attempt,
    Candidate,
    ScheduleDecision,
    decide_schedule,
    get_day_start,
    is_dreamed,
)
from moonkeep.service.conversations.repository import Conversation, ConversationRepository
from moonkeep.service.dreams.messages import describe_wait_reason
from moonkeep.service.dreams.reflection_usage import ReflectionUsage
from moonkeep.service.dreams.run_repository import DreamRunRepository
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.tasks.protocols import TaskRunner

_MAX_SCANNED_CONVERSATIONS = 200
_MAX_REPORT_ENTRIES = 50


class DreamSchedule:
    def __init__(
        self,
        context: ServiceContext,
        conversations: ConversationRepository,
        runs: DreamRunRepository,
        runner: TaskRunner,
        reflection_usage: ReflectionUsage,
    ) -> None:
        self._context, self._conversations = context, conversations
        self._runs, self._runner, self._reflection_usage = runs, runner, reflection_usage

    def list_supported_conversations(self) -> list[Conversation]:
        """Return the recent conversations whose agent can run a dream, most recently active first."""
        return [
            conversation
            for conversation in self._conversations.list_conversations(_MAX_SCANNED_CONVERSATIONS)
            if self.can_run_tasks(conversation)
        ]

    def can_run_tasks(self, conversation: Conversation) -> bool:
        allowed_names = self._context.settings.current.agents.background_tasks
        return can_run_tasks(get_capabilities(conversation.agent), allowed_names)

    def get_disabled_reason(self, conversation: Conversation) -> str | None:
        workspace = self._context.workspaces.resolve_directory(conversation.cwd)
        return self._context.access_policy.get_disabled_reason(workspace)

    def find_due_conversation(self) -> Job[Conversation | None]:
        """Return the least recently active due conversation: it is the first to exceed the age limit."""
        for listed, decision in reversed((yield from self._compute_decisions())):
            # A prompt or a setting may have changed the decision since its slice.
            if decision.reason == "due" and (conversation := self._conversations.get_conversation(listed.id)):
                current = self._compute_decision(
                    conversation, self._context.clock(), self._count_runs_today()
                )
                return conversation if current.reason == "due" and self.can_run_tasks(conversation) else None
        return None

    def get_dream_status(self, conversation: Conversation) -> DreamStatus:
        candidate = self._build_candidate(conversation)
        if any(attempt.state == "running" for attempt in candidate.attempts):
            return "dreaming"
        return "skipped" if candidate.is_skipped else "dreamed" if is_dreamed(candidate) else "none"

    def build_report(
        self, last_run: DreamRunRecord | None, local_run_at: datetime | None
    ) -> Job[DreamScheduleReport]:
        decisions = yield from self._compute_decisions()
        settings = self._context.settings.current.dream
        entries: list[DreamScheduleEntry] = [
            {
                "conversation": conversation.id,
                "title": conversation.title,
                "at": serialize_time(start_at) if start_at else None,
                "reason": reason,
                "text": describe_wait_reason(reason, settings, get_capabilities(conversation.agent)),
            }
            for conversation, (reason, start_at) in decisions
        ]
        # Among equal start times the highest index wins, as in `find_due_conversation`.
        start_times = {index: start_at for index, (_, (_, start_at)) in enumerate(decisions) if start_at}
        next_index = min(reversed(start_times), key=start_times.__getitem__, default=None)
        usage = self._reflection_usage.get_daily_usage()
        dream_token_count = self._runs.count_tokens(since=get_day_start(self._context.clock()))
        return {
            "last": last_run,
            "local_at": serialize_time(local_run_at) if local_run_at else None,
            "next": None if next_index is None else entries[next_index],
            "runs_today": self._count_runs_today(),
            "daily_cap": settings.daily_cap,
            "reflections_today": usage.fork_count,
            "reflection_cap": self._context.settings.current.reflection.daily_cap,
            "reflection_error": self._reflection_usage.last_error,
            "tokens_today": usage.token_count + dream_token_count,
            "items": entries[:_MAX_REPORT_ENTRIES],
        }

    def _compute_decisions(self) -> Job[list[tuple[Conversation, ScheduleDecision]]]:
        now, runs_today = self._context.clock(), self._count_runs_today()
        return map_in_slices(
            lambda conversation: (conversation, self._compute_decision(conversation, now, runs_today)),
            self.list_supported_conversations(),
        )

    def _compute_decision(
        self, conversation: Conversation, now: datetime, runs_today: int
    ) -> ScheduleDecision:
        if self._context.pause.end_time:
            return ScheduleDecision("paused")
        # Not in `_build_candidate`: every prompt publishes a status, and `is_reachable` may search the PATH.
        candidate = self._build_candidate(conversation)._replace(
            is_archived=self._runner.is_archived(conversation),
            is_reachable=self._runner.is_reachable(conversation),
            is_busy=self._runner.is_busy(conversation),
        )
        return decide_schedule(candidate, self._context.settings.current.dream, now, runs_today)

    def _count_runs_today(self) -> int:
        return self._runs.count_automatic_runs(since=get_day_start(self._context.clock()))

    def _is_workspace_disabled(self, conversation: Conversation) -> bool:
        # Resolving a workspace reads the disk, so skip it unless some workspace is disabled.
        disabled_workspaces = self._context.settings.current.agents.disabled_workspaces
        return bool(
            disabled_workspaces
            and not self._context.pause.end_time
            and self.get_disabled_reason(conversation)
        )

    def _build_candidate(self, conversation: Conversation) -> Candidate:
        runs = self._runs.list_conversation_runs(conversation.id)
        return Candidate(
            last_active=conversation.last_active,
            prompt_count=conversation.prompts,
            attempts=[Attempt(run.state, run.frozen_at, run.ended_at) for run in reversed(runs)],
            is_skipped=not conversation.consolidation or self._is_workspace_disabled(conversation),
            is_headless=bool(conversation.fork and not conversation.fork.is_interactive),
            has_quiet_hours=not get_capabilities(conversation.agent).uses_forks,
        )
