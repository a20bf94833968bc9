"""Measures the app's launch time, and its idle CPU and memory use, without the encoder.

packaging/desktop.sh python -m tests.bench.desktop [--data DIRECTORY] [--episodes DIRECTORY]
"""

import argparse
import random
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from itertools import accumulate, batched
from pathlib import Path
from statistics import median

import psutil
from Xlib import X, display

from tests.bench.recall_service import print_table
from tests.bench.recall_sets import build_workload
from tests.support.running_service import MOONKEEP_COMMAND, RunningService
from tests.support.user_home import build_user_environment
from tests.support.waiting import wait_until
from tests.support.x11_input import find_window

_MEMORY_COUNTS = (100, 10_000, 100_000)
_WARM_UP_SECONDS = 5
_LAUNCH_COUNT, _IDLE_SECONDS = 5, 5
_random = random.Random(5)
_WORDS = ["".join(_random.choices("etaoinshrdlucmpf", k=_random.randint(3, 9))) for _ in range(20_000)]
_ZIPF_WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(_WORDS) + 1)))


def generate_sentence(word_count):
    return " ".join(_random.choices(_WORDS, cum_weights=_ZIPF_WEIGHTS, k=word_count))


@contextmanager
def create_populated_service(texts):
    with tempfile.TemporaryDirectory() as temp_directory:
        service = RunningService(Path(temp_directory, "moonkeep"))
        service.env = build_user_environment(Path(temp_directory))
        service.start()
        (service.home / "desktop.ini").write_text("[General]\nwelcomed=true\n")
        try:
            with service.connect_client(timeout=300) as client:
                for batch in batched(texts, 5000, strict=False):
                    client.call("memory.add", memories=[{"content": text} for text in batch])
            service.stop()
            yield service
        finally:
            service.stop()


@contextmanager
def launch_app(service):
    """Yield the process, and the milliseconds until its first window, the anchor, was mapped."""
    with closing(display.Display()) as x_display:
        x_display.screen().root.change_attributes(event_mask=X.SubstructureNotifyMask)
        x_display.sync()
        start = time.perf_counter()
        with subprocess.Popen(MOONKEEP_COMMAND, env=service.env) as app:
            try:
                while x_display.next_event().type != X.MapNotify:
                    pass
                elapsed_ms = 1000 * (time.perf_counter() - start)
                wait_until(lambda: '"desktop": true' in service.run_cli("status", "--json").stdout)
                yield app, elapsed_ms
            finally:
                app.terminate()


def measure_processes(service):
    launch_times_ms = []
    for _ in range(_LAUNCH_COUNT):
        with launch_app(service) as (_, elapsed_ms):
            launch_times_ms.append(elapsed_ms)
    with launch_app(service) as (app, _):
        service.call("desktop.request", action="open_panel")
        wait_until(lambda: find_window("Moonkeep", app.pid))
        time.sleep(_WARM_UP_SECONDS)
        processes = [psutil.Process(app.pid), *psutil.Process(app.pid).children()]
        initial_cpu_seconds = _get_cpu_seconds(processes)
        time.sleep(_IDLE_SECONDS)
        return {
            "Launch to anchor, median ms": median(launch_times_ms),
            "CPU at rest with the panel open, %": 100
            * (_get_cpu_seconds(processes) - initial_cpu_seconds)
            / _IDLE_SECONDS,
            "PSS of all processes, MB": sum(process.memory_full_info().pss for process in processes) / 2**20,
            "Of which the tray, MB": processes[0].memory_full_info().pss / 2**20,
        }


def _get_cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the directory of the third-party sets")
    parser.add_argument("--episodes", type=Path, help="the directory of the episode files")
    options = parser.parse_args()
    texts = build_workload(max(_MEMORY_COUNTS), options.data, options.episodes)
    stores = {f"{count:,}": texts[:count] for count in _MEMORY_COUNTS}
    stores["10,000 short"] = [generate_sentence(20) for _ in range(10_000)]
    columns = []
    for store_texts in stores.values():
        with create_populated_service(store_texts) as service:
            columns.append(measure_processes(service))
    rows = [[name, *(f"{column[name]:.1f}" for column in columns)] for name in columns[0]]
    print_table(["Memories", *stores], rows)


if __name__ == "__main__":
    main()
