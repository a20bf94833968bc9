"""The scope of a memory: its workspace, project labels and paths."""

import copy

from moonkeep.core.memory import GLOBAL_WORKSPACE_ID, Memory, is_model_source
from moonkeep.core.records import deduplicate_words


def get_scope(memory: Memory) -> tuple[str, frozenset[str], frozenset[str]]:
    return memory.workspace, frozenset(map(str.casefold, memory.projects)), frozenset(memory.applies_to)


def widen_scope(replacement: Memory, replaced: Memory) -> Memory:
    """Return `replacement` with the wider of the two scopes, so that no conversation loses the memory."""
    return copy.replace(
        replacement,
        workspace=GLOBAL_WORKSPACE_ID if replaced.workspace == GLOBAL_WORKSPACE_ID else replacement.workspace,
        # An empty tuple is the widest value: it means no restriction.
        projects=deduplicate_words(replacement.projects + replaced.projects)
        if replacement.projects and replaced.projects
        else (),
        applies_to=tuple(dict.fromkeys(replacement.applies_to + replaced.applies_to))
        if replacement.applies_to and replaced.applies_to
        else (),
        pinned=replacement.pinned or replaced.pinned,
    )


def is_user_authored(memory: Memory) -> bool:
    """Return true unless a model is known to have written `memory`: imports may be the user's own notes."""
    return not is_model_source(memory.source)
