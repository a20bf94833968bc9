"""The settings page. Each tab is built when it is opened."""

from collections.abc import Callable
from functools import partial
from typing import override

from PySide6.QtWidgets import QLayout

from moonkeep.common.i18n import tr
from moonkeep.core.capabilities import DSH
from moonkeep.core.dreams.consent import CONSENT_KEY
from moonkeep.core.settings.validation import SETTING_FIELDS
from moonkeep.ui.controls import Button
from moonkeep.ui.layout import (
    STRETCH,
    ContentContainer,
    LayoutItem,
    create_column,
    create_list_card,
    create_row,
)
from moonkeep.ui.panel.banners import build_copy_command_button
from moonkeep.ui.panel.data import build_data_sections
from moonkeep.ui.panel.model_download import SemanticRecallRow
from moonkeep.ui.panel.options import build_autostart_row, build_option_row
from moonkeep.ui.panel.page import Page, PanelContext, build_scrolling_page, build_top_bar
from moonkeep.ui.panel.setting_row import SettingRow
from moonkeep.ui.panel.sync import SyncSection
from moonkeep.ui.panel.workspaces import WorkspaceEditor
from moonkeep.ui.text import create_section_title

_DSH_SETTING_KEYS = ("dream.suppress_windows", "dream.suppress_lead_minutes", "dream.model", "dream.effort")
# Every other number is a tuning setting.
_BASIC_NUMBER_KEYS = ("dream.idle_minutes", "dream.daily_cap", "reflection.daily_cap")
_TUNING_TEXT_KEYS = ("dream.model", "dream.effort")


class SettingsPage(Page):
    def __init__(self, context: PanelContext) -> None:
        super().__init__(context)
        self._tab_builders: dict[str, Callable[[], list[LayoutItem]]] = {
            tr("General"): self._build_general_tab,
            tr("Recall"): self._build_recall_tab,
            tr("Dreams"): self._build_dreams_tab,
            tr("Workspaces"): lambda: [WorkspaceEditor(context)],
            tr("Sync"): self._build_sync_tab,
            tr("Data"): partial(build_data_sections, context),
            tr("Advanced"): self._build_advanced_tab,
        }
        self._buttons = {
            name: Button(name, partial(self._open_tab, name), "tab") for name in self._tab_builders
        }
        self._content = ContentContainer()
        tab_bar = build_top_bar(create_row(*self._buttons.values(), STRETCH, gap=2))
        self.setLayout(build_scrolling_page(tab_bar, self._content))
        self._open_tab(tr("General"))

    @override
    def refresh_content(self) -> None:
        """Do nothing: each row subscribes to the service's signals."""

    def _open_tab(self, tab_name: str) -> None:
        for name, button in self._buttons.items():
            button.setCheckable(True)
            button.setChecked(name == tab_name)
        self._content.set_content(create_column(*self._tab_builders[tab_name]()))

    def _build_setting_rows(self, *section_names: str, is_tuning: bool = False) -> list[QLayout]:
        # The agents page has the switches for consent.
        hidden_keys = {CONSENT_KEY, *(() if DSH.home_directory.exists() else _DSH_SETTING_KEYS)}
        return [
            create_row(SettingRow(self.service, key))
            for key in SETTING_FIELDS
            if key.partition(".")[0] in section_names
            and key not in hidden_keys
            and _is_tuning_setting(key) == is_tuning
        ]

    def _build_general_tab(self) -> list[LayoutItem]:
        description = tr(
            "Where the shortcut cannot work, bind moonkeep capture to a key in your desktop's settings."
        )
        hotkey_error = self.context.health.hotkey.error_message
        capture_row = build_option_row(
            tr("Capture command"), description, build_copy_command_button(), error=hotkey_error
        )
        return [
            create_list_card([*self._build_setting_rows("general", "desktop"), capture_row]),
            8,
            create_list_card([build_autostart_row(self.service)]),
        ]

    def _build_recall_tab(self) -> list[LayoutItem]:
        semantic_card = create_list_card([create_row(SemanticRecallRow(self.context.download))])
        return [
            semantic_card,
            8,
            create_list_card(self._build_setting_rows("recall")),
            8,
            create_section_title(tr("Agents")),
            create_list_card(self._build_setting_rows("agents")),
        ]

    def _build_advanced_tab(self) -> list[LayoutItem]:
        sections = {
            tr("Recall"): ("recall", "agents"),
            tr("Reflection"): ("reflection",),
            tr("Dreams"): ("dream",),
        }
        parts: list[LayoutItem] = []
        for title, names in sections.items():
            parts += [
                create_section_title(title),
                create_list_card(self._build_setting_rows(*names, is_tuning=True)),
                8,
            ]
        return parts

    def _build_sync_tab(self) -> list[LayoutItem]:
        return [
            SyncSection(self.context),
            8,
            create_section_title(tr("What is sent")),
            create_list_card(self._build_setting_rows("sync")),
        ]

    def _build_dreams_tab(self) -> list[LayoutItem]:
        reflection_section = (
            create_section_title(tr("Reflection")),
            create_list_card(self._build_setting_rows("reflection")),
        )
        return [
            *reflection_section,
            8,
            create_section_title(tr("Dreams")),
            create_list_card(self._build_setting_rows("dream")),
        ]


def _is_tuning_setting(key: str) -> bool:
    is_number = type(SETTING_FIELDS[key].default) in (int, float)
    return key not in _BASIC_NUMBER_KEYS if is_number else key in _TUNING_TEXT_KEYS
