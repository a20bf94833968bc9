"""The agents page: each agent's connection status, and a preview of every change to its files."""

import logging
from functools import partial
from typing import override

from PySide6.QtGui import QGuiApplication, QShowEvent
from PySide6.QtWidgets import QLayout

from moonkeep.agents.mcp_config import format_client_snippet
from moonkeep.agents.registry import ADAPTERS, AgentAdapter, ChangePlan
from moonkeep.api.methods.conversations import AgentList, ListAgents
from moonkeep.common.errors import MoonkeepError
from moonkeep.common.i18n import tr
from moonkeep.ui.controls import Button, ButtonKind, create_collapsible_section
from moonkeep.ui.fields import create_code_view
from moonkeep.ui.labels import format_relative_time, get_agent_label, shorten_path
from moonkeep.ui.layout import ContentContainer, create_column, create_list_card
from moonkeep.ui.panel.background_consent import build_consent_row, save_consent
from moonkeep.ui.panel.options import AutostartOffer, build_option_row
from moonkeep.ui.panel.page import Page, PanelContext, build_scrolling_page, build_title_bar
from moonkeep.ui.text import TextLabel, create_caption, create_section_title

logger = logging.getLogger(__name__)

_MAX_NAMED_FILES = 2


class AgentConnectionList(ContentContainer):
    """One row per agent adapter, installed ones first, with its status and a Connect or Disconnect button."""

    def __init__(self, context: PanelContext, *, hides_missing_agents: bool = False) -> None:
        super().__init__()
        self._context = context
        self._hides_missing_agents = hides_missing_agents
        self.last_call_times: dict[str, str] = {}
        # The agent whose next step and consent switch are in the sheet, so that its row omits them.
        self._adapter_in_sheet: AgentAdapter | None = None
        context.service.settings_changed.connect(self.show_agents)
        context.sheet.closed.connect(self._on_sheet_closed)

    def show_agents(self) -> None:
        adapters = [adapter for adapter in ADAPTERS.values() if adapter.is_installed()]
        if not (adapters and self._hides_missing_agents):
            adapters += [adapter for adapter in ADAPTERS.values() if adapter not in adapters]
        rows = [row for adapter in adapters for row in self._build_rows(adapter)]
        self.set_content(create_column(create_list_card(rows)))

    @override
    def showEvent(self, event: QShowEvent) -> None:
        self.show_agents()

    def _on_sheet_closed(self) -> None:
        if self._adapter_in_sheet:
            self._adapter_in_sheet = None
            self.show_agents()

    def _build_rows(self, adapter: AgentAdapter) -> list[QLayout]:
        try:
            is_connected = adapter.is_connected()
            has_details = is_connected and adapter is not self._adapter_in_sheet
            problems = [" ".join(problem) for problem in adapter.find_problems()] if has_details else []
            is_outdated = adapter.is_outdated()
        except MoonkeepError as error:
            is_connected, has_details, is_outdated, problems = False, False, False, [str(error)]
        if not is_connected:
            status = tr("Not connected") if adapter.is_installed() else tr("Not found on this computer")
        elif is_outdated:
            status = tr("Connected · its entries need an update")
        elif last_call := self.last_call_times.get(adapter.name):
            status = tr("Connected · last called {ago}", ago=format_relative_time(last_call))
        else:
            status = tr("Connected · waiting for its first call")
        label = tr("Disconnect") if is_connected else tr("Connect")
        kind: ButtonKind = "quiet" if is_connected else "primary" if adapter.is_installed() else "plain"
        button = Button(label, partial(self._preview_plan, adapter, label, is_connected), kind)
        button.setAccessibleName(f"{label} {adapter.title}")
        update_button = None
        if is_outdated:
            update_button = Button(
                tr("Update"), partial(self._preview_plan, adapter, tr("Update"), False), "primary"
            )
            update_button.setAccessibleName(f"{tr('Update')} {adapter.title}")
        status_row = build_option_row(
            adapter.title,
            status,
            update_button,
            button,
            icon="check" if is_connected else "agent",
            error="\n".join(problems),
        )
        if not (has_details and adapter.capabilities.uses_forks):
            return [status_row]
        return [status_row, build_consent_row(self._context.service, adapter.capabilities)]

    def _preview_plan(self, adapter: AgentAdapter, label: str, should_disconnect: bool) -> None:
        try:
            plan = adapter.plan_disconnect() if should_disconnect else adapter.plan_connect()
        except MoonkeepError as error:
            self._show_error(adapter, error)
            return
        # A plugin has many files, so its directory stands for them.
        locations = plan.paths if len(plan.paths) <= _MAX_NAMED_FILES else [adapter.home_directory]
        files = ", ".join(map(shorten_path, locations))
        if should_disconnect:
            summary = tr(
                "Moonkeep will remove its own entries from {files}, and keep your memories.", files=files
            )
        else:
            summary = tr(
                "Moonkeep will add its memory tools and recall to {agent}, by changing {files}.",
                agent=adapter.title,
                files=files,
            )
        backup_note = tr(
            "Your files are first copied to {directory}", directory=shorten_path(adapter.backup_directory)
        )
        offer = None if should_disconnect else AutostartOffer(self._context.service)
        self._context.sheet.show_content(
            f"{label} {adapter.title}",
            TextLabel(summary),
            offer.row if offer else None,
            create_collapsible_section(
                tr("Show the changes"),
                create_code_view(tr("Changes"), plan.preview),
                create_caption(backup_note),
            ),
            confirm=Button(label, partial(self._apply_plan, adapter, plan, offer), "primary"),
        )

    def _apply_plan(self, adapter: AgentAdapter, plan: ChangePlan, offer: AutostartOffer | None) -> None:
        try:
            plan.apply()
        except MoonkeepError as error:
            self._show_error(adapter, error)
        else:
            if offer:
                offer.apply_choice()
            service, agent, is_connected = self._context.service, adapter.capabilities, adapter.is_connected()
            if not is_connected:
                save_consent(service, agent, is_allowed=False)
            consent_row = build_consent_row(service, agent) if is_connected and agent.uses_forks else None
            self._context.sheet.show_content(tr("One more step"), TextLabel(plan.next_step), consent_row)
            self._adapter_in_sheet = adapter
        self.show_agents()

    def _show_error(self, adapter: AgentAdapter, error: MoonkeepError) -> None:
        logger.warning("Could not change the configuration of %s: %s", adapter.name, error)
        self._context.sheet.show_content(adapter.title, TextLabel(str(error), "danger"))


class AgentsPage(Page):
    refresh_events = ("conversation", "recalled", "changed")

    def __init__(self, context: PanelContext) -> None:
        super().__init__(context)
        self._agent_list, self._other_clients = AgentConnectionList(context), ContentContainer()
        self.setLayout(
            build_scrolling_page(
                build_title_bar(tr("Agents")),
                self._agent_list,
                8,
                create_section_title(tr("Other clients")),
                self._other_clients,
            )
        )
        self._show_last_calls({"items": []})

    @override
    def refresh_content(self) -> None:
        self.service.send(ListAgents()).add_callbacks(self, self._show_last_calls)

    def _show_last_calls(self, result: AgentList) -> None:
        last_call_times = self._agent_list.last_call_times = {
            record["agent"]: record["last_call"] for record in result["items"]
        }
        self._agent_list.show_agents()
        client_rows = [
            build_option_row(
                get_agent_label(name),
                tr("Connected · last called {ago}", ago=format_relative_time(last_call)),
                icon="check",
            )
            for name, last_call in last_call_times.items()
            if name not in ADAPTERS
        ]
        copy_button = Button(tr("Copy the snippet"), self._copy_snippet)
        description = tr("Paste the snippet into its MCP settings. It gets the memory tools.")
        self._other_clients.set_content(
            create_column(
                create_list_card(
                    [
                        *client_rows,
                        build_option_row(tr("Any MCP client"), description, copy_button, icon="globe"),
                    ]
                )
            )
        )

    def _copy_snippet(self) -> None:
        QGuiApplication.clipboard().setText(format_client_snippet())
        self.context.snackbar.show_message(tr("Copied"))
