"""Fits the weights of `moonkeep.recall.turn_model` on recall episodes, and writes `turn_weights.json`.

    python -m tests.bench.recall_turn_model --episodes DIRECTORY [--cache DIRECTORY]

Run it after a change to the gate, the terms, the activities or the signals.
"""

import argparse
import json
import tempfile
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from moonkeep.core.memory import Triggers
from moonkeep.core.memory_filter import MemoryFilter
from moonkeep.core.steps import Step
from moonkeep.recall import turn_model
from moonkeep.recall.turn import TurnEvidence
from moonkeep.recall.turn_model import BIAS, COHESION, FEATURE_NAMES, STORE_SIZE, VARIANT_NAMES, Signal
from tests.bench.logistic_regression import fit_coefficients
from tests.bench.recall_sets import get_allowed_ids, load_episode_sets
from tests.support.encoder import get_model_directory, make_memory, open_engine

RIDGE_PENALTY = 30.0
REQUIRED_WEIGHT, EQUIVALENT_WEIGHT, ACCEPTABLE_WEIGHT = 3.0, 1.0, 0.4
# The mean characters of entries a turn. With their frames, that stays below 3,500.
TARGET_CHARS = 2950
# The id, date and separators of an entry.
ENTRY_OVERHEAD_CHARS = 50
MAX_ENTRIES, FIT_ROUNDS = 20, 3
TRIGGER_COLUMNS = [
    Signal.PROMPT_TASKS,
    Signal.ACTION_TASKS,
    Signal.PATH_TRIGGER,
    Signal.COMMAND_TRIGGER,
    Signal.ERROR_TRIGGER,
]


class Observation(NamedTuple):
    """One replayed episode."""

    repository: str
    # The candidates after each action.
    steps: list
    turn: TurnEvidence
    # (step index, candidate index, label, sample weight)
    samples: list
    # The characters of each row's content, and of its entry.
    lengths: np.ndarray
    costs: np.ndarray


def replay_episode(engine, memory_filter, episode):
    """Return the candidates after each action, and the turn's final evidence."""
    turn, steps = TurnEvidence(), []
    for fields in episode["steps"]:
        step = Step(fields["kind"], fields["text"], fields.get("command", ""))
        step_matcher = engine.create_step_matcher(turn, step, memory_filter)
        if step.kind == "prompt":
            step_matcher.add_prompt(step.text, 5)
        else:
            step_matcher.add_action(step)
            steps.append(step_matcher.build_candidates())
    return steps, turn


def iter_samples(steps, episode, allowed_ids, memories):
    """Yield a required memory at the last step at which it helps, and any other early and at the end."""
    required = {}
    for label in episode["required"]:
        last_index = min(label["by_step"], len(steps)) - 1
        required = dict.fromkeys(label.get("equivalent", []), (last_index, EQUIVALENT_WEIGHT)) | required
        required[label["id"]] = last_index, REQUIRED_WEIGHT
    for step_index, candidates in enumerate(steps):
        for index, row in enumerate(candidates.rows.tolist()):
            memory_id = memories[row].origin
            if memory_id in required:
                if required[memory_id][0] == step_index:
                    yield step_index, index, True, required[memory_id][1]
            elif step_index in (len(steps) // 3, len(steps) - 1):
                is_allowed = memory_id in allowed_ids
                yield step_index, index, is_allowed, (ACCEPTABLE_WEIGHT if is_allowed else 1.0) / 2


def collect_observations(datasets, cache_directory, *, semantic, triggers):
    """Return the observations in each repository's own store, and in one store of all repositories."""
    memories = [
        make_memory(
            record["text"],
            title=record["title"],
            workspace=name,
            origin=record["id"],
            triggers=msgspec.convert(record["triggers"] if triggers else {}, Triggers),
        )
        for name, dataset in datasets.items()
        for record in dataset["memories"]
    ]
    lengths = np.array([len(memory.content) for memory in memories])
    costs = lengths + [len(memory.title) + ENTRY_OVERHEAD_CHARS for memory in memories]
    isolated, mixed = [], []
    model_directory = get_model_directory() if semantic else None
    with open_engine(cache_directory, memories, model_directory, timeout=900) as engine:
        for name, dataset in datasets.items():
            for episode in dataset["episodes"]:
                steps, turn = replay_episode(engine, MemoryFilter(workspaces=frozenset({name})), episode)
                samples = list(iter_samples(steps, episode, get_allowed_ids(dataset, episode), memories))
                isolated.append(Observation(name, steps, turn, samples, lengths, costs))
                mixed.append(
                    Observation(name, *replay_episode(engine, MemoryFilter(), episode), [], lengths, costs)
                )
    return isolated, mixed


def collect_variants(datasets, cache_directory):
    """Return the observations for each of `VARIANT_NAMES`."""
    return [
        collect_observations(
            datasets, cache_directory / f"triggers-{triggers}", semantic=semantic, triggers=triggers
        )
        for semantic in (False, True)
        for triggers in (False, True)
    ]


def update_cohesion(observations, weights):
    """Recompute the feature `cohesion`, which depends on the other weights, in place."""
    for observation in observations:
        for rows, features, *_ in observation.steps:
            features[:, COHESION] = 0
            if (vectors := observation.turn.centered_vectors) and weights.any():
                features[:, COHESION] = turn_model.compute_cohesion(rows, features @ weights, vectors)


def find_threshold(observations, weights, *, count_direct_matches=True):
    """Return the log odds above which the entries of a turn average `TARGET_CHARS`."""
    margins, costs = [], []
    for observation in observations:
        log_odds = np.full(len(observation.costs), -np.inf)
        for rows, features, *_ in observation.steps:
            log_odds[rows] = np.maximum(log_odds[rows], features @ weights)
        if count_direct_matches:
            log_odds[list(observation.turn.direct_log_odds)] = np.inf
        rows = np.argsort(-log_odds, kind="stable")[:MAX_ENTRIES]
        recalled_chars = np.cumsum(observation.lengths[rows]) - observation.lengths[rows]
        margins += [*log_odds[rows] - turn_model.compute_threshold(recalled_chars)]
        costs += [*observation.costs[rows]]
    order = np.argsort(margins, kind="stable")[::-1]
    index = np.searchsorted(np.cumsum(np.take(costs, order)), TARGET_CHARS * len(observations))
    return margins[order[index]]


def fit_variant(isolated, mixed, trigger_weights=None):
    """Return the weights of one variant. `trigger_weights` replace the fitted ones of `TRIGGER_COLUMNS`."""
    weights = np.zeros(len(FEATURE_NAMES))
    for _ in range(FIT_ROUNDS):
        update_cohesion(isolated, weights)
        samples = (
            (observation.steps[step_index].features[index, :STORE_SIZE], label, weight)
            for observation in isolated
            for step_index, index, label, weight in observation.samples
        )
        weights[:STORE_SIZE] = fit_coefficients(*map(np.array, zip(*samples, strict=True)), RIDGE_PENALTY)
        if trigger_weights is not None:
            weights[TRIGGER_COLUMNS] = trigger_weights
        weights[BIAS] -= find_threshold(isolated, weights)
    update_cohesion((*isolated, *mixed), weights)
    weights[BIAS] -= find_threshold(isolated, weights)
    # A larger store must not make the model recall more.
    isolated_threshold, mixed_threshold = (
        find_threshold(observations, weights, count_direct_matches=False)
        for observations in (isolated, mixed)
    )
    store_size = max(step.features[:, STORE_SIZE].max(initial=0) for item in mixed for step in item.steps)
    weights[STORE_SIZE] = min(isolated_threshold - mixed_threshold, 0) / (store_size or 1)
    return weights


def fit_weights(variants, excluded_repository=None):
    """Return the weights of all variants, fitted without the episodes of `excluded_repository`."""
    variants = [
        [
            [item for item in observations if item.repository != excluded_repository]
            for observations in variant
        ]
        for variant in variants
    ]
    matrix = []
    for without_triggers, with_triggers in batched(variants, 2, strict=True):
        weights = fit_variant(*with_triggers)
        # Derived triggers are too rare to fit, and a memory's first written triggers must count too.
        matrix += [fit_variant(*without_triggers, weights[TRIGGER_COLUMNS]), weights]
    return np.round(matrix, 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=Path, required=True, help="the directory of the episode files")
    parser.add_argument("--cache", type=Path, help="a directory in which to keep the vectors between runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        matrix = fit_weights(
            collect_variants(load_episode_sets(options.episodes), options.cache or Path(directory))
        )
    weights = {
        name: dict(zip(FEATURE_NAMES, row, strict=True))
        for name, row in zip(VARIANT_NAMES, (matrix + 0.0).tolist(), strict=True)
    }
    turn_model.WEIGHTS_PATH.write_text(json.dumps(weights, indent=2) + "\n")


if __name__ == "__main__":
    main()
