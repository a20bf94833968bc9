"""Learning from past conversations, in the sheet: a local scan, a preview, and then the agents' runs."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QLayout

from moonkeep.api.events import Event
from moonkeep.api.methods.learning import (
    ExcerptRecord,
    LearningResult,
    ScanTranscripts,
    SendExcerpts,
    SkipExcerpts,
    StopLearning,
    TranscriptScan,
)
from moonkeep.api.request import Request
from moonkeep.common.i18n import tr
from moonkeep.core.capabilities import KNOWN_AGENTS
from moonkeep.ui.controls import Button, Picker, ProgressBar, Switch
from moonkeep.ui.labels import get_agent_label, join_labels
from moonkeep.ui.layout import create_column, create_list_card, create_row
from moonkeep.ui.panel.options import build_option_row
from moonkeep.ui.panel.page import Page
from moonkeep.ui.text import TextLabel, create_caption


class LearningController(QObject):
    def __init__(self, page: Page) -> None:
        super().__init__(page)
        self._context, self._service, self._sheet = page.context, page.service, page.context.sheet
        # Set while the sheet shows a running request.
        self._progress: ProgressBar | None = None
        self._skipped_ids: set[str] = set()
        self._via: str | None = None
        self._sheet.closed.connect(self._cancel_request)
        self._service.event_received.connect(self._on_event)

    def build_offer_row(self) -> QLayout:
        return build_option_row(
            tr("Learn from past conversations"),
            tr("Finds what you have corrected or repeated. You see it before anything is sent."),
            Button(tr("Learn…"), self.start_scan),
            icon="history",
        )

    def start_scan(self) -> None:
        self._skipped_ids, self._via = set(), None
        caption = tr("Nothing leaves this computer yet.")
        self._run_request(ScanTranscripts(), tr("Reading transcripts"), caption, self._show_preview)

    def _run_request[Result](
        self, request: Request[Result], title: str, caption: str, on_result: Callable[[Result], None]
    ) -> None:
        progress = self._progress = ProgressBar(title)
        self._sheet.show_content(title, create_caption(caption), progress)
        progress.set_progress(0, 1)

        def finish_request[Outcome](show_outcome: Callable[[Outcome], None], outcome: Outcome) -> None:
            if self._progress is progress:
                self._progress = None
                show_outcome(outcome)

        self._service.send(request).add_callbacks(
            self, lambda result: finish_request(on_result, result), partial(finish_request, self._show_error)
        )

    def _cancel_request(self) -> None:
        if self._progress:
            self._progress = None
            self._service.send(StopLearning())

    def _show_error(self, message: str) -> None:
        self._sheet.show_content(tr("Learn from past conversations"), TextLabel(message, "danger"))

    def _show_preview(self, scan: TranscriptScan) -> None:
        counts = tr("Transcripts: {transcripts:,}. Lines skipped: {skipped_lines:,}.", **scan)
        if not scan["items"]:
            self._sheet.show_content(tr("Nothing new to learn from."), create_caption(counts))
            return
        picker = Picker(tr("Send to"), self._select_agent)
        agents = {
            name: get_agent_label(name)
            for name, agent in KNOWN_AGENTS.items()
            if agent.supports_background_tasks
        }
        picker.set_choices({None: tr("The agent that wrote it"), **agents}, None)
        estimate = tr("Estimate: about {count:,} tokens.", count=round(scan["tokens"], -2))
        self._sheet.show_content(
            tr("Learn from past conversations"),
            create_caption(
                tr("Excerpts: {shown:,} of {total:,}.", shown=len(scan["items"]), total=scan["total"])
                + f" {counts}"
            ),
            create_list_card([build_option_row(tr("Send to"), estimate, picker)]),
            create_caption(tr("Secrets are masked. An excerpt that you switch off is never sent.")),
            create_list_card([self._build_excerpt_row(item) for item in scan["items"]]),
            confirm=Button(tr("Send"), partial(self._send_excerpts, scan), "primary"),
        )

    def _select_agent(self, name: str | None) -> None:
        self._via = name

    def _build_excerpt_row(self, item: ExcerptRecord) -> QLayout:
        def set_included(is_included: bool) -> None:
            (self._skipped_ids.discard if is_included else self._skipped_ids.add)(item["id"])

        source = join_labels(
            tr("{count} times", count=item["count"]) if item["count"] > 1 else "",
            get_agent_label(item["agent"]),
            item["workspace_name"],
            item["at"][:10],
        )
        context = " ".join(f"{item['context']} {item['error']}".split())
        labels = create_column(
            TextLabel(" ".join(item["text"].split())),
            create_caption(tr("After: {text}", text=context)) if context else None,
            create_caption(source, max_lines=1),
            gap=2,
        )
        return create_row(labels, Switch(item["text"], True, set_included), gap=12, expanding=labels)

    def _send_excerpts(self, scan: TranscriptScan) -> None:
        self._service.send(SkipExcerpts(ids=list(self._skipped_ids)))
        ids = [item["id"] for item in scan["items"] if item["id"] not in self._skipped_ids]
        caption = tr("Closing this stops it. The next run continues from there.")
        self._run_request(
            SendExcerpts(ids=ids, via=self._via), tr("Asking your agent"), caption, self._show_result
        )

    def _show_result(self, result: LearningResult) -> None:
        def open_inbox() -> None:
            self._sheet.hide()
            self._context.show_page("inbox", None)

        self._sheet.show_content(
            tr("Learn from past conversations"),
            TextLabel(
                tr("Excerpts sent: {sent}. Suggestions: {suggestions}. Tokens used: {tokens:,}.", **result)
            ),
            *(TextLabel(message, "danger") for message in result["errors"]),
            confirm=Button(tr("Review"), open_inbox, "primary") if result["suggestions"] else None,
        )

    def _on_event(self, event: Event) -> None:
        if self._progress and event["type"] == "progress" and event["task"] in ("learn_scan", "learn"):
            self._progress.set_progress(event["done"], event["total"])
