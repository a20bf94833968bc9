"""Pairs the notes that left a file with those that entered it, to tell a rewording from a replacement."""

from collections.abc import Sequence

from moonkeep.service.runtime.scheduler import Job

# Dice coefficient of the two word sets. It is 0.5 if two of four words are replaced.
_MIN_SIMILARITY = 0.5
# Beyond this many pairs, only notes with the same words are paired, which takes linear time.
_MAX_COMPARED_PAIRS = 250_000


def pair_rewordings(old: Sequence[frozenset[int]], new: Sequence[frozenset[int]]) -> Job[dict[int, int]]:
    """Return a one-to-one mapping from indexes in `new` to indexes in `old`, most similar pairs first."""
    if len(old) * len(new) > _MAX_COMPARED_PAIRS:
        old_indexes = {words: index for index, words in enumerate(old)}
        return {index: old_indexes.pop(words) for index, words in enumerate(new) if words in old_indexes}
    candidates = []
    for new_index, new_words in enumerate(new if old else ()):
        for old_index, old_words in enumerate(old):
            similarity = 2 * len(new_words & old_words) / max(len(new_words) + len(old_words), 1)
            if similarity >= _MIN_SIMILARITY:
                candidates.append((-similarity, new_index, old_index))
        yield None
    pairs: dict[int, int] = {}
    paired_old_indexes = set()
    for _, new_index, old_index in sorted(candidates):
        if new_index not in pairs and old_index not in paired_old_indexes:
            pairs[new_index] = old_index
            paired_old_indexes.add(old_index)
    return pairs
