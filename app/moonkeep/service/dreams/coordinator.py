"""Starts and stops reflections and dreams: on request, after a turn, and on the timer."""

import logging
from contextlib import AbstractContextManager

from moonkeep.api.methods.dreams import (
    DreamScheduleReport,
    DreamStartResult,
    DreamStopResult,
    DreamTrigger,
    GetDreamSchedule,
    StartDream,
    StopDream,
)
from moonkeep.api.methods.forks import CheckForksEnabled, EndForkableTurn
from moonkeep.api.methods.relay import DreamCommandResult, EndUserTurn, RunDreamCommand
from moonkeep.api.types import DreamStatus
from moonkeep.common.errors import MoonkeepError, suppress_storage_error
from moonkeep.common.i18n import tr
from moonkeep.core.capabilities import get_capabilities
from moonkeep.core.dreams.reflection import should_reflect
from moonkeep.core.ids import generate_id
from moonkeep.service.conversations.repository import Conversation, ConversationRepository
from moonkeep.service.dreams.dream import DreamTask
from moonkeep.service.dreams.local import LocalDream
from moonkeep.service.dreams.page_state import PageState
from moonkeep.service.dreams.preconditions import check_preconditions
from moonkeep.service.dreams.reflection import ReflectionTask
from moonkeep.service.dreams.reflection_usage import ReflectionUsage
from moonkeep.service.dreams.review import DreamReview
from moonkeep.service.dreams.run_repository import DreamRun, DreamRunRepository
from moonkeep.service.dreams.schedule import DreamSchedule
from moonkeep.service.dreams.timer import DreamTimer
from moonkeep.service.inbox.submissions import Inbox
from moonkeep.service.notes.file_references import FileReferences
from moonkeep.service.runtime.rpc_method import register_rpc_method
from moonkeep.service.runtime.scheduler import Caller, Job
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.tasks.agent_launcher import AgentLauncher
from moonkeep.service.tasks.fork_runner import ForkTaskRunner
from moonkeep.service.tasks.protocols import ChangeWriter
from moonkeep.service.tasks.relay_runner import RelayTaskRunner
from moonkeep.service.tasks.relays import RelayRegistry
from moonkeep.service.tasks.routing_runner import RoutingTaskRunner
from moonkeep.service.tasks.turn_observer import TurnObserver, TurnSummary

logger = logging.getLogger(__name__)


class DreamCoordinator:
    def __init__(
        self,
        context: ServiceContext,
        conversations: ConversationRepository,
        inbox: Inbox,
        file_references: FileReferences,
        launcher: AgentLauncher,
        observer: TurnObserver,
    ) -> None:
        self._context, self._conversations, self._inbox = context, conversations, inbox
        self._runs = DreamRunRepository(context.db)
        self._relays = RelayRegistry()
        self._observer, self._reflection_usage = observer, ReflectionUsage(context)
        relay_runner = RelayTaskRunner(context, self._relays)
        self._fork_runner = ForkTaskRunner(context, launcher, observer)
        self._runner = RoutingTaskRunner(relay_runner, self._fork_runner)
        # The conversations whose agent asked for a dream, to be forked when the current turn ends.
        self._dream_request_ids: set[str] = set()
        self._schedule = DreamSchedule(
            context, conversations, self._runs, self._runner, self._reflection_usage
        )
        self._review = DreamReview(context, conversations, self._runs, self._runner)
        self._local_dream = LocalDream(context, inbox, file_references)
        self._page_state = PageState(context, conversations, inbox, self._schedule, relay_runner)
        self.rpc_handlers: list[object] = [self, self._page_state, self._relays, relay_runner, self._review]

        self._close_orphaned_runs()
        context.erasure_registry.register_store(self._runs)
        self._relays.on_change.add(self._publish_change)
        conversations.on_prompt.add(self._interrupt_task)
        context.settings.on_change.add(self._fork_runner.stop_disallowed_tasks)
        context.pause.on_change.add(lambda: context.pause.end_time and self.stop_dreams(StopDream()))
        if context.is_resident:
            timer = DreamTimer(context, lambda: context.spawn_job(self._start_due_dreams()))
            context.settings.on_change.add(timer.restart_polling)
            timer.restart_polling()

    def get_task_writer(self, conversation_id: str, caller: Caller) -> ChangeWriter | None:
        return self._runner.get_task_writer(conversation_id, caller)

    def count_tool_call(self, conversation_id: str, caller: Caller) -> AbstractContextManager[None]:
        return self._page_state.count_tool_call(conversation_id, caller)

    def get_dream_status(self, conversation: Conversation | None = None) -> DreamStatus:
        """Return the status of `conversation` or, without it, the one that the tray shows."""
        if conversation:
            return self._schedule.get_dream_status(conversation)
        if self._runs.list_active_runs():
            return "dreaming"
        recent = self._schedule.list_supported_conversations()
        return "dreamed" if recent and self._schedule.get_dream_status(recent[0]) == "dreamed" else "none"

    def start_dream_for_agent(self, conversation_id: str) -> str:
        """Start a dream, or the local dream if the agent cannot run one. Return the reply for the model."""
        conversation = self._conversations.find_conversation(conversation_id)
        if not self._schedule.can_run_tasks(conversation):
            self._context.spawn_job(self._local_dream.propose_cleanups())
            return tr("Moonkeep is looking for things to tidy. Its proposals will be in the user's inbox.")
        if get_capabilities(conversation.agent).uses_forks:
            self._dream_request_ids.add(conversation.id)
        else:
            self._start_run(conversation)
        return tr("The dream begins when this turn has ended.")

    @register_rpc_method(StartDream)
    def start_dream(self, request: StartDream) -> Job[DreamStartResult]:
        run, messages = None, []
        if request.conversation:
            conversation: Conversation | None = self._conversations.find_conversation(request.conversation)
        else:
            conversation = next(iter(self._schedule.list_supported_conversations()), None)
        if conversation:
            try:
                run = self._start_run(conversation)
                messages.append(tr("Dreaming over “{title}”.", title=conversation.title or conversation.id))
            except MoonkeepError as error:
                if request.conversation:
                    raise
                messages.append(str(error))
        proposal_count = yield from self._local_dream.propose_cleanups()
        if proposal_count:
            messages.append(tr("Tidy-ups proposed in the inbox: {count}.", count=proposal_count))
        elif not run:
            messages.append(tr("Without a model, nothing new to tidy was found."))
        return {
            "run": run.id if run else None,
            "conversation": run.conversation if run else None,
            "proposed": proposal_count,
            "text": " ".join(messages),
        }

    @register_rpc_method(StopDream)
    def stop_dreams(self, request: StopDream) -> DreamStopResult:
        runs = self._runs.list_active_runs()
        if request.conversation is not None:
            conversation = self._conversations.find_conversation(request.conversation)
            runs = [run for run in runs if run.conversation == conversation.id]
        for run in runs:
            self._runner.stop_task(run.conversation)
        return {"stopped": len(runs)}

    @register_rpc_method(GetDreamSchedule)
    def get_schedule(self, request: GetDreamSchedule) -> Job[DreamScheduleReport]:
        last_run = next(map(self._review.serialize_run, self._runs.list_runs(limit=1)), None)
        return self._schedule.build_report(last_run, self._local_dream.last_run_at)

    @register_rpc_method(RunDreamCommand)
    def run_dream_command(self, request: RunDreamCommand, caller: Caller) -> DreamCommandResult:
        conversation, _ = self._conversations.resolve_session(request.session, is_activity=False)
        self._conversations.save_conversation(conversation)
        self._start_run(conversation, requester=caller)
        return {"text": tr("Moonkeep is dreaming. Write anything to end it.")}

    @register_rpc_method(EndUserTurn)
    def end_user_turn(self, request: EndUserTurn, caller: Caller) -> None:
        conversation, _ = self._conversations.resolve_session(request.session)
        self._conversations.save_conversation(conversation)
        summary = self._observer.end_turn(conversation.id, keep_lessons=False)
        # In a headless run, the reply to the reflection would replace the run's final answer.
        if request.completed and self._relays.is_interactive(caller):
            self._reflect_if_due(conversation, summary._replace(tool_names=request.tools), caller)

    @register_rpc_method(CheckForksEnabled)
    def check_forks_enabled(self, request: CheckForksEnabled) -> bool:
        return request.session.agent in self._context.settings.current.agents.background_tasks

    @register_rpc_method(EndForkableTurn)
    def end_forkable_turn(self, request: EndForkableTurn) -> None:
        if request.session.subagent or not self.check_forks_enabled(
            CheckForksEnabled(session=request.session)
        ):
            return
        # A Stop hook's directory follows the shell's `cd`, like an action's.
        conversation, _ = self._conversations.resolve_session(request.session, is_action=True)
        self._fork_runner.record_turn_end(conversation, request)
        self._conversations.save_conversation(conversation)
        # A running reflection was forked before this turn, so this turn's lessons wait for the next one.
        has_task = self._runner.get_task(conversation.id) is not None
        summary = self._observer.end_turn(conversation.id, keep_lessons=has_task)
        usage, settings = self._reflection_usage, self._context.settings.current.reflection
        if conversation.id in self._dream_request_ids:
            self._dream_request_ids.remove(conversation.id)
            self._start_run(conversation)
        elif (
            request.is_interactive
            and usage.get_daily_usage().fork_count < settings.daily_cap
            and self._reflect_if_due(conversation, summary)
        ):
            usage.add_usage(fork_count=1)

    def _reflect_if_due(
        self, conversation: Conversation, summary: TurnSummary, requester: Caller | None = None
    ) -> bool:
        """Return whether a reflection has started."""
        settings = self._context.settings.current.reflection
        has_lesson = summary.has_correction or bool(summary.error_fragments)
        is_due = (
            settings.enabled
            and conversation.consolidation
            and not self._schedule.get_disabled_reason(conversation)
            and not self._runner.get_task(conversation.id)
            and should_reflect(summary.tool_names, settings.tool_calls, has_lesson)
        )
        if is_due:
            task = ReflectionTask(
                self._context.prompts,
                self._inbox,
                conversation.agent,
                self._reflection_usage,
                summary.error_fragments,
            )
            self._runner.start_task(conversation, task, requester)
        return is_due

    def _interrupt_task(self, conversation: Conversation) -> None:
        """End the task when the user writes. A reflection in a fork delays no turn, so it continues."""
        self._dream_request_ids.discard(conversation.id)
        if self._has_dream_task(conversation.id) or not get_capabilities(conversation.agent).uses_forks:
            self._runner.stop_task(conversation.id)

    def _start_run(
        self, conversation: Conversation, trigger: DreamTrigger = "manual", requester: Caller | None = None
    ) -> DreamRun:
        check_preconditions(conversation, self._schedule, self._runner, requester)
        now = self._context.clock()
        run = DreamRun(
            id=generate_id(now),
            conversation=conversation.id,
            trigger=trigger,
            started_at=now,
            frozen_at=conversation.last_active,
        )
        self._save_run(run)
        logger.info("Dream %s started (trigger: %s)", run.id, trigger)
        task = DreamTask(run, self._context, self._conversations, self._inbox, self._runs, self._save_run)
        self._runner.start_task(conversation, task, requester)
        return run

    def _has_dream_task(self, conversation_id: str) -> bool:
        return isinstance(self._runner.get_task(conversation_id), DreamTask)

    def _save_run(self, run: DreamRun) -> None:
        self._runs.save_run(run)
        if conversation := self._conversations.get_conversation(run.conversation):
            self._conversations.save_conversation(conversation)  # publishes its new dream status
        self._publish_change(run.id)

    def _publish_change(self, run_id: str | None = None) -> None:
        self._context.events.publish({"type": "dream", "run": run_id})
        self._context.on_status_change.notify()

    def _close_orphaned_runs(self) -> None:
        """Fail each run that is stored as running but has no task, after a restart or a failed write."""
        for run in self._runs.list_active_runs():
            if not self._has_dream_task(run.conversation):
                logger.warning("Dream %s has no task; marking it as failed", run.id)
                run.state, run.ended_at = "failed", self._context.clock()
                run.error = tr("Moonkeep was closed during this dream, or could not save its result.")
                with suppress_storage_error(logger, f"save dream {run.id}"):
                    self._runs.save_run(run)

    def _start_due_dreams(self) -> Job[None]:
        self._close_orphaned_runs()
        if conversation := (yield from self._schedule.find_due_conversation()):
            self._start_run(conversation, trigger="idle")
        recent = self._conversations.list_conversations(1)
        last_active = recent[0].last_active if recent else None
        if not self._context.pause.end_time and self._local_dream.is_due(last_active):
            self._context.spawn_job(self._local_dream.propose_cleanups())
