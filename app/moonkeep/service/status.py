"""Handlers for the service's status, notices, settings and shutdown."""

import logging
import os

import msgspec

from moonkeep import __version__
from moonkeep.api.methods.service import (
    DismissNotice,
    GetSettings,
    GetStatus,
    QuitService,
    ServiceStatus,
    SetSetting,
    SettingsResult,
)
from moonkeep.common.listeners import Listeners
from moonkeep.core.memory_filter import MemoryFilter
from moonkeep.service.inbox.submissions import Inbox
from moonkeep.service.runtime.rpc_method import register_rpc_method
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.tasks.protocols import DreamService

logger = logging.getLogger(__name__)


class StatusMethods:
    def __init__(
        self, context: ServiceContext, inbox: Inbox, dreams: DreamService, socket_address: str | None
    ) -> None:
        self.on_quit = Listeners[[]]()
        self._context, self._inbox, self._dreams = context, inbox, dreams
        self._socket_address = socket_address
        context.on_status_change.add(self._publish_status)
        context.settings.on_change.add(self._publish_settings)

    @register_rpc_method(GetStatus)
    def get_status(self, request: GetStatus) -> ServiceStatus:
        context = self._context
        indexed_count, total_count = context.recall.indexing_progress
        return {
            "running": context.is_resident,
            "pid": os.getpid(),
            "socket": self._socket_address,
            "version": __version__,
            "memories": context.memory_index.count_memories(MemoryFilter(include_locked=True)),
            "semantic": context.recall.semantic_state,
            "indexing": {"done": indexed_count, "total": total_count},
            "notices": msgspec.to_builtins(context.notices.current),
            "inbox": self._inbox.repository.item_count,
            "paused_until": context.pause.serialize_end_time(),
            "moon": self._dreams.get_dream_status(None),
            "desktop": context.events.has_desktop,
        }

    @register_rpc_method(DismissNotice)
    def dismiss_notice(self, request: DismissNotice) -> None:
        self._context.notices.dismiss_notice(request.id)

    @register_rpc_method(GetSettings)
    def get_settings(self, request: GetSettings) -> SettingsResult:
        settings = self._context.settings
        return {"values": msgspec.to_builtins(settings.current), "path": str(settings.path)}

    @register_rpc_method(SetSetting)
    def set_setting(self, request: SetSetting) -> SettingsResult:
        self._context.settings.set_value(request.key, request.value)
        return self.get_settings(GetSettings())

    @register_rpc_method(QuitService)
    def quit_service(self, request: QuitService) -> None:
        logger.info("Received a quit request")
        self._context.events.publish({"type": "quit"})
        # Deferred, so that the response is sent first.
        self._context.scheduler.schedule_callback(0, self.on_quit.notify)

    def _publish_status(self) -> None:
        if self._context.events.has_subscribers:
            self._context.events.publish({"type": "status", **self.get_status(GetStatus())})

    def _publish_settings(self) -> None:
        self._context.events.publish({"type": "settings", **self.get_settings(GetSettings())})
