"""Caches each text's terms on disk, because tokenizing dominates start-up time."""

from array import array
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import msgspec
import numpy as np

from moonkeep.common.request_priority import iter_between_requests
from moonkeep.core.memory import Memory
from moonkeep.recall.arrays import Integers
from moonkeep.recall.cache_file import CacheFile
from moonkeep.recall.postings import COUNT_BITS, COUNT_MASK, Postings, concatenate_arrays, pack_term_counts
from moonkeep.recall.rows import RowTable
from moonkeep.recall.vocabulary import Vocabulary

_MAX_UNSAVED_ROWS = 256
_ROWS_PER_FRAME = 4096


class _Frame(msgspec.Struct, array_like=True):
    """A self-contained batch of rows: the term ids in `entries` are indexes into `terms`."""

    terms: list[str]
    keys: bytes
    sizes: bytes
    entries: bytes


class CachedPostings:
    """The postings of `rows`: read from the cache file, or computed by `count_terms` on a miss."""

    def __init__(
        self, path: Path, version: str, rows: RowTable, count_terms: Callable[[Memory], Mapping[str, int]]
    ) -> None:
        self._file = CacheFile(path, version)
        self._rows = rows
        vocabulary = Vocabulary()
        keys, sizes, entries = self._read_file(vocabulary)
        index_by_key = {key: index for index, key in enumerate(keys)}
        cache_indexes = np.array([index_by_key.get(key, -1) for key in rows.keys.values.tolist()], np.int64)
        has_stale_entries = not index_by_key.keys() <= set(rows.keys.values.tolist())

        missing_rows = np.flatnonzero(cache_indexes < 0)
        cache_indexes[missing_rows] = len(keys) + np.arange(len(missing_rows))
        new_sizes, new_entries = array("I"), array("I")
        for row in missing_rows.tolist():
            counts = count_terms(rows[row])
            new_sizes.append(len(counts))
            new_entries.extend(pack_term_counts(vocabulary, counts))
        vocabulary.compact_terms()
        row_offsets = np.cumsum(np.concatenate(([0], sizes, new_sizes)), dtype=np.int64)
        self.postings = Postings(
            vocabulary,
            *_gather_rows(row_offsets, concatenate_arrays((entries, np.array(new_entries))), cache_indexes),
        )

        self._saved_row_count = len(rows)
        if has_stale_entries or self._file.is_corrupt:
            self.rewrite_file()
        elif len(missing_rows):
            self._file.append_frames(self._encode_frames(missing_rows))

    def append_row(self, counts: Mapping[str, int]) -> None:
        self.postings.append_row(counts)
        if len(self.postings) - self._saved_row_count >= _MAX_UNSAVED_ROWS:
            self._save_recent_rows()

    def rewrite_file(self) -> None:
        """Replace the cache file with the entries of the live rows only."""
        self._saved_row_count = len(self.postings)
        self._file.replace_frames(self._encode_frames(self._rows.get_live_rows()))

    def close(self) -> None:
        self._save_recent_rows()
        self._file.close()

    def _save_recent_rows(self) -> None:
        unsaved_rows = [
            row for row in range(self._saved_row_count, len(self.postings)) if self._rows.memories[row]
        ]
        self._saved_row_count = len(self.postings)
        if unsaved_rows:
            self._file.append_frames(self._encode_frames(np.array(unsaved_rows)))

    def _encode_frames(self, rows: Integers) -> Iterator[bytes]:
        for start in range(0, len(rows), _ROWS_PER_FRAME):
            batch = rows[start : start + _ROWS_PER_FRAME]
            row_entries = [*map(self.postings.get_row_entries, iter_between_requests(batch.tolist()))]
            entries = concatenate_arrays(row_entries)
            term_ids, frame_term_ids = np.unique(entries >> COUNT_BITS, return_inverse=True)
            frame = _Frame(
                terms=[*map(self.postings.vocabulary.decode_term, iter_between_requests(term_ids.tolist()))],
                keys=self._rows.keys.values[batch].tobytes(),
                sizes=array("I", map(len, row_entries)).tobytes(),
                entries=(frame_term_ids << COUNT_BITS | entries & COUNT_MASK).astype(np.uint32).tobytes(),
            )
            yield msgspec.msgpack.encode(frame)

    def _read_file(self, vocabulary: Vocabulary) -> tuple[list[int], Integers, Integers]:
        keys, sizes, entries = [], [], []
        for data in self._file.read_frames():
            frame = msgspec.msgpack.decode(data, type=_Frame)
            term_ids = np.array(list(map(vocabulary.intern_term, frame.terms)), np.uint32)
            frame_entries = np.frombuffer(frame.entries, np.uint32)
            keys += np.frombuffer(frame.keys, np.uint64).tolist()
            sizes.append(np.frombuffer(frame.sizes, np.uint32))
            entries.append(term_ids[frame_entries >> COUNT_BITS] << COUNT_BITS | frame_entries & COUNT_MASK)
        return keys, concatenate_arrays(sizes), concatenate_arrays(entries)


def _gather_rows(row_offsets: Integers, entries: Integers, rows: Integers) -> tuple[Integers, Integers]:
    """Return the sizes and concatenated entries of `rows`, from the ragged array `entries`."""
    sizes = row_offsets[rows + 1] - row_offsets[rows]
    positions = np.repeat(row_offsets[rows] - np.cumsum(sizes) + sizes, sizes)
    positions += np.arange(len(positions))
    return sizes, entries[positions]
