"""How prompts, actions, saves and launch grow from 10,000 to 100,000 memories in one workspace.

A composed text gets the mean vector of its sentences. That saves half an hour of encoding, and a scan takes
the same time for any vectors.
"""

from contextlib import closing
from functools import cache
from statistics import median

import msgspec
import numpy as np
import psutil

from moonkeep.core.memory import Memory
from moonkeep.recall.model import manifest
from moonkeep.recall.model.encoder import Encoder
from moonkeep.recall.rows import compute_text_key, get_indexed_text
from moonkeep.recall.vector_cache import open_vector_cache
from moonkeep.recall.vectors import quantize_vector
from tests.bench.feature_inputs import FeatureInputs
from tests.bench.recall_service import MoonkeepDriver, measure_milliseconds, print_table
from tests.bench.recall_sets import load_prompts
from tests.bench.recall_speed import SAVE_COUNT, measure_launch, measure_medians
from tests.support.encoder import get_model_directory

SIZES = (10_000, 100_000)


def create_vector_estimator():
    """Return a function that gives a text's vector, estimating it for the texts of `build_workload`."""
    directory = get_model_directory()
    encode_text = cache(Encoder(directory, manifest.load_verified_manifest(directory)).encode_text)

    def estimate_vector(text):
        *sentences, last_line = text.split("\n")
        if not last_line.startswith("See module"):
            return encode_text(text)
        total = np.sum([*map(encode_text, sentences)], axis=0)
        return total / np.linalg.norm(total)

    return estimate_vector


def create_populated_service(records, encode):
    """Return a stopped service that stores `records`, with cached vectors if `encode` is given."""
    moonkeep = MoonkeepDriver(semantic=bool(encode))
    moonkeep.service.run_cli("config", "set", "recall.semantic", "false").check_returncode()
    moonkeep.start()
    moonkeep.add_memories(records)
    moonkeep.stop()
    if encode:
        moonkeep.service.run_cli("config", "set", "recall.semantic", "true").check_returncode()
        with closing(open_vector_cache(moonkeep.service.home / "cache")) as vectors:
            for record in moonkeep.service.read_stored_memories():
                memory = msgspec.convert(record, Memory)
                vector = encode(get_indexed_text(memory))
                vectors.add_records(quantize_vector(compute_text_key(memory), vector))
        # The first launch with the model also encodes the generic prompts.
        moonkeep.start()
        moonkeep.wait_until_indexed()
        moonkeep.stop()
    return moonkeep


def measure_steps(stores, episodes):
    """Return each store's median milliseconds for the prompts and for the actions of `episodes`."""
    prompt_times, action_times = ([[] for _ in stores] for _ in range(2))
    for episode in episodes:
        for index, store in enumerate(stores):
            prompt, *actions = (
                measure_milliseconds(store.send_step, step, episode["id"]) for step in episode["steps"]
            )
            prompt_times[index].append(prompt)
            action_times[index] += actions
    return {
        "Real prompt, median ms": [*map(median, prompt_times)],
        "Action, median ms": [*map(median, action_times)],
    }


def print_report(data_directory, episodes_directory):
    inputs, rows = FeatureInputs(max(SIZES), data_directory, episodes_directory), []
    for mode, encode in (("Keywords only", None), ("With the model", create_vector_estimator())):
        small, large = stores = [create_populated_service(inputs.records[:size], encode) for size in SIZES]
        with closing(small), closing(large):
            launches = [measure_launch(store, store.send_prompt, load_prompts()[0]) for store in stores]
            measurements = {
                "Prompt, median ms": measure_medians([store.send_prompt for store in stores], load_prompts()),
                **measure_steps(stores, inputs.episodes),
                "Durable save, median ms": measure_medians(
                    [store.save_memory for store in stores], inputs.take_new_texts(SAVE_COUNT), stores
                ),
                "Launch to first recall, ms": [first for first, _ in launches],
                "RSS, MB": [psutil.Process(store.process.pid).memory_info().rss / 2**20 for store in stores],
            }
        rows += [
            [mode, name, f"{a:.2f}", f"{b:.2f}", f"{b / a:.1f}x"] for name, (a, b) in measurements.items()
        ]
    print_table(["", "", *(f"{size:,}" for size in SIZES), "Growth"], rows)
