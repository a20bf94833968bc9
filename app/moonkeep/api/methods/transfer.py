"""The `import.*`, `export.*` and `share.*` methods."""

from typing import Literal, TypedDict

from moonkeep.api.request import Request

ImportFormat = Literal["echo", "meow", "notes", "mcp", "moonkeep"]
# `proposed` is a change that waits in the inbox, and `excluded` a note that the user left out.
NoteStatus = Literal["new", "updated", "unchanged", "retired", "proposed", "excluded"]
ExportFormat = Literal["json", "markdown"]


class ImportSourceRecord(TypedDict):
    path: str
    format: ImportFormat
    folder: str | None  # the project directory that the source belongs to


class ImportSourceList(TypedDict):
    items: list[ImportSourceRecord]


class ImportDestination(TypedDict):
    source: str  # the workspace in the file, as `remap` accepts it
    name: str
    new: bool
    memories: int


class ImportNote(TypedDict):
    id: str  # as `exclude` accepts it
    status: NoteStatus
    title: str
    content: str  # shortened if long; empty, like `title`, if locked
    layer: str
    applies_to: list[str]
    origin: str
    locked: bool


class DroppedRecord(TypedDict):
    file: str
    line: int  # 0 if unknown
    text: str  # an excerpt; empty if the whole file or directory is left out
    reason: str


class ImportReport(TypedDict):
    path: str
    format: ImportFormat
    digest: str
    total: int
    added: int
    updated: int
    duplicates: int  # already stored, or erased from this store
    trashed: int  # erased from the source store
    conflicts: int  # older sides of conflicting edits, kept in the archive
    retired: int  # archived, since their file no longer has them
    proposed: int  # changes that wait in the inbox
    excluded: int
    locked: int
    profile: int  # meow's soul and user records that stay in one workspace
    skipped: int
    problems: list[str]
    warnings: list[str]
    notes: list[ImportNote]  # the first 10,000
    dropped: list[DroppedRecord]  # the first 10,000
    workspaces: list[ImportDestination]
    sample: list[str]
    change_set: int | None


def count_import_changes(report: ImportReport) -> int:
    return sum(report[name] for name in ("added", "updated", "trashed", "conflicts", "retired", "proposed"))


class ExportResult(TypedDict):
    path: str
    format: ExportFormat
    memories: int
    hidden: int  # locked memories that were omitted


class FollowedSourceRecord(TypedDict):
    path: str
    files: list[str]


class FollowedSourceList(TypedDict):
    items: list[FollowedSourceRecord]


class ShareResult(TypedDict):
    path: str
    diff: str  # a unified diff of the file
    digest: str
    memories: int  # those that the file does not already have
    change_set: int | None


class FindImportSources(Request[ImportSourceList]):
    """Find other tools' stores and notes on this computer."""

    method = "import.found"


class ImportRequest(Request[ImportReport]):
    """The params that `import.preview` and `import.run` share.

    `workspace` receives every memory, `remap` maps the file's workspaces to local ones, and
    `share_profile` makes meow's soul and user records global. `exclude` has the ids of the preview's notes
    to leave out; by default they are those left out before. Unless `follow` is false, notes follow later
    changes to their files.
    """

    path: str
    workspace: str | None = None
    remap: dict[str, str] | None = None
    share_profile: bool = False
    exclude: list[str] | None = None
    follow: bool = True


class PreviewImport(ImportRequest):
    """Report what importing a file or directory would change."""

    method = "import.preview"


class RunImport(ImportRequest):
    """Import as one change set. With a preview's `digest`, it fails if the file has changed since."""

    method = "import.run"
    digest: str | None = None


class ListFollowedSources(Request[FollowedSourceList]):
    """List the imported files and directories whose changes Moonkeep follows."""

    method = "import.followed"


class UnfollowSource(Request[None]):
    """Stop following a file or directory. Its memories stay."""

    method = "import.unfollow"
    path: str


class ShareRequest(Request[ShareResult]):
    """The params that `share.preview` and `share.run` have in common.

    `workspace` is the repository, by default that of the memories.
    """

    ids: list[str]
    workspace: str | None = None


class PreviewShare(ShareRequest):
    """Report what sharing memories would add to the repository's AGENTS.md."""

    method = "share.preview"


class RunShare(ShareRequest):
    """Write memories into AGENTS.md, which they then follow. It fails if `digest` is not the preview's."""

    method = "share.run"
    digest: str | None = None


class WriteExport(Request[ExportResult]):
    """Write a file that `import.run` reads back, by default in the format that its suffix names.

    Locked memories are omitted unless `reveal` is true.
    """

    method = "export.write"
    path: str
    format: ExportFormat | None = None
    workspace: str | None = None
    reveal: bool = False
