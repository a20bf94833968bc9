"""The latency that Moonkeep adds to a shell call of each real agent, for `all_features`."""

import operator
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from tests.support.dsh import Dsh
from tests.support.real_clients import (
    ClaudeCode,
    Codex,
    CodexCodeMode,
    Copilot,
    Gemini,
    HeadlessDsh,
    OpenCode,
    QwenCode,
)
from tests.support.scripted_model import ScriptedModel

_CLIENT_TYPES = {
    "dsh": HeadlessDsh,
    "claude-code": ClaudeCode,
    "codex": Codex,
    "codex-code-mode": CodexCodeMode,
    "gemini": Gemini,
    "opencode": OpenCode,
    "qwen-code": QwenCode,
    "copilot": Copilot,
}
_WARM_UP_COUNT, _CALL_COUNT = 5, 20
_COMMANDS = ("git status --short", "ls src tests", "cat README.md", "grep -rn timeout src; exit 1")


def create_client(name, home, app, model):
    if name != "dsh":
        return _CLIENT_TYPES[name](home, app.directory / "project", model)
    dsh = Dsh(home, home, model.url)
    dsh.working_directory = app.directory / "project"
    return HeadlessDsh(dsh)


def measure_calls(client, model, call_count, own_slot, other_slot):
    """Return the milliseconds from each scripted call to the model's next request.

    The two semaphores make two clients alternate, so that both see the same load and neither competes.
    """
    start_times, end_times = [], []

    def generate_reply(_request):
        end_times.append(time.perf_counter())
        if start_times:
            other_slot.release()
        if len(start_times) == call_count:
            return "ok"
        assert own_slot.acquire(timeout=60), "the other client has stopped"
        start_times.append(time.perf_counter())
        return client.build_shell_call(f"{_COMMANDS[len(start_times) % len(_COMMANDS)]} # {len(start_times)}")

    model.default_reply = generate_reply
    client.run_turn("Find out why the tests time out")
    return [(end - start) * 1000 for start, end in zip(start_times, end_times[1:], strict=True)][
        _WARM_UP_COUNT:
    ]


def measure_agent(name, app):
    with ExitStack() as stack, ThreadPoolExecutor(2) as pool:
        models = [stack.enter_context(ScriptedModel()) for _ in range(2)]
        clients = [
            create_client(name, app.directory / f"{name}-{index}", app, model)
            for index, model in enumerate(models)
        ]
        clients[1].connect(app.service, timeout_ms=None).trust_hooks()
        slots = [threading.Semaphore(1), threading.Semaphore(0)]
        counts = [_CALL_COUNT + _WARM_UP_COUNT] * 2
        alone, connected = pool.map(measure_calls, clients, models, counts, slots, slots[::-1])
    return statistics.median(map(operator.sub, connected, alone, strict=True))


def measure_tool_calls(app, _inputs):
    for name in _CLIENT_TYPES:
        app.wait_until_indexed()
        yield f"Added to a shell call, `{name}`", measure_agent(name, app)
