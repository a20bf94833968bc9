"""The overview page: what agents received by day, and the memories that are worth a review."""

from datetime import datetime, timedelta
from functools import partial
from typing import override

from PySide6.QtCore import QSize
from PySide6.QtWidgets import QLayout, QSizePolicy, QWidget

from moonkeep.api.methods.memories import ListMemories, MemoryPage, SortOrder
from moonkeep.api.methods.usage import DailyUsageRecord, GetUsage, UsageReport
from moonkeep.api.types import MemoryRecord
from moonkeep.common.i18n import tr
from moonkeep.ui.controls import Button, Callback, Picker
from moonkeep.ui.labels import get_agent_label, get_sort_labels
from moonkeep.ui.layout import (
    STRETCH,
    ContentContainer,
    create_card,
    create_column,
    create_list_card,
    create_row,
)
from moonkeep.ui.panel.memory_row import build_memory_row
from moonkeep.ui.panel.page import CoalescingQuery, Page, PanelContext, build_scrolling_page, build_title_bar
from moonkeep.ui.panel.usage_chart import UsageChart
from moonkeep.ui.text import MemoryLabel, TextLabel, create_caption, create_section_title

_PERIOD_DAYS, _DEFAULT_PERIOD_DAYS = (7, 30, 90), 30
_REVIEW_ROW_COUNT = 3
_REVIEW_ORDERS: tuple[SortOrder, ...] = ("irrelevant", "never_used", "most_used")


class _CounterTile(Button):
    """A counter's total. A click plots that counter."""

    def __init__(self, name: str, on_click: Callback) -> None:
        super().__init__(name, on_click, "tile")
        self._total_label = TextLabel("", size_offset=7, bold=True, max_lines=1)
        self.setText("")
        self.setCheckable(True)
        self.setFixedHeight(68)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.setLayout(
            create_column(self._total_label, create_caption(name, max_lines=1), gap=0, margins=(12, 8, 8, 10))
        )

    @override
    def sizeHint(self) -> QSize:
        return QWidget.sizeHint(self)  # the layout's, where a button's would be its text's

    @override
    def minimumSizeHint(self) -> QSize:
        return QWidget.minimumSizeHint(self)

    def show_total(self, total: int) -> None:
        self._total_label.set_text(f"{total:,}")
        self.setAccessibleDescription(self._total_label.text())


class OverviewPage(Page):
    refresh_events = ("recalled", "recall_history", "changed")

    def __init__(self, context: PanelContext) -> None:
        super().__init__(context)
        self._records: list[DailyUsageRecord] = []
        self._plotted_counter = "recalls"
        names = {
            "recalls": tr("Recalls"),
            "guards_held": tr("Commands blocked"),
            "accepted_suggestions": tr("Suggestions accepted"),
            "characters": tr("Characters injected"),
        }
        self._tiles = {
            counter: _CounterTile(name, partial(self._plot_counter, counter))
            for counter, name in names.items()
        }
        self._chart, self._turn_label = UsageChart(), create_caption()
        self._period_picker = Picker(tr("Period"), lambda _: self.refresh_content(), "quiet")
        self._period_picker.set_choices(
            {count: tr("Last {count} days", count=count) for count in _PERIOD_DAYS}, _DEFAULT_PERIOD_DAYS
        )
        create_query = partial(CoalescingQuery, self, self.service, context.snackbar.show_error)
        self._usage_query = create_query()
        self._review_queries = {sort: create_query() for sort in _REVIEW_ORDERS}
        self._review_lists = {sort: ContentContainer() for sort in _REVIEW_ORDERS}
        self.setLayout(
            build_scrolling_page(
                build_title_bar(tr("Overview"), self._period_picker),
                create_row(*self._tiles.values()),
                create_card(self._turn_label, self._chart, gap=8),
                *self._review_lists.values(),
            )
        )

    @override
    def refresh_content(self) -> None:
        self._usage_query.submit_request(GetUsage(days=self._period_picker.value), self._on_usage_loaded)
        for sort, query in self._review_queries.items():
            request = ListMemories(sort=sort, limit=_REVIEW_ROW_COUNT)
            query.submit_request(request, partial(self._show_review_list, sort))

    def _on_usage_loaded(self, report: UsageReport) -> None:
        self._records = report["items"]
        for counter, tile in self._tiles.items():
            tile.show_total(self._sum_counter(counter))
        turn_count = self._sum_counter("turns")
        self._turn_label.set_text(
            tr(
                "Turns: {count:,}, with {average:,} characters of memory each on average",
                count=turn_count,
                average=self._sum_counter("characters") // turn_count,
            )
            if turn_count
            else tr("No turn of an agent was counted in this period.")
        )
        self._plot_counter(self._plotted_counter)

    def _sum_counter(self, counter: str) -> int:
        return sum(record["counts"][counter] for record in self._records)

    def _plot_counter(self, counter: str) -> None:
        self._plotted_counter = counter
        for name, tile in self._tiles.items():
            tile.setChecked(name == counter)
        today = datetime.now().astimezone().date()
        days = [today - timedelta(days=age) for age in reversed(range(self._period_picker.value))]
        counts = {(record["agent"], record["day"]): record["counts"][counter] for record in self._records}
        series = {
            get_agent_label(agent) if agent else tr("Other"): [
                counts.get((agent, str(day)), 0) for day in days
            ]
            for agent in sorted({agent for agent, _ in counts}, key=lambda agent: (not agent, agent))
        }
        self._chart.set_series(self._tiles[counter].accessibleName(), days, series)

    def _show_review_list(self, sort: SortOrder, page: MemoryPage) -> None:
        records = [record for record in page["items"] if sort == "never_used" or record.get("count")]
        self._review_lists[sort].setVisible(bool(records))
        title = get_sort_labels()[sort]
        label = tr("Show all") if sort == "most_used" else tr("Review {count:,}", count=page["total"])
        review_button = Button(label, partial(self.context.show_sorted_memories, sort), "link")
        review_button.setAccessibleName(f"{title}: {label}")
        explanation = tr(
            "No injection was counted. Agents may still find these by search, or in their own files."
        )
        self._review_lists[sort].set_content(
            create_column(
                create_row(create_section_title(title), STRETCH, review_button),
                create_list_card([self._build_review_row(sort, record) for record in records]),
                create_caption(explanation) if sort == "never_used" else None,
                gap=4,
                margins=(0, 4, 0, 0),
            )
        )

    def _build_review_row(self, sort: SortOrder, record: MemoryRecord) -> QLayout:
        row = build_memory_row(self.service, record, sort)
        labels = create_column(
            MemoryLabel(row.text, max_lines=1), create_caption(row.subtitle, max_lines=1), gap=0
        )
        open_button = Button(tr("Open"), partial(self.context.show_page, "memories", record["id"]), "quiet")
        return create_row(labels, open_button, expanding=labels)
