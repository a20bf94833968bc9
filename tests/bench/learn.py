"""Time and peak memory of `moonkeep learn --dry-run`, and the latency of prompts while it scans.

Usage: python -m tests.bench.learn [--data DIRECTORY_OF_CLAUDE_CODE_TRANSCRIPTS] [--megabytes 1024]
"""

import argparse
import itertools
import resource
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.running_service import RunningService
from tests.support.user_home import build_user_environment


def link_transcripts(files, directory, total_bytes):
    directory.mkdir(parents=True)
    for index, file in enumerate(itertools.cycle(files)):
        (directory / f"{index}.jsonl").symlink_to(file.absolute())
        if (total_bytes := total_bytes - file.stat().st_size) <= 0:
            return


def measure_scan(service, environment):
    latencies, start = [], time.perf_counter()
    with ThreadPoolExecutor(1) as executor, service.connect_client() as client:
        scan = executor.submit(service.run_cli, "learn", "--dry-run", env=environment, timeout=600)
        while not scan.done():
            prompt_start = time.perf_counter()
            client.call("session.prompt", session={"id": "bench"}, text="How do I deploy?")
            latencies.append(1000 * (time.perf_counter() - prompt_start))
            time.sleep(0.02)
    scan.result().check_returncode()
    print(*scan.result().stdout.splitlines()[-4:], sep="\n")
    print(
        f"{time.perf_counter() - start:.1f} s; prompts: median {statistics.median(latencies):.1f} ms,",
        end=" ",
    )
    print(f"maximum {max(latencies):.0f} ms")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--data", type=Path)
    parser.add_argument("--megabytes", type=int, default=1024)
    options = parser.parse_args()
    sample = Path(__file__).parents[1] / "data" / "transcripts" / "claude-code.jsonl"
    files = sorted(options.data.rglob("*.jsonl")) if options.data else [sample]
    with tempfile.TemporaryDirectory() as directory:
        home = Path(directory)
        link_transcripts(files, home / ".claude" / "projects" / "bench", options.megabytes << 20)
        service = RunningService(home / "moonkeep", HOME=directory).start()
        try:
            for label in ("First scan", "Unchanged files"):
                print(f"{label}:")
                measure_scan(service, build_user_environment(home))
        finally:
            service.stop()
    print(f"Largest process: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10} MB")


if __name__ == "__main__":
    main()
