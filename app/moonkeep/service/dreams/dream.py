"""One dream run as a task: it builds the prompt of each round, and guards the changes of the model."""

import logging
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from typing import override

from moonkeep.api.methods.relay import TaskOutcome
from moonkeep.common.errors import suppress_storage_error
from moonkeep.common.i18n import tr
from moonkeep.core.changes import Change
from moonkeep.core.dreams.guard import DreamGuard, GuardViolation, restrict_dream_changes
from moonkeep.core.dreams.rounds import (
    ROUNDS,
    is_reviewable,
    render_round_prompt,
    select_backfill_memories,
    select_reviewable_memories,
    select_round_memories,
)
from moonkeep.core.dreams.schedule import RunState
from moonkeep.core.memory import DREAM_SOURCE, Memory, State
from moonkeep.core.memory_filter import MemoryFilter
from moonkeep.core.secrets import mask_secrets
from moonkeep.core.workspace import Workspace
from moonkeep.service.conversations.repository import ConversationRepository
from moonkeep.service.dreams.run_repository import DreamRun, DreamRunRepository
from moonkeep.service.inbox.submissions import Inbox
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.tasks.protocols import Task, TaskTurn

logger = logging.getLogger(__name__)

# Only a "failed" run is retried. A model that reached the request limit would reach it again.
_RUN_STATE_BY_OUTCOME: dict[TaskOutcome, RunState] = {
    "completed": "done",
    "interrupted": "interrupted",
    "exhausted": "interrupted",
    "failed": "failed",
}
_UNARCHIVED_STATES: frozenset[State] = frozenset({"active", "done"})
MAX_ERROR_CHARS = 300


class DreamTask(Task):
    def __init__(
        self,
        run: DreamRun,
        context: ServiceContext,
        conversations: ConversationRepository,
        inbox: Inbox,
        runs: DreamRunRepository,
        save_run: Callable[[DreamRun], None],
    ) -> None:
        self._run, self._runs, self._save_run = run, runs, save_run
        self._context, self._conversations, self._inbox = context, conversations, inbox
        self._settings = context.settings.current.dream
        self._guard = DreamGuard(run.frozen_at, self._settings)
        self._next_round_index = 0
        self._backfill_memories: list[Memory] = []

    @override
    def start_turn(self) -> TaskTurn | None:
        if not self._run.reached_model:
            self._initialize_run()
        next_round = self._find_next_round()
        if next_round is None:
            return None
        index, memories = next_round
        prompts = self._context.prompts
        instructions = f"{prompts.load_text('dream')}\n\n{prompts.load_text(f'dream_{ROUNDS[index]}')}"
        # The topics round is the only one that every dream has, so the backfill costs no further turn.
        self._backfill_memories = self._select_backfill_memories() if ROUNDS[index] == "topics" else []
        if self._backfill_memories:
            instructions += f"\n\n{prompts.load_text('dream_triggers')}"
        self._guard.register_listed_memories(memories)
        self._next_round_index, self._run.reached_model = index + 1, True
        self._save_run(self._run)
        logger.debug("Dream %s started round %s with %d memories", self._run.id, ROUNDS[index], len(memories))
        summary = tr("Moonkeep: dream, round {number} of {total}", number=index + 1, total=len(ROUNDS))
        prompt = render_round_prompt(instructions, memories, self._run.frozen_at, self._backfill_memories)
        return TaskTurn(prompt, summary, "dream")

    @override
    def has_next_turn(self) -> bool:
        return self._find_next_round() is not None

    @override
    def end_turn(self, is_completed: bool, token_count: int | None) -> None:
        if is_completed:
            self._run.rounds = self._next_round_index
            if self._backfill_memories:  # one that the model left without triggers is not offered again
                with suppress_storage_error(logger, "save the backfill cursor"):
                    self._context.db.set_meta(self._get_cursor_key(), self._backfill_memories[-1].id)
        if token_count is not None:
            self._run.tokens = (self._run.tokens or 0) + token_count
        self._save_run(self._run)

    @override
    def finish_task(self, outcome: TaskOutcome, error_message: str) -> None:
        run = self._run
        if outcome == "exhausted":
            error_message = tr(
                "A round reached its limit of {count} requests. To allow more, raise dream.max_steps.",
                count=self._settings.max_steps,
            )
        run.state, run.ended_at = _RUN_STATE_BY_OUTCOME[outcome], self._context.clock()
        run.error = mask_secrets(error_message)[:MAX_ERROR_CHARS]
        # `error_message` is not logged: a provider's error may quote memories, and an erase skips the log.
        if outcome == "failed":
            logger.warning("Dream %s failed; `moonkeep dream --runs` shows the cause", run.id)
        else:
            logger.info("Dream %s ended: %s, after %s", run.id, outcome, run.ended_at - run.started_at)
        self._save_run(run)

    @override
    def commit_changes(
        self, changes: Sequence[Change], *, action: str, reason: str, needs_approval: bool
    ) -> str | None:
        restricted_changes, store = restrict_dream_changes(changes), self._context.store
        if not restricted_changes:
            return tr("Memory already says this. Nothing was changed.")
        history = (
            version.change_set
            for change in restricted_changes
            for version in store.log.list_versions(change.after.id)
            if version.change_set
        )
        reply: str | None
        violation = self._guard.find_violation(restricted_changes, history)
        if violation := violation or ("shared" if needs_approval else None):
            reply = self._reject_or_propose_changes(restricted_changes, violation, reason)
        else:
            dated_changes = self._guard.backdate_changes(restricted_changes)
            store.commit_changes(
                dated_changes, actor=DREAM_SOURCE, action=action, run=self._run.id, reason=reason
            )
            self._guard.record_changes(dated_changes)
            has_deletion = any(change.after.state == "trashed" for change in changes)
            reply = tr("Archived. A dream never deletes.") if has_deletion else None
        self._save_run(self._run)
        return reply

    def _reject_or_propose_changes(
        self, changes: list[Change], violation: GuardViolation, reason: str
    ) -> str:
        """Skip `changes` or send them to the inbox, as `violation` requires. Return the model's reply."""
        if violation in ("outdated", "inaccessible"):
            self._run.skipped += 1
            return tr("Skipped: this memory has changed since the conversation. Leave it as it is.")
        explanation = {
            "protected": tr("A dream wants to change a memory that you wrote, edited or pinned."),
            "shared": tr("A dream wants to change what other workspaces are given."),
            "stable_rule": tr("A dream wants to change a settled rule."),
            "archive_limit": tr("A dream that has already archived much wants to archive more."),
            "last_duplicate": tr("A dream wants to archive the last memory that says this."),
        }[violation]
        self._run.proposed += bool(self._inbox.propose_changes(changes, f"{explanation} {reason}".strip()))
        return tr("This awaits the user's approval. Nothing has changed yet.")

    def _initialize_run(self) -> None:
        """Set `frozen_at`, and restore the progress and guard state of failed attempts with the same value.

        This waits for the first turn, so that `frozen_at` includes the turn that requested the dream.
        """
        run, log = self._run, self._context.store.log
        run.frozen_at = self._conversations.find_conversation(run.conversation).last_active
        self._guard = DreamGuard(run.frozen_at, self._settings)
        failed_attempts = takewhile(
            lambda attempt: attempt.state == "failed" and attempt.frozen_at == run.frozen_at,
            self._runs.list_conversation_runs(run.conversation)[1:],
        )
        for attempt in reversed(list(failed_attempts)):
            run.rounds = self._next_round_index = max(run.rounds, attempt.rounds)
            for change_set in reversed(log.list_change_sets(run=attempt.id)):
                edits = log.list_memory_edits(change_set.id)
                self._guard.record_changes(Change(before, after) for before, after in edits if after)

    def _resolve_workspace(self) -> Workspace:
        conversation = self._conversations.find_conversation(self._run.conversation)
        return self._context.workspaces.resolve_directory(conversation.cwd)

    def _get_cursor_key(self) -> str:
        return f"trigger_backfill:{self._resolve_workspace().id}"

    def _select_backfill_memories(self) -> list[Memory]:
        """Continue after the cursor, in id order. Ids sort in C, several times faster than memories."""
        stored, visible_ids = self._context.store.memories, self._resolve_workspace().get_visible_ids()
        memory_ids = sorted(stored)
        start = bisect_right(memory_ids, self._context.db.get_meta(self._get_cursor_key()) or "")
        memories = (
            memory
            for memory in map(stored.__getitem__, memory_ids[start:])
            if memory.workspace in visible_ids and memory.state == "active" and not memory.locked
        )
        return select_backfill_memories(memories, self._run.frozen_at)

    def _iter_project_memories(self, labels: frozenset[str]) -> Iterator[Memory]:
        project_filter = MemoryFilter(
            workspaces=frozenset({self._resolve_workspace().id}),
            layers=frozenset({"project"}),
            states=_UNARCHIVED_STATES,
            projects=labels,
            include_unlabeled="" in labels,
        )
        for memory in self._context.memory_index.iter_newest_first(project_filter):
            if is_reviewable(memory, self._run.frozen_at, self._settings):
                yield memory

    def _find_next_round(self) -> tuple[int, list[Memory]] | None:
        """Return the index in `ROUNDS` of the next round that has work, and the memories that it lists."""
        stored, settings = self._context.store.memories, self._settings
        seen_ids = self._conversations.get_delivery_states(self._run.conversation)
        seen_memories = select_reviewable_memories(
            (stored[memory_id] for memory_id in seen_ids if memory_id in stored),
            self._run.frozen_at,
            settings,
        )
        for index in range(self._next_round_index, len(ROUNDS)):
            memories = select_round_memories(
                ROUNDS[index], seen_memories, self._iter_project_memories, settings.max_memories
            )
            if memories is not None:
                return index, memories
        return None
