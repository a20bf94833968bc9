"""Fits the weights in `moonkeep.recall.gate` on the tuning set, and prints them.

    python -m tests.bench.recall_gate --data DIRECTORY

Run it after a change to the model, the terms, the generic prompts or the features.
"""

import argparse
import io
import random
import subprocess
import tarfile
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from moonkeep.core.memory_filter import MemoryFilter
from moonkeep.recall.gate import RelevanceFeatures
from tests.bench.logistic_regression import fit_coefficients
from tests.bench.recall_sets import load_corpora, load_unrelated_texts
from tests.support.encoder import get_model_directory, make_memory, open_engine

CANDIDATE_COUNT = 16
RIDGE_PENALTY = 2.0
PASTED_CODE_COMMIT = "fabfe1c"
# Allowed fraction of unanswerable prompts with an injection. A quarter of those in the set are on the
# project's own topic, the hardest case, so rates in practice are lower.
FALSE_INJECTION_RATES = {
    "KEYWORD_WEIGHTS": {"isolated": 0.06, "mixed": 0.06},
    "SEMANTIC_WEIGHTS": {"isolated": 0.125, "mixed": 0.1},
}


@cache
def load_pasted_prompts():
    """Return long prompts that match no stored project: excerpts of source code at a fixed commit."""
    archive = subprocess.run(
        ["git", "-C", Path(__file__).parents[2], "archive", PASTED_CODE_COMMIT, "app"],
        capture_output=True,
        check=True,
    )
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        sources = [tar.extractfile(file).read().decode() for file in tar if file.size > 6000]
    rng = random.Random(0)
    excerpts = (source[2000 : 2000 + rng.randint(500, 4000)] for source in rng.sample(sources, 6))
    return [{"text": f"{excerpt}\nwhat does this do?", "relevant": []} for excerpt in excerpts]


def generate_stores(corpus, rng):
    """Yield (kind, sample weight, memory filter, prompts) for each simulated store."""
    name, prompts = corpus["id"], corpus["queries"] + load_pasted_prompts()
    yield "isolated", 1.0, MemoryFilter(workspaces=frozenset({name})), prompts
    yield "mixed", 1.0, MemoryFilter(workspaces=frozenset({name, "unrelated"})), prompts
    for size in [1] * 20 + [5] * 6:
        sampled_ids = frozenset(record["id"] for record in rng.sample(corpus["memories"], size))
        sampled_prompts = [
            prompt
            for prompt in prompts
            if (sampled_ids & set(prompt["relevant"]) if prompt["relevant"] else rng.random() < 0.15)
        ]
        yield "tiny", 0.3, MemoryFilter(workspaces=frozenset({name}), projects=sampled_ids), sampled_prompts


def find_matches(engine, prompt, memory_filter):
    """Return the gate's candidates for `prompt`, best first."""
    matcher, matches = engine.create_matcher(memory_filter), []
    for text, weights in matcher.prepare_queries(prompt):
        scores = matcher.keyword_index.compute_scores(weights, matcher.row_mask)
        matches += matcher.build_matches(
            matcher.rank_rows(text, weights, scores, CANDIDATE_COUNT), CANDIDATE_COUNT
        )
    return sorted(matches, key=lambda match: -match.score)


def collect_observations(engine, memories, tuning_corpora):
    """Yield (store kind, sample weight, has answer, features, labels) for each prompt."""
    rng = random.Random(0)
    for corpus in tuning_corpora:
        for kind, weight, memory_filter, prompts in generate_stores(corpus, rng):
            for prompt in prompts:
                matches = find_matches(engine, prompt["text"], memory_filter)
                features = np.array([match.features for match in matches]).reshape(
                    -1, len(RelevanceFeatures._fields)
                )
                labels = [
                    bool(set(memories[match.row].projects) & set(prompt["relevant"])) for match in matches
                ]
                yield kind, weight, bool(prompt["relevant"]), features, np.array(labels, bool)


def fit_weights(observations):
    """Fit a logistic regression on all features except `bias` and `store_size`."""
    features = np.concatenate([rows[:5, 2:] for *_, rows, _ in observations])
    labels = np.concatenate([labels[:5] for *_, labels in observations])
    # Down-weight negatives of answerable prompts: unlabelled memories are often useful too.
    weights = np.concatenate(
        [
            weight * np.where(has_answer & ~labels[:5], 0.25, 1)
            for _, weight, has_answer, _, labels in observations
        ]
    )
    return np.array([0, 0, *fit_coefficients(features, labels, weights, RIDGE_PENALTY)])


def calibrate_weights(observations, weights, rates):
    """Set the `bias` and `store_size` weights so that false injections occur at `rates`."""
    unanswerable = [(kind, rows) for kind, _, has_answer, rows, _ in observations if not has_answer]
    isolated_threshold, mixed_threshold = (
        np.quantile(
            [(rows @ weights).max(initial=-999) for kind, rows in unanswerable if kind == store_kind],
            1 - rates[store_kind],
        )
        for store_kind in ("isolated", "mixed")
    )
    size = max(rows[0, 1] for _, rows in unanswerable if len(rows))
    return np.array([-isolated_threshold, min(isolated_threshold - mixed_threshold, 0) / size, *weights[2:]])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the directory of the third-party sets")
    tuning_corpora = load_corpora("tuning")
    memories = [
        make_memory(text, workspace="unrelated") for text in load_unrelated_texts(parser.parse_args().data)
    ]
    for corpus in tuning_corpora:
        memories += [
            make_memory(record["text"], workspace=corpus["id"], projects=(record["id"],))
            for record in corpus["memories"]
        ]
    for name, rates in FALSE_INJECTION_RATES.items():
        model = get_model_directory() if name == "SEMANTIC_WEIGHTS" else None
        with (
            tempfile.TemporaryDirectory() as directory,
            open_engine(Path(directory), memories, model, timeout=900) as engine,
        ):
            observations = list(collect_observations(engine, memories, tuning_corpora))
        weights = calibrate_weights(observations, fit_weights(observations), rates)
        print(name, "=", RelevanceFeatures(*weights.round(2).tolist()))
        for store_kind in ("isolated", "mixed", "tiny"):
            hits = [
                ((rows @ weights > 0) & labels).any()
                for kind, _, has_answer, rows, labels in observations
                if kind == store_kind and has_answer
            ]
            print(f"#   {store_kind}: the right memory is injected for {np.mean(hits):.0%}")


if __name__ == "__main__":
    main()
