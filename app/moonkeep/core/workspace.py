"""A workspace: one repository or directory, with all its clones."""

import re
from collections.abc import Iterable
from copy import replace
from typing import Any, override

import msgspec

from moonkeep.core.memory import GLOBAL_WORKSPACE_ID

GIT_DIR_PREFIX, REMOTE_PREFIX, ROOT_COMMIT_PREFIX, FORMER_ID_PREFIX = "git:", "remote:", "root:", "was:"


class Workspace(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: str
    name: str = ""
    paths: tuple[str, ...] = ()
    fingerprints: tuple[str, ...] = ()
    unknown_fields: dict[str, Any] | None = None

    def get_fingerprints(self, prefix: str) -> list[str]:
        """Return the fingerprints that start with `prefix`, without it."""
        return [value.removeprefix(prefix) for value in self.fingerprints if value.startswith(prefix)]

    def get_aliases(self) -> frozenset[str]:
        """Return the values of `Memory.workspace` that refer to this workspace. Users may write a path."""
        return frozenset({self.id, *self.paths, *self.get_fingerprints(FORMER_ID_PREFIX)})

    def get_visible_ids(self) -> frozenset[str]:
        """Return the values of `Memory.workspace` that are visible from this workspace."""
        return self.get_aliases() | {GLOBAL_WORKSPACE_ID}

    def add_fingerprints(self, fingerprints: Iterable[str]) -> Workspace:
        return replace(self, fingerprints=tuple(dict.fromkeys((*self.fingerprints, *fingerprints))))

    def add_former_id(self, former_id: str) -> Workspace:
        return self.add_fingerprints([FORMER_ID_PREFIX + former_id])

    def merge_identifiers(self, other: Workspace) -> Workspace:
        """Return this workspace with the paths and fingerprints of `other` added."""
        paths = tuple(dict.fromkeys(self.paths + other.paths))
        return replace(self, paths=paths).add_fingerprints(other.fingerprints)


class LocatedWorkspace(Workspace, frozen=True, kw_only=True):
    """A workspace as seen from one `directory`, which decides what it inherits. It is never stored."""

    directory: str
    inherited_ids: frozenset[str] = frozenset()

    @override
    def get_visible_ids(self) -> frozenset[str]:
        return super().get_visible_ids() | self.inherited_ids


def locate_workspace(workspace: Workspace, directory: str, inherited_ids: frozenset[str]) -> LocatedWorkspace:
    return LocatedWorkspace(
        **msgspec.structs.asdict(workspace), directory=directory, inherited_ids=inherited_ids
    )


def remove_location(workspace: Workspace) -> Workspace:
    return Workspace(**{name: getattr(workspace, name) for name in Workspace.__struct_fields__})


def normalize_remote_url(url: str) -> str:
    """Return one canonical form for a repository's SSH and HTTPS URLs, without credentials."""
    address = re.sub(r"^[\w+]+://", "", url.strip())
    address = re.sub(r"^[^/]*@", "", address)
    address = re.sub(r":\d+/|:/?", "/", address, count=1)
    return address.rstrip("/").removesuffix(".git").casefold()
