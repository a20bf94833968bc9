"""Validates a model's tool call, runs its handler, and returns the text for the model."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

from moonkeep.api.methods.tools import CallTool, ListTools, ToolManifest, ToolResult
from moonkeep.common.errors import ConflictError, MoonkeepError, NotFoundError, StorageError, ValidationError
from moonkeep.common.i18n import tr
from moonkeep.core.memory import MAX_CONTENT_CHARS
from moonkeep.core.records import validate_content_length
from moonkeep.core.secrets import MASK, mask_certain_secrets, mask_secrets
from moonkeep.core.tool_markup import has_leaked_markup
from moonkeep.prompts.tool_arguments import TOOL_ARGUMENT_TYPES, SuggestArguments, parse_arguments
from moonkeep.prompts.tool_manifest import build_manifest
from moonkeep.service.conversations.repository import ConversationRepository
from moonkeep.service.inbox.submissions import Inbox
from moonkeep.service.memories.erasure import Erasure
from moonkeep.service.runtime.rpc_method import register_rpc_method
from moonkeep.service.runtime.scheduler import Caller, Job
from moonkeep.service.state.context import ServiceContext
from moonkeep.service.tasks.agent_launcher import AgentLauncher
from moonkeep.service.tasks.protocols import DreamService
from moonkeep.service.tasks.turn_observer import TurnObserver
from moonkeep.service.tools import read_tools, write_tools
from moonkeep.service.tools.call import ToolCall

logger = logging.getLogger(__name__)

type ToolHandler = Callable[[ToolCall, Any], str | Job[str]]


class ToolDispatcher:
    def __init__(
        self,
        context: ServiceContext,
        conversations: ConversationRepository,
        inbox: Inbox,
        erasure: Erasure,
        dreams: DreamService,
        launcher: AgentLauncher,
        observer: TurnObserver,
    ) -> None:
        self._context, self._conversations, self._dreams = context, conversations, dreams
        self._inbox, self._launcher, self._observer = inbox, launcher, observer
        self._read_tools: dict[str, ToolHandler] = {
            "memory_search": read_tools.search_memories,
            "memory_project": read_tools.show_project,
            "memory_find_similar": read_tools.find_similar_memories,
            "memory_read": read_tools.read_memory,
        }
        self._write_tools: dict[str, ToolHandler] = {
            "memory_save": write_tools.save_memory,
            "memory_remember": write_tools.save_memory,
            "memory_suggest": write_tools.suggest_memory,
            "memory_update": write_tools.update_memory,
            "memory_forget": partial(write_tools.forget_memory, erasure=erasure),
            "memory_restore": write_tools.restore_from_trash,
        }
        self._handlers = self._read_tools | self._write_tools | {"memory_dream": self._start_dream}

    @register_rpc_method(ListTools)
    def list_tools(self, request: ListTools) -> ToolManifest:
        return build_manifest(self._context.prompts)

    @register_rpc_method(CallTool)
    def call_tool(self, request: CallTool, caller: Caller) -> Job[ToolResult]:
        name, session = request.name, request.session
        if issubclass(TOOL_ARGUMENT_TYPES.get(name, object), SuggestArguments):  # it looks for duplicates
            yield from self._context.memory_index.build_content_index()
        if request.task is None:
            writer = self._dreams.get_task_writer(session.conversation_id, caller)
        elif run := self._launcher.get_run(request.task):
            session, writer = run.session, run.writer
        else:
            return {"text": tr("This memory task has ended. Nothing was changed."), "is_error": True}
        conversation, workspace = self._conversations.resolve_session(session, is_activity=False)
        call = ToolCall(
            self._context, self._conversations, session, conversation, workspace, writer, self._inbox
        )
        try:
            self._check_permission(name, call)
            if name in self._write_tools:
                _validate_no_leaked_markup(request.arguments or {}, TOOL_ARGUMENT_TYPES[name])
            arguments = parse_arguments(TOOL_ARGUMENT_TYPES[name], request.arguments or {})
            if isinstance(arguments, SuggestArguments):
                arguments = self._observer.add_error_triggers(conversation.id, arguments)
            masked_arguments = _mask_arguments(arguments)
            with self._dreams.count_tool_call(conversation.id, caller):
                result = self._handlers[name](call, masked_arguments)
            text = result if isinstance(result, str) else (yield from result)
            if call.has_locked_write:
                text = f"{mask_secrets(text)}\n" + tr(
                    "The text may hold a secret. It is stored whole but locked, so no agent gets it unless"
                    " the user unlocks it. Do not save it again."
                )
            if masked_arguments != arguments:
                text += "\n" + tr("A secret in the arguments was masked as {mask} and not stored.", mask=MASK)
            return {"text": text, "is_error": False}
        except MoonkeepError as error:
            if isinstance(error, StorageError):
                logger.warning("Tool %s failed: %s", name, error)
            return {"text": str(error), "is_error": True}
        finally:
            # Set after the writes, so that a dream does not treat them as newer than the conversation.
            if writer is None:
                self._observer.observe_memory_tool(conversation.id, name)
                conversation.last_active = self._context.clock()
            self._conversations.save_conversation(conversation)

    def _check_permission(self, name: str, call: ToolCall) -> None:
        if name not in self._handlers:
            raise NotFoundError(
                tr(
                    "Unknown tool {name}. Use: {names}.",
                    name=name[:40],
                    names=", ".join(TOOL_ARGUMENT_TYPES),
                )
            )
        if reason := self._context.access_policy.get_disabled_reason(call.workspace):
            raise ConflictError(reason)
        if name in self._read_tools and not (call.conversation.recall or call.writer):
            raise ConflictError(
                tr("The user has turned recall off in this conversation. Continue without {name}.", name=name)
            )
        if name in self._write_tools and not (call.conversation.writing or call.writer):
            raise ConflictError(
                tr(
                    "The user has turned writing to memory off in this conversation."
                    " Continue without {name}.",
                    name=name,
                )
            )

    def _start_dream(self, call: ToolCall, _: object) -> str:
        if call.session.subagent:
            raise ConflictError(tr("A subagent cannot call memory_dream. Leave it to the parent agent."))
        self._conversations.save_conversation(call.conversation)
        return self._dreams.start_dream_for_agent(call.conversation.id)


def _validate_no_leaked_markup(arguments: dict[str, Any], argument_type: type[msgspec.Struct]) -> None:
    for name, value in arguments.items():
        # A longer value is rejected for its length.
        if has_leaked_markup(
            str(value)[: MAX_CONTENT_CHARS + 1], {name} & set(argument_type.__struct_fields__)
        ):
            raise ValidationError(
                tr(
                    "The argument {name} contains tool-call markup, so nothing was saved. Resend the call"
                    " with each argument separate. If the markup is intended, put it in backticks.",
                    name=name[:40],
                )
            )


def _mask_arguments(arguments: msgspec.Struct) -> msgspec.Struct:
    """Mask the certain secrets in each argument that may be stored. The store locks a doubtful one."""
    fields = msgspec.structs.asdict(arguments)
    validate_content_length(fields.get("content") or "")
    for name, value in fields.items():
        if isinstance(value, msgspec.Struct):
            fields[name] = _mask_arguments(value)
        elif isinstance(value, tuple):
            fields[name] = tuple(map(mask_certain_secrets, value))
        elif name == "reason":  # it goes to the change log, which has no locks
            fields[name] = mask_secrets(value)
        elif isinstance(value, str) and name not in ("query", "id", "workspace"):
            fields[name] = mask_certain_secrets(value)
    return type(arguments)(**fields)
