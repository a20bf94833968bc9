"""Reading settings.toml, and editing it while preserving comments."""

import logging
from pathlib import Path

import msgspec

from moonkeep.common.atomic_file import write_file_atomically
from moonkeep.common.errors import ValidationError, suppress_storage_error
from moonkeep.common.i18n import set_language, tr
from moonkeep.common.listeners import Listeners
from moonkeep.common.text_decoding import decode_text
from moonkeep.core.settings.schema import Settings
from moonkeep.core.settings.validation import parse_settings, resolve_setting_key, validate_setting_value
from moonkeep.storage.notices import Notices
from moonkeep.storage.state_db import StateDb

logger = logging.getLogger(__name__)


class SettingsFile:
    def __init__(self, path: Path, db: StateDb, notices: Notices) -> None:
        self.path = path
        self.on_change: Listeners[[]] = Listeners()
        self._db, self._notices = db, notices
        self.current = Settings()
        try:
            self.current = msgspec.json.decode(db.get_meta("settings") or b"{}", type=Settings)
        except msgspec.DecodeError as error:
            logger.warning("Discarded the invalid settings in state.db: %s", error)
        self.reload_settings()

    def reload_settings(self) -> None:
        set_language(self.current.general.language)
        settings, errors = parse_settings(self._read_bytes(), self.current)
        if errors:
            message = tr(
                "{path}: {problems} The last good values stay.", path=self.path, problems=" ".join(errors)
            )
            logger.warning("%s", message)
            self._notices.replace_notice("settings", message)
        else:
            self._notices.clear_notices("settings")
        if settings != self.current:
            self.current = settings
            set_language(settings.general.language)
            logger.info("Settings changed")
            with suppress_storage_error(logger, "save the last valid settings"):
                self._db.set_meta("settings", msgspec.json.encode(settings))
            self.on_change.notify()

    def set_value(self, key: str, value: object) -> None:
        """Write `value` for `key`. `None` removes the key, which restores its default."""
        import tomlkit

        key = resolve_setting_key(key)
        section, name = key.split(".")
        converted = None if value is None else validate_setting_value(key, value)
        try:
            document = tomlkit.parse(decode_text(self._read_bytes(), self.path))
            table = document.setdefault(section, tomlkit.table())
            if converted is None:
                table.pop(name, None)
            else:
                table[name] = converted
        except (ValueError, TypeError, AttributeError) as error:
            message = tr(
                "Cannot parse {path}: {cause}. Fix the file, then try again.", path=self.path, cause=error
            )
            raise ValidationError(message) from None
        if name in document and resolve_setting_key(name) == key:  # written without its section
            del document[name]
        write_file_atomically(self.path, tomlkit.dumps(document).encode())
        self.reload_settings()

    def _read_bytes(self) -> bytes:
        return self.path.read_bytes() if self.path.exists() else b""
