"""Explaining why each memory similar to a prompt or an action would or would not be injected."""

from moonkeep.api.methods.recall import (
    DecisionReason,
    ExplainedMemoryRecord,
    ExplainRecall,
    RecallExplanation,
)
from moonkeep.api.serialization import serialize_memory
from moonkeep.common.i18n import tr
from moonkeep.core.injection import truncate_text
from moonkeep.core.memory import Memory
from moonkeep.core.memory_filter import MemoryFilter, get_facet
from moonkeep.core.steps import Step
from moonkeep.core.workspace import Workspace
from moonkeep.recall.hits import Hit
from moonkeep.service.conversations.repository import (
    INJECTED,
    SAVED,
    Conversation,
    ConversationRepository,
    DeliveryState,
)
from moonkeep.service.injection.path_scope import LocatedStep
from moonkeep.service.injection.plan import InjectionPlan
from moonkeep.service.injection.planner import InjectionPlanner
from moonkeep.service.injection.turns import Turn
from moonkeep.service.runtime.rpc_method import register_rpc_method
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.state.memory_index import ALL_MEMORIES

# At a prompt, a match above this score is rejected only if better matches have raised the threshold.
_BASE_THRESHOLD = 0.5
# Enough to reveal a memory that was saved in the wrong workspace. More would bury this workspace's own.
_MAX_OTHER_WORKSPACE_ITEMS = 2


class RecallExplainer:
    def __init__(
        self, context: ServiceContext, conversations: ConversationRepository, planner: InjectionPlanner
    ) -> None:
        self._context, self._conversations, self._planner = context, conversations, planner

    @register_rpc_method(ExplainRecall)
    def explain_recall(self, request: ExplainRecall) -> RecallExplanation:
        context, now = self._context, self._context.clock()
        conversation = (
            self._conversations.find_conversation(request.conversation)
            if request.conversation
            else Conversation(id="", last_active=now, agent=request.agent)
        )
        workspace = (
            context.workspaces.resolve_workspace(request.workspace)
            if request.workspace
            else context.workspaces.resolve_directory(request.cwd or conversation.cwd)
        )
        disabled_reason = self._planner.get_disabled_reason(conversation, workspace)
        turn = Turn(
            conversation, conversation.id, workspace.id, now, request.text if request.kind == "prompt" else ""
        )
        cwd = next(iter(workspace.paths), "") if request.workspace else request.cwd or conversation.cwd or ""
        located = LocatedStep(Step(request.kind, request.text), cwd, workspace)
        plan = self._planner.plan_injection(turn, located)
        memory_filter, query = conversation.build_memory_filter(workspace), located.relative_step.text
        scores = {
            hit.memory.id: hit.probability
            for search_filter in (ALL_MEMORIES, memory_filter)
            for hit in context.recall.run_search(query, search_filter, max(request.limit, 1), now).hits
        }
        scores |= {memory_id: hit.score for memory_id, hit in plan.hits.items()}
        # A guard or a matching `applies_to` injects a memory whatever its score.
        scores |= {
            memory_id: plan.injected[memory_id].score or 1.0
            for memory_id in plan.list_ids("guard", "relevant")
        }
        delivery_states = self._conversations.get_delivery_states(conversation.id)
        items: list[ExplainedMemoryRecord] = []
        for memory_id, score in scores.items():
            memory, state = context.store.memories[memory_id], delivery_states.get(memory_id, DeliveryState())
            reason: DecisionReason = (
                "off" if disabled_reason else _classify_memory(memory, plan, workspace, memory_filter, state)
            )
            if reason == "below_threshold" and not turn.paths.is_applicable(memory.applies_to, located):
                reason = "other_path"
            # Only the search found it, and a search score is not comparable with the threshold.
            is_unscored = reason == "below_threshold" and memory_id not in plan.hits
            items.append(
                {
                    **serialize_memory(memory),
                    "reason": reason,
                    "explanation": disabled_reason
                    or _explain_decision(
                        reason, memory, plan.hits.get(memory_id), is_prompt=request.kind == "prompt"
                    ),
                    "score": 0.0 if is_unscored else score,
                    "injected": not disabled_reason and memory_id in plan.injected,
                }
            )
        items.sort(
            key=lambda item: (item["reason"] == "guard", item["reason"] == "injected", item["score"]),
            reverse=True,
        )
        foreign_ids = [item["id"] for item in items if item["reason"] == "other_workspace"]
        omitted_ids = set(foreign_ids[_MAX_OTHER_WORKSPACE_ITEMS:])
        items = [item for item in items if item["id"] not in omitted_ids]
        return {"off": disabled_reason, "items": items[: request.limit]}


def _classify_memory(
    memory: Memory,
    plan: InjectionPlan,
    workspace: Workspace,
    memory_filter: MemoryFilter,
    state: DeliveryState,
) -> DecisionReason:
    if entry := plan.injected.get(memory.id):
        return entry.reason if entry.reason == "snapshot" or entry.reason == "guard" else "injected"
    if memory.locked:
        return "locked"
    if memory.state != "active":
        return "inactive"
    if memory.workspace not in workspace.get_visible_ids():
        return "other_workspace"
    if not memory_filter.matches_facet(get_facet(memory)):
        return "other_project"
    if state.flags & (INJECTED | SAVED):
        return "already_shown"
    if plan.is_loaded(memory):
        return "already_loaded"
    return plan.excluded.get(memory.id, "below_threshold")


def _explain_decision(reason: DecisionReason, memory: Memory, hit: Hit | None, *, is_prompt: bool) -> str:
    if reason == "injected" and hit and hit.is_relevant and hit.evidence.detail:
        return tr("Injected: it matches “{trigger}”", trigger=truncate_text(hit.evidence.detail, 60))
    if reason == "injected" and memory.applies_to and not (hit and hit.is_relevant):
        return tr("Injected: it applies to this path")
    if reason == "below_threshold" and is_prompt and hit and hit.score >= _BASE_THRESHOLD:
        return tr("Left out for better matches")
    return _describe_reason(reason)


def _describe_reason(reason: DecisionReason) -> str:
    return {
        "injected": tr("Injected: it is relevant"),
        "snapshot": tr("Injected: it is in the snapshot"),
        "guard": tr("Blocks this command once"),
        "other_path": tr("Applies to other paths"),
        "locked": tr("Locked"),
        "inactive": tr("Not active"),
        "other_workspace": tr("In another workspace"),
        "other_project": tr("Labelled for another project"),
        "already_shown": tr("Already shown in this conversation"),
        "already_loaded": tr("The agent loads its file itself"),
        "not_relevant": tr("You marked it not relevant here"),
        "over_budget": tr("Over budget"),
        "below_threshold": tr("Below the threshold"),
    }[reason]
