"""The memories page: search, filters, the list, the editor and the quick note."""

from functools import partial
from itertools import accumulate
from typing import Any, override

from PySide6.QtWidgets import QLayout, QTableView

from moonkeep.api.methods.memories import (
    CompleteQuery,
    Completions,
    GetMemory,
    ListMemories,
    MemoryPage,
    SearchMemories,
    SearchPage,
    SelectMemories,
    SortOrder,
)
from moonkeep.api.request import Request
from moonkeep.api.types import MemoryRecord
from moonkeep.common.i18n import tr
from moonkeep.ui.controls import Button, Icon
from moonkeep.ui.fields import LineEdit
from moonkeep.ui.labels import format_memory_count
from moonkeep.ui.layout import (
    STRETCH,
    ContentContainer,
    create_column,
    create_frame,
    create_list_card,
    create_row,
)
from moonkeep.ui.panel.list_page import PAGE_SIZE, Command, ItemList, ListPage, build_placeholder
from moonkeep.ui.panel.matching_selection import MatchingSelection
from moonkeep.ui.panel.memory_commands import MemoryCommands
from moonkeep.ui.panel.memory_editor import MemoryEditor
from moonkeep.ui.panel.memory_filters import MemoryFilterBar
from moonkeep.ui.panel.memory_row import build_memory_row
from moonkeep.ui.panel.page import CoalescingQuery, PanelContext, build_top_bar
from moonkeep.ui.panel.quick_note import QuickNote
from moonkeep.ui.panel.rows import Row
from moonkeep.ui.text import create_heading

_SEARCH_PAGE_SIZE, _MAX_COMPLETIONS = 50, 3
_MAX_COMPLETION_CHARS = 36  # in all chips together, which must leave room for the query


class MemoriesPage(ListPage[MemoryRecord]):
    refresh_events = ("changed",)

    def __init__(self, context: PanelContext) -> None:
        super().__init__(context, tr("Memories"))
        self.search = LineEdit(tr("Search"), placeholder=tr("Search memories…"), kind="search")
        self._completions = ContentContainer()
        self.filters = MemoryFilterBar(self, self._on_filters_changed)
        self._commands = MemoryCommands(context, self.list)
        self.editor = MemoryEditor(context, self._commands)
        self.note = QuickNote(context)
        self._all_matches = MatchingSelection(self)
        self._completion_query = CoalescingQuery(self, self.service, self.show_error)
        self._total_count = 0
        self._should_reset_view = False
        # The memory that `reveal_item` opened. It is listed first, because it may be beyond the first page.
        self._revealed_memory: MemoryRecord | None = None
        self.build_layout(
            build_top_bar(Icon("search", size=18), self.search, self._completions, expanding=self.search),
            self.filters,
            detail=create_frame(create_column(self.editor, self.detail, gap=0)),
            bottom=self.note,
        )
        self.list.setSelectionMode(QTableView.SelectionMode.ExtendedSelection)
        self.list.doubleClicked.connect(self.editor.start_editing)
        self.search.textChanged.connect(self._on_search_text_changed)
        self.search.returnPressed.connect(self.list.setFocus)
        self.forward_navigation_keys(self.search)

    @property
    def drop_workspace(self) -> str | None:
        return self.filters.values["workspace"]

    @override
    def refresh_content(self) -> None:
        self._fetch_items()
        self._all_matches.refresh_selection()
        self.filters.fetch_counts()

    @override
    def set_initial_focus(self) -> None:
        self.search.setFocus()
        self.search.selectAll()

    @override
    def reveal_item(self, item_id: object) -> None:
        def on_memory_loaded(record: MemoryRecord) -> None:
            self.search.clear()
            self.filters.reset_filters(state=record["state"])
            self._revealed_memory = record
            self.list.setFocus()

        self.service.send(GetMemory(id=str(item_id))).add_callbacks(self, on_memory_loaded)

    def show_sorted(self, sort: SortOrder) -> None:
        """List the active memories of all workspaces in the order `sort`."""
        self.search.clear()
        self.filters.reset_filters(sort=sort)
        self.list.setFocus()

    @override
    def build_row(self, item: MemoryRecord) -> Row:
        return build_memory_row(self.service, item, self.filters.sort_picker.value)

    @override
    def get_commands(self) -> list[Command]:
        selected, selection = self.list.get_selected_items(), self._all_matches.selection
        commands = self._commands.get_commands(selected, selection)
        edit_command = Command(tr("Edit"), "Return", self.editor.start_editing)
        return [edit_command, *commands] if self._count_selected() == 1 else commands

    @override
    def run_shortcut(self, key_name: str) -> bool:
        if key_name == "Ctrl+A" and len(self.list.items) < self._total_count:
            self._all_matches.select_all(
                SelectMemories(
                    query=self.search.text().strip(),
                    sort=self.filters.sort_picker.value,
                    **self.filters.values,
                )
            )
            return True
        return self._all_matches.defer_shortcut(key_name) or super().run_shortcut(key_name)

    @override
    def build_next_page_request(self) -> ListMemories | SearchMemories | None:
        loaded_count = len(self.list.items)
        return self._build_request(PAGE_SIZE, loaded_count) if loaded_count < self._total_count else None

    @override
    def on_next_page_loaded(self, result: ItemList[MemoryRecord]) -> None:
        super().on_next_page_loaded(result)
        self._all_matches.select_loaded_rows()

    @override
    def show_selection(self) -> None:
        selected, count = self.list.get_selected_items(), self._count_selected()
        is_single = count == len(selected) == 1
        self.editor.setVisible(is_single)
        self.detail.setVisible(not is_single)
        if is_single:
            self.editor.show_record(selected[0])
        else:
            buttons = [
                create_row(command.build_button("value"), STRETCH, command.build_keycap())
                for command in (self.get_commands() if selected else [])
            ]
            title = create_heading(tr("{memories} selected", memories=format_memory_count(count)))
            self.detail.set_content(
                create_column(title, create_list_card(buttons), STRETCH, gap=12, margins=20)
            )

    @override
    def build_empty_state(self) -> QLayout:
        if self.search.text().strip():
            search_all_button = Button(
                tr("Search everything"), partial(self.filters.reset_filters, state="all")
            )
            description = tr("Try other words, or look in the archive and the trash too.")
            return build_placeholder("search", tr("No memory matches"), description, search_all_button)
        if self.filters.values["state"] == "trashed":
            description = tr("What you or an agent forget waits here until you erase it.")
            return build_placeholder("trash", tr("The trash is empty"), description)
        if self.filters.is_filtered:
            clear_button = Button(tr("Clear the filters"), self.filters.reset_filters)
            return build_placeholder(
                "memories", tr("Nothing here"), tr("No memory passes these filters."), clear_button
            )
        description = tr(
            "Drop text on the moon, type a note below, or tell your agent to remember something."
        )
        import_button = Button(tr("Import a file…"), self.context.importer.open_file_dialog)
        return build_placeholder("moon", tr("No memories yet"), description, import_button, tone="accent")

    def _count_selected(self) -> int:
        selection = self._all_matches.selection
        return len(selection["ids"] if selection else self.list.get_selected_items())

    def _build_request(self, limit: int, offset: int = 0) -> ListMemories | SearchMemories:
        filters = self.filters.values
        if text := self.search.text().strip():
            # A search has no offset, because a larger limit can reorder it. The list drops repeated ids.
            return SearchMemories(
                query=text,
                limit=offset + limit,
                exact_workspace=filters["workspace"] is not None,
                close_only=True,
                **filters,
            )
        return ListMemories(limit=limit, offset=offset, sort=self.filters.sort_picker.value, **filters)

    def _fetch_items(self) -> None:
        is_searching = bool(self.search.text().strip())
        self.filters.sort_picker.setVisible(not is_searching)
        page_size = _SEARCH_PAGE_SIZE if is_searching else PAGE_SIZE
        limit = page_size if self._should_reset_view else self.get_refresh_limit(page_size)
        request: Request[Any] = self._build_request(limit)
        self.query.submit_request(request, self._show_memories)

    def _show_memories(self, page: MemoryPage | SearchPage) -> None:
        records: list[MemoryRecord] = list(page["items"])
        self._total_count = page["total"]
        if revealed := self._revealed_memory:
            records = [revealed, *(record for record in records if record["id"] != revealed["id"])]
        self.filters.show_total(self._total_count)
        self.show_items(records, reset_view=self._should_reset_view)
        if not self.query.has_queued_request:
            self._should_reset_view, self._revealed_memory = False, None

    def _on_filters_changed(self) -> None:
        self._should_reset_view = True
        self._all_matches.clear_selection()
        self.refresh_content()

    def _on_search_text_changed(self, text: str) -> None:
        self._should_reset_view = True
        self._all_matches.clear_selection()
        self._fetch_items()
        if word := text.rpartition(" ")[2]:
            request = CompleteQuery(prefix=word, limit=_MAX_COMPLETIONS + 1)
            self._completion_query.submit_request(request, self._show_completions)
        else:
            self._completions.set_content(create_row())

    def _show_completions(self, result: Completions) -> None:
        preceding_text, separator, word = self.search.text().rpartition(" ")

        def apply_completion(completion: str) -> None:
            self.search.setFocus()
            self.search.setText(f"{preceding_text}{separator}{completion} ")

        completions = [
            completion for completion in result["items"] if word and completion.casefold() != word.casefold()
        ]
        completions = completions[:_MAX_COMPLETIONS]
        chips = [
            Button(completion, partial(apply_completion, completion), "chip")
            for completion, total_length in zip(completions, accumulate(map(len, completions)), strict=True)
            if total_length <= _MAX_COMPLETION_CHARS
        ]
        self._completions.set_content(create_row(*chips, gap=4))
