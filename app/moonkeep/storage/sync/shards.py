"""The files in a sync directory: one subdirectory per machine, with its records divided into shards by ID."""

import os
import re
import zlib
from collections.abc import Mapping
from contextlib import suppress
from copy import replace
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Raw

from moonkeep.common.atomic_file import write_file_atomically
from moonkeep.common.errors import UnsupportedVersionError, ValidationError
from moonkeep.common.i18n import tr
from moonkeep.core.memory import Stamp
from moonkeep.storage.document import Document, encode_document, parse_document

SYNC_FORMAT_VERSION = 1
SHARD_COUNT = 128
# The index of `machine.json`, a shard that has only the machine's name.
MACHINE_SHARD = -1
_MAX_FILE_BYTES = 200_000_000
_DIRECTORY_NAME = re.compile(r"moonkeep-([0-9a-f]{12})")
_FILE_NAMES = {MACHINE_SHARD: "machine.json"} | {index: f"{index:02x}.json" for index in range(SHARD_COUNT)}
_INDEX_BY_FILE_NAME = {name: index for index, name in _FILE_NAMES.items()}
_CONFLICT_SUFFIXES = re.compile(r"(?:-[0-9a-f]{6})+\Z")


class ShardKey(NamedTuple):
    machine_id: str
    shard_index: int


class ShardStatus(NamedTuple):
    # Changes whenever the file does.
    signature: str
    modified_at: float


class Shard(NamedTuple):
    document: Document
    # The stamp of `locked`, for locked memories whose text stays on the machine.
    lock_stamps: Mapping[str, int] = {}
    machine_name: str = ""


class _Envelope(msgspec.Struct):
    version: int
    checksum: object = None
    data: Raw = Raw()


def get_shard_index(memory_id: str) -> int:
    """Conflict copies share their memory's shard, so that both arrive together."""
    root_id = _CONFLICT_SUFFIXES.sub("", memory_id) if "-" in memory_id else memory_id
    return zlib.crc32(root_id.encode()) % SHARD_COUNT


class SyncDirectory:
    """Its methods block on the file system, which may be remote, and raise `OSError`."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def get_machine_path(self, machine_id: str) -> Path:
        return self.path / f"moonkeep-{machine_id}"

    def get_shard_path(self, key: ShardKey) -> Path:
        return self.get_machine_path(key.machine_id) / _FILE_NAMES[key.shard_index]

    def list_shards(self) -> dict[ShardKey, ShardStatus]:
        """Other files, such as a sync tool's temporary files and conflict copies, are ignored."""
        shards = {}
        for directory in self.path.iterdir():
            if match := _DIRECTORY_NAME.fullmatch(directory.name):
                with suppress(FileNotFoundError, NotADirectoryError), os.scandir(directory) as entries:
                    for entry in entries:
                        if (index := _INDEX_BY_FILE_NAME.get(entry.name)) is not None:
                            with suppress(FileNotFoundError):
                                shards[ShardKey(match[1], index)] = _get_status(entry.stat())
        return shards

    def read_shard(self, key: ShardKey) -> Shard:
        """Raises `ValidationError` for a damaged file, and `UnsupportedVersionError` for a newer one."""
        path = self.get_shard_path(key)
        try:
            if not path.is_file() or path.stat().st_size > _MAX_FILE_BYTES:
                raise ValueError("not a regular file of an acceptable size")
            return _decode_shard(path.read_bytes())
        except UnsupportedVersionError:
            raise UnsupportedVersionError(tr("it is from a newer Moonkeep; upgrade to read it")) from None
        except ValueError, RecursionError:
            raise ValidationError(tr("it is incomplete or damaged")) from None

    def write_shard(self, key: ShardKey, shard: Shard) -> ShardStatus | None:
        """Write `shard`, unless the file already has its content. An empty shard creates no file."""
        path, data = self.get_shard_path(key), _encode_shard(shard)
        path.parent.mkdir(mode=0o700, exist_ok=True)  # not `self.path`, which may be on an unmounted drive
        if data == _encode_shard(Shard(Document())) and not path.exists():
            return None
        if not (path.is_file() and path.read_bytes() == data):
            write_file_atomically(path, data)
        # A sync tool's conflict copies of the file may hold erased text.
        for copy_path in path.parent.glob(f"{path.stem}?*.json"):
            copy_path.unlink(missing_ok=True)
        return _get_status(path.stat())


def _get_status(status: os.stat_result) -> ShardStatus:
    return ShardStatus(
        f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}", status.st_mtime
    )


def _encode_shard(shard: Shard) -> bytes:
    extra_fields = {"locks": shard.lock_stamps, "name": shard.machine_name}
    raw_fields = {name: Raw(msgspec.json.encode(value)) for name, value in extra_fields.items() if value}
    data = b"".join(encode_document(replace(shard.document, unknown_fields=raw_fields))).rstrip()
    return msgspec.json.encode(_Envelope(SYNC_FORMAT_VERSION, zlib.crc32(data), Raw(data))) + b"\n"


def _decode_shard(file_data: bytes) -> Shard:
    envelope = msgspec.json.decode(file_data, type=_Envelope)
    if envelope.version > SYNC_FORMAT_VERSION:
        raise UnsupportedVersionError
    data = bytes(envelope.data).replace(b"\r\n", b"\n")  # git may convert line endings
    if zlib.crc32(data) != envelope.checksum or (document := parse_document(data)).parse_error:
        raise ValueError("the checksum differs, or a record is invalid")
    return Shard(
        document,
        msgspec.json.decode(document.unknown_fields.get("locks", b"{}"), type=dict[str, Stamp]),
        msgspec.json.decode(document.unknown_fields.get("name", b'""'), type=str),
    )
