"""Giving, listing and undoing feedback on recall, for the recall page."""

from functools import partial

from PySide6.QtWidgets import QWidget

from moonkeep.api.methods.memories import SearchMemories, SearchPage
from moonkeep.api.methods.recall import (
    FeedbackList,
    FeedbackRecord,
    ListFeedback,
    MarkIrrelevant,
    MarkMissed,
    RecallRecord,
    RemoveFeedback,
)
from moonkeep.common.i18n import tr
from moonkeep.ui.controls import Button
from moonkeep.ui.fields import LineEdit
from moonkeep.ui.labels import describe_action
from moonkeep.ui.layout import STRETCH, ContentContainer, LayoutItem, create_card, create_column, create_row
from moonkeep.ui.panel.list_page import build_show_more_row
from moonkeep.ui.panel.memory_row import create_memory_label
from moonkeep.ui.panel.page import CoalescingQuery, PanelContext
from moonkeep.ui.text import TextLabel, create_caption

_MAX_CANDIDATES, _FEEDBACK_PAGE_SIZE = 5, 100


class FeedbackCommands:
    def __init__(self, page: QWidget, context: PanelContext) -> None:
        self._page, self._context = page, context

    def send_feedback(self, request: MarkIrrelevant | MarkMissed) -> None:
        def on_saved(feedback: FeedbackRecord) -> None:
            message = (
                tr("It will be recalled in similar situations")
                if feedback["kind"] == "missed"
                else tr("It will stay out of similar situations")
            )
            self._context.snackbar.show_message(message, partial(self._remove_feedback, feedback))

        self._context.sheet.hide()
        self._context.service.send(request).add_callbacks(self._page, on_saved)

    def build_feedback_card(self, feedback: FeedbackRecord, *, with_situation: bool = False) -> LayoutItem:
        record, action = feedback["record"], feedback["action"]
        caption = (
            tr("Should have been recalled") if feedback["kind"] == "missed" else tr("Marked not relevant")
        )
        situation = describe_action(action) if action else feedback["prompt"]
        undo_button = Button(tr("Undo"), partial(self._remove_feedback, feedback), "link")
        return create_card(
            create_memory_label(record, max_lines=3) if record else TextLabel(feedback["memory"], "muted"),
            create_caption(situation, max_lines=2) if with_situation else None,
            create_row(create_caption(caption, max_lines=1), STRETCH, undo_button, gap=0),
        )

    def show_feedback_list(self, page_count: int = 1) -> None:
        def show_items(result: FeedbackList) -> None:
            cards = [self.build_feedback_card(item, with_situation=True) for item in result["items"]]
            show_more = partial(self.show_feedback_list, page_count + 1)
            self._context.sheet.show_content(
                tr("Feedback"),
                *(cards or [TextLabel(tr("You have given no feedback on recall."), "muted")]),
                build_show_more_row(len(cards), result["total"], show_more),
            )

        request = ListFeedback(limit=page_count * _FEEDBACK_PAGE_SIZE)
        self._context.service.send(request).add_callbacks(self._page, show_items)

    def choose_missed_memory(self, recall: RecallRecord) -> None:
        """Open a search for the memory that the turn `recall` lacked. It starts with the nearest ones."""
        field = LineEdit(tr("Find the memory"), placeholder=tr("Find the memory"))
        results = ContentContainer()
        query = CoalescingQuery(results, self._context.service, self._context.snackbar.show_error)
        injected_ids = {injected["id"] for injected in recall["memories"]}

        def show_candidates(result: SearchPage) -> None:
            cards = []
            for record in [item for item in result["items"] if item["id"] not in injected_ids][
                :_MAX_CANDIDATES
            ]:
                request = MarkMissed(memory=record["id"], recall=recall["id"])
                label = create_memory_label(record, max_lines=3)
                button = Button(tr("This one"), partial(self.send_feedback, request), "link")
                cards.append(create_card(create_row(label, button, expanding=label)))
            results.set_content(create_column(*cards or [create_caption(tr("Type words from the memory."))]))

        def search_memories() -> None:
            request = SearchMemories(
                query=field.text().strip() or recall["prompt"],
                workspace=recall["workspace"] if self._is_stored_workspace(recall["workspace"]) else "*",
                limit=_MAX_CANDIDATES + len(injected_ids),
            )
            query.submit_request(request, show_candidates)

        field.textChanged.connect(search_memories)
        self._context.sheet.show_content(
            tr("Which memory was missing?"), TextLabel(recall["prompt"], "muted", max_lines=2), field, results
        )
        field.setFocus()
        search_memories()

    def _is_stored_workspace(self, workspace_id: str) -> bool:
        return workspace_id in self._context.service.get_workspace_choices()

    def _remove_feedback(self, feedback: FeedbackRecord) -> None:
        self._context.sheet.hide()
        reply = self._context.service.send(RemoveFeedback(id=feedback["id"]))
        reply.add_callbacks(self._page, lambda _: self._context.snackbar.show_message(tr("Undone")))
