"""Measures recall on real agent turns: the share of required memories delivered in time, and precision.

Each repository is scored through the socket, with weights fitted on the other repositories.
"""

import re
import sys
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

from tests.bench import recall_turn_model
from tests.bench.recall_quality import PEERS
from tests.bench.recall_service import MoonkeepDriver, print_table
from tests.bench.recall_sets import get_allowed_ids, load_episode_sets

# A memory counts as delivered if this share of its words is injected.
MIN_WORD_SHARE = 0.9
# (semantic, triggers)
CONFIGURATIONS = {
    "Moonkeep": (True, True),
    "Keywords only": (False, True),
    "No written triggers": (True, False),
    "Keywords only, no written triggers": (False, False),
}
_SERVICE_SCRIPT = """import runpy
from moonkeep.recall import turn_model
turn_model.WEIGHTS[:] = {weights}
runpy.run_module("moonkeep", run_name="__main__")"""


def contains_text(injected_text, memory_text):
    words = set(re.findall(r"\w+", memory_text))
    return len(words & set(re.findall(r"\w+", injected_text))) >= MIN_WORD_SHARE * len(words)


def score_episode(dataset, episode, injections):
    """`injections` has the injected text and memories of each step."""
    counts = Counter(episodes=1, required=len(episode["required"]))
    delivery_steps = {}
    for step_index, (text, memories) in enumerate(injections):
        counts["characters"] += len(text)
        for memory in memories:
            counts["injected"] += 1
            counts["allowed"] += memory["id"] in get_allowed_ids(dataset, episode)
            if contains_text(text, memory["text"]):
                delivery_steps.setdefault(memory["id"], step_index)
    for label in episode["required"]:
        steps = (delivery_steps.get(id_, sys.maxsize) for id_ in (label["id"], *label.get("equivalent", [])))
        counts["delivered"] += min(steps) <= label["by_step"]
    return counts


def score_moonkeep(datasets, weights_by_repository, *, semantic, triggers):
    counts = Counter()
    for name, dataset in datasets.items():
        with closing(MoonkeepDriver(semantic=semantic)) as moonkeep:
            script = _SERVICE_SCRIPT.format(weights=weights_by_repository[name].tolist())
            moonkeep.service.command = (sys.executable, "-c", script)
            moonkeep.start()
            records = [
                {
                    "title": memory["title"],
                    "content": memory["text"],
                    "triggers": memory["triggers"] if triggers else {},
                }
                for memory in dataset["memories"]
            ]
            memory_by_id = dict(zip(moonkeep.add_memories(records), dataset["memories"], strict=True))
            moonkeep.wait_until_indexed()
            for episode in dataset["episodes"]:
                replies = (moonkeep.send_step(step, episode["id"]) for step in episode["steps"])
                injections = [
                    (
                        reply["text"] or "",
                        [memory_by_id[id_] for id_ in (*reply.get("snapshot", []), *reply["recalled"])],
                    )
                    for reply in replies
                ]
                counts += score_episode(dataset, episode, injections)
    return counts


def score_peer(datasets, rank_memories):
    """A peer has no notion of actions, so it returns its five best memories for the prompt."""
    counts = Counter()
    for dataset in datasets.values():
        texts = [f"{memory['title']}: {memory['text']}" for memory in dataset["memories"]]
        prompts = [episode["steps"][0]["text"] for episode in dataset["episodes"]]
        for episode, indexes in zip(dataset["episodes"], rank_memories(texts, prompts), strict=True):
            injection = (
                "\n".join(texts[index] for index in indexes),
                [dataset["memories"][index] for index in indexes],
            )
            counts += score_episode(dataset, episode, [injection])
    return counts


def print_report(episodes_directory, cache_directory, *, with_peers):
    datasets = load_episode_sets(episodes_directory)
    with tempfile.TemporaryDirectory() as directory:
        variants = recall_turn_model.collect_variants(datasets, cache_directory or Path(directory))
    weights = {name: recall_turn_model.fit_weights(variants, excluded_repository=name) for name in datasets}
    counts_by_system = {
        name: score_moonkeep(datasets, weights, semantic=semantic, triggers=triggers)
        for name, (semantic, triggers) in CONFIGURATIONS.items()
    } | {name: score_peer(datasets, peer) for name, peer in PEERS.items() if with_peers}
    print_table(
        ["Real turns", "Delivered", "Precision", "Memories a turn", "Characters a turn"],
        [
            [
                name,
                f"{counts['delivered'] / counts['required']:.3f}",
                f"{counts['allowed'] / counts['injected']:.3f}",
                f"{counts['injected'] / counts['episodes']:.1f}",
                f"{counts['characters'] / counts['episodes']:,.0f}",
            ]
            for name, counts in counts_by_system.items()
        ],
    )
