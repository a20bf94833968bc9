"""The dreams page: the schedule, and each run's changes as before and after."""

from functools import partial
from typing import override

from PySide6.QtWidgets import QLayout

from moonkeep.api.methods.dreams import (
    DreamChange,
    DreamRunRecord,
    DreamScheduleReport,
    GetDreamSchedule,
    ListDreamRuns,
    StartDream,
    StopDream,
    UndoDream,
)
from moonkeep.common.i18n import tr
from moonkeep.ui.controls import Button
from moonkeep.ui.labels import (
    describe_undo_result,
    format_clock_time,
    format_relative_time,
    get_conversation_title,
    join_labels,
)
from moonkeep.ui.layout import (
    STRETCH,
    ContentContainer,
    LayoutItem,
    create_card,
    create_column,
    create_frame,
    create_row,
)
from moonkeep.ui.panel.background_consent import get_allowed_agent_names
from moonkeep.ui.panel.comparison import build_comparison
from moonkeep.ui.panel.list_page import Command, ListPage, build_placeholder
from moonkeep.ui.panel.page import CoalescingQuery, PanelContext, build_title_bar
from moonkeep.ui.panel.rows import Row
from moonkeep.ui.text import TextLabel, create_caption, create_section_title

_RUN_PAGE_SIZE = 30


def start_dream(context: PanelContext, conversation_id: str | None = None) -> None:
    """Start a dream on `conversation_id`, by default the latest, and show the result in the snackbar."""
    reply = context.service.send(StartDream(conversation=conversation_id))
    reply.add_callbacks(context.snackbar, lambda result: context.snackbar.show_message(result["text"]))


class DreamsPage(ListPage[DreamRunRecord]):
    refresh_events = ("dream", "settings", "changed", "conversation")

    def __init__(self, context: PanelContext) -> None:
        super().__init__(context, tr("Dreams"))
        self._schedule_summary = ContentContainer()
        self._schedule_query = CoalescingQuery(self, self.service, self.show_error)
        dream_button = Button(tr("Dream now"), partial(start_dream, context))
        self.build_layout(
            build_title_bar(tr("Dreams"), dream_button),
            create_frame(create_column(self._schedule_summary), "bar"),
        )

    @override
    def refresh_content(self) -> None:
        self._schedule_query.submit_request(GetDreamSchedule(), self._show_schedule)
        self.query.submit_request(
            ListDreamRuns(limit=self.get_refresh_limit(_RUN_PAGE_SIZE)), self.on_items_loaded
        )

    @override
    def build_next_page_request(self) -> ListDreamRuns:
        return ListDreamRuns(limit=_RUN_PAGE_SIZE, offset=len(self.list.items))

    @override
    def build_row(self, item: DreamRunRecord) -> Row:
        icon = "alert" if item["state"] == "failed" else "moon"
        return Row(
            icon,
            get_conversation_title(item),
            join_labels(item["summary"], format_relative_time(item["started_at"])),
        )

    @override
    def get_commands(self) -> list[Command]:
        run = self.list.get_selected_items()[0]
        commands = []
        if run["state"] == "running":
            stop_dream = partial(self.service.send, StopDream(conversation=run["conversation"]))
            commands.append(Command(tr("Stop the dream"), "S", stop_dream))
        if not all(change["undone"] for change in run["changes"]):
            commands.append(Command(tr("Undo all"), "U", partial(self._undo_changes, run["id"])))
        return commands

    @override
    def build_details(self, item: DreamRunRecord) -> list[LayoutItem]:
        trigger = tr("Started by you") if item["trigger"] == "manual" else tr("Started when idle")
        tokens = tr("{count:,} tokens", count=item["tokens"]) if item["tokens"] else None
        summary = TextLabel(item["summary"], size_offset=2, max_lines=3)
        inbox_button = Button(tr("Open the inbox"), partial(self.context.show_page, "inbox", None))
        return [
            create_row(
                summary, *(command.build_button() for command in self.get_commands()), expanding=summary
            ),
            create_caption(join_labels(format_clock_time(item["started_at"]), trigger, tokens)),
            TextLabel(item["error"], "danger", max_lines=6) if item["error"] else None,
            *(self._build_change_card(item, change) for change in item["changes"]),
            inbox_button if item["proposed"] else None,
        ]

    @override
    def build_empty_state(self) -> QLayout:
        description = tr(
            "While you are away, your agent tidies what it learned. Each change can be undone here."
        )
        return build_placeholder("moon", tr("No dreams yet"), description)

    def _build_change_card(self, run: DreamRunRecord, change: DreamChange) -> LayoutItem:
        undo_button = Button(tr("Undo"), partial(self._undo_changes, run["id"], change["change_set"]), "link")
        parts: list[LayoutItem] = []
        for edit in change["edits"]:
            parts += build_comparison(self.service, edit["before"], edit["after"])
            parts.append(None if edit["before"] else TextLabel(tr("New memory"), "accent", size_offset=-1))
        reason = create_caption(change["reason"])
        return create_card(
            *parts,
            create_row(
                reason,
                create_section_title(tr("Undone")) if change["undone"] else undo_button,
                expanding=reason,
            ),
        )

    def _undo_changes(self, run_id: str, change_set_id: int | None = None) -> None:
        """Undo the change set `change_set_id`, or the whole run if it is None."""
        reply = self.service.send(UndoDream(run=run_id, change_set=change_set_id))
        reply.add_callbacks(
            self, lambda result: self.context.snackbar.show_message(describe_undo_result(result))
        )

    def _show_schedule(self, schedule: DreamScheduleReport) -> None:
        last_run, next_entry = schedule["last"], schedule["next"] or next(iter(schedule["items"]), None)
        next_time = (
            format_clock_time(next_entry["at"]) if next_entry and next_entry["at"] else tr("Not planned")
        )
        wait_reason = (
            join_labels(get_conversation_title(next_entry), next_entry["text"])
            if next_entry
            else tr("Dreams follow conversations in agents that you allow on the Agents page.")
        )
        daily_usage = tr("{count} of {cap}", count=schedule["runs_today"], cap=schedule["daily_cap"])
        reflection_usage = tr(
            "{count} of {cap}", count=schedule["reflections_today"], cap=schedule["reflection_cap"]
        )
        next_statistic = _build_statistic(tr("Next dream"), next_time, wait_reason)
        statistics = (
            _build_statistic(
                tr("Last dream"), format_relative_time(last_run["started_at"]) if last_run else tr("Never")
            ),
            _build_statistic(tr("Automatic today"), daily_usage),
            _build_statistic(tr("Reflections today"), reflection_usage)
            if get_allowed_agent_names(self.service)
            else None,
            _build_statistic(tr("Tokens today"), f"{schedule['tokens_today']:,}"),
            next_statistic,
        )
        error_text = tr("The last reflection failed: {reflection_error}", **schedule)
        self._schedule_summary.set_content(
            create_column(
                create_row(*statistics, gap=24, expanding=next_statistic),
                TextLabel(error_text, "danger", max_lines=2) if schedule["reflection_error"] else None,
                margins=(20, 12, 20, 12),
            )
        )


def _build_statistic(name: str, value: str, description: str = "") -> QLayout:
    return create_column(
        create_caption(name, max_lines=1),
        TextLabel(value, size_offset=1, bold=True, max_lines=1),
        create_caption(description, max_lines=2),
        STRETCH,
        gap=0,
    )
