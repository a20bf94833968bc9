"""The inbox page: suggested memories and proposed changes, to accept or reject."""

from functools import partial
from typing import TypedDict, override

from PySide6.QtGui import QTextCursor
from PySide6.QtWidgets import QLayout, QTableView

from moonkeep.api.methods.inbox import (
    AcceptInboxItem,
    AcceptResult,
    InboxItemList,
    InboxItemRecord,
    ListInboxItems,
    RejectInboxItem,
    ReopenInboxItem,
)
from moonkeep.api.methods.memories import MaskMemories
from moonkeep.common.i18n import tr
from moonkeep.ui.accept_choices import AcceptChoice, format_suggestion_count, list_accept_choices
from moonkeep.ui.controls import Button, Picker
from moonkeep.ui.excerpt import build_excerpt
from moonkeep.ui.field_descriptions import describe_inherited_scope, describe_new_fields
from moonkeep.ui.fields import TextArea
from moonkeep.ui.guard_offer import build_guard_offer
from moonkeep.ui.labels import format_relative_time, get_actor_label, get_display_text, join_labels
from moonkeep.ui.layout import (
    STRETCH,
    ContentContainer,
    LayoutItem,
    create_card,
    create_column,
    create_frame,
    create_row,
    create_separator,
)
from moonkeep.ui.memory_view import create_fitted_view
from moonkeep.ui.panel.comparison import build_comparison
from moonkeep.ui.panel.learning import LearningController
from moonkeep.ui.panel.list_page import Command, ListPage, build_placeholder, build_show_more_row
from moonkeep.ui.panel.page import PanelContext, build_title_bar
from moonkeep.ui.panel.rows import Row
from moonkeep.ui.text import TextLabel, create_caption, create_field_label, create_section_title

_CHANGE_PAGE_SIZE = 20


class _SuggestionEdits(TypedDict, total=False):
    """The user's changes to a suggestion, sent when it is accepted."""

    content: str
    workspace: str
    guards: list[str]


def _describe_proposal(item: InboxItemRecord) -> str:
    is_removal = [change["after"]["state"] in ("archived", "trashed") for change in item["changes"]]
    if not any(is_removal):
        return tr("Proposed change")
    return tr("Proposed removal") if all(is_removal) else tr("Proposed merge")


def _has_new_guard(item: InboxItemRecord) -> bool:
    if item["kind"] == "new":
        return bool(item["guards"])
    return any(
        set(change["after"]["guards"]).difference(change["before"]["guards"] if change["before"] else ())
        for change in item["changes"]
    )


class InboxPage(ListPage[InboxItemRecord]):
    refresh_events = ("inbox", "changed")

    def __init__(self, context: PanelContext) -> None:
        super().__init__(context, tr("Inbox"))
        self._edits: dict[str, _SuggestionEdits] = {}  # by item id
        self._change_limits: dict[str, int] = {}  # how many changes of a proposal are shown, by item id
        self._shortcut_hints = ContentContainer()
        self._footer = create_frame(
            create_column(create_separator(), create_row(self._shortcut_hints, margins=(20, 8, 20, 8)), gap=0)
        )
        dismiss_button = Button(tr("Dismiss all"), lambda: self._reject_items(self.list.items), "quiet")
        self._bulk_buttons = create_frame(
            create_row(
                dismiss_button, Button(tr("Accept all"), lambda: self._accept_in_bulk(self.list.items))
            )
        )
        self.list.setSelectionMode(QTableView.SelectionMode.ExtendedSelection)
        learn_button = Button(
            tr("Learn from past conversations"), LearningController(self).start_scan, "quiet"
        )
        self.build_layout(build_title_bar(tr("Inbox"), learn_button, self._bulk_buttons), bottom=self._footer)

    @override
    def refresh_content(self) -> None:
        self.query.submit_request(ListInboxItems(), self.on_items_loaded)

    @override
    def reveal_item(self, item_id: object) -> None:
        def edit_item(result: InboxItemList) -> None:
            self.on_items_loaded(result)
            if self.list.select_item(item_id):
                self.start_editing()

        self.service.send(ListInboxItems()).add_callbacks(self, edit_item)

    @override
    def build_row(self, item: InboxItemRecord) -> Row:
        # The row is all that is shown of an item before "Accept all".
        subtitle = join_labels(
            tr("Guard") * _has_new_guard(item),
            format_suggestion_count(item),
            get_actor_label(item["source"]),
            self.service.get_workspace_name(item["workspace"]),
            format_relative_time(item["created_at"]),
        )
        if item["kind"] == "new":
            return Row(item["layer"], build_excerpt(get_display_text(item)).text, subtitle)
        if item["kind"] == "secret":
            return Row("lock", tr("Is this a secret?"), subtitle)
        subject = item["targets"][0] if item["targets"] else item
        return Row(
            "moon",
            build_excerpt(get_display_text(subject)).text,
            join_labels(_describe_proposal(item), subtitle),
        )

    @override
    def show_selection(self) -> None:
        super().show_selection()
        selected = self.list.get_selected_items()
        self._bulk_buttons.setVisible(len(self.list.items) > 1)
        self._footer.setVisible(bool(selected))
        if selected:
            self._shortcut_hints.set_content(
                create_row(*(command.build_hint() for command in self.get_commands()), STRETCH, gap=20)
            )

    @override
    def get_commands(self) -> list[Command]:
        items = self.list.get_selected_items()
        dismiss_command = Command(tr("Dismiss"), "Del", partial(self._reject_items, items))
        if len(items) > 1:
            return [Command(tr("Accept"), "Return", partial(self._accept_in_bulk, items)), dismiss_command]
        (item,) = items
        if item["kind"] == "secret":
            # Return takes the safe action, because users press it repeatedly to clear the inbox.
            return [
                Command(tr("Keep locked"), "Return", partial(self._reject_items, [item])),
                Command(tr("Mask the secret"), "M", partial(self._mask_secret, item)),
                Command(tr("Not a secret"), "U", partial(self._accept_items, items)),
            ]
        accept_commands = [
            Command(
                choice.label, choice.key if index else "Return", partial(self._accept_items, items, choice)
            )
            for index, choice in enumerate(list_accept_choices(item))
        ]
        edit_commands = [Command(tr("Edit"), "E", self.start_editing)] if item["kind"] == "new" else []
        return [*accept_commands, dismiss_command, *edit_commands]

    @override
    def build_details(self, item: InboxItemRecord) -> list[LayoutItem]:
        primary_command, *other_commands = (command for command in self.get_commands() if command.key != "E")
        buttons = create_row(
            primary_command.build_button("primary"),
            *(command.build_button() for command in other_commands),
            STRETCH,
        )
        if (selected_count := len(self.list.get_selected_items())) > 1:
            return [create_section_title(tr("{count} selected", count=selected_count)), buttons]
        build_parts = {
            "new": self._build_suggestion_details,
            "change": self._build_proposal_details,
            "secret": self._build_secret_details,
        }[item["kind"]]
        return [*build_parts(item), 4, buttons]

    @override
    def build_empty_state(self) -> QLayout:
        description = tr(
            "What agents and dreams suggest waits here. Nothing is recalled until you accept it."
        )
        return build_placeholder("inbox", tr("Nothing to review"), description)

    def start_editing(self) -> None:
        for field in self.detail.findChildren(TextArea):
            if field.isVisible():
                field.setFocus()
                field.moveCursor(QTextCursor.MoveOperation.End)

    def _build_suggestion_details(self, item: InboxItemRecord) -> list[LayoutItem]:
        edits = self._edits.setdefault(item["id"], {})
        text_area = TextArea(
            tr("Suggested text"), edits.get("content", item["content"]), min_rows=3, size_offset=1
        )
        text_area.textChanged.connect(lambda: edits.update({"content": text_area.get_text()}))
        text_area.submitted.connect(partial(self._accept_items, [item]))
        workspace_picker = Picker(
            tr("Workspace"), lambda workspace_id: edits.update({"workspace": workspace_id}), "quiet"
        )
        workspace_picker.set_choices(
            self.service.get_workspace_choices(), edits.get("workspace", item["workspace"])
        )
        similar, inherited_scope = item["similar"], describe_inherited_scope(item)
        descriptions = describe_new_fields(self.service, item, excluded=("workspace", "guards"))
        return [
            create_row(
                create_section_title(tr("Suggested by {agent}", agent=get_actor_label(item["source"]))),
                STRETCH,
                workspace_picker,
            ),
            text_area,
            create_column(*map(create_field_label, descriptions), gap=4) if descriptions else None,
            build_guard_offer(item, edits.get("guards"), lambda guards: edits.update({"guards": guards})),
            TextLabel(item["reason"], "muted") if item["reason"] else None,
            *(create_caption(tr("Also suggested as: {text}", text=text)) for text in item["variants"]),
            create_card(
                create_section_title(tr("Already stored")),
                create_fitted_view(get_display_text(similar)),
                create_field_label(inherited_scope) if inherited_scope else None,
            )
            if similar
            else None,
        ]

    def _build_proposal_details(self, item: InboxItemRecord) -> list[LayoutItem]:
        changes = item["changes"][: self._change_limits.get(item["id"], _CHANGE_PAGE_SIZE)]

        def show_more_changes() -> None:
            self._change_limits[item["id"]] = len(changes) + _CHANGE_PAGE_SIZE
            self.rebuild_details()

        return [
            create_section_title(_describe_proposal(item)),
            *(
                create_card(
                    *build_comparison(self.service, change["before"], change["after"], is_proposal=True)
                )
                for change in changes
            ),
            build_show_more_row(len(changes), len(item["changes"]), show_more_changes),
            TextLabel(item["reason"], "muted") if item["reason"] else None,
        ]

    def _build_secret_details(self, item: InboxItemRecord) -> list[LayoutItem]:
        return [
            create_section_title(tr("Saved by {agent}", agent=get_actor_label(item["source"]))),
            create_card(
                TextLabel(item["title"], "muted") if item["title"] else None,
                create_fitted_view(item["content"]),
            ),
            TextLabel(item["reason"], "muted"),
        ]

    def _mask_secret(self, item: InboxItemRecord) -> None:
        reply = self.service.send(MaskMemories(ids=[item["targets"][0]["id"]]))
        reply.add_callbacks(self, lambda _: self.context.snackbar.show_message(tr("Secret masked")))

    def _accept_in_bulk(self, items: list[InboxItemRecord]) -> None:
        """Each possible secret needs its own decision."""
        self._accept_items([item for item in items if item["kind"] != "secret"])

    def _accept_items(self, items: list[InboxItemRecord], choice: AcceptChoice | None = None) -> None:
        """Without a `choice`, each item gets its default action."""
        results: list[AcceptResult] = []

        def on_accepted(result: AcceptResult) -> None:
            results.append(result)
            self.context.snackbar.show_change(tr("Accepted {count}", count=len(results)), *results)

        for item in items:
            edits = self._edits.get(item["id"], {})
            action = choice or list_accept_choices(item)[0]
            request = AcceptInboxItem(id=item["id"], replace=action.replace, merge=action.merge, **edits)
            self.service.send(request).add_callbacks(self, on_accepted)
        self._remove_items(items)

    def _reject_items(self, items: list[InboxItemRecord]) -> None:
        rejected_ids: list[str] = []

        def reopen_items() -> None:
            for item_id in rejected_ids:
                self.service.send(ReopenInboxItem(id=item_id))

        def on_rejected(item_id: str, _result: None) -> None:
            rejected_ids.append(item_id)
            self.context.snackbar.show_message(tr("Dismissed {count}", count=len(rejected_ids)), reopen_items)

        for item in items:
            reply = self.service.send(RejectInboxItem(id=item["id"]))
            reply.add_callbacks(self, partial(on_rejected, item["id"]))
        self._remove_items(items)

    def _remove_items(self, removed_items: list[InboxItemRecord]) -> None:
        """Remove the rows before the service replies, so that the next key press applies to the next item.

        The refresh restores any item whose request failed.
        """
        removed_ids = {item["id"] for item in removed_items}
        self.list.setFocus()
        self.show_items([item for item in self.list.items if item["id"] not in removed_ids])
        self.refresh_content()
