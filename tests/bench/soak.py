"""Memory, handles and the size of state.db over many prompts and reconnects.

python -m tests.bench.soak [--prompts N] [--semantic]
"""

import argparse
import itertools
from contextlib import closing

import psutil

from tests.bench.recall_service import MoonkeepDriver, print_table
from tests.bench.recall_sets import build_workload, load_prompts

RECONNECT_COUNT, CHECKPOINT_COUNT, PROMPTS_PER_CONVERSATION = 500, 5, 8


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prompts", type=int, default=100_000)
    parser.add_argument("--semantic", action="store_true", help="with the model")
    options = parser.parse_args()
    prompt_cycle, prompt_indexes, rows = itertools.cycle(load_prompts()), itertools.count(), []
    with closing(MoonkeepDriver(semantic=options.semantic)) as app:
        app.start()
        app.add_memories([{"content": text} for text in build_workload(1000, None)])
        app.wait_until_indexed()
        process = psutil.Process(app.process.pid)
        for connection_count in range(1, RECONNECT_COUNT + 1):
            with app.service.connect_client() as client:
                client.call("events.subscribe")
                for prompt_index in itertools.islice(prompt_indexes, options.prompts // RECONNECT_COUNT):
                    session = {
                        "id": f"c{prompt_index // PROMPTS_PER_CONVERSATION}",
                        "cwd": str(app.directory / "project"),
                    }
                    client.call("session.prompt", session=session, text=next(prompt_cycle))
                if connection_count % (RECONNECT_COUNT // CHECKPOINT_COUNT) == 0:
                    database_bytes = sum(path.stat().st_size for path in app.service.home.glob("state.db*"))
                    sizes = (f"{size / 2**20:.1f}" for size in (process.memory_info().rss, database_bytes))
                    rows.append(
                        [f"{prompt_index + 1:,}", str(connection_count), *sizes, str(process.num_fds())]
                    )
    print_table(["Prompts", "Reconnects", "RSS, MB", "state.db, MB", "Handles"], rows)


if __name__ == "__main__":
    main()
