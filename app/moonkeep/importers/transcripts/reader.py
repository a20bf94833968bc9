"""Streaming a transcript as events that are the same for every agent."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from compression import zstd
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

import msgspec

# A longer line is skipped, which bounds the memory. Only inlined images come near it.
MAX_LINE_BYTES = 16 << 20


class TranscriptEvent(NamedTuple):
    """`text` is the user's prompt, the agent's reply, a command line, or the path of an edited file."""

    kind: Literal["prompt", "reply", "command", "edit", "interruption"]
    text: str = ""
    # The output of a command that failed.
    error: str | None = None


class UnknownLineError(ValueError):
    pass


class TextBlock(msgspec.Struct):
    text: str = ""


class TranscriptReader(ABC):
    """Reads one file. The attributes describe the line of the latest event.

    A subclass decodes each line into a struct of the fields that it needs, so the rest is never allocated.
    """

    # Globs below the agent's home directory.
    patterns: ClassVar[tuple[str, ...]]

    def __init__(self, path: Path) -> None:
        self.path = path
        self.session_id = path.stem
        self.cwd = self.timestamp = self.message_id = ""
        # The prompts of a subagent are its parent's, not the user's.
        self.is_subagent = False
        self.skipped_line_count = 0

    @abstractmethod
    def parse_line(self, line: bytes) -> Iterator[TranscriptEvent]:
        """Raises `ValueError` if `line` is damaged or of an unknown type."""

    def iter_events(self) -> Iterator[TranscriptEvent]:
        """Raises `OSError` if the file cannot be read."""
        for line in self._iter_lines():
            try:
                yield from self.parse_line(line)
            except ValueError, OverflowError, RecursionError, msgspec.DecodeError:
                self.skipped_line_count += 1
            if self.is_subagent:
                return

    def _iter_lines(self) -> Iterator[bytes]:
        is_compressed = self.path.suffix in (".zst", ".zstd")
        with zstd.open(self.path) if is_compressed else self.path.open("rb", buffering=1 << 20) as file:
            try:
                while line := file.readline(MAX_LINE_BYTES):
                    if len(line) == MAX_LINE_BYTES:
                        self.skipped_line_count += 1
                        while line and not line.endswith(b"\n"):
                            line = file.readline(1 << 20)
                    elif not line.isspace():
                        yield line
            except EOFError, zstd.ZstdError:  # the last frame is incomplete or damaged
                self.skipped_line_count += 1


def join_text_blocks(content: str | list[TextBlock]) -> str:
    return content if isinstance(content, str) else "\n".join(block.text for block in content if block.text)
