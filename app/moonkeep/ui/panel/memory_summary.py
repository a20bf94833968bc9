"""The read-only lines under a memory's text: how it was used, what restricts it, and its origin."""

from PySide6.QtWidgets import QWidget

from moonkeep.api.events import Event
from moonkeep.api.methods.conversations import ConversationList, ListConversations
from moonkeep.api.methods.usage import GetMemoryUsage, MemoryUsageList, MemoryUsageRecord
from moonkeep.api.types import MemoryRecord
from moonkeep.common.i18n import tr
from moonkeep.core.memory import CONVERSATION_ORIGIN_PREFIX
from moonkeep.ui.controls import Icon
from moonkeep.ui.labels import (
    format_clock_time,
    format_origin,
    format_recall_count,
    format_relative_time,
    get_actor_label,
    join_labels,
)
from moonkeep.ui.layout import STRETCH, create_column, create_frame, create_row
from moonkeep.ui.panel.page import CoalescingQuery
from moonkeep.ui.service_state import ServiceState
from moonkeep.ui.text import TextLabel, create_caption

_MAX_LOADED_CONVERSATIONS = 100


class _SummaryLine(QWidget):
    def __init__(self, icon: str) -> None:
        super().__init__()
        self._title, self._caption = TextLabel(size_offset=-1, max_lines=3), create_caption(max_lines=3)
        labels = create_column(self._title, self._caption, gap=0)
        self.setLayout(
            create_row(create_column(2, Icon(icon, size=14), STRETCH, gap=0), labels, expanding=labels)
        )

    def show_text(self, title: str, caption: str = "") -> None:
        self._title.set_text(title)
        self._caption.set_text(caption)
        self._caption.setVisible(bool(caption))
        self.setVisible(bool(title))


class MemorySummary(QWidget):
    def __init__(self, service: ServiceState) -> None:
        super().__init__()
        self._record: MemoryRecord | None = None
        self._is_concealed = False
        self._titles_by_conversation: dict[str, str] = {}
        # The page shows a lost connection, so these ignore errors.
        self._usage_query = CoalescingQuery(self, service, lambda _: None)
        self._conversation_query = CoalescingQuery(self, service, lambda _: None)
        self._usage, self._conditions, self._origin = map(_SummaryLine, ("recall", "rules", "import"))
        lines = create_column(self._usage, self._conditions, self._origin, margins=12)
        self.setLayout(create_column(create_frame(lines, "card")))
        service.event_received.connect(self._on_event)

    def show_record(self, record: MemoryRecord, *, is_concealed: bool) -> None:
        if self._record is None or self._record["id"] != record["id"]:
            self._usage.show_text("…")
        self._record, self._is_concealed = record, is_concealed
        conditions = (
            tr("Blocks {commands}", commands=", ".join(record["guards"])) if record["guards"] else None,
            tr("Only for {paths}", paths=", ".join(record["applies_to"])) if record["applies_to"] else None,
        )
        self._conditions.show_text("" if is_concealed else join_labels(*conditions))
        self._show_origin()
        self._fetch_usage()
        if record["origin"].startswith(CONVERSATION_ORIGIN_PREFIX):
            request = ListConversations(limit=_MAX_LOADED_CONVERSATIONS)
            self._conversation_query.submit_request(request, self._on_conversations_loaded)

    def _on_event(self, event: Event) -> None:
        if event["type"] == "recalled":
            self._fetch_usage()

    def _fetch_usage(self) -> None:
        if (record := self._record) is None or not self.window().isVisible():
            return

        def show_usage(result: MemoryUsageList) -> None:
            if record is self._record:
                items = result["items"]
                self._usage.show_text(*(_describe_usage(items[0]) if items else (format_recall_count(0),)))

        self._usage_query.submit_request(GetMemoryUsage(id=record["id"]), show_usage)

    def _on_conversations_loaded(self, result: ConversationList) -> None:
        self._titles_by_conversation = {item["id"]: item["title"] for item in result["items"]}
        self._show_origin()

    def _show_origin(self) -> None:
        if (record := self._record) is None:
            return
        origin = "" if self._is_concealed else record["origin"]
        if origin.startswith(CONVERSATION_ORIGIN_PREFIX):
            conversation_id = origin.removeprefix(CONVERSATION_ORIGIN_PREFIX)
            title = self._titles_by_conversation.get(conversation_id) or conversation_id
            origin = tr("Conversation: {title}", title=title)
        save_count = tr("saved {count} times", count=record["strength"]) if record["strength"] > 1 else None
        author = get_actor_label(record["source"])
        self._origin.show_text(
            join_labels(author, format_clock_time(record["created_at"]), save_count), format_origin(origin)
        )


def _describe_usage(usage: MemoryUsageRecord) -> tuple[str, str]:
    labels = {
        "prompt": tr("Prompts"),
        "command": tr("Commands"),
        "read": tr("File reads"),
        "edit": tr("File edits"),
        "error": tr("Errors"),
        "guard": tr("Commands blocked"),
        "snapshot": tr("Conversation starts"),
        "correction": tr("Corrections"),
    }
    causes = sorted(usage["causes"].items(), key=lambda cause: -cause[1])
    last_time = tr("last: {time}", time=format_relative_time(usage["last_at"]))
    return (
        join_labels(format_recall_count(usage["count"]), last_time),
        join_labels(*(f"{labels.get(cause, cause)}: {count:,}" for cause, count in causes)),
    )
