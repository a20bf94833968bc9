"""The socket's methods and the memory tools, for `all_features`. Each function yields (row, milliseconds)."""

import itertools
import statistics
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from tempfile import TemporaryDirectory

from tests.bench.feature_inputs import CALL_COUNT, GUARDED_COMMAND, measure_median
from tests.bench.recall_service import measure_milliseconds

_SLOW_CALL_COUNT = 3


def _measure_method(app, method, params_list, label=""):
    return f"`{method}`{label}", measure_median(lambda params: app.client.call(method, **params), params_list)


def _list_ids(app, count=CALL_COUNT):
    """Return the newest memories that agents can read. Some of the real sentences look like secrets."""
    items = app.client.call("memory.list", limit=2 * count)["items"]
    return [item["id"] for item in items if not item["locked"]][:count]


def measure_recall(app, inputs):
    durations, prompts = defaultdict(list), inputs.list_step_texts("prompt")
    for episode in inputs.episodes[::2]:
        session_id = inputs.create_session_id()
        for step in episode["steps"]:
            durations[step["kind"]].append(measure_milliseconds(app.send_step, step, session_id))
    yield "`session.prompt`", statistics.median(durations.pop("prompt"))
    long_prompts = [text + " log line 17" * 85_000 for text in prompts[:_SLOW_CALL_COUNT]]
    yield "`session.prompt`, 1 MB", measure_median(app.send_prompt, long_prompts)
    for kind, values in sorted(durations.items()):
        yield f"`session.action`, {kind}", statistics.median(values)

    def send_guarded_command(_):
        assert app.send_step({"kind": "command", "text": GUARDED_COMMAND}, inputs.create_session_id())["hold"]

    app.add_memories([{"content": "Ask before you delete infrastructure.", "guards": [GUARDED_COMMAND]}])
    yield "`session.action`, held by a guard", measure_median(send_guarded_command, range(CALL_COUNT))
    yield _measure_method(app, "recall.why", [{"text": text, "cwd": app.project} for text in prompts])
    recalls = [item for item in app.client.call("recall.history", limit=200)["items"] if item["prompt"]]
    pairs = [{"recall": item["id"], "memory": hit["id"]} for item in recalls for hit in item["memories"]]
    yield _measure_method(app, "recall.irrelevant", pairs[:CALL_COUNT])
    misses = [{"memory": id_, "text": text[:200]} for id_, text in zip(_list_ids(app), prompts, strict=True)]
    yield _measure_method(app, "recall.missed", misses)
    app.wait_until_indexed()
    yield "Slowest prompt", _measure_slowest_prompt(app, inputs, lambda _: None)
    yield "Slowest prompt during saves", _measure_slowest_prompt(app, inputs, app.service.add_memory)


def _measure_slowest_prompt(app, inputs, save_text):
    def save_repeatedly():
        for text in inputs.take_new_texts(8):
            save_text(text)
            time.sleep(0.3)

    delays, prompts = [], itertools.cycle(inputs.list_step_texts("prompt"))
    with ThreadPoolExecutor(1) as pool:
        save_future = pool.submit(save_repeatedly)
        while not save_future.done():
            delays.append(measure_milliseconds(app.send_prompt, next(prompts)))
            time.sleep(0.005)
    return max(delays)


def measure_queries(app, inputs):
    queries = [{"query": text[:80]} for text in inputs.list_step_texts("prompt")]
    yield _measure_method(app, "memory.search", queries)
    yield _measure_method(app, "memory.select", queries)
    yield _measure_method(app, "memory.list", [{"offset": page * 50} for page in range(CALL_COUNT)])
    for sort in ("most_used", "never_used"):
        yield _measure_method(app, "memory.list", [{"sort": sort}] * CALL_COUNT, f", `{sort}`")
    yield _measure_method(app, "memory.short_ids", [{"ids": _list_ids(app)}] * CALL_COUNT)
    yield _measure_method(app, "memory.history", [{"id": id_} for id_ in _list_ids(app)])
    for method in ("memory.counts", "recall.history", "conversation.list", "change.list", "usage.days"):
        yield _measure_method(app, method, [{}] * CALL_COUNT)
    yield _measure_method(app, "dream.schedule", [{}] * CALL_COUNT)


def _build_additions(inputs):
    return [{"memories": [{"content": text}]} for text in inputs.take_new_texts()]


def measure_writes(app, inputs):
    for method in ("memory.add", "memory.capture"):
        yield _measure_method(app, method, _build_additions(inputs))
    updates = [{"ids": [id_], "fields": {"importance": 2}} for id_ in _list_ids(app)]
    yield _measure_method(app, "memory.update", updates)
    yield _measure_method(app, "change.undo", [{}] * CALL_COUNT)
    yield _measure_method(app, "memory.erase", [{"ids": [id_]} for id_ in _list_ids(app, _SLOW_CALL_COUNT)])


def measure_tools(app, inputs):
    def measure_tool(name, arguments_list):
        def call_tool(arguments):
            session = {"id": "tools", "cwd": app.project}
            reply = app.client.call("tool.call", name=name, arguments=arguments, session=session)
            assert not reply["is_error"], reply

        app.wait_until_indexed()
        return f"`{name}`", measure_median(call_tool, arguments_list)

    yield measure_tool("memory_save", [{"content": text} for text in inputs.take_new_texts()])
    ids = [{"id": id_} for id_ in _list_ids(app)]
    yield measure_tool("memory_search", [{"query": text[:80]} for text in inputs.list_step_texts("prompt")])
    yield measure_tool("memory_project", [{}] * CALL_COUNT)
    yield measure_tool("memory_find_similar", ids)
    yield measure_tool("memory_read", ids)
    updates = [id_ | {"content": text} for id_, text in zip(ids, inputs.take_new_texts(), strict=True)]
    yield measure_tool("memory_update", updates)
    yield measure_tool("memory_forget", [{"id": id_} for id_ in _list_ids(app)])
    yield measure_tool("memory_suggest", [{"content": text} for text in inputs.take_new_texts()])
    yield _measure_method(app, "inbox.list", [{}] * CALL_COUNT)
    items = app.client.call("inbox.list")["items"]
    yield _measure_method(app, "inbox.accept", [{"id": item["id"]} for item in items[: len(items) // 2 + 1]])


def measure_instruction_file(app, inputs):
    path = app.directory / "project" / "AGENTS.md"
    path.write_text(inputs.instruction_text, "utf-8")
    yield _measure_method(app, "import.preview", [{"path": str(path)}] * _SLOW_CALL_COUNT, ", an AGENTS.md")
    yield _measure_method(app, "import.run", [{"path": str(path)}], ", an AGENTS.md")
    ids = app.add_memories([{"content": text} for text in inputs.take_new_texts(_SLOW_CALL_COUNT)])
    yield _measure_method(app, "share.run", [{"ids": [id_]} for id_ in ids])
    app.wait_until_indexed()
    yield "`session.prompt`, following it", measure_median(app.send_prompt, inputs.list_step_texts("prompt"))


def measure_sync(app, inputs):
    with TemporaryDirectory() as directory:
        yield _measure_method(app, "sync.enable", [{"directory": directory}])
        yield _measure_method(app, "memory.add", _build_additions(inputs), ", with sync on")
        durations = []
        for params in _build_additions(inputs)[:_SLOW_CALL_COUNT]:
            app.client.call("sync.run")
            app.client.call("memory.add", **params)
            durations.append(measure_milliseconds(app.client.call, "sync.run"))
        yield "`sync.run`, after one save", statistics.median(durations)
        app.client.call("sync.disable")
