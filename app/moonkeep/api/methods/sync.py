"""Sync through a directory that another program copies between machines."""

from typing import TypedDict

from moonkeep.api.request import Request


class SyncMachine(TypedDict):
    """`last_heard` is when its files last changed here. They hold `pending_erasures` erased memories."""

    id: str
    name: str
    is_local: bool
    last_heard: str
    pending_erasures: int


class SkippedSyncFile(TypedDict):
    path: str
    reason: str


class SyncStatus(TypedDict):
    """`error` says why the directory cannot be read or written."""

    enabled: bool
    directory: str | None
    machine: str | None
    machines: list[SyncMachine]
    skipped: list[SkippedSyncFile]
    error: str | None


class SyncPreview(TypedDict):
    """The names of the `machines` in the directory, and the numbers of memories that joining would affect."""

    directory: str
    machines: list[str]
    added: int
    updated: int
    conflicts: int
    erased: int
    sent: int
    kept_local: int
    skipped: list[SkippedSyncFile]


class GetSyncStatus(Request[SyncStatus]):
    """Return the state of sync as of the last check of the directory."""

    method = "sync.status"


class PreviewSync(Request[SyncPreview]):
    """Count what `sync.enable` would change, without changing anything."""

    method = "sync.preview"
    directory: str


class EnableSync(Request[SyncStatus]):
    """Sync through the absolute path `directory`. It returns after the first exchange."""

    method = "sync.enable"
    directory: str


class DisableSync(Request[SyncStatus]):
    """Stop syncing, and delete this machine's files from the directory. All memories stay."""

    method = "sync.disable"


class RunSync(Request[SyncStatus]):
    """Exchange changes with the directory now. The running service does so every second."""

    method = "sync.run"


class ForgetSyncMachine(Request[SyncStatus]):
    """Delete the files of a retired `machine`, given by name or id. Its memories stay."""

    method = "sync.forget"
    machine: str
