"""Claude Code's transcripts."""

from collections.abc import Iterator
from pathlib import Path
from typing import override

import msgspec

from moonkeep.importers.transcripts.reader import (
    TextBlock,
    TranscriptEvent,
    TranscriptReader,
    UnknownLineError,
    join_text_blocks,
)

_BOOKKEEPING_TYPES = frozenset(
    {
        *("system", "progress", "attachment", "summary", "file-history-snapshot", "queue-operation", "mode"),
        *("last-prompt", "permission-mode", "ai-title", "custom-title", "agent-name", "pr-link"),
        *("api-request", "api-request-blob", "api-request-route", "api-request-shape"),
        *("atis-latch", "cost-state", "call-started", "tools-used"),
    }
)
_EDIT_TOOLS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
_SHELL_TOOLS = ("Bash", "PowerShell")
_INTERRUPTION_PREFIX = "[Request interrupted by user"
_REJECTION_PREFIX = "The user doesn't want to proceed"
_FEEDBACK_SEPARATOR = "the user said:\n"
# Claude Code writes these as the user: a slash command, a shell escape, and its own plan once approved.
_GENERATED_PREFIXES = ("<command-", "<bash-", "Implement the following plan:")


class _ToolInput(msgspec.Struct):
    command: object = ""
    file_path: object = ""


class _Block(msgspec.Struct):
    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    input: _ToolInput | None = None
    tool_use_id: str = ""
    is_error: bool | None = None
    # Decoded only for an error.
    content: msgspec.Raw = msgspec.Raw(b'""')


class _Message(msgspec.Struct):
    content: str | list[_Block] = ""


class _Line(msgspec.Struct, rename="camel"):
    type: str
    message: _Message | None = None
    uuid: str = ""
    cwd: str = ""
    session_id: str = ""
    timestamp: str = ""
    is_sidechain: bool = False
    is_meta: bool = False
    is_compact_summary: bool = False
    prompt_source: str = "typed"
    tool_denial_kind: str = ""


_LINE_DECODER = msgspec.json.Decoder(_Line)


class ClaudeCodeReader(TranscriptReader):
    patterns = ("projects/*/*.jsonl",)

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        # The calls that await their result, by id.
        self._calls: dict[str, TranscriptEvent] = {}

    @override
    def parse_line(self, line: bytes) -> Iterator[TranscriptEvent]:
        entry = _LINE_DECODER.decode(line)
        if (
            entry.type in _BOOKKEEPING_TYPES
            or entry.is_sidechain
            or entry.is_meta
            or entry.is_compact_summary
        ):
            return
        if entry.type not in ("user", "assistant") or entry.message is None:
            raise UnknownLineError
        # Later lines follow the shell's `cd`, possibly out of the project.
        self.cwd = self.cwd or entry.cwd
        self.session_id, self.timestamp = entry.session_id or self.session_id, entry.timestamp
        self.message_id = entry.uuid
        content = entry.message.content
        blocks = [_Block("text", content)] if isinstance(content, str) else content
        for block in blocks:
            if block.type == "tool_use" and block.input:
                if block.name in _SHELL_TOOLS:
                    self._calls[block.id] = TranscriptEvent("command", str(block.input.command))
                elif block.name in _EDIT_TOOLS:
                    self._calls[block.id] = TranscriptEvent("edit", str(block.input.file_path))
            elif block.type == "tool_result":
                yield from self._parse_result(block, entry.tool_denial_kind)
        if not (text := "\n".join(block.text for block in blocks if block.text)):
            return
        if entry.type == "assistant":
            yield TranscriptEvent("reply", text)
        elif text.startswith(_INTERRUPTION_PREFIX):
            yield TranscriptEvent("interruption")
        elif entry.prompt_source in ("typed", "sdk"):
            yield TranscriptEvent("prompt", "" if text.startswith(_GENERATED_PREFIXES) else text)

    def _parse_result(self, block: _Block, denial_kind: str) -> Iterator[TranscriptEvent]:
        call = self._calls.pop(block.tool_use_id, None)
        if not block.is_error:
            yield from [call] if call else ()
            return
        output = join_text_blocks(msgspec.json.decode(block.content, type=str | list[TextBlock]))
        if denial_kind == "user-rejected" or output.startswith(_REJECTION_PREFIX):
            yield TranscriptEvent("interruption", call.text if call else "")
            if feedback := output.partition(_FEEDBACK_SEPARATOR)[2]:
                yield TranscriptEvent("prompt", feedback.partition("\n\nNote: The user's next message")[0])
        elif (
            call and call.kind == "command" and not denial_kind and not output.startswith("<tool_use_error>")
        ):
            yield call._replace(error=output)
