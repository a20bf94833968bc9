"""The user's feedback on recall, which marks a memory as irrelevant or as missed. Both can be undone."""

import shlex
from collections import Counter
from datetime import datetime
from itertools import takewhile
from pathlib import Path, PurePosixPath

import msgspec

from moonkeep.api.methods.recall import (
    FeedbackKind,
    FeedbackList,
    FeedbackRecord,
    ListFeedback,
    MarkIrrelevant,
    MarkMissed,
    RemoveFeedback,
)
from moonkeep.api.serialization import serialize_memory, serialize_time
from moonkeep.common.errors import ConflictError, NotFoundError, ValidationError
from moonkeep.common.i18n import tr
from moonkeep.common.jobs import Job
from moonkeep.common.slices import SliceTimer, map_in_slices
from moonkeep.core.changes import revise_memory
from moonkeep.core.memory import Memory
from moonkeep.core.recall_fields import MAX_ITEMS
from moonkeep.core.shell import parse_commands
from moonkeep.core.steps import Step, StepKind
from moonkeep.recall.query import is_similar_prompt
from moonkeep.service.injection.excerpts import extract_user_excerpt, make_step_excerpt
from moonkeep.service.injection.history import RecallHistory, serialize_action
from moonkeep.service.injection.path_scope import LocatedStep
from moonkeep.service.runtime.rpc_method import register_rpc_method
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.state.erasure_registry import ErasedMemories

_MAX_STORED_FEEDBACK = 5000
_MAX_TRIGGER_WORDS = 3
_TRIGGER_KIND_BY_STEP: dict[StepKind, str] = {
    "prompt": "tasks",
    "command": "commands",
    "read": "paths",
    "edit": "paths",
    "error": "errors",
}


class _Feedback(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The field names are the keys stored in state.db."""

    kind: FeedbackKind
    memory: str
    # Masked excerpts of the situation.
    prompt: str = ""
    action: Step | None = None
    recall: int | None = None
    # `None` for feedback from format 1.
    at: datetime | None = None
    # The trigger that "missed" added, or empty if the memory already had it.
    trigger: str = ""

    @property
    def step(self) -> Step:
        return self.action or Step("prompt", self.prompt)


class RecallFeedback:
    def __init__(self, context: ServiceContext, history: RecallHistory) -> None:
        self._context, self._db, self._history = context, context.db, history
        context.erasure_registry.register_store(self)

    @register_rpc_method(MarkIrrelevant)
    def mark_irrelevant(self, request: MarkIrrelevant) -> FeedbackRecord:
        entry = self._history.find_entry(request.recall)
        memory = self._context.memory_index.find_memory(request.memory)
        action_index = next(
            (injected.action for injected in entry.memories if injected.id == memory.id), None
        )
        action = None if action_index is None else entry.actions[action_index]
        return self._add_feedback(
            _Feedback(
                kind="irrelevant", memory=memory.id, prompt=entry.prompt, action=action, recall=request.recall
            )
        )

    @register_rpc_method(MarkMissed)
    def mark_missed(self, request: MarkMissed) -> FeedbackRecord:
        memory = self._context.memory_index.find_memory(request.memory)
        step = Step(request.kind, request.text)
        if step.kind in ("read", "edit") and (path := Path(step.text)).is_absolute():
            workspace = self._context.workspaces.resolve_directory(str(path.parent))
            step = LocatedStep(step, str(path.parent), workspace).relative_step
        step = make_step_excerpt(step)
        if not step.text and request.recall is not None:
            step = Step("prompt", self._history.find_entry(request.recall).prompt)
        if not (trigger := _derive_trigger(step)):
            raise ValidationError(tr("There is no prompt to learn from. Pass a prompt, a command or a path."))
        triggers = _get_triggers(memory, step)
        if trigger not in triggers:
            if len(triggers) >= MAX_ITEMS:
                raise ConflictError(
                    tr(
                        "Memory {id} has {count} such triggers. Remove one first.",
                        id=memory.id,
                        count=MAX_ITEMS,
                    )
                )
            self._set_triggers(memory, step, (*triggers, trigger))
        prompt, action = (step.text, None) if step.kind == "prompt" else ("", step)
        for feedback_id, feedback in self._load_feedback(memory.id):
            if feedback.kind == "irrelevant" and _is_similar(feedback, prompt, step):
                self._delete_feedback(feedback_id)
        return self._add_feedback(
            _Feedback(
                kind="missed",
                memory=memory.id,
                prompt=prompt,
                action=action,
                recall=request.recall,
                trigger="" if trigger in triggers else trigger,
            )
        )

    @register_rpc_method(ListFeedback)
    def list_feedback(self, request: ListFeedback) -> Job[FeedbackList]:
        memory_id = request.memory and self._context.memory_index.find_memory(request.memory).id
        rows = self._load_feedback(memory_id)
        items = yield from map_in_slices(lambda row: self._serialize_feedback(*row), rows[: request.limit])
        return {"total": len(rows), "items": items}

    @register_rpc_method(RemoveFeedback)
    def remove_feedback(self, request: RemoveFeedback) -> None:
        rows = self._db.execute("SELECT body FROM feedback WHERE id = ?", (request.id,))
        if not rows:
            raise NotFoundError(
                tr("Feedback {id} not found. Run `moonkeep feedback` to list it.", id=request.id)
            )
        feedback = msgspec.json.decode(rows[0][0], type=_Feedback)
        if feedback.trigger and (memory := self._context.store.memories.get(feedback.memory)):
            triggers = _get_triggers(memory, feedback.step)
            self._set_triggers(
                memory, feedback.step, tuple(item for item in triggers if item != feedback.trigger)
            )
        self._delete_feedback(request.id)

    def is_irrelevant(self, memory_id: str, prompt: str, step: Step) -> bool:
        """Return whether the user marked `memory_id` irrelevant for a similar `prompt` or `step`."""
        return any(
            feedback.kind == "irrelevant"
            and _is_similar(feedback, extract_user_excerpt(prompt), make_step_excerpt(step))
            for _, feedback in self._load_feedback(memory_id)
        )

    def count_irrelevant_marks(self) -> dict[str, int]:
        """Return the number of "irrelevant" marks by memory id, highest first."""
        marks = (feedback.memory for _, feedback in self._load_feedback() if feedback.kind == "irrelevant")
        return dict(Counter(marks).most_common())

    def scrub_erased(self, erased: ErasedMemories) -> Job[None]:
        timer = SliceTimer()
        for feedback_id, feedback in self._load_feedback():
            texts = (feedback.prompt, feedback.step.text, feedback.step.command)
            if feedback.memory in erased.ids or any(map(erased.quotes.has_quote, texts)):
                self._delete_feedback(feedback_id)
            yield from timer.yield_if_expired()

    def _set_triggers(self, memory: Memory, step: Step, items: tuple[str, ...]) -> None:
        triggers = msgspec.structs.replace(memory.triggers, **{_TRIGGER_KIND_BY_STEP[step.kind]: items})
        change = revise_memory(memory, self._context.clock(), triggers=triggers)
        self._context.store.commit_changes([change], action="edit")

    def _add_feedback(self, feedback: _Feedback) -> FeedbackRecord:
        """Store `feedback`, unless it repeats an earlier one."""
        for stored_id, stored in self._load_feedback(feedback.memory):
            if (stored.kind, stored.recall, stored.step) == (feedback.kind, feedback.recall, feedback.step):
                return self._serialize_feedback(stored_id, stored)
        feedback = msgspec.structs.replace(feedback, at=self._context.clock())
        with self._db.transaction(durable=True):
            ((feedback_id,),) = self._db.execute(
                "INSERT INTO feedback (memory, body) VALUES (?, ?) RETURNING id",
                (feedback.memory, msgspec.json.encode(feedback)),
            )
            self._db.execute("DELETE FROM feedback WHERE id <= ?", (feedback_id - _MAX_STORED_FEEDBACK,))
        self._context.events.publish({"type": "recall_history"})
        return self._serialize_feedback(feedback_id, feedback)

    def _delete_feedback(self, feedback_id: int) -> None:
        self._db.execute("DELETE FROM feedback WHERE id = ?", (feedback_id,))
        self._context.events.publish({"type": "recall_history"})

    def _load_feedback(self, memory_id: str | None = None) -> list[tuple[int, _Feedback]]:
        """Return the feedback on `memory_id`, or all feedback, newest first."""
        rows = (
            self._db.execute("SELECT id, body FROM feedback WHERE memory = ? ORDER BY id DESC", (memory_id,))
            if memory_id
            else self._db.execute("SELECT id, body FROM feedback ORDER BY id DESC")
        )
        return [(feedback_id, msgspec.json.decode(body, type=_Feedback)) for feedback_id, body in rows]

    def _serialize_feedback(self, feedback_id: int, feedback: _Feedback) -> FeedbackRecord:
        memory = self._context.store.memories.get(feedback.memory)
        return {
            "id": feedback_id,
            "kind": feedback.kind,
            "at": serialize_time(feedback.at) if feedback.at else None,
            "recall": feedback.recall,
            "memory": feedback.memory,
            "prompt": feedback.prompt,
            "action": serialize_action(feedback.action) if feedback.action else None,
            "record": serialize_memory(memory) if memory else None,
        }


def _is_similar(feedback: _Feedback, prompt: str, step: Step) -> bool:
    if prompt and is_similar_prompt(prompt, feedback.prompt):
        return True
    action = feedback.action
    if action is None or _TRIGGER_KIND_BY_STEP[action.kind] != _TRIGGER_KIND_BY_STEP[step.kind]:
        return False
    if step.kind in ("read", "edit"):
        first, second = PurePosixPath(action.text), PurePosixPath(step.text)
        return (first.parent, first.suffix) == (second.parent, second.suffix)
    return is_similar_prompt(action.text, step.text) or _derive_trigger(action) == _derive_trigger(step)


def _get_triggers(memory: Memory, step: Step) -> tuple[str, ...]:
    triggers: tuple[str, ...] = getattr(memory.triggers, _TRIGGER_KIND_BY_STEP[step.kind])
    return triggers


def _derive_trigger(step: Step) -> str:
    """Return the trigger that makes `step`, and steps like it, recall a memory."""
    if step.kind != "command":
        return step.text.removesuffix("…")
    commands = (command for command in parse_commands(step.text) if command[0] not in ("cd", "pushd"))
    words = next(commands, ())[:_MAX_TRIGGER_WORDS]
    return " ".join(takewhile(lambda word: shlex.quote(word) == word, words))
