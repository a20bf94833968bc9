"""numpy type aliases, a growable array and top-k selection."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Floats = NDArray[np.floating[Any]]
type Integers = NDArray[np.integer[Any]]
type Mask = NDArray[np.bool_]

_MIN_SPARE_CAPACITY = 2


class GrowableArray:
    """Appends in amortized constant time. An earlier `values` view stays valid for other threads."""

    def __init__(self, values: NDArray[Any]) -> None:
        self._buffer = self.values = values

    def __len__(self) -> int:
        return len(self.values)

    def append(self, value: ArrayLike) -> None:
        self.append_zeros(1)[0] = value

    def append_zeros(self, count: int) -> NDArray[Any]:
        """Append `count` zeros, and return a writable view of them."""
        start, end = len(self), len(self) + count
        if end > len(self._buffer):
            # Doubling would waste megabytes: the allocator often clears the spare pages, which maps them.
            capacity = end + end // 8 + _MIN_SPARE_CAPACITY
            self._buffer = np.zeros((capacity, *self.values.shape[1:]), self.values.dtype)
            self._buffer[:start] = self.values
        self.values = self._buffer[:end]
        return self.values[start:]


def select_top_rows(scores: Floats, count: int, min_score: float = 0.0) -> Integers:
    """Return the indexes of the `count` highest `scores` above `min_score`, unordered."""
    rows = np.flatnonzero(scores > min_score)
    if len(rows) <= count:
        return rows
    return rows[np.argpartition(scores[rows], len(rows) - count - 1)[len(rows) - count :]]
