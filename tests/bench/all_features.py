"""Every feature through every interface, at three sizes, with and without the model. Median milliseconds.

packaging/desktop.sh python -m tests.bench.all_features --episodes DIRECTORY [--data DIRECTORY] [OPTION...]
"""

import argparse
from contextlib import closing
from pathlib import Path

from tests.bench import features_clients, features_socket, tool_calls
from tests.bench.feature_inputs import FeatureInputs, measure_median
from tests.bench.recall_scale import create_populated_service, create_vector_estimator
from tests.bench.recall_service import measure_milliseconds, print_table

_PARTS = {
    "recall": features_socket.measure_recall,
    "queries": features_socket.measure_queries,
    "writes": features_socket.measure_writes,
    "tools": features_socket.measure_tools,
    "instruction-file": features_socket.measure_instruction_file,
    "sync": features_socket.measure_sync,
    "commands": features_clients.measure_commands,
    "hook": features_clients.measure_hook,
    "mcp": features_clients.measure_mcp,
    "dsh": features_clients.measure_dsh,
    "windows": features_clients.measure_windows,
    "tool-calls": tool_calls.measure_tool_calls,
    "background-tasks": features_clients.measure_background_tasks,
}


def measure_store(app, inputs, part_names):
    with closing(app):
        timings = {"Launch": measure_milliseconds(app.start)}
        for name in part_names:
            app.wait_until_indexed()
            timings |= _PARTS[name](app, inputs)
        app.stop()
        timings["`moonkeep search`, no service"] = measure_median(
            lambda word: app.service.run_cli("search", word).check_returncode(), ("test", "build", "file")
        )
    return timings


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the directory of the third-party sets")
    parser.add_argument("--episodes", type=Path, required=True, help="the directory of the episode files")
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 10_000, 100_000])
    parser.add_argument("--only", nargs="+", choices=_PARTS, default=list(_PARTS))
    parser.add_argument("--keywords-only", action="store_true")
    options = parser.parse_args()
    inputs = FeatureInputs(max(options.sizes), options.data, options.episodes)
    modes = {"Keywords": None} | (
        {} if options.keywords_only else {"With the model": create_vector_estimator()}
    )
    columns = [
        [
            measure_store(create_populated_service(inputs.records[:size], encode), inputs, options.only)
            for size in options.sizes
        ]
        for encode in modes.values()
    ]
    rows = [
        [
            name,
            *(
                " / ".join(f"{store[name]:,.{int(store[name] < 10)}f}" for store in column)
                for column in columns
            ),
        ]
        for name in columns[0][0]
    ]
    print_table([" / ".join(f"{size:,}" for size in options.sizes), *modes], rows)


if __name__ == "__main__":
    main()
