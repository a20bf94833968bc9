"""The memory record."""

from collections.abc import Callable
from datetime import datetime
from itertools import chain
from operator import attrgetter
from typing import Annotated, Any, Literal, get_args

import msgspec

Layer = Literal["soul", "user", "rules", "project", "fact", "lesson", "topic"]
State = Literal["active", "done", "archived", "trashed"]
Subcategory = Literal["overview", "structure", "decisions", "quotes", "ops", "todo"]
AwareDatetime = Annotated[datetime, msgspec.Meta(tz=True)]
MAX_WEIGHT = 1_000_000_000
Weight = Annotated[int, msgspec.Meta(ge=0, le=MAX_WEIGHT)]
Stamp = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]

LAYERS: tuple[Layer, ...] = get_args(Layer)
STATES: tuple[State, ...] = get_args(State)
SUBCATEGORIES: tuple[Subcategory, ...] = get_args(Subcategory)
TITLE_SEPARATOR = " › "  # between the nested headings in an imported note's title
CONVERSATION_ORIGIN_PREFIX = "conversation:"  # followed by the conversation's id
GLOBAL_WORKSPACE_ID = "*"
MAX_CONTENT_CHARS = 8000
# `source` is one of these, `agent:<name>` or `import:<format>`. A change set's `actor` has the same form.
USER_SOURCE, AGENT_SOURCE, DREAM_SOURCE = "user", "agent", "dream"


class Triggers(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """Situations in which a memory is useful. They are evidence for recall, never a condition."""

    # Requests that imply the memory.
    tasks: tuple[str, ...] = ()
    # Path globs.
    paths: tuple[str, ...] = ()
    # Command prefixes.
    commands: tuple[str, ...] = ()
    # Fragments of error output.
    errors: tuple[str, ...] = ()


NO_TRIGGERS = Triggers()


class Memory(
    msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True, gc=False
):
    id: str
    content: Annotated[str, msgspec.Meta(min_length=1)]
    title: str = ""
    keywords: tuple[str, ...] = ()
    layer: Layer = "fact"
    subcategory: str = ""
    goal: str = ""
    corrected: bool = False
    workspace: str = GLOBAL_WORKSPACE_ID
    projects: tuple[str, ...] = ()
    triggers: Triggers = NO_TRIGGERS
    # Path globs outside which the memory is not injected.
    applies_to: tuple[str, ...] = ()
    # Command prefixes to hold once per conversation, with this memory as the reason.
    guards: tuple[str, ...] = ()
    # The file, URL or conversation that the text came from.
    origin: str = ""
    importance: Weight = 1
    strength: Weight = 1
    state: State = "active"
    pinned: bool = False
    locked: bool = False
    superseded_by: str | None = None
    source: str = USER_SOURCE
    created_at: AwareDatetime
    updated_at: AwareDatetime
    # The logical clock of each edited field; see `moonkeep.core.stamps`.
    stamps: dict[str, Annotated[tuple[Stamp, ...], msgspec.Meta(min_length=1)]] | None = None
    # Fields in memory.json that this release does not define. They are written back at the top level.
    unknown_fields: dict[str, Any] | None = None


_TEXT_FIELDS = ("content", "title", "goal", "subcategory", "origin")
_TEXT_LIST_FIELDS = ("keywords", "projects", "applies_to", "guards")
_get_text_fields, _get_text_list_fields = attrgetter(*_TEXT_FIELDS), attrgetter(*_TEXT_LIST_FIELDS)


def is_model_source(source: str) -> bool:
    return source.startswith((AGENT_SOURCE, DREAM_SOURCE))


def get_memory_texts(memory: Memory) -> tuple[str, ...]:
    """Return the values of all free-text fields."""
    text_lists = (*_get_text_list_fields(memory), *msgspec.structs.astuple(memory.triggers))
    return (*_get_text_fields(memory), *chain.from_iterable(text_lists))


def map_memory_texts(memory: Memory, convert: Callable[[str], str]) -> Memory:
    """Return `memory` with `convert` applied to each value of `get_memory_texts`."""
    return msgspec.structs.replace(
        memory,
        **{name: convert(getattr(memory, name)) for name in _TEXT_FIELDS},
        **{name: tuple(map(convert, getattr(memory, name))) for name in _TEXT_LIST_FIELDS},
        triggers=Triggers(
            *(tuple(map(convert, texts)) for texts in msgspec.structs.astuple(memory.triggers))
        ),
    )


def get_innermost_heading(title: str) -> str:
    return title.rpartition(TITLE_SEPARATOR)[2]
