"""Prompts, saves, launch and memory, against MemPalace on the same texts."""

import time
from contextlib import ExitStack, closing
from statistics import median

import psutil

from tests.bench.peers import MemPalace
from tests.bench.recall_service import MoonkeepDriver, measure_milliseconds, print_table
from tests.bench.recall_sets import build_workload, load_prompts

SIZES = (1000, 10_000)
SAVE_COUNT = 40
# The systems are measured in interleaved rounds, so that load on the machine affects all equally.
_CALLS_PER_ROUND = 20
_IDLE_SECONDS = 0.3


def measure_medians(actions, inputs, drivers=()):
    """Each round starts once `drivers` have indexed what they saved, which would slow another system."""
    times = [[] for _ in actions]
    for start in range(0, len(inputs), _CALLS_PER_ROUND):
        for action, durations in zip(actions, times, strict=True):
            for driver in drivers:
                driver.wait_until_indexed()
            time.sleep(_IDLE_SECONDS)
            durations += [
                measure_milliseconds(action, text) for text in inputs[start : start + _CALLS_PER_ROUND]
            ]
    return [median(durations) for durations in times]


def measure_launch(system, run_query, text):
    """Return the milliseconds until the first result, and until the model and all vectors are loaded."""
    first = measure_milliseconds(system.start) + measure_milliseconds(run_query, text)
    return first, first + (
        measure_milliseconds(system.wait_until_indexed) if isinstance(system, MoonkeepDriver) else 0
    )


def measure_systems(drivers, palace, texts_to_save):
    systems, prompts = (*drivers, palace), load_prompts()
    query_functions = [*(moonkeep.send_prompt for moonkeep in drivers), palace.search_memories]
    launches = [
        measure_launch(system, run_query, prompts[0])
        for system, run_query in zip(systems, query_functions, strict=True)
    ]
    return {
        "Prompt, median ms": measure_medians(query_functions, prompts),
        "Durable save, median ms": measure_medians(
            [system.save_memory for system in systems], texts_to_save, drivers
        ),
        "Launch to first recall, ms": [first for first, _ in launches],
        "Launch to recall at its best, ms": [ready for _, ready in launches],
        "RSS, MB": [psutil.Process(system.process.pid).memory_info().rss / 2**20 for system in systems],
    }


def print_report(data_directory, episodes_directory):
    texts, rows, stored_count = build_workload(max(SIZES), data_directory, episodes_directory), [], 0
    with ExitStack() as stack:
        drivers = [
            stack.enter_context(closing(MoonkeepDriver(semantic=semantic))) for semantic in (True, False)
        ]
        palace = stack.enter_context(closing(MemPalace()))
        for size in SIZES:
            texts_to_load = texts[stored_count : size - SAVE_COUNT]
            texts_to_save = texts[size - SAVE_COUNT : size]
            stored_count = size
            palace.add_memories(texts_to_load)
            for moonkeep in drivers:
                moonkeep.start()
                moonkeep.add_memories([{"content": text} for text in texts_to_load])
                moonkeep.wait_until_indexed()
                moonkeep.stop()
            for name, (*moonkeep_values, peer_value) in measure_systems(
                drivers, palace, texts_to_save
            ).items():
                ratios = [
                    f"{value / peer_value:.2f}" if "RSS" in name else f"{peer_value / value:.1f}x"
                    for value in moonkeep_values
                ]
                cells = [
                    f"{_format_number(value)} ({ratio})"
                    for value, ratio in zip(moonkeep_values, ratios, strict=True)
                ]
                rows.append([name, f"{size:,}", *cells, _format_number(peer_value)])
            for system in (*drivers, palace):
                system.stop()
    print_table(["", "Memories", "Moonkeep", "Keywords only", "MemPalace"], rows)


def _format_number(value):
    return f"{value:.2f}" if value < 10 else f"{value:.0f}"
