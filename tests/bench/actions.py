"""Times `session.action` against a keyword-only prompt at 10,000 memories, through the socket.

python -m tests.bench.actions --data DIRECTORY
"""

import argparse
import itertools
import statistics
from collections import defaultdict
from pathlib import Path

from tests.bench.recall_service import MoonkeepDriver, measure_milliseconds, print_table
from tests.bench.recall_sets import load_episode_sets

_MEMORY_COUNT = 10_000
_GUARD_COUNT, _GLOB_COUNT = 50, 200


def measure_steps(driver, episodes, label):
    """Replay `episodes`, and return a table row for each kind of step."""
    durations = defaultdict(list)
    for index, episode in enumerate(episodes):
        for step in episode["steps"]:
            durations[step["kind"]].append(measure_milliseconds(driver.send_step, step, f"{label}{index}"))
    prompt_median = statistics.median(durations["prompt"])
    return [
        [
            label,
            kind,
            str(len(values)),
            f"{statistics.median(values):.2f}",
            f"{statistics.quantiles(values, n=20)[-1]:.2f}",
            f"{statistics.median(values) / prompt_median:.2f}",
        ]
        for kind, values in durations.items()
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the directory of the episode sets")
    datasets = load_episode_sets(parser.parse_args().data).values()
    episodes = [episode for dataset in datasets for episode in dataset["episodes"]]
    memories = itertools.cycle(memory for dataset in datasets for memory in dataset["memories"])
    driver = MoonkeepDriver(semantic=False)
    try:
        driver.start()
        driver.add_memories(
            {
                "title": memory["title"],
                "content": f"{memory['text']} ({index})",
                "triggers": memory["triggers"],
            }
            for index, memory in zip(range(_MEMORY_COUNT), memories, strict=False)
        )
        measure_steps(driver, episodes[:20], "warm-up")
        rows = measure_steps(driver, episodes, "plain")
        driver.add_memories(
            [{"content": f"Guard {index}", "guards": [f"git task{index}"]} for index in range(_GUARD_COUNT)]
            + [
                {"content": f"Rule {index}", "applies_to": [f"module{index}/**/*.{{ts,py}}"]}
                for index in range(_GLOB_COUNT)
            ]
        )
        rows += measure_steps(driver, episodes, f"{_GUARD_COUNT} guards, {_GLOB_COUNT} globs")
    finally:
        driver.close()
    print_table(["Store", "Step", "Count", "Median ms", "p95 ms", "Median / prompt's"], rows)


if __name__ == "__main__":
    main()
