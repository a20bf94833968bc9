"""The names of backups, of copies of corrupt files, and of SQLite's write-ahead log."""

from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path

TIMESTAMP_FORMAT = "%Y%m%dT%H%M%S%fZ"


def find_unused_path(build_path: Callable[[str], Path], now: datetime) -> Path:
    """Return `build_path(timestamp)` for the first timestamp from `now` whose path does not exist."""
    while (path := build_path(f"{now:{TIMESTAMP_FORMAT}}")).exists():
        now += timedelta(microseconds=1)
    return path


def find_unused_corrupt_path(path: Path, now: datetime) -> Path:
    return find_unused_path(lambda timestamp: path.with_name(f"{path.name}.corrupt-{timestamp}"), now)


def get_wal_path(database_path: Path) -> Path:
    return Path(f"{database_path}-wal")


def list_wal_files(database_path: Path) -> list[Path]:
    """Return the paths of the write-ahead log and of its index."""
    return [get_wal_path(database_path), Path(f"{database_path}-shm")]


def list_corrupt_copies(path: Path) -> list[Path]:
    return sorted(path.parent.glob(f"{path.name}.corrupt-*"))
