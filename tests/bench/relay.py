"""Measure the latency that the relay adds to a turn of the real DSH, and the duration of the local dream.

python -m tests.bench.relay [--memories N]
"""

import argparse
import random
import signal
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import accumulate
from pathlib import Path

from tests.bench.recall_service import MoonkeepDriver, measure_milliseconds, print_table
from tests.bench.recall_sets import load_prompts, load_texts
from tests.support.dsh import Dsh
from tests.support.scripted_model import ScriptedModel, extract_texts

_TURN_COUNT, _WARM_UP_COUNT, _HANG_COUNT = 100, 10, 5


_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
_CHINESE_CHARACTERS = "部署配置数据库测试缓存接口服务日志备份权限发布依赖构建分支"


class TextGenerator:
    """Sentences of invented words with Zipf's frequencies; one in five is Chinese."""

    def __init__(self, seed):
        self._random = random.Random(0)
        self._words = ["".join(self._random.choices(_SYLLABLES, k=3)) for _ in range(20_000)]
        self._weights = list(accumulate(1 / rank for rank in range(1, len(self._words) + 1)))
        self._random.seed(seed)

    def generate_words(self, word_count):
        return self._random.choices(self._words, cum_weights=self._weights, k=word_count)

    def generate_sentence(self):
        if self._random.random() < 0.2:
            return "".join(self._random.choices(_CHINESE_CHARACTERS, k=30)) + "。"
        return " ".join(self.generate_words(self._random.randint(8, 24))).capitalize() + "."


def generate_memories(count):
    """Return the coding set, then synthetic sentences: 2% are near duplicates and 10% name a file."""
    generator, random_source = TextGenerator(3), random.Random(3)
    contents = load_texts(("coding",))[:count]
    for number in range(len(contents), count):
        if number % 50 == 0:
            contents.append(f"{random_source.choice(contents)} Too.")
        else:
            contents.append(
                generator.generate_sentence() + (f" See src/part{number}.py" if number % 10 == 1 else "")
            )
    return [{"content": content} for content in contents]


def measure_turn_delay(user, model, session, prompt):
    """Return the milliseconds from sending `prompt` until `model` receives it."""
    received = []
    model.queue_replies(lambda _: received.append(time.perf_counter()) or "ok")
    sent = time.perf_counter()
    user.run_turn(session, prompt)
    return (received[0] - sent) * 1000


def measure_turns(app):
    """Alternate between two DSH processes, so that both see the same load. Each prompt opens a session."""
    with ScriptedModel() as model:
        plain, connected = (
            Dsh(app.directory / name, app.directory / name, model.url) for name in ("plain", "relay")
        )
        connected.working_directory = app.directory / "project"
        with plain.start_sdk() as baseline_user, connected.connect(app.service, None).start_sdk() as user:

            def measure_both(session, prompt):
                return [
                    measure_turn_delay(each_user, model, session, prompt)
                    for each_user in (baseline_user, user)
                ]

            prompts = list(enumerate(load_prompts()[: _WARM_UP_COUNT + _TURN_COUNT]))
            running = [measure_both(f"running {n}", prompt) for n, prompt in prompts][_WARM_UP_COUNT:]
            recall_count = sum(
                "<moonkeep-memory>" in extract_texts(request, "user")[0]
                for request in model.requests[-2 * _TURN_COUNT :]
            )
            hung = []
            for n, prompt in prompts[:_HANG_COUNT]:
                app.process.send_signal(signal.SIGSTOP)
                try:
                    hung.append(measure_both(f"hung {n}", prompt))
                finally:
                    app.process.send_signal(signal.SIGCONT)
                time.sleep(0.5)  # the relay fails fast until the timed-out request is answered
            app.stop()
            stopped = [measure_both(f"stopped {n}", prompt) for n, prompt in prompts[:_TURN_COUNT]]
    cases = {
        f"Running ({recall_count} of {_TURN_COUNT} prompts recall)": running,
        "Not running": stopped,
        "Hung": hung,
    }
    rows = []
    for case, pairs in cases.items():
        columns = (*zip(*pairs, strict=True), [relayed - alone for alone, relayed in pairs])
        rows.append([case, *(f"{statistics.median(column):.1f}" for column in columns)])
    print_table(["Moonkeep", "DSH alone, ms", "With the relay, ms", "Median added, ms"], rows)


def measure_local_dream(app, count):
    source = Path(app.directory, "project", "src")
    source.mkdir()
    for number in range(1, count - 50, 10):
        (source / f"part{number}.py").touch()
    delays, prompts = [], load_prompts()
    with ThreadPoolExecutor(1) as worker, app.service.connect_client(timeout=300) as client:
        dream = worker.submit(measure_milliseconds, client.call, "dream.start")
        while not (delays and dream.done()):
            delays.append(measure_milliseconds(app.send_prompt, prompts[len(delays) % len(prompts)]))
            time.sleep(0.05)
    proposal_count = len(app.service.call("inbox.list")["items"])
    row = [f"{count:,}", f"{dream.result() / 1000:.2f}", str(proposal_count), f"{max(delays):.0f}"]
    print_table(["Memories", "Local dream, s", "Proposals", "Slowest prompt meanwhile, ms"], [row])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memories", type=int, default=10_000)
    count = parser.parse_args().memories
    with closing(MoonkeepDriver(semantic=False)) as app:
        app.start()
        app.add_memories(generate_memories(count))
        measure_local_dream(app, count)
        measure_turns(app)


if __name__ == "__main__":
    main()
