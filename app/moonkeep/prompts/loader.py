"""Loads the texts for the model in the current language. The user's override files take precedence."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from moonkeep.common.assets import RESOURCES_DIRECTORY
from moonkeep.common.errors import StorageError, ValidationError
from moonkeep.common.i18n import get_language, tr
from moonkeep.common.text_decoding import decode_text


@dataclass(frozen=True)
class PromptLoader:
    override_directory: Path

    def load_text(self, name: str) -> str:
        return self._read_layers(f"{name}.md")[-1].strip()

    def load_tables(self, name: str) -> dict[str, dict[str, Any]]:
        """Load the TOML tables in `name`.toml. An override file replaces single keys."""
        merged: dict[str, dict[str, Any]] = {}
        try:
            for layer in self._read_layers(f"{name}.toml"):
                for table_name, table in tomllib.loads(layer).items():
                    merged.setdefault(table_name, {}).update(table)
        except (ValueError, TypeError) as error:
            raise ValidationError(self._format_read_error(f"{name}.toml", error)) from None
        return merged

    def _read_layers(self, filename: str) -> list[str]:
        """Return the bundled text of `filename`, followed by the override if there is one."""
        files = (
            directory / get_language() / filename
            for directory in (RESOURCES_DIRECTORY / "prompts", self.override_directory)
        )
        try:
            return [
                decode_text(file.read_bytes(), file).replace("\r\n", "\n") for file in files if file.exists()
            ]
        except OSError as error:
            raise StorageError(self._format_read_error(filename, error)) from None

    def _format_read_error(self, filename: str, error: Exception) -> str:
        path = self.override_directory / get_language() / filename
        return tr(
            "Cannot read the prompt override {path}: {cause}. Fix or delete it.", path=path, cause=error
        )
