"""The conversations page: each conversation's dream status and its three switches."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Literal, override

from PySide6.QtGui import QHideEvent
from PySide6.QtWidgets import QLayout

from moonkeep.api.methods.conversations import (
    ConversationList,
    ConversationRecord,
    ListConversations,
    UpdateConversation,
)
from moonkeep.api.methods.dreams import DreamScheduleReport, GetDreamSchedule, StopDream
from moonkeep.common.i18n import tr
from moonkeep.core.capabilities import get_capabilities
from moonkeep.core.dreams.consent import can_run_tasks
from moonkeep.ui.controls import Button, Switch
from moonkeep.ui.labels import (
    format_relative_time,
    get_agent_label,
    get_conversation_title,
    get_dream_status_label,
    join_labels,
)
from moonkeep.ui.layout import STRETCH, LayoutItem, create_list_card, create_row
from moonkeep.ui.panel.background_consent import get_allowed_agent_names
from moonkeep.ui.panel.dreams import start_dream
from moonkeep.ui.panel.list_page import PAGE_SIZE, Command, ItemList, ListPage, build_placeholder
from moonkeep.ui.panel.options import build_option_row
from moonkeep.ui.panel.page import CoalescingQuery, PanelContext, build_title_bar
from moonkeep.ui.panel.rows import Row
from moonkeep.ui.text import TextLabel, create_caption, create_section_title

_SwitchKey = Literal["recall", "writing", "consolidation"]


class _ConversationItem(ConversationRecord):
    wait_reason: str | None  # why the conversation's dream has not started


class ConversationsPage(ListPage[_ConversationItem]):
    refresh_events = ("conversation", "dream", "recalled")

    def __init__(self, context: PanelContext) -> None:
        super().__init__(context, tr("Conversations"))
        self._wait_reasons: dict[str, str] = {}  # by conversation id
        self._schedule_query = CoalescingQuery(self, self.service, self.show_error)
        self.build_layout(build_title_bar(tr("Conversations")))

    @override
    def refresh_content(self) -> None:
        self._schedule_query.submit_request(GetDreamSchedule(), self._on_schedule_loaded)
        self.query.submit_request(
            ListConversations(limit=self.get_refresh_limit()), self._on_conversations_loaded
        )

    @override
    def build_next_page_request(self) -> ListConversations:
        return ListConversations(limit=PAGE_SIZE, offset=len(self.list.items))

    @override
    def on_next_page_loaded(self, result: ItemList[ConversationRecord]) -> None:
        self.list.append_items(self._add_wait_reasons(result["items"]))

    @override
    def hideEvent(self, event: QHideEvent) -> None:
        self.list.set_animated(False)

    @override
    def build_row(self, item: _ConversationItem) -> Row:
        return Row(
            "conversation", get_conversation_title(item), self._format_origin(item), dream_status=item["moon"]
        )

    @override
    def get_commands(self) -> list[Command]:
        item = self.list.get_selected_items()[0]
        if item["moon"] == "dreaming":
            stop_dream = partial(self.service.send, StopDream(conversation=item["id"]))
            return [Command(tr("Stop the dream"), "S", stop_dream)]
        dream_command = Command(tr("Dream now"), "D", partial(start_dream, self.context, item["id"]))
        return [dream_command] if self._can_run_tasks(item) else []

    @override
    def build_details(self, item: _ConversationItem) -> list[LayoutItem]:
        switches: dict[_SwitchKey, tuple[str, str]] = {
            "recall": (tr("Recall"), tr("Add memories to its prompts, and let it search")),
            "writing": (tr("Writing"), tr("Let it save, change and forget memories")),
        }
        if self._can_run_tasks(item):
            switches["consolidation"] = (
                tr("Consolidation"),
                tr("Reflect after long work, and dream when idle"),
            )
        switch_rows = [
            build_option_row(
                name, description, Switch(name, item[key], partial(self._set_switch, item["id"], key))
            )
            for key, (name, description) in switches.items()
        ]
        parts: list[LayoutItem] = [
            TextLabel(get_conversation_title(item), size_offset=2, max_lines=4),
            create_caption(self._format_origin(item)),
        ]
        parts.append(create_list_card(switch_rows))
        if commands := self.get_commands():
            parts += [4, create_section_title(get_dream_status_label(item["moon"]) or tr("Next dream"))]
            parts.append(TextLabel(item["wait_reason"], "muted") if item["wait_reason"] else None)
            parts.append(create_row(*(command.build_button() for command in commands), STRETCH))
        elif (agent := get_capabilities(item["agent"])).supports_background_tasks:
            caption = create_caption(tr("Reflection and dreams are off for {agent}.", agent=agent.title))
            agents_button = Button(tr("Open Agents"), partial(self.context.show_page, "agents", None), "link")
            parts.append(create_row(caption, agents_button, expanding=caption))
        return parts

    @override
    def build_empty_state(self) -> QLayout:
        description = tr("Each conversation of a connected agent appears here, with switches for its memory.")
        connect_button = Button(tr("Connect an agent"), partial(self.context.show_page, "agents", None))
        return build_placeholder("conversation", tr("No conversations yet"), description, connect_button)

    def _can_run_tasks(self, item: _ConversationItem) -> bool:
        return can_run_tasks(get_capabilities(item["agent"]), get_allowed_agent_names(self.service))

    def _format_origin(self, item: _ConversationItem) -> str:
        # `ListWorkspaces` omits a workspace until a memory is saved in it.
        is_listed = item["workspace"] in self.service.workspaces
        workspace_name = (
            self.service.get_workspace_name(item["workspace"]) if is_listed else Path(item["cwd"]).name
        )
        return join_labels(
            get_agent_label(item["agent"]), workspace_name, format_relative_time(item["last_active"])
        )

    def _on_conversations_loaded(self, result: ConversationList) -> None:
        records = result["items"]
        self.show_items(self._add_wait_reasons(records))
        self.list.set_animated(self.isVisible() and any(record["moon"] == "dreaming" for record in records))

    def _add_wait_reasons(self, records: Iterable[ConversationRecord]) -> list[_ConversationItem]:
        return [{**record, "wait_reason": self._wait_reasons.get(record["id"])} for record in records]

    def _on_schedule_loaded(self, schedule: DreamScheduleReport) -> None:
        self._wait_reasons = {entry["conversation"]: entry["text"] for entry in schedule["items"]}

    def _set_switch(self, conversation_id: str, key: _SwitchKey, is_enabled: bool) -> None:
        self.service.send(UpdateConversation(conversation_id, **{key: is_enabled}))
