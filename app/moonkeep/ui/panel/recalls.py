"""The recall page: the memories that each turn received and why, and a field to try prompts and actions."""

from functools import partial
from pathlib import Path
from typing import TypeIs, override

from PySide6.QtWidgets import QLayout

from moonkeep.api.methods.conversations import ConversationList, ConversationRecord, ListConversations
from moonkeep.api.methods.recall import (
    ExplainedMemoryRecord,
    ExplainRecall,
    FeedbackList,
    FeedbackRecord,
    InjectedMemoryRecord,
    ListFeedback,
    ListRecalls,
    MarkIrrelevant,
    MarkMissed,
    RecallRecord,
)
from moonkeep.api.types import MemoryRecord
from moonkeep.common.i18n import tr
from moonkeep.core.memory import GLOBAL_WORKSPACE_ID
from moonkeep.ui.controls import Button, Callback, Icon, Picker, create_collapsible_section
from moonkeep.ui.excerpt import build_excerpt
from moonkeep.ui.fields import LineEdit, create_code_view
from moonkeep.ui.labels import (
    describe_action,
    format_clock_time,
    format_memory_count,
    format_relative_time,
    get_agent_label,
    get_display_text,
    join_labels,
)
from moonkeep.ui.layout import STRETCH, LayoutItem, create_card, create_row
from moonkeep.ui.panel.list_page import PAGE_SIZE, ItemList, ListPage, build_placeholder
from moonkeep.ui.panel.memory_row import create_memory_label
from moonkeep.ui.panel.page import CoalescingQuery, PanelContext, build_top_bar
from moonkeep.ui.panel.recall_feedback import FeedbackCommands
from moonkeep.ui.panel.rows import Row
from moonkeep.ui.text import TextLabel, create_caption, create_section_title

_MAX_LOADED_FEEDBACK = 500

type _RecallItem = RecallRecord | ExplainedMemoryRecord


class RecallsPage(ListPage[_RecallItem]):
    """Lists past recalls or, while the prompt field has text, the candidate memories for that prompt."""

    refresh_events = ("recalled", "recall_history", "changed")

    def __init__(self, context: PanelContext) -> None:
        super().__init__(context, tr("Recall history"))
        self._prompt = LineEdit(tr("Try a prompt"), placeholder=tr("Try a prompt…"), kind="search")
        self._workspace_picker = Picker(tr("Workspace of the prompt"), self._choose_workspace, "quiet")
        self._kind_picker = Picker(tr("What to try"), lambda _: self._fetch_items(), "quiet")
        self._kind_picker.set_choices(
            {"prompt": tr("Prompt"), "command": tr("Command"), "edit": tr("Path"), "error": tr("Error")},
            "prompt",
        )
        self._feedback: list[FeedbackRecord] = []
        self._feedback_commands = FeedbackCommands(self, context)
        self._feedback_query = CoalescingQuery(self, self.service, context.snackbar.show_error)
        feedback_button = Button(tr("Feedback"), self._feedback_commands.show_feedback_list, "quiet")
        # While this is None, a prompt is tried in the workspace of the latest conversation.
        self._chosen_workspace: str | None = None
        self._latest_conversation: ConversationRecord | None = None
        self._conversation_query = CoalescingQuery(self, self.service, context.snackbar.show_error)
        self.build_layout(
            build_top_bar(
                Icon("recall", size=18),
                self._prompt,
                self._kind_picker,
                self._workspace_picker,
                feedback_button,
                expanding=self._prompt,
            )
        )
        self._prompt.textChanged.connect(self._fetch_items)
        self.forward_navigation_keys(self._prompt)

    @override
    def refresh_content(self) -> None:
        self._conversation_query.submit_request(ListConversations(limit=1), self._on_conversations_loaded)
        self._feedback_query.submit_request(
            ListFeedback(limit=_MAX_LOADED_FEEDBACK), self._on_feedback_loaded
        )
        self._update_workspace_picker()
        self._fetch_items()

    @override
    def build_next_page_request(self) -> ListRecalls | None:
        return (
            None if self._prompt.text().strip() else ListRecalls(limit=PAGE_SIZE, offset=len(self.list.items))
        )

    @override
    def set_initial_focus(self) -> None:
        self._prompt.setFocus()

    @override
    def on_items_loaded(self, result: ItemList[_RecallItem]) -> None:
        self.show_items(result["items"], reset_view=bool(self._prompt.text()))

    @override
    def build_row(self, item: _RecallItem) -> Row:
        if _is_explanation(item):
            return Row(
                "check" if item["injected"] else "close",
                build_excerpt(get_display_text(item)).text,
                item["explanation"],
                is_dimmed=not item["injected"],
            )
        subtitle = join_labels(
            format_memory_count(len(item["memories"])) if item["memories"] else tr("Nothing recalled"),
            get_agent_label(item["agent"]),
            format_relative_time(item["at"]),
        )
        return Row("recall", _get_turn_title(item), subtitle, is_dimmed=not item["memories"])

    @override
    def build_details(self, item: _RecallItem) -> list[LayoutItem]:
        if _is_explanation(item):
            decision = tr("Would be recalled") if item["injected"] else tr("Would be left out")
            request = MarkMissed(memory=item["id"], text=self._prompt.text(), kind=self._kind_picker.value)
            return [
                create_section_title(decision),
                TextLabel(item["explanation"], size_offset=1),
                self._build_memory_card(item, _format_score(item["score"])),
                self._build_missed_button(partial(self._feedback_commands.send_feedback, request))
                if item["reason"] in ("below_threshold", "not_relevant")
                else None,
            ]
        workspace_name = self.service.get_workspace_name(item["workspace"] or GLOBAL_WORKSPACE_ID)
        feedback = [entry for entry in self._feedback if entry["recall"] == item["id"]]
        marked_ids = {entry["memory"] for entry in feedback}
        step_hits = [
            hit for hit in item["memories"] if hit["why"] != "snapshot" and hit["id"] not in marked_ids
        ]
        snapshot_hits = [hit for hit in item["memories"] if hit["why"] == "snapshot"]
        snapshot_cards = [
            self._build_memory_card(hit["record"], tr("Opens every conversation")) for hit in snapshot_hits
        ]
        return [
            create_caption(
                join_labels(format_clock_time(item["at"]), get_agent_label(item["agent"]), workspace_name)
            ),
            TextLabel(item["prompt"], size_offset=2, max_lines=6) if item["prompt"] else None,
            *(self._build_hit_card(item, hit) for hit in step_hits),
            *map(self._feedback_commands.build_feedback_card, feedback),
            None if item["memories"] else TextLabel(tr("Nothing was recalled."), "muted"),
            self._build_missed_button(partial(self._feedback_commands.choose_missed_memory, item))
            if item["prompt"]
            else None,
            create_collapsible_section(
                tr("Opening memories ({count})", count=len(snapshot_cards)), *snapshot_cards
            )
            if snapshot_cards
            else None,
            create_collapsible_section(tr("Exact text sent"), create_code_view(tr("Text sent"), item["text"]))
            if item["text"]
            else None,
        ]

    @override
    def build_empty_state(self) -> QLayout:
        if self._prompt.text().strip():
            return build_placeholder(
                "recall", tr("Nothing would be recalled"), tr("No memory comes close to this prompt.")
            )
        description = tr("Each turn of an agent appears here, with the memories that it received and why.")
        connect_button = Button(tr("Connect an agent"), partial(self.context.show_page, "agents", None))
        return build_placeholder("recall", tr("Nothing recalled yet"), description, connect_button)

    def _build_memory_card(
        self, record: MemoryRecord | None, caption: str, feedback_button: LayoutItem = None, cause: str = ""
    ) -> LayoutItem:
        if record is None:
            return create_card(TextLabel(tr("This memory was erased."), "muted"))
        open_button = Button(tr("Open"), partial(self.context.show_page, "memories", record["id"]), "link")
        return create_card(
            create_memory_label(record, max_lines=6),
            TextLabel(cause, "accent", size_offset=-1, max_lines=2) if cause else None,
            create_row(create_caption(caption, max_lines=1), STRETCH, feedback_button, open_button, gap=0),
        )

    def _build_hit_card(self, recall: RecallRecord, hit: InjectedMemoryRecord) -> LayoutItem:
        cause = describe_action(hit["action"]) if hit["action"] else ""
        if hit["why"] != "relevant":
            caption = tr("Blocked this command") if hit["why"] == "guard" else tr("A correction")
            return self._build_memory_card(hit["record"], caption, cause=cause)
        request = MarkIrrelevant(recall=recall["id"], memory=hit["id"])
        button = Button(
            tr("Not relevant here"), partial(self._feedback_commands.send_feedback, request), "quiet"
        )
        caption = tr("Applies to this path") if hit["score"] is None else _format_score(hit["score"])
        return self._build_memory_card(hit["record"], caption, button, cause)

    def _build_missed_button(self, on_click: Callback) -> LayoutItem:
        return create_row(Button(tr("Should have recalled this"), on_click), STRETCH)

    def _on_feedback_loaded(self, result: FeedbackList) -> None:
        if result["items"] != self._feedback:
            self._feedback = result["items"]
            self.rebuild_details()

    def _fetch_items(self) -> None:
        if text := self._prompt.text().strip():
            request = ExplainRecall(
                text=text, kind=self._kind_picker.value, workspace=self._workspace_picker.value
            )
            self.query.submit_request(request, self.on_items_loaded)
        else:
            self.query.submit_request(ListRecalls(limit=self.get_refresh_limit()), self.on_items_loaded)

    def _choose_workspace(self, workspace: str) -> None:
        self._chosen_workspace = workspace
        self._fetch_items()

    def _on_conversations_loaded(self, result: ConversationList) -> None:
        previous_workspace = self._workspace_picker.value
        self._latest_conversation = next(iter(result["items"]), None)
        self._update_workspace_picker()
        if self._workspace_picker.value != previous_workspace:
            self._fetch_items()

    def _update_workspace_picker(self) -> None:
        choices, workspace = self.service.get_workspace_choices(), GLOBAL_WORKSPACE_ID
        if latest := self._latest_conversation:
            # A workspace with no memory is not stored yet, so only its directory identifies it.
            workspace = latest["workspace"] if latest["workspace"] in choices else latest["cwd"] or workspace
            choices.setdefault(workspace, Path(workspace).name)
        self._workspace_picker.set_choices(
            choices, self._chosen_workspace if self._chosen_workspace in choices else workspace
        )


def _is_explanation(item: _RecallItem) -> TypeIs[ExplainedMemoryRecord]:
    return "explanation" in item


def _get_turn_title(item: RecallRecord) -> str:
    """A turn has no prompt if it is a subagent's, or if the service started during it."""
    action = next((hit["action"] for hit in item["memories"] if hit["action"]), None)
    title = item["prompt"] or (describe_action(action) if action else tr("Start of a conversation"))
    return join_labels(tr("Subagent"), title) if item["subagent"] else title


def _format_score(score: float) -> str:
    return tr("Relevance {score:.0%}", score=score)
