"""Banners above every page: service notices, a service outage, and the desktop's limitations."""

from functools import partial

from PySide6.QtGui import QGuiApplication

from moonkeep.api.methods.service import DismissNotice
from moonkeep.common.i18n import tr
from moonkeep.ui.controls import Button, Icon, IconButton
from moonkeep.ui.health import HealthMonitor, get_capture_command
from moonkeep.ui.layout import ContentContainer, LayoutItem, create_column, create_frame, create_row
from moonkeep.ui.service_state import ServiceState
from moonkeep.ui.text import TextLabel

_MAX_NOTICES = 2


class Banners(ContentContainer):
    def __init__(self, service: ServiceState, health: HealthMonitor) -> None:
        super().__init__()
        self._service, self._health = service, health
        self._rendered_state: object = None
        service.status_changed.connect(self.update_banners)
        health.changed.connect(self.update_banners)
        self.update_banners()

    def update_banners(self) -> None:
        health, status = self._health, self._service.status
        notices = status["notices"][-_MAX_NOTICES:] if status else []
        outage, limitations = health.get_outage_message(), health.describe_unacknowledged_limitations()
        if self._rendered_state == (outage, limitations, notices):
            return
        self._rendered_state = outage, limitations, notices
        banners = [_build_banner(outage)] if outage else []
        for notice in notices:
            dismiss_notice = partial(self._service.send, DismissNotice(id=notice["id"]))
            banners.append(
                _build_banner(notice["text"], IconButton("close", tr("Dismiss the notice"), dismiss_notice))
            )
        if limitations:
            copy_button = build_copy_command_button() if health.hotkey.error_message else None
            banners.append(
                _build_banner(
                    limitations,
                    copy_button,
                    IconButton("close", tr("Got it"), health.acknowledge_limitations),
                )
            )
        self.set_content(create_column(*banners, gap=0))
        self.setVisible(bool(banners))


def build_copy_command_button() -> Button:
    return Button(
        tr("Copy the command"), lambda: QGuiApplication.clipboard().setText(get_capture_command()), "link"
    )


def _build_banner(text: str, *buttons: LayoutItem) -> LayoutItem:
    label = TextLabel(text, size_offset=-1, max_lines=6)
    return create_frame(
        create_row(Icon("alert", "accent"), label, *buttons, expanding=label, margins=(20, 8, 12, 8)), "strip"
    )
