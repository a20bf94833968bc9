"""The evidence for each memory, accumulated over the steps of one turn."""

from collections.abc import Mapping
from itertools import compress, islice

import numpy as np

from moonkeep.recall import turn_model
from moonkeep.recall.arrays import Floats, GrowableArray, Integers
from moonkeep.recall.steps import Evidence, EvidenceKind
from moonkeep.recall.turn_model import Signal
from moonkeep.recall.vectors import CenteredVectors

# Both limits keep the cost of an action independent of the turn's length.
_MAX_ACTIVITY_TERMS, _MAX_ROWS = 40, 256
_KIND_BY_SIGNAL: dict[int, EvidenceKind] = {
    Signal.PROMPT_TEXT: "text",
    Signal.PROMPT_TASKS: "task",
    Signal.PROMPT_MEANING: "meaning",
    Signal.ACTIVITY_TEXT: "text",
    Signal.ACTION_TASKS: "task",
    Signal.PATH_MENTION: "path",
    Signal.PATH_TRIGGER: "path",
    Signal.COMMAND_TRIGGER: "command",
    Signal.ERROR_TRIGGER: "error",
}


class TurnEvidence:
    """Create one for each prompt, and pass it to `RecallEngine.recall_step` with every step of that turn."""

    def __init__(self) -> None:
        # The terms of the latest activities, oldest first.
        self.activity_weights: dict[str, float] = {}
        # Set once an action matches any memory. Until then the turn may be off topic.
        self.is_project_work = False
        # The log odds of the rows that a step recalled by itself, through the gate or a specific trigger.
        self.direct_log_odds: dict[int, float] = {}
        # Set by a prompt that was encoded.
        self.centered_vectors: CenteredVectors | None = None
        # Indexes into `_signals`, in ascending order.
        self._slot_by_row: dict[int, int] = {}
        self._signals = GrowableArray(np.zeros((0, len(Signal)), np.float32))
        self._details: dict[tuple[int, int], str] = {}
        self._recalled_rows: set[int] = set()
        self._recalled_chars = 0

    def add_activity(self, weights: Mapping[str, float]) -> bool:
        """Add the terms of an action. Return whether any is new."""
        if weights.keys() <= self.activity_weights.keys():
            return False
        merged = {term: weight for term, weight in self.activity_weights.items() if term not in weights}
        merged |= weights
        self.activity_weights = dict(islice(merged.items(), max(len(merged) - _MAX_ACTIVITY_TERMS, 0), None))
        return True

    def add_signal(self, signal: Signal, rows: list[int], values: Floats | float, detail: str = "") -> None:
        """Raise `signal` to `values` in `rows`. `detail` names what matched."""
        slots = self._allocate_slots(rows)
        column = self._signals.values[:, signal]
        if detail:
            self._details |= {
                (row, signal): detail for row in compress(rows, (values > column[slots]).tolist())
            }
        column[slots] = np.maximum(column[slots], values)

    def add_direct_match(self, row: int, log_odds: float) -> None:
        self._allocate_slots([row])
        self.direct_log_odds[row] = max(log_odds, self.direct_log_odds.get(row, log_odds))

    def get_signals(self) -> tuple[Integers, Floats]:
        """Return the rows that have evidence, and a matrix with one column for each `Signal`."""
        return np.fromiter(self._slot_by_row, np.int64, len(self._slot_by_row)), self._signals.values

    def get_evidence(self, row: int, signal: int) -> Evidence:
        return Evidence(_KIND_BY_SIGNAL[signal], self._details.get((row, signal), ""))

    def decide_recall(self, row: int, log_odds: float, length: int) -> bool:
        """Return whether to recall `row`. Call it in descending order of `log_odds`."""
        threshold = turn_model.compute_threshold(self._recalled_chars)
        if row not in self._recalled_rows and (log_odds > threshold or row in self.direct_log_odds):
            self._recalled_rows.add(row)
            self._recalled_chars += length
        return row in self._recalled_rows

    def prune_rows(self, ranked_rows: Integers) -> None:
        """If there are too many rows, keep only the first of `ranked_rows`."""
        if len(self._slot_by_row) > _MAX_ROWS:
            rows = ranked_rows[: _MAX_ROWS // 2].tolist()
            self._signals = GrowableArray(self._signals.values[self._allocate_slots(rows)])
            self._slot_by_row = {row: slot for slot, row in enumerate(rows)}
            self._details = {key: text for key, text in self._details.items() if key[0] in self._slot_by_row}

    def _allocate_slots(self, rows: list[int]) -> Integers:
        slot_by_row = self._slot_by_row
        slots = np.array([slot_by_row.setdefault(row, len(slot_by_row)) for row in rows], np.intp)
        self._signals.append_zeros(len(slot_by_row) - len(self._signals))
        return slots
