"""Prompts the user to accept or reject an agent's suggestion. Closing the card leaves it in the inbox."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Signal

from moonkeep.api.events import Event
from moonkeep.api.methods.inbox import (
    AcceptInboxItem,
    AcceptResult,
    InboxItemList,
    InboxItemRecord,
    ListInboxItems,
    RejectInboxItem,
    ReopenInboxItem,
)
from moonkeep.common.i18n import tr
from moonkeep.core.memory import GLOBAL_WORKSPACE_ID
from moonkeep.ui.accept_choices import AcceptChoice, format_suggestion_count, list_accept_choices
from moonkeep.ui.controls import Button
from moonkeep.ui.field_descriptions import SNAPSHOT_LAYERS, describe_inherited_scope, describe_new_fields
from moonkeep.ui.floating_window import can_show_without_focus
from moonkeep.ui.guard_offer import build_guard_offer, describe_guards, get_offered_guards
from moonkeep.ui.labels import get_actor_label, get_display_text, get_layer_labels, join_labels
from moonkeep.ui.layout import (
    STRETCH,
    LayoutItem,
    create_card,
    create_column,
    create_frame,
    create_row,
    create_scroll_area,
)
from moonkeep.ui.memory_view import create_fitted_view
from moonkeep.ui.popups.popup import CONTENT_WIDTH_PX, Popup, create_popup_body, create_preview
from moonkeep.ui.popups.toasts import ToastManager
from moonkeep.ui.service_state import ServiceState
from moonkeep.ui.text import TextLabel, create_caption, create_field_label, create_section_title

_TEXT_WIDTH_PX = CONTENT_WIDTH_PX - 24  # less the body's margins and the scroll bar
_MAX_TEXT_HEIGHT_PX = 200
_MAX_GUARD_CHARS = 240  # guards never scroll, so longer ones would make the card too tall


class SuggestionCard(Popup):
    edit_requested = Signal(str)  # the inbox item's id

    def __init__(
        self, service: ServiceState, toasts: ToastManager, is_inbox_showing: Callable[[], bool]
    ) -> None:
        super().__init__(tr("Moonkeep Suggestion"))
        self._service, self._toasts = service, toasts
        self._is_inbox_showing = is_inbox_showing
        self._queue: list[InboxItemRecord] = []  # added since the card opened; the first is displayed
        self._chosen_guards: dict[str, list[str]] = {}  # by item id
        if can_show_without_focus():
            service.event_received.connect(self._on_event)
        self.closed.connect(self._clear_queue)

    def _clear_queue(self) -> None:
        self._queue, self._chosen_guards = [], {}

    def _on_event(self, event: Event) -> None:
        if event["type"] != "inbox":
            return
        # Proposed changes get no card: dreams create them while the user is idle.
        if (added := event["added"]) and added["kind"] != "change":
            self._queue = [*self._queue, added]
            self._service.run_when_workspace_known(added["workspace"], self, self._show_current_item)
        elif self._queue:
            self._service.send(ListInboxItems()).add_callbacks(self, self._remove_resolved_items)

    def _remove_resolved_items(self, inbox: InboxItemList) -> None:
        """Also update the others, since a repeated suggestion changes an item's count and text."""
        pending_items = {item["id"]: item for item in inbox["items"]}
        self._queue = [pending_items[item["id"]] for item in self._queue if item["id"] in pending_items]
        self._show_current_item()

    def _show_current_item(self) -> None:
        if not self._queue or self._is_inbox_showing():
            self.close()
            return
        item, other_count = self._queue[0], len(self._queue) - 1
        source_label = join_labels(
            self._service.get_workspace_name(item["workspace"]),
            get_layer_labels()[item["layer"]] * (item["layer"] in SNAPSHOT_LAYERS),
            tr("Pinned") * item["pinned"],
            get_actor_label(item["source"]),
            format_suggestion_count(item),
        )
        more_label = (
            create_caption(tr("+{count} more", count=other_count), max_lines=1) if other_count else None
        )
        if (
            item["kind"] == "secret"
            or item["locked"]
            or len(describe_guards(get_offered_guards(item))) > _MAX_GUARD_CHARS
        ):
            self._show_review_request(item, source_label, more_label)
            return
        default_choice, *other_choices = list_accept_choices(item)
        similar_card = None
        if similar := item["similar"]:
            buttons = (
                Button(choice.label, partial(self._accept_item, item, choice)) for choice in other_choices
            )
            similar_card = create_card(
                create_section_title(tr("Already stored")),
                create_preview(get_display_text(similar), "muted"),
                create_field_label(scope) if (scope := describe_inherited_scope(item)) else None,
                create_row(STRETCH, *buttons),
            )
        actions = create_row(
            Button(tr("Dismiss"), partial(self._reject_item, item), "quiet"),
            Button(tr("Edit"), partial(self._edit_item, item), "quiet"),
            STRETCH,
            Button(default_choice.label, partial(self._accept_item, item, default_choice), "primary"),
            gap=0,
            margins=(0, 0, 8, 6),
        )
        guard_offer = build_guard_offer(
            item,
            self._chosen_guards.get(item["id"]),
            lambda guards: self._chosen_guards.update({item["id"]: guards}),
        )
        is_wide_scope = item["workspace"] == GLOBAL_WORKSPACE_ID or item["pinned"]
        body = create_popup_body(
            *self._build_full_text(item),
            TextLabel(source_label, "accent" if is_wide_scope else "muted", size_offset=-1, max_lines=2),
            guard_offer,
            similar_card,
        )
        self.show_content("inbox", tr("Remember this?"), body, actions, duration_ms=0, header_item=more_label)

    def _build_full_text(self, item: InboxItemRecord) -> list[LayoutItem]:
        """Return the whole text and fields of `item`. Above `_MAX_TEXT_HEIGHT_PX` they scroll."""
        view = create_fitted_view(item["content"])
        descriptions = describe_new_fields(
            self._service, item, excluded=("workspace", "layer", "pinned", "guards")
        )
        labels = [create_field_label(description, "muted") for description in descriptions]
        height = view.measure_height(_TEXT_WIDTH_PX)
        height += sum(label.heightForWidth(_TEXT_WIDTH_PX) for label in labels)
        content = create_frame(create_column(view, *labels, STRETCH, gap=0))
        content.setFixedWidth(_TEXT_WIDTH_PX)
        area = create_scroll_area(content)
        area.setObjectName("preview")
        area.setFixedHeight(min(height, _MAX_TEXT_HEIGHT_PX))
        is_scrollable = height > _MAX_TEXT_HEIGHT_PX
        return [area, create_field_label(tr("Scroll to read all of it.")) if is_scrollable else None]

    def _show_review_request(self, item: InboxItemRecord, source_label: str, more_label: LayoutItem) -> None:
        """Offer no way to accept `item`, since the card cannot show all of it."""
        if item["kind"] == "secret":
            # The card omits the text, since it appears unasked and the screen may be shared.
            icon, title, reject_label = "lock", tr("Is this a secret?"), tr("Keep locked")
            preview = tr("An agent saved text that may hold a secret. No agent sees it until you unlock it.")
        else:
            icon, title, reject_label = "inbox", tr("Remember this?"), tr("Dismiss")
            preview = get_display_text(item)
        actions = create_row(
            Button(reject_label, partial(self._reject_item, item), "quiet"),
            STRETCH,
            Button(tr("Review"), partial(self._edit_item, item), "primary"),
            gap=0,
            margins=(0, 0, 8, 6),
        )
        body = create_popup_body(create_preview(preview), create_caption(source_label, max_lines=1))
        self.show_content(icon, title, body, actions, duration_ms=0, header_item=more_label)

    def _accept_item(self, item: InboxItemRecord, choice: AcceptChoice) -> None:
        def on_accepted(result: AcceptResult) -> None:
            undo = self._toasts.build_undo_callback(result["change_set"])
            self._toasts.show_message("check", tr("Saved"), get_display_text(item), undo=undo)

        request = AcceptInboxItem(
            id=item["id"],
            guards=self._chosen_guards.get(item["id"]),
            replace=choice.replace,
            merge=choice.merge,
        )
        self._service.send(request).add_callbacks(self, on_accepted)

    def _reject_item(self, item: InboxItemRecord) -> None:
        def reopen_item() -> None:
            reply = self._service.send(ReopenInboxItem(id=item["id"]))
            reply.add_callbacks(self, lambda _: self._toasts.show_message("inbox", tr("Back in the inbox")))

        def on_rejected(_result: None) -> None:
            title = (
                tr("It stays locked") if item["kind"] == "secret" else tr("It will not be suggested again")
            )
            self._toasts.show_message("check", title, undo=reopen_item)

        self._service.send(RejectInboxItem(id=item["id"])).add_callbacks(self, on_rejected)

    def _edit_item(self, item: InboxItemRecord) -> None:
        self.close()
        self.edit_requested.emit(item["id"])
