"""Listing, merging, splitting and renaming workspaces."""

from typing import Annotated, TypedDict

from msgspec import Meta

from moonkeep.api.request import Request


class WorkspaceRecord(TypedDict):
    """`memories` is the number of active memories."""

    id: str
    name: str
    paths: list[str]
    memories: int


class WorkspaceList(TypedDict):
    items: list[WorkspaceRecord]


class ListWorkspaces(Request[WorkspaceList]):
    """List the stored workspaces, sorted by name."""

    method = "workspace.list"


class MergeResult(TypedDict):
    change_set: int | None
    moved: int


class MergeWorkspaces(Request[MergeResult]):
    """Move the memories and directories of `source` to `target`."""

    method = "workspace.merge"
    source: str
    target: str


class SplitResult(TypedDict):
    """`id` is the new workspace's."""

    id: str


class SplitWorkspace(Request[SplitResult]):
    """Move the directory `path` out of a workspace into a new, empty one."""

    method = "workspace.split"
    id: str
    path: str


class RenameWorkspace(Request[None]):
    """Change a workspace's display name."""

    method = "workspace.rename"
    id: str
    name: Annotated[str, Meta(min_length=1, max_length=200)]
