"""The first-run page: agent connections, recommended options, and a drop zone for the first memory."""

from functools import partial
from typing import override

from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication, QKeySequence, QResizeEvent

from moonkeep.api.events import Event
from moonkeep.api.types import MemoryRecord
from moonkeep.common.i18n import tr
from moonkeep.ui.controls import Button, Icon
from moonkeep.ui.labels import get_display_text
from moonkeep.ui.layout import (
    STRETCH,
    ContentContainer,
    create_column,
    create_frame,
    create_list_card,
    create_row,
    create_scroll_area,
)
from moonkeep.ui.panel.agents import AgentConnectionList
from moonkeep.ui.panel.data import build_repository_import_row
from moonkeep.ui.panel.discovered_stores import DiscoveredStoreList
from moonkeep.ui.panel.learning import LearningController
from moonkeep.ui.panel.model_download import SemanticRecallRow
from moonkeep.ui.panel.options import build_autostart_row
from moonkeep.ui.panel.page import Page, PanelContext
from moonkeep.ui.panel.sidebar import Logo
from moonkeep.ui.text import TextLabel, create_caption, create_section_title

_ALIGN_CENTER = Qt.AlignmentFlag.AlignHCenter
_MIN_SIDE_BY_SIDE_WIDTH_PX = 840


class WelcomePage(Page):
    def __init__(self, context: PanelContext) -> None:
        super().__init__(context)
        self._drop_hint = ContentContainer()
        self._start_button = Button(
            tr("Open my memories"), partial(context.show_page, "memories", None), "primary"
        )
        self._first_memory: MemoryRecord | None = None
        self._logo = Logo(72)
        greeting = create_column(
            STRETCH,
            create_row(STRETCH, self._logo, STRETCH),
            8,
            TextLabel(tr("Welcome to Moonkeep"), size_offset=9, bold=True, align=_ALIGN_CENTER),
            TextLabel(
                tr("Tell your coding agents once. They remember, in every conversation."),
                "muted",
                size_offset=1,
                align=_ALIGN_CENTER,
            ),
            8,
            create_frame(create_column(self._drop_hint, margins=16), "dropzone"),
            STRETCH,
        )
        self._greeting = create_frame(greeting)
        self._side_layout, self._top_layout = create_column(self._greeting, margins=24), create_column()
        self._side_pane = create_frame(self._side_layout, "sidebar")
        self._side_pane.setFixedWidth(340)
        options = create_column(
            STRETCH,
            self._top_layout,
            create_section_title(tr("Connect an agent")),
            AgentConnectionList(context, hides_missing_agents=True),
            8,
            create_section_title(tr("Recommended")),
            create_list_card(
                [
                    create_row(SemanticRecallRow(self.context.download, with_icon=True)),
                    build_autostart_row(self.service, "power"),
                    build_repository_import_row(context, "import"),
                    LearningController(self).build_offer_row(),
                ]
            ),
            DiscoveredStoreList(context),
            STRETCH,
            margins=(24, 24, 24, 8),
        )
        footer = create_row(
            create_caption(tr("All of this can be changed later."), max_lines=1),
            STRETCH,
            self._start_button,
            margins=(24, 12, 24, 16),
        )
        self.setLayout(
            create_row(
                self._side_pane,
                create_column(create_scroll_area(create_frame(options)), footer, gap=0),
                gap=0,
            )
        )
        self.service.event_received.connect(self._track_first_memory)
        context.health.changed.connect(self.refresh_content)

    @override
    def resizeEvent(self, event: QResizeEvent) -> None:
        """In a narrow window, the greeting scrolls above the options."""
        is_wide = self.width() >= _MIN_SIDE_BY_SIDE_WIDTH_PX
        self._side_pane.setVisible(is_wide)
        self._logo.setVisible(is_wide)
        if (layout := self._side_layout if is_wide else self._top_layout).count() == 0:
            layout.addWidget(self._greeting)

    @override
    def set_initial_focus(self) -> None:
        self._start_button.setFocus()

    @override
    def refresh_content(self) -> None:
        hotkey = self.context.health.hotkey
        capture_keys, search_keys = (
            QKeySequence(keys).toString(QKeySequence.SequenceFormat.NativeText)
            for keys in (hotkey.get_keys("capture"), hotkey.get_keys("search"))
        )
        icon, title = "import", tr("Drop your first memory")
        if self._first_memory:
            icon, title, text = "check", tr("Remembered"), get_display_text(self._first_memory)
        elif not capture_keys:
            text = tr("Select text in any app and drag it here or onto the moon.")
        elif QGuiApplication.clipboard().supportsSelection():
            text = tr(
                "Select text in any app and drag it here or onto the moon, or press {keys}.",
                keys=capture_keys,
            )
        else:
            text = tr(
                "Drag text from any app here or onto the moon, or copy it and press {keys}.",
                keys=capture_keys,
            )
        search_hint = tr("{keys} searches your memories from any app.", keys=search_keys)
        labels = (
            TextLabel(title, bold=True, align=_ALIGN_CENTER),
            TextLabel(text, "muted", max_lines=4, align=_ALIGN_CENTER),
            TextLabel(search_hint, "muted", max_lines=3, align=_ALIGN_CENTER) if search_keys else None,
        )
        self._drop_hint.set_content(
            create_column(create_row(STRETCH, Icon(icon, "accent", 24), STRETCH), *labels, gap=4)
        )

    def _track_first_memory(self, event: Event) -> None:
        if event["type"] == "changed" and event["memories"]:
            record = event["memories"][0]
            self._first_memory = record if record["state"] == "active" else None
            self.refresh_content()
