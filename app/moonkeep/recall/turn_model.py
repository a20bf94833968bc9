"""The model that decides at each action, from all evidence of the turn, whether a memory is injected.

It is a logistic regression with one set of weights for each kind of memory: with or without a vector, and
with or without written triggers. `python -m tests.bench.recall_turn_model` fits them.
"""

import math
from enum import IntEnum
from typing import NamedTuple

import msgspec
import numpy as np

from moonkeep.common.assets import RESOURCES_DIRECTORY
from moonkeep.recall.arrays import Floats, Integers
from moonkeep.recall.vectors import CenteredVectors

WEIGHTS_PATH = RESOURCES_DIRECTORY / "recall" / "turn_weights.json"


class Signal(IntEnum):
    """The kinds of evidence. A memory keeps the maximum of each over the turn."""

    # The keyword score of the prompt against the text, and against `triggers.tasks`.
    PROMPT_TEXT, PROMPT_TASKS = 0, 1
    # The margin of the prompt's cosine over the other candidates.
    PROMPT_MEANING = 2
    # The keyword score of all the turn's activities against the text.
    ACTIVITY_TEXT = 3
    # The keyword score of one action against `triggers.tasks`.
    ACTION_TASKS = 4
    # The rarity of a file name or directory that both a step and the text mention.
    PATH_MENTION = 5
    # A matching trigger: 1 if it is the only one, and less the more memories match.
    PATH_TRIGGER, COMMAND_TRIGGER, ERROR_TRIGGER = 6, 7, 8


FEATURE_NAMES = (
    *(signal.name.lower() for signal in Signal),
    "directives",
    "length",
    "cohesion",
    "store_size",
    "bias",
)
COHESION, STORE_SIZE, BIAS = range(len(FEATURE_NAMES) - 3, len(FEATURE_NAMES))
# Indexed by `2 * has_vector + has_triggers`.
VARIANT_NAMES = ("keywords", "keywords, triggers", "vectors", "vectors, triggers")
# With fewer triggers, that none of them matches is not evidence against the memory.
_MIN_TRIGGER_COUNT = 3
_BASELINE_MEMORY_COUNT = 128
_BASELINE_CHARS, _MIN_CHARS = 300, 40
# Below this size a store has few random matches, and too few vectors to measure a margin against.
_SMALL_STORE_SIZE, _MAX_SMALL_STORE_FACTOR = 40, 1.6
_COHESION_CANDIDATES, _COHESION_ANCHORS = 24, 8
# The threshold reaches 1 when a turn has recalled this many characters.
_CHARS_PER_THRESHOLD = 6000


class Candidates(NamedTuple):
    rows: Integers
    # One column for each of `FEATURE_NAMES`.
    features: Floats
    # Indexes into `VARIANT_NAMES`.
    variants: Integers
    lengths: Integers


def load_weights() -> Floats:
    """Return a matrix with one row for each of `VARIANT_NAMES`."""
    weights = msgspec.json.decode(WEIGHTS_PATH.read_bytes())
    return np.array([[weights[variant][name] for name in FEATURE_NAMES] for variant in VARIANT_NAMES], float)


WEIGHTS = load_weights()


def build_features(
    signals: Floats, directive_counts: Integers, lengths: Integers, memory_count: int
) -> Floats:
    """Return the features of the candidates, with 0 for `cohesion`."""
    features = np.zeros((len(signals), len(FEATURE_NAMES)))
    features[:, : len(Signal)] = signals
    if 0 < memory_count < _SMALL_STORE_SIZE:
        features[:, Signal.ACTIVITY_TEXT] *= min(
            (_SMALL_STORE_SIZE / memory_count) ** 0.5, _MAX_SMALL_STORE_FACTOR
        )
        features[:, Signal.PROMPT_MEANING] *= memory_count / _SMALL_STORE_SIZE
    features[:, len(Signal)] = np.log1p(directive_counts)
    features[:, len(Signal) + 1] = np.log(np.maximum(lengths, _MIN_CHARS) / _BASELINE_CHARS)
    features[:, STORE_SIZE] = math.log(max(memory_count / _BASELINE_MEMORY_COUNT, 1))
    features[:, BIAS] = 1
    return features


def compute_cohesion(rows: Integers, log_odds: Floats, centered_vectors: CenteredVectors) -> Floats:
    """Return each candidate's mean cosine to the most probable others, since a task has one subject."""
    best = np.argsort(-log_odds, kind="stable")[:_COHESION_CANDIDATES]
    vectors = centered_vectors.get_vectors(rows[best])
    cosines = vectors @ vectors[:_COHESION_ANCHORS].T
    np.fill_diagonal(cosines[:_COHESION_ANCHORS], 0)
    probabilities = (1 + np.tanh(log_odds[best[:_COHESION_ANCHORS]] / 2)) / 2
    cohesion = np.zeros(len(rows))
    cohesion[best] = cosines @ probabilities / (probabilities.sum() + 1)
    return cohesion


def compute_threshold(recalled_chars: int) -> float:
    """Return the log odds required to recall more. It rises, to reserve budget for strong evidence."""
    return (recalled_chars / _CHARS_PER_THRESHOLD) ** 2


def select_variants(has_vector: bool, trigger_counts: Integers) -> Integers:
    return 2 * has_vector + (trigger_counts >= _MIN_TRIGGER_COUNT)


def compute_trigger_signal(row_count: int, match_count: int) -> float:
    """`row_count` memories have this trigger, and `match_count` triggers match the same step."""
    return float((row_count * match_count) ** -0.125)
