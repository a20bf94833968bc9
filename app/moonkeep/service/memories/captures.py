"""Handlers that save the user's drops and notes in the workspace that the user is working in."""

from datetime import timedelta

from moonkeep.api.methods.captures import CaptureMemories, CaptureResult, CaptureTarget, GetCaptureTarget
from moonkeep.api.methods.memories import AddMemories
from moonkeep.common.i18n import tr
from moonkeep.core.memory import GLOBAL_WORKSPACE_ID
from moonkeep.service.conversations.repository import ConversationRepository
from moonkeep.service.memories.commands import MemoryCommands
from moonkeep.service.runtime.rpc_method import register_rpc_method
from moonkeep.service.runtime.scheduler import Job
from moonkeep.service.state.context import ServiceContext

_MAX_AGENT_IDLE_TIME = timedelta(minutes=30)
_MAX_SCANNED_CONVERSATIONS = 50


class CaptureMethods:
    def __init__(
        self, context: ServiceContext, conversations: ConversationRepository, commands: MemoryCommands
    ) -> None:
        self._context, self._conversations, self._commands = context, conversations, commands

    @register_rpc_method(GetCaptureTarget)
    def get_capture_target(self, request: GetCaptureTarget) -> CaptureTarget:
        directory = self._find_active_directory()
        if directory is None:
            return {"workspace": GLOBAL_WORKSPACE_ID, "name": tr("Everywhere")}
        workspace = self._context.workspaces.resolve_directory(directory)
        is_stored = workspace.id in self._context.store.workspaces
        return {"workspace": workspace.id if is_stored else directory, "name": workspace.name}

    @register_rpc_method(CaptureMemories)
    def capture_memories(self, request: CaptureMemories) -> Job[CaptureResult]:
        store, directory = self._context.store, request.cwd
        if directory is None:
            directory = self._find_active_directory()
        elif not self._context.workspaces.is_project_directory(directory):
            directory = None
        records = [
            record | {"workspace": record.get("workspace") or directory or GLOBAL_WORKSPACE_ID}
            for record in request.memories
        ]
        result = yield from self._commands.add_memories(AddMemories(memories=records))
        workspace_id = store.memories[result["ids"][0]].workspace if records else GLOBAL_WORKSPACE_ID
        workspace = store.workspaces.get(workspace_id)
        name = (workspace.name or workspace.id) if workspace else tr("Everywhere")
        return {**result, "workspace": workspace_id, "workspace_name": name}

    def _find_active_directory(self) -> str | None:
        """Return the working directory of the most recent conversation within `_MAX_AGENT_IDLE_TIME`."""
        now = self._context.clock()
        directories = (
            conversation.cwd
            for conversation in self._conversations.list_conversations(_MAX_SCANNED_CONVERSATIONS)
            if conversation.cwd and abs(now - conversation.last_active) <= _MAX_AGENT_IDLE_TIME
        )
        return next(directories, None)
