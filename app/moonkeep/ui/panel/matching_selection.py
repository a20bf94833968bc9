"""The selection of all memories that match, including those that the list has not loaded."""

from moonkeep.api.methods.memories import MemorySelection, SelectMemories
from moonkeep.api.types import MemoryRecord
from moonkeep.ui.panel.list_page import ListPage
from moonkeep.ui.panel.page import CoalescingQuery


class MatchingSelection:
    """`selection` is None unless the user has selected all, and has not changed the selection since."""

    def __init__(self, page: ListPage[MemoryRecord]) -> None:
        self.selection: MemorySelection | None = None
        self._page, self._query = page, CoalescingQuery(page, page.service, self._on_error)
        self._request: SelectMemories | None = None
        self._deferred_key_names: list[str] = []
        page.list.selection_edited.connect(self.clear_selection)

    def select_all(self, request: SelectMemories) -> None:
        self._page.list.selectAll()
        self.selection, self._request = None, request
        self.refresh_selection()

    def clear_selection(self) -> None:
        self.selection, self._request, self._deferred_key_names = None, None, []

    def refresh_selection(self) -> None:
        if request := self._request:
            self._query.submit_request(request, lambda result: self._on_loaded(request, result))

    def select_loaded_rows(self) -> None:
        if self.selection:
            self._page.list.select_items(set(self.selection["ids"]))

    def defer_shortcut(self, key_name: str) -> bool:
        """If the ids are still loading, run the command for `key_name` after that, and return True."""
        is_loading = self._request is not None and self.selection is None
        if is_loading:
            self._deferred_key_names.append(key_name)
        return is_loading

    def _on_loaded(self, request: SelectMemories, result: MemorySelection) -> None:
        if request is not self._request:
            return
        if self.selection:  # a memory that was saved after the user selected all is not selected
            previous_ids = set(self.selection["ids"])
            result["ids"] = [memory_id for memory_id in result["ids"] if memory_id in previous_ids]
        self.selection = result
        if not result["ids"]:
            self.clear_selection()
        self.select_loaded_rows()
        self._page.show_selection()
        key_names, self._deferred_key_names = self._deferred_key_names, []
        for key_name in key_names:
            self._page.run_shortcut(key_name)

    def _on_error(self, message: str) -> None:
        self.clear_selection()
        self._page.context.snackbar.show_error(message)
