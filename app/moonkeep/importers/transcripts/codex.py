"""Codex's transcripts. Its `event_msg` lines are the same with direct tool calls and in code mode."""

import shlex
from collections.abc import Iterator
from typing import override

import msgspec

from moonkeep.importers.transcripts.reader import (
    TextBlock,
    TranscriptEvent,
    TranscriptReader,
    UnknownLineError,
    join_text_blocks,
)

_BOOKKEEPING_TYPES = ("response_item", "turn_context", "compacted", "world_state", "token_usage_record")
_SCRIPT_OPTIONS = ("-c", "-lc", "-Command")


class _Line(msgspec.Struct):
    type: str
    payload: msgspec.Raw
    timestamp: str = ""


class _SessionMeta(msgspec.Struct):
    id: str = ""
    cwd: str = ""
    # An object for a subagent.
    source: object = ""


class _Item(msgspec.Struct):
    type: str
    id: object = ""
    item: _Item | None = None
    # The type of these depends on `type`.
    content: msgspec.Raw = msgspec.Raw(b'""')
    message: object = ""
    command: str | list[str] = ""
    exit_code: int | None = None
    aggregated_output: str | None = None
    changes: dict[str, msgspec.Raw] = {}


_LINE_DECODER, _ITEM_DECODER = msgspec.json.Decoder(_Line), msgspec.json.Decoder(_Item)


class CodexReader(TranscriptReader):
    patterns = ("sessions/**/rollout-*.jsonl*", "archived_sessions/**/rollout-*.jsonl*")

    @override
    def parse_line(self, line: bytes) -> Iterator[TranscriptEvent]:
        entry = _LINE_DECODER.decode(line)
        self.timestamp = entry.timestamp
        if entry.type == "event_msg":
            event = _ITEM_DECODER.decode(entry.payload)
            item = event.item if event.item and event.type == "item_completed" else event
            self.message_id = str(item.id)
            yield from _parse_item(item)
        elif entry.type == "session_meta":
            meta = msgspec.json.decode(entry.payload, type=_SessionMeta)
            self.session_id, self.cwd = meta.id, meta.cwd
            self.is_subagent = isinstance(meta.source, dict) and "subagent" in meta.source
        elif entry.type not in _BOOKKEEPING_TYPES:
            raise UnknownLineError


def _parse_item(item: _Item) -> Iterator[TranscriptEvent]:
    """The lowercase types are those of transcripts that predate `item_completed`."""
    match item.type:
        case "UserMessage" | "user_message":
            yield TranscriptEvent("prompt", _get_text(item))
        case "AgentMessage" | "agent_message":
            yield TranscriptEvent("reply", _get_text(item))
        case "CommandExecution" | "exec_command_end" if item.exit_code is not None:
            command = item.command
            if isinstance(command, list):
                command = (
                    command[-1] if command[2:] and command[-2] in _SCRIPT_OPTIONS else shlex.join(command)
                )
            yield TranscriptEvent(
                "command", command, (item.aggregated_output or "") if item.exit_code else None
            )
        case "FileChange" | "patch_apply_end":
            yield TranscriptEvent("edit", ", ".join(item.changes))
        case "turn_aborted":
            yield TranscriptEvent("interruption")


def _get_text(item: _Item) -> str:
    return str(item.message) or join_text_blocks(
        msgspec.json.decode(item.content, type=str | list[TextBlock])
    )
