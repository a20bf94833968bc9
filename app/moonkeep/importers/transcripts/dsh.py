"""DeepSeek Harness's transcripts."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import override

import msgspec

from moonkeep.importers.transcripts.reader import TranscriptEvent, TranscriptReader, UnknownLineError

_SHELL_TOOLS, _EDIT_TOOLS = ("bash", "pwsh"), ("edit", "write")
_PARSED_TYPES = ("user/message", "assistant/message", "tool/call", "tool/result", "turn/end")
_EXIT_CODE_PATTERN = re.compile(r"\[exit code: -?[1-9]\d*\]")


class _Line(msgspec.Struct, rename="camel"):
    type: str
    time: float = 0
    data: msgspec.Raw = msgspec.Raw(b"{}")
    # These are in the first line.
    id: str = ""
    cwd: str = ""
    delegation_depth: int = 0


class _Tagged(msgspec.Struct):
    kind: str = ""


class _Block(msgspec.Struct):
    type: str = ""
    text: str = ""


class _Data(msgspec.Struct, rename="camel"):
    id: str = ""
    content: list[_Block] = []
    message: _Data | None = None
    source: _Tagged | None = None
    reason: _Tagged | None = None
    call_id: str = ""
    name: str = ""
    arguments: str = "{}"
    tool_call_id: str = ""
    is_error: bool = False


class _Arguments(msgspec.Struct):
    command: str = ""
    file_path: str = ""


_LINE_DECODER, _DATA_DECODER = msgspec.json.Decoder(_Line), msgspec.json.Decoder(_Data)


class DshReader(TranscriptReader):
    patterns = ("sessions/*/*/session*.jsonl", "sessions/*/*/session*.jsonl.zstd")

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        # The calls that await their result, by id.
        self._calls: dict[str, TranscriptEvent] = {}

    @override
    def parse_line(self, line: bytes) -> Iterator[TranscriptEvent]:
        entry = _LINE_DECODER.decode(line)
        if entry.type == "session":
            self.session_id, self.cwd, self.is_subagent = entry.id, entry.cwd, entry.delegation_depth > 0
        elif entry.type in _PARSED_TYPES:
            self.timestamp = datetime.fromtimestamp(entry.time / 1000, UTC).isoformat()
            yield from self._parse_data(entry.type, _DATA_DECODER.decode(entry.data))
        elif "/" not in entry.type:  # any plugin may add a type of the form `area/event`
            raise UnknownLineError

    def _parse_data(self, line_type: str, data: _Data) -> Iterator[TranscriptEvent]:
        message = data.message or data
        self.message_id = message.id
        text = "\n".join(block.text for block in message.content if block.type == "text")
        match line_type:
            case "user/message" if data.source and data.source.kind == "user":
                yield TranscriptEvent("prompt", text)
            case "assistant/message" if text:
                yield TranscriptEvent("reply", text)
            case "tool/call" if data.name in (*_SHELL_TOOLS, *_EDIT_TOOLS):
                arguments = msgspec.json.decode(data.arguments, type=_Arguments)
                self._calls[data.call_id] = (
                    TranscriptEvent("command", arguments.command)
                    if data.name in _SHELL_TOOLS
                    else TranscriptEvent("edit", arguments.file_path)
                )
            # `is_error` means that the call was denied or aborted, not that its command failed.
            case "tool/result" if (
                call := self._calls.pop(message.tool_call_id, None)
            ) and not message.is_error:
                yield call._replace(error=text) if _EXIT_CODE_PATTERN.search(text[-200:]) else call
            case "turn/end" if data.reason and data.reason.kind == "aborted":
                yield TranscriptEvent("interruption")
