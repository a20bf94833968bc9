"""The base class of the user's configuration files in which Moonkeep adds and removes entries."""

import json
from abc import ABC, abstractmethod
from codecs import BOM_UTF8
from collections.abc import Callable, Sequence
from copy import replace
from pathlib import Path
from typing import ClassVar, override

from moonkeep.agents.plan import FileChange, read_optional_file
from moonkeep.common.errors import ValidationError
from moonkeep.common.i18n import tr
from moonkeep.common.text_decoding import decode_text


class ConfigFile(ABC):
    """Subclasses edit text with LF line endings, and raise `ValueError` for text that they cannot parse."""

    # The format's name in error messages.
    format_name: ClassVar[str]
    # The text that stands in for a missing or blank file.
    empty_text: ClassVar[str]

    def __init__(self, path: Path, backup_directory: Path) -> None:
        self.path = path
        # The last versions of the file without, and with, Moonkeep's entries.
        self._original_backup = backup_directory / f"{path.name}.original"
        self._connected_backup = backup_directory / f"{path.name}.connected"

    @abstractmethod
    def add_entries(self, text: str) -> str:
        """Return `text` with Moonkeep's entries added or updated."""

    @abstractmethod
    def remove_entries(self, text: str) -> str:
        """Return `text` without Moonkeep's entries, unchanged if it has none."""

    def check_syntax(self, text: str) -> None:
        """Raise `ValueError` for text that the editing methods accept, but the agent does not."""
        return

    def has_entries(self) -> bool:
        return self._contains_entries(read_optional_file(self.path))

    def build_connect_change(self) -> FileChange:
        current = read_optional_file(self.path)
        backup_path = self._connected_backup if self._contains_entries(current) else self._original_backup
        return FileChange(self.path, current, self._edit_content(current, self.add_entries), backup_path)

    def build_disconnect_change(self) -> FileChange:
        current = read_optional_file(self.path)
        if not self._contains_entries(current):
            return FileChange(self.path, current, current)
        cleaned = self._edit_content(current, self.remove_entries)
        # `remove_entries` cannot distinguish the user's empty table from one that was created for the
        # entries. So restore the original bytes, unless the user has edited the file since.
        original = read_optional_file(self._original_backup)
        expected = self._edit_content(self._edit_content(original, self.add_entries), self.remove_entries)
        restored = original if cleaned == expected else cleaned
        return FileChange(self.path, current, restored, self._connected_backup)

    def parse_file[Result](self, parse: Callable[[str], Result]) -> Result:
        """Return `parse(text)` for the file's current text. A `ValueError` becomes a `ValidationError`."""
        return self._parse_content(read_optional_file(self.path), parse)

    def _contains_entries(self, content: bytes | None) -> bool:
        return self._parse_content(content, lambda text: self.remove_entries(text) != text)

    def _edit_content(self, content: bytes | None, edit: Callable[[str], str]) -> bytes:
        """Apply `edit` to the text of `content`, preserving a byte order mark and CRLF line endings."""
        content = content or b""
        edited = self._parse_content(content, edit).encode()
        byte_order_mark = BOM_UTF8 if content.startswith(BOM_UTF8) else b""
        return byte_order_mark + edited.replace(b"\n", _detect_line_ending(content))

    def _parse_content[Result](self, content: bytes | None, parse: Callable[[str], Result]) -> Result:
        content = content or b""
        text = decode_text(content.replace(_detect_line_ending(content), b"\n"), self.path)
        text = text if text.strip() else self.empty_text
        try:
            self.check_syntax(text)
            return parse(text)
        except ValueError as error:
            message = tr(
                "Cannot read {path} as {format}: {reason}. Correct the file and try again.",
                path=self.path,
                format=self.format_name,
                reason=error,
            )
            raise ValidationError(message) from error


class JsonConfigFile(ConfigFile):
    """Subclasses edit the text with `json_text`, which preserves the user's formatting."""

    format_name = "JSON"
    empty_text = "{}\n"

    @override
    def check_syntax(self, text: str) -> None:
        json.loads(text)  # `json_text` would accept comments


class CommentedJsonFile(ConfigFile):
    """A JSON file that may have comments and trailing commas. It holds the entries of all `sections`."""

    format_name = JsonConfigFile.format_name
    empty_text = JsonConfigFile.empty_text

    def __init__(self, path: Path, backup_directory: Path, sections: Sequence[JsonConfigFile]) -> None:
        super().__init__(path, backup_directory)
        self._sections = sections

    @override
    def add_entries(self, text: str) -> str:
        for section in self._sections:
            text = section.add_entries(text)
        return text

    @override
    def remove_entries(self, text: str) -> str:
        for section in reversed(self._sections):
            text = section.remove_entries(text)
        return text


class GeneratedFile(ConfigFile):
    """A file whose whole `text` is Moonkeep's. A user's file of the same name is backed up and restored."""

    format_name = "text"
    empty_text = ""

    def __init__(self, path: Path, backup_directory: Path, text: str) -> None:
        super().__init__(path, backup_directory)
        self._text = text

    @override
    def add_entries(self, text: str) -> str:
        return self._text

    @override
    def remove_entries(self, text: str) -> str:
        return "" if "moonkeep-hook" in text else text

    @override
    def build_connect_change(self) -> FileChange:
        change = super().build_connect_change()
        return replace(change, is_generated=not change.before or self._contains_entries(change.before))

    @override
    def build_disconnect_change(self) -> FileChange:
        return replace(super().build_disconnect_change(), is_generated=True)


def _detect_line_ending(content: bytes) -> bytes:
    """Return CRLF if every line of `content` ends with it, and otherwise LF."""
    return b"\r\n" if content.count(b"\r\n") == content.count(b"\n") > 0 else b"\n"
