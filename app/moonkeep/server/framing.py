"""Splitting a byte stream into lines of bounded length."""

MAX_REQUEST_BYTES = 8 * 1024 * 1024


class LineTooLongError(Exception):
    """Raised once for a line over the limit. The rest of that line is discarded as it arrives."""


class LineBuffer:
    def __init__(self, max_line_bytes: int = MAX_REQUEST_BYTES) -> None:
        self._max_line_bytes = max_line_bytes
        self._buffer = bytearray()
        self._search_offset = 0
        self._is_discarding = False

    def append_bytes(self, data: bytes) -> None:
        if self._is_discarding:
            _, newline, data = data.partition(b"\n")
            self._is_discarding = not newline
        self._buffer += data

    def pop_line(self) -> bytes | None:
        """Remove and return the next complete line, or return `None` if there is none yet."""
        end = self._buffer.find(b"\n", self._search_offset)
        if end < 0 and len(self._buffer) <= self._max_line_bytes:
            self._search_offset = len(self._buffer)
            return None
        self._search_offset = 0
        if end < 0:
            self._buffer, self._is_discarding = bytearray(), True
            raise LineTooLongError
        line = bytes(self._buffer[:end])
        del self._buffer[: end + 1]
        if end > self._max_line_bytes:
            raise LineTooLongError
        return line
