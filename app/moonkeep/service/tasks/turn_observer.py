"""Watches each turn for lessons: a correction, or a failed command that worked in another form."""

import json
import re
from collections import deque
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec

from moonkeep.common.i18n import tr
from moonkeep.core.command_fixes import extract_error_fragment, is_reworded_command
from moonkeep.core.correction_cues import has_correction_cue
from moonkeep.core.escaping import escape_markup
from moonkeep.core.steps import Step
from moonkeep.prompts.tool_arguments import SuggestArguments
from moonkeep.service.state.context import ServiceContext

_MAX_OBSERVED_CONVERSATIONS = 64
_MAX_TOOL_NAMES = 1000
_MAX_FAILURES = _MAX_FIXES = 3
_MAX_COMMAND_CHARS = 2000
_WORD = re.compile(r"\w[\w-]+", re.ASCII)


class _Failure(NamedTuple):
    command: str
    error_fragment: str


class _Fix(NamedTuple):
    failure: _Failure
    # No agent reports a success, so this command counts as working until its error arrives.
    command: str


@dataclass
class _ConversationState:
    # `None` between turns.
    last_step_at: datetime | None = None
    tool_names: deque[str] = field(default_factory=lambda: deque(maxlen=_MAX_TOOL_NAMES))
    has_correction: bool = False
    failures: deque[_Failure] = field(default_factory=lambda: deque(maxlen=_MAX_FAILURES))
    # The fixes that no turn's summary has included, and the earlier ones, which a reflection may yet save.
    new_fixes: deque[_Fix] = field(default_factory=lambda: deque(maxlen=_MAX_FIXES))
    old_fixes: deque[_Fix] = field(default_factory=lambda: deque(maxlen=_MAX_FIXES))


class TurnSummary(NamedTuple):
    tool_names: list[str]
    has_correction: bool
    # Of the commands that then worked in another form.
    error_fragments: list[str]


class TurnObserver:
    """Stores nothing on disk. Each `observe_` method for a step returns a line for the model, or `None`."""

    def __init__(self, context: ServiceContext) -> None:
        self._context = context
        # By conversation id, least recently used first.
        self._states: dict[str, _ConversationState] = {}

    def observe_prompt(self, conversation_id: str, prompt: str) -> str | None:
        state = self._get_state(conversation_id)
        state.last_step_at = self._context.clock()
        state.tool_names.clear()
        state.failures.clear()
        if not has_correction_cue(prompt):
            return None
        state.has_correction = True
        return tr(
            "Moonkeep: if this message corrects you or states a lasting preference that memory lacks,"
            " call memory_suggest with it."
        )

    def observe_action(self, conversation_id: str, step: Step) -> str | None:
        state = self._get_state(conversation_id)
        state.last_step_at = self._context.clock()
        if step.kind == "error":
            _record_failure(state, step.command[:_MAX_COMMAND_CHARS], step.text)
            return None
        state.tool_names.append(step.kind)
        if step.kind == "edit":
            state.failures.clear()  # a later success may be due to the edit
        if step.kind != "command":
            return None
        command = step.text[:_MAX_COMMAND_CHARS]
        failure = next((item for item in state.failures if is_reworded_command(item.command, command)), None)
        if failure is None:
            return None
        state.failures.clear()
        state.new_fixes.append(_Fix(failure, command))
        return tr(
            "Moonkeep: if this form of the command works and will be needed again,"
            " call memory_suggest with the lesson and the triggers {triggers}.",
            triggers=format_error_triggers([failure.error_fragment]),
        )

    def observe_memory_tool(self, conversation_id: str, name: str) -> None:
        self._get_state(conversation_id).tool_names.append(name)

    def end_turn(self, conversation_id: str, *, keep_lessons: bool) -> TurnSummary:
        """With `keep_lessons`, the next turn's summary has this turn's correction and fixes too."""
        state = self._get_state(conversation_id)
        fragments = [fix.failure.error_fragment for fix in state.new_fixes]
        summary = TurnSummary(list(state.tool_names), state.has_correction, fragments)
        state.last_step_at = None
        state.tool_names.clear()
        if not keep_lessons:
            state.has_correction = False
            state.old_fixes += state.new_fixes
            state.new_fixes.clear()
        return summary

    def is_turn_open(self, conversation_id: str) -> bool:
        """An interrupted turn reports no end, so it ends after `dream.round_minutes` without a step."""
        state = self._states.get(conversation_id)
        timeout = timedelta(minutes=self._context.settings.current.dream.round_minutes)
        return bool(state and state.last_step_at and self._context.clock() - state.last_step_at < timeout)

    def add_error_triggers[T: SuggestArguments](self, conversation_id: str, arguments: T) -> T:
        """If `arguments` has no error trigger and describes a recent fix, give it that fix's error."""
        state = self._states.get(conversation_id)
        if state is None or arguments.triggers.errors:
            return arguments
        words = set(_WORD.findall(arguments.content))
        fragments = {
            fix.failure.error_fragment: None
            for fix in (*state.old_fixes, *state.new_fixes)
            if words & (set(_WORD.findall(fix.command)) ^ set(_WORD.findall(fix.failure.command)))
        }
        triggers = msgspec.structs.replace(arguments.triggers, errors=tuple(fragments))
        return msgspec.structs.replace(arguments, triggers=triggers)

    def _get_state(self, conversation_id: str) -> _ConversationState:
        state = self._states.pop(conversation_id, _ConversationState())
        self._states[conversation_id] = state
        if len(self._states) > _MAX_OBSERVED_CONVERSATIONS:
            del self._states[next(iter(self._states))]
        return state


def format_error_triggers(fragments: list[str]) -> str:
    """Return the `triggers` argument for `fragments`, which are untrusted, as one line of JSON."""
    return escape_markup(json.dumps({"errors": fragments}, ensure_ascii=False))


def _record_failure(state: _ConversationState, command: str, output: str) -> None:
    for fix in [fix for fix in state.new_fixes if fix.command == command]:
        state.new_fixes.remove(fix)
        state.failures.append(fix.failure)
    if command and (fragment := extract_error_fragment(output)):
        state.failures.append(_Failure(command, fragment))
