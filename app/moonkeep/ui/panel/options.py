"""Rows that pair a name and a description with controls, including the autostart row."""

import logging

from PySide6.QtWidgets import QApplication, QLayout

from moonkeep.common.errors import MoonkeepError
from moonkeep.common.i18n import tr
from moonkeep.desktop import autostart
from moonkeep.ui.controls import Icon, Switch
from moonkeep.ui.layout import LayoutItem, create_column, create_row
from moonkeep.ui.service_state import ServiceState
from moonkeep.ui.text import TextLabel, create_caption

logger = logging.getLogger(__name__)

_AUTOSTART_SWITCH_NAME = "autostart"


def build_option_row(
    name: str, description: str, *controls: LayoutItem, icon: str = "", error: str = ""
) -> QLayout:
    labels = create_column(
        TextLabel(name, max_lines=3),
        create_caption(description) if description else None,
        TextLabel(error, "danger", size_offset=-1, max_lines=8) if error else None,
        gap=0,
    )
    icon_widget = Icon(icon, "accent" if icon == "check" else "muted", 18) if icon else None
    return create_row(icon_widget, labels, *controls, gap=12, expanding=labels)


def build_autostart_row(service: ServiceState, icon: str = "") -> QLayout:
    def on_toggle(is_enabled: bool) -> None:
        if not _set_autostart(service, is_enabled):
            switch.setChecked(not is_enabled)

    switch = Switch(tr("Start at login"), autostart.is_enabled(), on_toggle)
    switch.setObjectName(_AUTOSTART_SWITCH_NAME)
    return _build_autostart_layout(switch, icon)


class AutostartOffer:
    """A switch that starts on, and takes effect with `apply_choice`. `row` is `None` if autostart is on."""

    def __init__(self, service: ServiceState) -> None:
        self._service = service
        self._is_accepted = not autostart.is_enabled()
        self.row = None
        if self._is_accepted:
            self.row = _build_autostart_layout(Switch(tr("Start at login"), True, self._set_accepted))

    def apply_choice(self) -> None:
        if self._is_accepted:
            _set_autostart(self._service, is_enabled=True)
            for window in QApplication.topLevelWidgets():  # the page behind the sheet may have a switch too
                for switch in window.findChildren(Switch, _AUTOSTART_SWITCH_NAME):
                    switch.setChecked(autostart.is_enabled())

    def _set_accepted(self, is_accepted: bool) -> None:
        self._is_accepted = is_accepted


def _build_autostart_layout(switch: Switch, icon: str = "") -> QLayout:
    return build_option_row(
        tr("Start at login"), tr("Agents have memory only while Moonkeep runs."), switch, icon=icon
    )


def _set_autostart(service: ServiceState, is_enabled: bool) -> bool:
    """Return whether it succeeded. A failure is shown to the user."""
    try:
        autostart.set_enabled(is_enabled)
    except MoonkeepError as error:
        logger.warning("Could not set autostart to %s: %s", is_enabled, error)
        service.request_failed.emit(str(error))
        return False
    return True
