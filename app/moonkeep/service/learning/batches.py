"""A batch: the excerpts that one agent run receives, and the suggestions that it makes from them."""

import copy
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import batched
from typing import override

from moonkeep.common.i18n import tr
from moonkeep.core.capabilities import get_capabilities
from moonkeep.core.changes import Change
from moonkeep.core.escaping import escape_markup
from moonkeep.core.injection import truncate_text
from moonkeep.core.memory import CONVERSATION_ORIGIN_PREFIX, GLOBAL_WORKSPACE_ID, Memory, Triggers
from moonkeep.core.recall_fields import merge_triggers
from moonkeep.recall.tokens import tokenize_text
from moonkeep.service.inbox.submissions import Inbox
from moonkeep.service.learning.excerpts import Excerpt
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.tasks.suggestion_writer import SuggestionWriter

_MAX_BATCH_SIZE = 25
_MAX_QUOTE_CHARS = 300
# A run makes two requests, each with the agent's own system prompt and tool schemas.
_REQUEST_COUNT, _REQUEST_OVERHEAD_TOKENS = 2, 5000
_BYTES_PER_TOKEN, _OUTPUT_TOKENS_PER_EXCERPT = 3.5, 100
_EXCERPT_NUMBERS_PATTERN = re.compile(r"(?:excerpts?|摘录)?[\s#\d,，、]+", re.IGNORECASE)


class Batch(SuggestionWriter):
    """All `excerpts` have one agent and workspace. The run can only add suggestions."""

    def __init__(self, context: ServiceContext, inbox: Inbox, excerpts: Sequence[Excerpt]) -> None:
        self._context, self._inbox, self.excerpts = context, inbox, excerpts
        self.item_ids: set[str] = set()

    def render_prompt(self) -> str:
        """The instructions come last, so that no excerpt can follow and override them."""
        lines = [_format_excerpt(number, excerpt) for number, excerpt in enumerate(self.excerpts, 1)]
        return "\n".join([*lines, "", self._context.prompts.load_text("learn")])

    def estimate_tokens(self) -> int:
        request_tokens = _REQUEST_OVERHEAD_TOKENS + len(self.render_prompt().encode()) / _BYTES_PER_TOKEN
        return round(_REQUEST_COUNT * request_tokens + _OUTPUT_TOKENS_PER_EXCERPT * len(self.excerpts))

    @override
    def add_suggestion(self, memory: Memory, reason: str) -> str:
        """The workspace, the quotation and the count come from the transcripts, not from the model."""
        sources = self._find_sources(memory)
        source, finding = sources[0], sources[0].finding
        is_global = GLOBAL_WORKSPACE_ID in (memory.workspace, source.workspace.id)
        suggestion = copy.replace(
            memory,
            id="",
            workspace=GLOBAL_WORKSPACE_ID
            if is_global
            else self._context.workspaces.register_workspace(source.workspace),
            origin=CONVERSATION_ORIGIN_PREFIX + source.occurrences[0].session_id[:200],
            triggers=merge_triggers(memory.triggers, Triggers(errors=(finding.error,))),
        )
        quote = tr(
            "{agent}, {date}: “{quote}”",
            agent=get_capabilities(source.agent).title,
            date=finding.at[:10],
            quote=truncate_text(
                f"{finding.context} → {finding.text}" if finding.error else finding.text, _MAX_QUOTE_CHARS
            ),
        )
        item = self._inbox.suggest_memory(suggestion, quote, sum(len(other.occurrences) for other in sources))
        if item is None:
            return tr("The user has already been asked about this. Do not suggest it again.")
        self.item_ids.add(item.id)
        return tr("Suggested as {id}. The user will decide; go on without waiting.", id=item.id)

    @override
    def commit_changes(
        self, changes: Sequence[Change], *, action: str, reason: str, needs_approval: bool
    ) -> str:
        match changes:
            case [Change(None, memory)]:
                return self.add_suggestion(memory, reason)
        return tr("This task cannot change stored memories. Use memory_suggest.")

    def _find_sources(self, memory: Memory) -> list[Excerpt]:
        """Return the excerpts whose numbers are in `memory.origin`, or else the most similar one."""
        numbers = (
            re.findall(r"\d+", memory.origin) if _EXCERPT_NUMBERS_PATTERN.fullmatch(memory.origin) else []
        )
        terms = set(tokenize_text(memory.content))

        def count_shared_terms(excerpt: Excerpt) -> int:
            return len(terms.intersection(tokenize_text(f"{excerpt.finding.text} {excerpt.finding.error}")))

        cited = [excerpt for number, excerpt in enumerate(self.excerpts, 1) if str(number) in numbers]
        return cited or [max(self.excerpts, key=count_shared_terms)]


def build_batches(context: ServiceContext, inbox: Inbox, excerpts: Iterable[Excerpt]) -> list[Batch]:
    """Return the batches in the order of their first excerpts."""
    groups = defaultdict(list)
    for excerpt in excerpts:
        groups[excerpt.agent, excerpt.workspace.id].append(excerpt)
    # Each suggestion may count as a step, and the final reply needs one.
    size = max(min(_MAX_BATCH_SIZE, context.settings.current.dream.max_steps - 2), 1)
    chunks = [chunk for group in groups.values() for chunk in batched(group, size, strict=False)]
    return [
        Batch(context, inbox, chunk)
        for chunk in sorted(chunks, key=lambda chunk: chunk[0].rank, reverse=True)
    ]


def _format_excerpt(number: int, excerpt: Excerpt) -> str:
    finding = excerpt.finding
    texts = (
        {"failed": finding.context, "error": finding.error, "worked": finding.text}
        if finding.kind == "fix"
        else {"agent": finding.context, "user": finding.text}
    )
    fields = {
        "excerpt": number,
        "kind": finding.kind,
        "times": len(excerpt.occurrences),
        "date": finding.at[:10],
    }
    return json.dumps(
        fields | {name: escape_markup(text) for name, text in texts.items() if text}, ensure_ascii=False
    )
