"""Sends prompts and actions to a service, and records how long each one waits."""

import itertools
import json
import multiprocessing
import socket
import time
from contextlib import contextmanager
from typing import NamedTuple

from moonkeep.api.client import extract_result
from tests.bench.recall_sets import load_prompts

_INTERVAL_SECONDS = 0.02
_STEPS_PER_CONVERSATION = 6
# The time to encode a long prompt would hide the time that it waited.
_MAX_PROMPT_CHARS = 200


class Wait(NamedTuple):
    queued_ms: float
    total_ms: float


class LatencyProbe:
    """Runs in its own process, so that decoding a large response in the benchmark does not delay it."""

    def __init__(self):
        context = multiprocessing.get_context("spawn")
        self._pipe, child_pipe = context.Pipe()
        self._process = context.Process(target=_run_probe, args=(child_pipe,), daemon=True)
        self._process.start()
        self._pipe.recv()

    @contextmanager
    def record_waits(self, address, cwd):
        """Yield a list, which receives a `Wait` for each request when the block ends."""
        waits = []
        self._pipe.send((address, cwd))
        try:
            yield waits
        finally:
            self._pipe.send(None)
            waits += self._pipe.recv()

    def close(self):
        self._process.terminate()
        self._process.join()


def _run_probe(pipe):
    requests = _iter_requests()
    pipe.send(None)
    while True:
        (address, cwd), waits = pipe.recv(), []
        while not (waits and pipe.poll(_INTERVAL_SECONDS)):
            method, conversation_id, params = next(requests)
            params["session"] = {"id": conversation_id, "cwd": cwd}
            waits.append(_measure_request(address, method, params))
        pipe.recv()
        pipe.send(waits)


def _measure_request(address, method, params):
    """The ping travels in the same write, so its response shows when the service reached the request."""
    frames = ({"id": 1, "method": "relay.ping"}, {"id": 2, "method": method, "params": params})
    start_time, elapsed_ms = time.perf_counter(), []
    with socket.socket(socket.AF_UNIX) as connection:  # a hook also connects for each request
        connection.connect(address)
        connection.sendall("".join(f"{json.dumps(frame)}\n" for frame in frames).encode())
        with connection.makefile("rb") as stream:
            for _ in frames:
                extract_result(json.loads(stream.readline()))
                elapsed_ms.append((time.perf_counter() - start_time) * 1000)
    return Wait(*elapsed_ms)


def _iter_requests():
    prompts = itertools.cycle(text for text in load_prompts() if len(text) <= _MAX_PROMPT_CHARS)
    for index in itertools.count():
        conversation_id = f"probe{index // _STEPS_PER_CONVERSATION}"
        if index % 2:
            yield "session.action", conversation_id, {"kind": "command", "text": f"pytest module{index}.py"}
        else:
            yield "session.prompt", conversation_id, {"text": next(prompts)}
