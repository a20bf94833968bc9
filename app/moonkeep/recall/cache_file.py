"""A disposable cache file of checksummed frames, written on a background thread."""

import logging
import os
import struct
import threading
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from moonkeep.common.atomic_file import open_owner_only
from moonkeep.common.request_priority import iter_between_requests

logger = logging.getLogger(__name__)
_FRAME_HEADER = struct.Struct("<II")


class CacheFile:
    """A crash loses at most the last frame. An I/O error causes recomputation, never a wrong result."""

    def __init__(self, path: Path, version: str) -> None:
        self._path = path
        # Seeding the checksum with `version` makes frames of any other version fail validation.
        self._seed = zlib.crc32(version.encode())
        self._writer = ThreadPoolExecutor(1, f"cache-{path.stem}")
        self._lock = threading.Lock()
        self._generation = 0
        self.is_corrupt = False

    def read_frames(self) -> Iterator[bytes]:
        """Yield the frames before the first corrupt one, and set `is_corrupt` if there is one."""
        with suppress(OSError), self._path.open("rb") as file:
            remaining_bytes = os.fstat(file.fileno()).st_size
            while remaining_bytes >= _FRAME_HEADER.size:
                size, checksum = _FRAME_HEADER.unpack(file.read(_FRAME_HEADER.size))
                frame = file.read(min(size, remaining_bytes))
                if not frame or zlib.crc32(frame, self._seed) != checksum:
                    break
                remaining_bytes -= _FRAME_HEADER.size + size
                yield frame
            self.is_corrupt = remaining_bytes != 0

    def append_frames(self, frames: Iterable[bytes]) -> None:
        """Queue `frames` for writing. The iterable is consumed on the writer thread."""
        self._writer.submit(self._write_frames, frames, self._generation)

    def replace_frames(self, frames: Iterable[bytes]) -> None:
        """Delete the file and cancel queued writes before returning, then queue `frames`."""
        with self._lock, suppress(OSError):
            self._generation += 1
            self._path.unlink()
        self.append_frames(frames)

    def wait_for_writes(self) -> None:
        """Block until all queued frames are written."""
        self._writer.submit(int).result()

    def close(self) -> None:
        self._writer.shutdown()

    def _write_frames(self, frames: Iterable[bytes], generation: int) -> None:
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            for frame in iter_between_requests(frames):
                with self._lock:
                    if generation != self._generation:
                        return
                    with open(self._path, "ab", opener=open_owner_only) as file:
                        file.write(_FRAME_HEADER.pack(len(frame), zlib.crc32(frame, self._seed)) + frame)
        except OSError as error:
            logger.warning("Could not write the cache file %s: %s", self._path, error)
