"""Stores one unit vector per row, quantized to one byte per dimension."""

import threading
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from moonkeep.recall.arrays import Floats, GrowableArray, Integers, Mask
from moonkeep.recall.model.manifest import DIMENSIONS, MAX_QUANTIZED_VALUE

RECORD_DTYPE = np.dtype([("key", "<u8"), ("scale", "<f4"), ("codes", "i1", DIMENSIONS)])
type Records = NDArray[np.void]
# Multiplies one row of unsigned bytes by each block of codes.
type ScanFunction = Callable[[Integers, Integers], Integers]
# A block stores its vectors as columns, which scans four times faster than rows. The width is not a power of
# two, because all elements of a column would then map to one CPU cache set.
_VECTORS_PER_BLOCK = 320
_CENTROID_SAMPLE_SIZE = 256


def quantize_vector(key: int, vector: Floats) -> Records:
    """Return a one-element record array with `key` and `vector` as 8-bit codes and a scale."""
    scale = np.abs(vector).max() / 127
    return np.array([(key, scale, np.rint(vector / scale))], RECORD_DTYPE)


class VectorTable:
    """One thread appends rows, and another sets them. A row is visible once its scale is written."""

    def __init__(self, row_count: int) -> None:
        self._blocks = GrowableArray(
            np.zeros((row_count // _VECTORS_PER_BLOCK + 1, DIMENSIONS, _VECTORS_PER_BLOCK), np.int8)
        )
        self._sums = GrowableArray(np.zeros(row_count, np.int32))
        self._scales = GrowableArray(np.zeros(row_count, np.float32))
        self._lock = threading.Lock()
        self._compute_sample_mean = lru_cache(8)(
            lambda sample: self.get_vectors(np.array(sample)).mean(axis=0)
        )

    def append_row(self) -> None:
        with self._lock:
            self._sums.append_zeros(1)
            self._scales.append_zeros(1)

    def set_rows(self, rows: Integers, codes: Integers, scales: Floats) -> None:
        # Not in `append_row`: growing copies every vector, which would delay a prompt.
        self._blocks.append_zeros(len(self._scales) // _VECTORS_PER_BLOCK + 1 - len(self._blocks))
        self._blocks.values[rows // _VECTORS_PER_BLOCK, :, rows % _VECTORS_PER_BLOCK] = codes
        with self._lock:
            self._sums.values[rows] = codes.sum(axis=1)
            self._scales.values[rows] = scales

    def copy_rows(self, source_rows: Integers, target_rows: Integers) -> None:
        self.set_rows(target_rows, self._get_codes(source_rows), self._scales.values[source_rows])

    def get_encoded_mask(self) -> Mask:
        return self._scales.values > 0

    def get_vectors(self, rows: Integers) -> Floats:
        """Return the vectors of `rows`, with zeros for a row that is not encoded yet."""
        vectors: Floats = self._scales.values[rows, None] * self._get_codes(rows)
        return vectors

    def compute_centroid(self, rows: Integers) -> Floats:
        """Return the mean vector of an evenly spaced sample of `rows`."""
        mean: Floats = self._compute_sample_mean(
            tuple(rows[:: len(rows) // _CENTROID_SAMPLE_SIZE + 1].tolist())
        )
        return mean

    def compute_dot_products(self, rows: Integers, vector: Floats, scan_blocks: ScanFunction) -> Floats:
        """Return the dot product of `vector` with each of the encoded `rows`, accurate to about 0.002."""
        step = np.abs(vector).max() / MAX_QUANTIZED_VALUE
        unsigned_codes = (np.rint(vector / step) + MAX_QUANTIZED_VALUE).astype(np.uint8)
        integer_products = scan_blocks(unsigned_codes[None], self._blocks.values)[: len(self._sums)]
        count = len(integer_products)
        integer_products -= MAX_QUANTIZED_VALUE * self._sums.values[:count]
        products: Floats = (integer_products.astype(np.float32) * self._scales.values[:count]).take(
            rows
        ) * step
        return products

    def _get_codes(self, rows: Integers) -> Integers:
        """The codes of a row that is not encoded are arbitrary, since its block may not exist yet."""
        blocks = self._blocks.values
        return blocks[np.minimum(rows // _VECTORS_PER_BLOCK, len(blocks) - 1), :, rows % _VECTORS_PER_BLOCK]


class CenteredVectors(NamedTuple):
    """Unit vectors relative to `centroid`, so that what all memories share does not count as similarity."""

    table: VectorTable
    centroid: Floats

    def get_vectors(self, rows: Integers) -> Floats:
        """Return the vectors of `rows`, with zeros for a row that is not encoded yet."""
        vectors = self.table.get_vectors(rows)
        is_encoded = vectors.any(axis=1)
        vectors -= self.centroid
        vectors *= (is_encoded / (np.sqrt(np.vecdot(vectors, vectors)) + 1e-6))[:, None]
        return vectors
