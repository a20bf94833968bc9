"""sync.json: the directory that this home syncs through, and its machine ID."""

import logging
import secrets
from pathlib import Path

import msgspec

from moonkeep.common.atomic_file import write_file_atomically

logger = logging.getLogger(__name__)


class Membership(msgspec.Struct, frozen=True):
    directory: str
    machine_id: str
    # The path and inode of the home. In a copy they differ, so it takes another `machine_id`.
    home: str


def load_membership(path: Path) -> Membership | None:
    """Return `None` if sync is off. Raises `OSError`, or `ValueError` if the file is invalid."""
    if not path.exists():
        return None
    membership = msgspec.json.decode(path.read_bytes(), type=Membership)
    if membership.home == _identify_home(path):
        return membership
    logger.info("This home is a copy, so it takes a new machine ID")
    return create_membership(path, Path(membership.directory))


def create_membership(path: Path, directory: Path) -> Membership:
    membership = Membership(str(directory), secrets.token_hex(6), _identify_home(path))
    write_file_atomically(path, msgspec.json.encode(membership))
    return membership


def _identify_home(path: Path) -> str:
    return f"{path.parent.resolve()}:{path.parent.stat().st_ino}"
