"""Handlers for an agent session's prompts, actions and events. Prompts and actions share `_inject_step`."""

from collections import deque

from moonkeep.api.methods.sessions import (
    ActionResult,
    PromptResult,
    ReportAction,
    ReportFork,
    ReportRewind,
    ReportSessionEvent,
    SubmitPrompt,
)
from moonkeep.core.machine_prompts import strip_harness_text
from moonkeep.core.steps import Step
from moonkeep.service.conversations.repository import ConversationRepository
from moonkeep.service.injection.deliveries import DeliveryLedger
from moonkeep.service.injection.excerpts import extract_user_excerpt, make_step_excerpt
from moonkeep.service.injection.path_scope import LocatedStep, find_target_path
from moonkeep.service.injection.plan import InjectionPlan
from moonkeep.service.injection.planner import InjectionPlanner
from moonkeep.service.injection.recorder import TurnRecorder
from moonkeep.service.injection.size_limit import SizeLimit, fit_plan, remove_delivered_snapshot_entries
from moonkeep.service.injection.turns import Injection, OpenTurns, Turn
from moonkeep.service.notes.follower import Follower
from moonkeep.service.runtime.rpc_method import register_rpc_method
from moonkeep.service.runtime.scheduler import Caller
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.tasks.turn_observer import TurnObserver

_MAX_TITLE_CHARS = 80
_MAX_REMEMBERED_REWINDS = 256


class SessionMethods:
    def __init__(
        self,
        context: ServiceContext,
        conversations: ConversationRepository,
        planner: InjectionPlanner,
        recorder: TurnRecorder,
        follower: Follower,
        observer: TurnObserver,
    ) -> None:
        self._observer = observer
        self._context, self._conversations = context, conversations
        self._planner, self._recorder, self._follower = planner, recorder, follower
        self._turns = OpenTurns()
        self._ledger = DeliveryLedger(context, conversations, recorder)
        self._recent_rewinds: deque[tuple[str, str]] = deque(maxlen=_MAX_REMEMBERED_REWINDS)

    @register_rpc_method(SubmitPrompt)
    def handle_prompt(self, request: SubmitPrompt, caller: Caller) -> PromptResult:
        if request.session.subagent:
            return {"text": None, "snapshot": [], "recalled": []}
        prompt, plan = strip_harness_text(request.text), InjectionPlan()
        conversation, workspace = self._conversations.resolve_session(request.session)
        self._ledger.confirm_delivery(conversation, None)  # `undelivered` now refers to this prompt
        reminder = self._observer.observe_prompt(conversation.id, prompt) if prompt else None
        if self._planner.get_disabled_reason(conversation, workspace) is None:
            self._follower.catch_up(workspace)
            turn = Turn(conversation, conversation.id, workspace.id, self._context.clock(), prompt)
            self._turns.start_turn(turn)
            located = LocatedStep(Step("prompt", prompt), conversation.cwd, workspace)
            plan = self._inject_step(turn, located, request, caller, reminder)
            if prompt:
                self._recorder.add_turn(turn)
            conversation.title = conversation.title or extract_user_excerpt(prompt)[:_MAX_TITLE_CHARS]
        conversation.prompts += bool(prompt)
        self._conversations.save_conversation(conversation)
        if prompt:
            self._conversations.on_prompt.notify(conversation)
        return {
            "text": plan.render_text(),
            "snapshot": plan.list_ids("snapshot"),
            "recalled": plan.list_ids("relevant"),
        }

    @register_rpc_method(ReportAction)
    def handle_action(self, request: ReportAction, caller: Caller) -> ActionResult:
        conversation, workspace = self._conversations.resolve_session(request.session, is_action=True)
        step, plan = Step(request.kind, request.text, request.command or ""), InjectionPlan()
        cwd = request.session.cwd or conversation.cwd
        # A `guards_only` command is reported again after it has run.
        is_observed = not (request.session.subagent or request.guards_only)
        reminder = self._observer.observe_action(conversation.id, step) if is_observed else None
        if target_path := find_target_path(step):
            workspace = self._context.access_policy.resolve_action_workspace(workspace, cwd, target_path)
        if self._planner.get_disabled_reason(conversation, workspace) is None:
            recipient = self._conversations.resolve_recipient(request.session, conversation)
            turn = self._turns.continue_turn(recipient) or self._turns.start_turn(
                Turn(recipient, conversation.id, workspace.id, self._context.clock())
            )
            plan = self._inject_step(turn, LocatedStep(step, cwd, workspace), request, caller, reminder)
        # Most actions inject nothing, and then cost no write.
        if text := plan.render_text():
            self._conversations.save_conversation(conversation)
            if recipient is not conversation:
                self._conversations.save_conversation(recipient)
        return {
            "text": text,
            "recalled": plan.list_ids("guard", "snapshot", "relevant"),
            "hold": bool(plan.held_guards),
        }

    @register_rpc_method(ReportSessionEvent)
    def handle_session_event(self, request: ReportSessionEvent) -> None:
        is_activity = request.type == "activity"
        if request.session.subagent and request.type not in ("compacted", "delivered", "undelivered"):
            return
        conversation, _ = self._conversations.resolve_session(request.session, is_activity=is_activity)
        recipient = self._conversations.resolve_recipient(request.session, conversation)
        if request.type == "delivered":
            self._ledger.confirm_delivery(recipient, request.delivery)
            return
        if request.type == "compacted":
            self._ledger.reset_after_compaction(recipient)
        elif request.type == "undelivered":
            self._ledger.roll_back_delivery(recipient, request.delivery)
        self._conversations.save_conversation(recipient)

    @register_rpc_method(ReportRewind)
    def handle_rewind(self, request: ReportRewind) -> None:
        conversation = self._conversations.get_conversation(request.session.id)
        if conversation and (key := (conversation.id, request.rewind)) not in self._recent_rewinds:
            self._recent_rewinds.append(key)
            self._ledger.reset_after_rewind(conversation, request.ids)
            self._conversations.save_conversation(conversation)

    @register_rpc_method(ReportFork)
    def handle_fork(self, request: ReportFork) -> None:
        conversation, _ = self._conversations.resolve_session(request.session)
        self._ledger.inherit_deliveries(conversation, request.parent, request.ids)
        self._conversations.save_conversation(conversation)

    def _inject_step(
        self,
        turn: Turn,
        located: LocatedStep,
        request: SubmitPrompt | ReportAction,
        caller: Caller,
        reminder: str | None,
    ) -> InjectionPlan:
        """Plan the injection for `located`, and record it as delivered. The caller saves the recipient."""
        recipient, step = turn.recipient, located.relative_step
        plan = self._planner.plan_injection(turn, located)
        if isinstance(request, ReportAction) and request.guards_only and not plan.held_guards:
            return InjectionPlan()
        plan.reminder = reminder if recipient.writing else None
        delivered_ids = {
            memory_id
            for memory_id in plan.list_ids("snapshot")
            if self._ledger.is_delivered(recipient, memory_id)
        }
        remove_delivered_snapshot_entries(plan, delivered_ids)
        is_snapshot_complete = fit_plan(plan, SizeLimit(request.max_chars, request.max_bytes))
        if text := plan.render_text():
            self._ledger.record_injection(
                turn,
                Injection(make_step_excerpt(step), plan, text),
                request.delivery,
                caller,
            )
        if is_snapshot_complete and (step.kind == "prompt" or recipient.subagent):
            recipient.snapshot_due = recipient.compacted = False
        return plan
