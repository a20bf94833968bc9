"""A client that caches the service's status, settings and workspaces, and updates them from events."""

import logging
from collections.abc import Callable
from typing import Any

import msgspec
from PySide6.QtCore import QObject, Signal

from moonkeep.api.events import Event
from moonkeep.api.methods.service import (
    GetSettings,
    GetStatus,
    ServiceStatus,
    SettingsResult,
    SubscribeToEvents,
)
from moonkeep.api.methods.workspaces import ListWorkspaces, WorkspaceList, WorkspaceRecord
from moonkeep.common.i18n import tr
from moonkeep.core.memory import GLOBAL_WORKSPACE_ID
from moonkeep.core.settings.schema import Settings
from moonkeep.ui.client import ServiceClient

logger = logging.getLogger(__name__)


class ServiceState(ServiceClient):
    """Until the first connection, `status` is None and `settings` holds the defaults."""

    ready = Signal()  # after each connection, once the status, settings and workspaces have loaded
    status_changed = Signal()
    settings_changed = Signal()
    workspaces_changed = Signal()

    def __init__(self, address: str, parent: QObject | None = None) -> None:
        super().__init__(address, parent)
        self.status: ServiceStatus | None = None
        self.settings = Settings()
        self.workspaces: dict[str, WorkspaceRecord] = {}
        self.is_ready = False
        self._setting_values: dict[str, dict[str, Any]] = {}
        self.connected.connect(self._load_state)
        self.disconnected.connect(self._clear_readiness)
        self.event_received.connect(self._on_event)

    def get_setting(self, key: str) -> Any:
        """Return the JSON value of the setting `section.name`, or None until the settings have loaded."""
        section, name = key.split(".")
        return self._setting_values.get(section, {}).get(name)

    def get_workspace_name(self, workspace_id: str) -> str:
        if workspace_id == GLOBAL_WORKSPACE_ID:
            return tr("Everywhere")
        workspace = self.workspaces.get(workspace_id)
        return workspace["name"] if workspace else workspace_id

    def get_workspace_choices(self) -> dict[str, str]:
        """Return labels by workspace id. Workspaces that share a name are labelled with their directory."""
        names = [workspace["name"] for workspace in self.workspaces.values()]
        choices = {GLOBAL_WORKSPACE_ID: tr("Everywhere")}
        for workspace in sorted(self.workspaces.values(), key=lambda record: record["name"].casefold()):
            name, paths = workspace["name"], workspace["paths"]
            choices[workspace["id"]] = paths[0] if names.count(name) > 1 and paths else name
        return choices

    def run_when_workspace_known(
        self, workspace_id: str, owner: QObject, callback: Callable[[], object]
    ) -> None:
        """Call `callback` once `workspace_id` has a name. Events can mention a workspace before it loads."""
        if workspace_id == GLOBAL_WORKSPACE_ID or workspace_id in self.workspaces:
            callback()
        else:
            # Replies arrive in order, so this one follows the workspace list that is already requested.
            self.send(GetStatus()).add_callbacks(owner, lambda _status: callback(), _log_load_error)

    def fetch_workspaces(self) -> None:
        self.send(ListWorkspaces()).add_callbacks(self, self._set_workspaces, _log_load_error)

    def _load_state(self) -> None:
        self.send(SubscribeToEvents(desktop=True)).add_callbacks(self, None, _log_load_error)
        self.send(GetSettings()).add_callbacks(self, self._set_settings, _log_load_error)
        self.fetch_workspaces()
        self.send(GetStatus()).add_callbacks(self, self._on_state_loaded, _log_load_error)

    def _on_state_loaded(self, status: ServiceStatus) -> None:
        self.is_ready = True
        self._set_status(status)
        self.ready.emit()

    def _clear_readiness(self) -> None:
        self.is_ready = False
        self.status_changed.emit()

    def _on_event(self, event: Event) -> None:
        if event["type"] == "status":
            self._set_status(event)
        elif event["type"] == "inbox" and self.status:
            self._set_status({**self.status, "inbox": event["count"]})
        elif event["type"] == "settings":
            self._set_settings(event)
        elif event["type"] == "workspaces":
            self.fetch_workspaces()

    def _set_status(self, status: ServiceStatus) -> None:
        self.status = status
        self.status_changed.emit()

    def _set_settings(self, result: SettingsResult) -> None:
        try:
            self.settings = msgspec.convert(result["values"], Settings)
        except msgspec.ValidationError as error:
            # A service of another version has another schema, and the supervisor is about to replace it.
            logger.warning("Ignored settings that do not match this version's schema: %s", error)
            return
        self._setting_values = result["values"]
        self.settings_changed.emit()

    def _set_workspaces(self, result: WorkspaceList) -> None:
        workspaces = {workspace["id"]: workspace for workspace in result["items"]}
        if workspaces != self.workspaces:
            self.workspaces = workspaces
            self.workspaces_changed.emit()


def _log_load_error(message: str) -> None:
    """No toast is needed: the anchor shows the outage, and the next connection reloads the state."""
    logger.warning("Could not load the service's state: %s", message)
