"""Caches vectors on disk by text key and model id, because encoding a store takes minutes."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from moonkeep.recall.arrays import Integers
from moonkeep.recall.cache_file import CacheFile
from moonkeep.recall.model.manifest import MODEL_ID
from moonkeep.recall.vectors import RECORD_DTYPE, Records

_RECORDS_PER_FRAME = 128


class VectorCache:
    """Not thread-safe."""

    def __init__(self, path: Path, version: str = "") -> None:
        self._file = CacheFile(path, MODEL_ID + version)
        self._unsaved_records: list[Records] = []

    @property
    def is_corrupt(self) -> bool:
        return self._file.is_corrupt

    def read_records(self) -> Iterator[Records]:
        return (np.frombuffer(frame, RECORD_DTYPE) for frame in self._file.read_frames())

    def add_records(self, records: Records) -> None:
        self._unsaved_records.append(records)
        if len(self._unsaved_records) >= _RECORDS_PER_FRAME:
            self.flush()

    def flush(self) -> None:
        if self._unsaved_records:
            self._file.append_frames([b"".join(records.tobytes() for records in self._unsaved_records)])
            self._unsaved_records.clear()

    def retain_keys(self, keys: Integers) -> None:
        """Delete from disk, before returning, every vector whose key is not in `keys`."""
        self.flush()
        self._file.wait_for_writes()
        keys = np.sort(keys)
        retained_records = (
            records[keys.searchsorted(records["key"]) < keys.searchsorted(records["key"], "right")]
            for records in self.read_records()
        )
        self._file.replace_frames([records.tobytes() for records in retained_records if len(records)])

    def close(self) -> None:
        self.flush()
        self._file.close()


def open_vector_cache(cache_directory: Path) -> VectorCache:
    """Open the cache of the memories' vectors."""
    return VectorCache(cache_directory / "vectors.bin")


def purge_vector_cache(cache_directory: Path, live_keys: Integers) -> None:
    with closing(open_vector_cache(cache_directory)) as cache:
        cache.retain_keys(live_keys)
