"""Filters that restrict which memories a query returns."""

from typing import NamedTuple

import msgspec

from moonkeep.core.memory import Layer, Memory, State


class Facet(NamedTuple):
    """The fields that filters test. A store has few distinct facets, so a filter runs once for each."""

    workspace: str
    state: State
    layer: Layer
    locked: bool
    projects: tuple[str, ...]


def get_facet(memory: Memory) -> Facet:
    return Facet(memory.workspace, memory.state, memory.layer, memory.locked, memory.projects)


class MemoryFilter(msgspec.Struct, frozen=True, kw_only=True):
    """A hashable filter. A field that is `None` matches every value."""

    workspaces: frozenset[str] | None = None
    states: frozenset[State] | None = frozenset({"active"})
    layers: frozenset[Layer] | None = None
    # Case-folded labels. A memory that has labels must have one of these.
    projects: frozenset[str] | None = None
    include_unlabeled: bool = True
    include_locked: bool = False

    def matches_facet(self, facet: Facet) -> bool:
        return (
            (self.include_locked or not facet.locked)
            and (self.workspaces is None or facet.workspace in self.workspaces)
            and (self.states is None or facet.state in self.states)
            and (self.layers is None or facet.layer in self.layers)
            and self._matches_labels(facet.projects)
        )

    def _matches_labels(self, labels: tuple[str, ...]) -> bool:
        if not labels:
            return self.include_unlabeled
        return self.projects is None or any(label.casefold() in self.projects for label in labels)
