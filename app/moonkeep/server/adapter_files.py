"""Publishes the setting `agents.timeout_ms`, and the hook's lines in the user's language, to the adapters.

An adapter cannot request them from a service that hangs, and parsing `settings.toml` would slow the hook.
A file is absent until its content differs from the default.
"""

import json
import logging
from pathlib import Path

from moonkeep.api.address import get_adapter_file_path, read_timeout_ms
from moonkeep.api.status_lines import build_templates, read_templates
from moonkeep.common.atomic_file import write_file_atomically
from moonkeep.common.i18n import tr
from moonkeep.storage.settings_file import SettingsFile

logger = logging.getLogger(__name__)


def publish_adapter_files(settings: SettingsFile, address: str) -> None:
    """Update the files of `address` now, and whenever `settings` change."""

    def write_file(extension: str, value: object) -> None:
        path = Path(get_adapter_file_path(address, extension))
        try:
            write_file_atomically(path, json.dumps(value).encode(), create_parents=True)
        except OSError as error:  # the adapters keep their previous values
            logger.warning("Could not write %s: %s", path, error)

    def update_files() -> None:
        if (timeout_ms := settings.current.agents.timeout_ms) != read_timeout_ms(address):
            write_file("timeout", timeout_ms)
        if (templates := build_templates(tr)) != read_templates(address):
            write_file("messages", templates)

    update_files()
    settings.on_change.add(update_files)
