"""Selecting the memories that one step recalls: guards, relevant hits, and rules for the files it touches."""

from moonkeep.api.methods.recall import DecisionReason
from moonkeep.common.i18n import tr
from moonkeep.core.guards import compute_guard_key, find_matching_guards
from moonkeep.core.injection import is_snapshot_memory, select_within_budget, sort_by_priority
from moonkeep.core.memory import Memory
from moonkeep.core.memory_filter import MemoryFilter, get_facet
from moonkeep.recall.hits import Hit
from moonkeep.service.conversations.repository import INJECTED, SAVED, DeliveryState
from moonkeep.service.injection.conditional_memories import ConditionalMemories
from moonkeep.service.injection.feedback import RecallFeedback
from moonkeep.service.injection.path_scope import LocatedStep
from moonkeep.service.injection.plan import InjectedMemory, InjectionPlan
from moonkeep.service.injection.turns import Turn
from moonkeep.service.state.context import ServiceContext

# Hits requested beyond `max_entries`, to replace those that the agent has, or that are excluded.
_MIN_EXTRA_HITS, _MAX_EXTRA_HITS = 15, 100
# A guard's reason must arrive even when the turn's budget is spent.
_GUARD_BUDGET_CHARS = 3000
# The share of a turn's budget after which a matching `applies_to` alone no longer recalls a memory.
_PATH_MATCH_BUDGET_SHARE = 0.5


class MemorySelector:
    def __init__(self, context: ServiceContext, feedback: RecallFeedback) -> None:
        self._context, self._feedback = context, feedback
        self._conditional_memories = ConditionalMemories(context.store)

    def track_paths(self, turn: Turn, located: LocatedStep) -> None:
        """Add the paths of `located` to `turn`. That parses a command, so it needs an `applies_to` in use."""
        if any(self._conditional_memories.iter_scoped(located.workspace.get_visible_ids())):
            turn.paths.add_step(located)

    def add_guards(self, plan: InjectionPlan, turn: Turn, located: LocatedStep) -> None:
        """Hold the command if it matches a guard that has not yet held one for this recipient."""
        unused_guards = self._find_unused_guards(turn, located)
        if not unused_guards:
            return
        memories = sort_by_priority(memory for memory, _ in unused_guards)
        entries = select_within_budget(memories, _GUARD_BUDGET_CHARS, truncate_first=True)
        explanation = tr(
            "The command did not run: the user set a guard on it, for the reason below. Follow that rule. If"
            " the command is still right, run it again and it will not be held."
        )
        plan.add_section(tr("Command held"), [explanation, *entries.lines], entries.memories, "guard")
        # This includes guards whose reason did not fit, so that the retry always runs.
        plan.held_guards = tuple(key for _, keys in unused_guards for key in keys)

    def add_relevant_memories(
        self,
        plan: InjectionPlan,
        turn: Turn,
        located: LocatedStep,
        delivery_states: dict[str, DeliveryState],
    ) -> None:
        settings, step = self._context.settings.current.recall, located.relative_step
        budget_chars, max_entries = settings.max_chars - turn.recalled_chars, settings.max_entries
        memory_filter = turn.recipient.build_memory_filter(located.workspace)
        extra_hit_count = min(_MIN_EXTRA_HITS + len(delivery_states) + len(plan.injected), _MAX_EXTRA_HITS)
        hits = self._context.recall.recall_step(
            turn.evidence, step, memory_filter, max_entries + extra_hit_count, self._context.clock()
        )
        plan.hits = hits_by_id = {hit.memory.id: hit for hit in hits}

        def is_eligible(memory: Memory) -> bool:
            reason: DecisionReason
            if memory.id in plan.injected:
                return False
            if not turn.paths.is_applicable(memory.applies_to, located):
                reason = "other_path"
            elif delivery_states.get(memory.id, DeliveryState()).flags & (INJECTED | SAVED):
                reason = "already_shown"
            elif plan.is_loaded(memory):
                reason = "already_loaded"
            elif self._is_suppressed(turn, located, memory, hits_by_id.get(memory.id)):
                reason = "not_relevant"
            else:
                reason = "over_budget"
            plan.excluded[memory.id] = reason
            return reason == "over_budget"

        lines: list[str] = []

        def add_entries(memories: list[Memory], available_chars: int) -> None:
            entries = select_within_budget(
                filter(is_eligible, memories),
                available_chars - plan.recalled_chars,
                max_entries - len(lines),
                truncate_first=available_chars == settings.max_chars and not lines,
            )
            lines.extend(entries.lines)
            plan.recalled_chars += sum(len(line) + 1 for line in entries.lines)
            for memory in entries.memories:
                hit = hits_by_id.get(memory.id)
                score = hit.score if hit and hit.is_relevant else None
                plan.injected[memory.id] = InjectedMemory(memory.id, "relevant", score)

        add_entries([hit.memory for hit in hits if hit.is_relevant], budget_chars)
        if path_matches := self._find_path_matches(located, memory_filter):
            ranks = {memory_id: rank for rank, memory_id in enumerate(hits_by_id)}
            ranked = sorted(
                sort_by_priority(path_matches), key=lambda memory: ranks.get(memory.id, len(ranks))
            )
            # These would be in the snapshot but for their `applies_to`.
            add_entries(list(filter(is_snapshot_memory, ranked)), budget_chars)
            add_entries(ranked, int(settings.max_chars * _PATH_MATCH_BUDGET_SHARE) - turn.recalled_chars)
        for hit in hits:
            if hit.is_relevant:
                plan.excluded.setdefault(hit.memory.id, "over_budget")
        # An action's frame is repeated several times a turn, so it has no heading unless another precedes it.
        has_heading = step.kind == "prompt" or any(lines for _, lines in plan.sections)
        plan.sections.append((f"## {tr('Possibly relevant')}" if has_heading else "", lines))

    def _find_unused_guards(self, turn: Turn, located: LocatedStep) -> list[tuple[Memory, list[int]]]:
        unused_guards = []
        for memory in self._conditional_memories.list_guarded(located.workspace.get_visible_ids()):
            keys = (
                compute_guard_key(memory, guard) for guard in find_matching_guards(memory, located.commands)
            )
            unused_keys = [key for key in keys if key not in turn.recipient.held_guards]
            if not unused_keys or not turn.recipient.build_memory_filter(located.workspace).matches_facet(
                get_facet(memory)
            ):
                continue
            if turn.paths.is_applicable(memory.applies_to, located):
                unused_guards.append((memory, unused_keys))
        return unused_guards

    def _find_path_matches(self, located: LocatedStep, memory_filter: MemoryFilter) -> list[Memory]:
        return [
            memory
            for globs, memories in self._conditional_memories.iter_scoped(located.workspace.get_visible_ids())
            if located.is_file_selected(globs)
            for memory in memories
            if memory_filter.matches_facet(get_facet(memory))
        ]

    def _is_suppressed(self, turn: Turn, located: LocatedStep, memory: Memory, hit: Hit | None) -> bool:
        """Return whether the user's "not relevant" applies. It lasts until the turn has other evidence."""
        evidence = hit.evidence if hit else None
        if memory.id in turn.suppressed and turn.suppressed[memory.id] == evidence:
            return True
        has_action_evidence = evidence is not None and evidence.kind in ("path", "command", "error")
        prompt = "" if has_action_evidence and located.step.kind != "prompt" else turn.prompt
        if is_suppressed := self._feedback.is_irrelevant(memory.id, prompt, located.relative_step):
            turn.suppressed[memory.id] = evidence
        return is_suppressed
