"""Rotating backups of memory.json."""

import logging
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from moonkeep.common.atomic_file import write_file_atomically
from moonkeep.common.errors import UnsupportedVersionError
from moonkeep.storage.document import Document, encode_document, parse_document
from moonkeep.storage.files import TIMESTAMP_FORMAT, find_unused_path

logger = logging.getLogger(__name__)
BACKUP_INTERVAL = timedelta(hours=1)
MAX_RECENT_BACKUPS, MAX_DAILY_BACKUPS = 5, 7
_BACKUP_NAME = re.compile(r"memory-(\d{8}T\d{12}Z)\.json")


class Backup(NamedTuple):
    created_at: datetime
    path: Path


class BackupDirectory:
    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def list_backups(self) -> list[Backup]:
        """Return the backups, newest first."""
        matches = (
            (_BACKUP_NAME.fullmatch(path.name), path) for path in self._directory.glob("memory-*.json")
        )
        backups = (
            Backup(datetime.strptime(match[1], TIMESTAMP_FORMAT).replace(tzinfo=UTC), path)
            for match, path in matches
            if match
        )
        return sorted(backups, reverse=True)

    def is_due(self, now: datetime) -> bool:
        return not any(
            timedelta() <= now - backup.created_at < BACKUP_INTERVAL for backup in self.list_backups()
        )

    def create_backup(self, document: Document, now: datetime) -> None:
        """Write `document` as a new backup, and delete the backups that are past retention."""
        self._directory.mkdir(mode=0o700, exist_ok=True)
        for temporary_file in self._directory.glob(".*.tmp"):
            temporary_file.unlink()
        write_file_atomically(
            find_unused_path(lambda timestamp: self._directory / f"memory-{timestamp}.json", now),
            encode_document(document),
        )
        backups = self.list_backups()
        last_of_each_day = {backup.created_at.date(): backup for backup in reversed(backups)}
        retained = {*backups[:MAX_RECENT_BACKUPS], *sorted(last_of_each_day.values())[-MAX_DAILY_BACKUPS:]}
        for backup in set(backups) - retained:
            backup.path.unlink()

    def read_latest_valid(self) -> Document | None:
        for backup in self.list_backups():
            try:
                document = parse_document(backup.path.read_bytes())
            except (UnsupportedVersionError, OSError) as error:
                logger.warning("Skipped the backup %s: %s", backup.path.name, error)
                continue
            if document.parse_error is None:
                return document
        return None
