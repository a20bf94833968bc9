"""Memory versions, change sets and backups."""

from typing import Annotated, TypedDict

from msgspec import Meta

from moonkeep.api.methods.memories import UpdateResult
from moonkeep.api.request import Count, Request
from moonkeep.api.types import ChangeSetRecord, MemoryRecord, UndoCounts


class VersionRecord(TypedDict):
    """`change_set` is null, and `action` is `open`, for a version that predates the change log."""

    revision: int
    change_set: int | None
    at: str
    actor: str
    action: str
    record: MemoryRecord


class VersionList(TypedDict):
    items: list[VersionRecord]


class ListVersions(Request[VersionList]):
    """List a memory's versions, newest first."""

    method = "memory.history"
    id: str


class RevertMemory(Request[UpdateResult]):
    """Make the version at `revision` the current one."""

    method = "memory.revert"
    id: str
    revision: int


class ListedChangeSet(ChangeSetRecord):
    """`memory` is the current version of the first memory that it changed, or null if that is gone."""

    memory: MemoryRecord | None


class ChangeSetList(TypedDict):
    items: list[ListedChangeSet]


class ListChangeSets(Request[ChangeSetList]):
    """List change sets, newest first."""

    method = "change.list"
    limit: Count = 20
    offset: Count = 0


class UndoResult(UndoCounts):
    """`of` is the change set that was undone."""

    of: ListedChangeSet


class UndoChangeSet(Request[UndoResult]):
    """Undo a change set, by default the latest that has not been undone."""

    method = "change.undo"
    id: Annotated[int, Meta(ge=0, lt=2**53)] | None = None


class BackupRecord(TypedDict):
    name: str
    at: str
    bytes: int


class BackupList(TypedDict):
    items: list[BackupRecord]


class ListBackups(Request[BackupList]):
    """List backups, newest first."""

    method = "backup.list"


class RestoreBackupResult(TypedDict):
    change_set: int | None
    restored: int


class RestoreBackup(Request[RestoreBackupResult]):
    """Restore a backup, by name or absolute path. Memories added since are kept."""

    method = "backup.restore"
    name: str
