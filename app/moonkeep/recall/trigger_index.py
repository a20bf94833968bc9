"""Finds the memories whose triggers match a command, a path or error output."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import override

import numpy as np

from moonkeep.core.globs import matches_globs
from moonkeep.core.memory import Memory
from moonkeep.core.shell import Command, matches_prefix
from moonkeep.recall import trigger_terms
from moonkeep.recall.arrays import GrowableArray, Integers, Mask
from moonkeep.recall.keyword_index import TermIndex
from moonkeep.recall.postings import COUNT_BITS, COUNT_MASK
from moonkeep.recall.rows import RowTable
from moonkeep.recall.trigger_terms import COMMAND, DIRECTIVE_TERM, FRAGMENT, GLOB, TRIGGER_TERM

# The number of terms of a memory with triggers. A mean over the store would count the memories without any.
_TYPICAL_TERM_COUNT = 20
_GLOB_LITERAL = re.compile(r"[\w-]+(?![^\[]*\])")


class TriggerIndex(TermIndex):
    """The `find_*` methods return matching terms, whose rows `postings` has."""

    def __init__(self, path: Path, rows: RowTable) -> None:
        super().__init__(path, rows, trigger_terms.count_trigger_terms, trigger_terms.RULES_VERSION)
        self._patterns_by_key: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        self._grouped_term_count = 0
        self._group_new_patterns()
        self.has_written_triggers = self.postings.count_rows_with_term(TRIGGER_TERM) > 0
        self._statistics = GrowableArray(np.zeros((len(rows), 3), np.uint32))
        for column, term in enumerate((DIRECTIVE_TERM, TRIGGER_TERM)):
            entries = self.postings.get_term_postings(term)
            self._statistics.values[entries >> COUNT_BITS, column] = entries & COUNT_MASK
        self._statistics.values[:, 2] = [len(memory.content) if memory else 0 for memory in rows.memories]

    @override
    def append_memory(self, memory: Memory) -> Counter[str]:
        counts = super().append_memory(memory)
        self._group_new_patterns()
        self._statistics.append((counts[DIRECTIVE_TERM], counts[TRIGGER_TERM], len(memory.content)))
        self.has_written_triggers |= TRIGGER_TERM in counts
        return counts

    def get_row_statistics(self, rows: Integers) -> Integers:
        """Return three arrays for `rows`: their numbers of directives, written triggers and characters."""
        statistics: Integers = self._statistics.values[rows].T
        return statistics

    def find_globs(self, path: str) -> list[str]:
        return [
            term
            for term, glob in self._iter_patterns(GLOB, trigger_terms.get_path_keys(path))
            # The substring test avoids compiling most globs.
            if all(literal in path for literal in _GLOB_LITERAL.findall(glob)) and matches_globs([glob], path)
        ]

    def find_prefixes(self, command: Command) -> list[str]:
        line = " ".join(command)
        return [
            term
            for term, prefix in self._iter_patterns(COMMAND, [command[0]])
            # `npm run test` also matches `npm run test:unit`, but `git st` does not match `git stash`.
            if (line.startswith(prefix) and not f"{line} "[len(prefix) - 1 : len(prefix) + 1].isalnum())
            or matches_prefix(command, tuple(prefix.split(" ")))
        ]

    def find_errors(self, output: str) -> list[str]:
        text = trigger_terms.normalize_fragment(output)
        patterns = self._iter_patterns(FRAGMENT, trigger_terms.get_fragment_keys(text))
        fragment_terms = [term for term, fragment in patterns if fragment in text]
        return fragment_terms + trigger_terms.build_error_code_terms(output)

    @override
    def _compute_average_length(self, row_mask: Mask, memory_count: int) -> float:
        return _TYPICAL_TERM_COUNT

    def _group_new_patterns(self) -> None:
        vocabulary = self.postings.vocabulary
        for term in vocabulary.iter_terms(self._grouped_term_count):
            if len(fields := term.split("\t", 2)) == 3:
                self._patterns_by_key[fields[0], fields[1]].append(fields[2])
        self._grouped_term_count = len(vocabulary)

    def _iter_patterns(self, kind: str, keys: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Yield (term, pattern) for the patterns of `kind` that have one of `keys`."""
        for key in keys:
            for pattern in self._patterns_by_key.get((kind, key), ()):
                yield f"{kind}\t{key}\t{pattern}", pattern
