"""The filter pickers above the list of memories, with a count for each choice, and the sort order."""

from functools import partial
from typing import Any, Literal, TypedDict

from PySide6.QtWidgets import QFrame

from moonkeep.api.methods.memories import CountMemories, MemoryCounts, SortOrder, StateFilter
from moonkeep.api.types import MemoryRecord
from moonkeep.common.i18n import tr
from moonkeep.core.memory import Layer
from moonkeep.ui.controls import Callback, Picker
from moonkeep.ui.labels import format_memory_count, get_layer_labels, get_sort_labels, get_state_labels
from moonkeep.ui.layout import STRETCH, create_row
from moonkeep.ui.panel.list_page import ListPage
from moonkeep.ui.panel.page import CoalescingQuery
from moonkeep.ui.text import create_caption

_FilterKey = Literal["workspace", "layer", "project", "state"]


class FilterValues(TypedDict):
    """The params that the list, search and count requests share."""

    workspace: str | None
    layer: Layer | None
    project: str | None
    state: StateFilter


_DEFAULT_FILTERS: FilterValues = {
    "workspace": None,
    "layer": None,
    "project": None,
    "state": "active",
}


class MemoryFilterBar(QFrame):
    def __init__(self, page: ListPage[MemoryRecord], on_change: Callback) -> None:
        super().__init__()
        self.values = _DEFAULT_FILTERS.copy()
        self._service, self._on_change = page.service, on_change
        self._counts = MemoryCounts(states={}, workspaces={}, layers={}, projects={})
        self._query = CoalescingQuery(page, page.service, page.show_error)
        self._total_label = create_caption(max_lines=1)
        accessible_names: dict[_FilterKey, str] = {
            "workspace": tr("Filter by workspace"),
            "layer": tr("Filter by layer"),
            "project": tr("Filter by project"),
            "state": tr("Filter by state"),
        }
        self._pickers = {
            key: Picker(name, partial(self._set_filter, key), "quiet")
            for key, name in accessible_names.items()
        }
        self.sort_picker = Picker(tr("Sort"), lambda _: on_change(), "quiet")
        self.sort_picker.set_choices(get_sort_labels(), "updated")
        self.setObjectName("bar")
        self.setLayout(
            create_row(
                *self._pickers.values(),
                STRETCH,
                self._total_label,
                8,
                self.sort_picker,
                gap=0,
                margins=(12, 4, 12, 4),
            )
        )
        self._update_pickers(self._counts)

    @property
    def is_filtered(self) -> bool:
        return self.values != _DEFAULT_FILTERS or self.sort_picker.value in ("never_used", "irrelevant")

    def reset_filters(self, state: StateFilter = "active", sort: SortOrder = "updated") -> None:
        self.sort_picker.set_choices(get_sort_labels(), sort)
        self.values = _DEFAULT_FILTERS.copy()
        self._set_filter("state", state)

    def fetch_counts(self) -> None:
        self._query.submit_request(CountMemories(**self.values), self._update_pickers)

    def show_total(self, total_count: int) -> None:
        self._total_label.set_text(format_memory_count(total_count))

    def _set_filter(self, key: _FilterKey, value: Any) -> None:
        self.values[key] = value
        self._update_pickers(self._counts)
        self._on_change()

    def _update_pickers(self, counts: MemoryCounts) -> None:
        self._counts = counts
        choices: dict[_FilterKey, dict[Any, str]] = {
            "workspace": {None: tr("All workspaces"), **self._service.get_workspace_choices()},
            "layer": {None: tr("All layers"), **get_layer_labels()},
            "project": {None: tr("All projects"), **{name: name for name in sorted(counts["projects"])}},
            "state": {**get_state_labels(), "all": tr("Any state")},
        }
        counts_by_filter: dict[_FilterKey, dict[str, int]] = {
            "workspace": counts["workspaces"],
            "layer": counts["layers"],
            "project": counts["projects"],
            "state": counts["states"],
        }
        for key, picker in self._pickers.items():
            choice_counts = {
                value: counts_by_filter[key].get(value, 0)
                for value in choices[key]
                if value not in (None, "all")
            }
            picker.set_choices(choices[key], self.values[key], choice_counts)
        self._pickers["project"].setVisible(bool(counts["projects"] or self.values["project"]))
