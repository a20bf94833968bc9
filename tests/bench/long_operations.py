"""Every operation that grows with the store or its input, and how long prompts and actions wait meanwhile.

python -m tests.bench.long_operations [--data DIRECTORY] [--episodes DIRECTORY] [--only GROUP...]
"""

import argparse
import json
import os
import shutil
import statistics
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from moonkeep.api.client import ServiceUnavailableError
from moonkeep.storage.change_log import MAX_CHANGE_SETS
from tests.bench.agent_operations import prepare_dream, prepare_learning, send_excerpts
from tests.bench.latency_probe import LatencyProbe
from tests.bench.learn import link_transcripts
from tests.bench.recall_scale import create_populated_service, create_vector_estimator
from tests.bench.recall_sets import build_workload
from tests.support.encoder import get_model_directory
from tests.support.running_service import RunningService
from tests.support.user_home import build_user_environment
from tests.support.waiting import wait_until
from tests.unit.importers.files import MeowStore, make_echo_record, write_echo_store

_TIMEOUT_SECONDS = 600
# Longer than the delays before memory.json is written and before erased text is scrubbed.
_TIMER_DELAY_SECONDS = 0.4
_LONG_PROMPT_COUNT, _SUGGESTION_COUNT, _CONVERSATION_COUNT, _CORRECTION_COUNT = 21, 480, 2100, 100
_TRANSCRIPT = Path(__file__).parents[1] / "data" / "transcripts" / "claude-code.jsonl"


class Benchmark:
    """One service on a copy of the populated home."""

    def __init__(self, directory, options, probe, new_texts):
        self.directory, self.new_texts, self.size = directory, new_texts, options.size
        self._options, self._probe = options, probe
        self._exit_stack = ExitStack()
        shutil.copytree(options.cache / str(options.size), directory / "first" / "moonkeep")
        os.sync()  # otherwise the service's first fsync would wait for the copy
        self.service = self.start_service("first")
        self.memory_file = self.service.home / "memory.json"
        self.cwd = self.call("workspace.list")["items"][0]["paths"][0]

    def start_service(self, name):
        home = self.directory / name
        model_directory = get_model_directory() if self._options.semantic else home / "no-model"
        service = RunningService(home / "moonkeep")
        service.env = build_user_environment(home) | {"MOONKEEP_MODEL_DIR": str(model_directory)}
        self._exit_stack.callback(service.start().kill)
        return service

    def call(self, method, /, service=None, **params):
        with (service or self.service).connect_client(timeout=None) as client:
            return client.call(method, **params)

    def call_tool(self, name, /, **arguments):
        session = {"id": "tools", "cwd": self.cwd}
        result = self.call("tool.call", name=name, arguments=arguments, session=session)
        assert not result["is_error"], result

    @contextmanager
    def measure_block(self, label, service=None):
        """Print a row for the block. The waits include the write of memory.json that follows it."""
        service = service or self.service
        with self._probe.record_waits(service.address, self.cwd) as waits:
            start_time = time.perf_counter()
            yield
            seconds = time.perf_counter() - start_time
            time.sleep(_TIMER_DELAY_SECONDS)
            wait_until(lambda: not any(service.home.rglob(".*.tmp")), _TIMEOUT_SECONDS)
        queued_ms, total_ms = zip(*waits, strict=True)
        cells = (f"{value:.0f}" for value in (max(queued_ms), statistics.median(total_ms), max(total_ms)))
        print(f"| {label} | {seconds:.1f} | {' | '.join(cells)} |", flush=True)

    def measure_request(self, label, method, /, service=None, **params):
        with self.measure_block(label, service):
            return self.call(method, service, **params)

    def count_memories(self, service=None):
        return self.call("status", service)["memories"]

    def wait_for_text(self, text):
        wait_until(
            lambda: any(text in item["content"] for item in self.call("memory.search", query=text)["items"]),
            _TIMEOUT_SECONDS,
        )

    def close(self):
        self._exit_stack.close()


def measure_launch(bench):
    with bench.measure_block("The seconds after launch, with a save"):
        bench.call_tool("memory_save", content=bench.new_texts[0])
        time.sleep(3)
    with bench.measure_block("Idle"):
        time.sleep(1)
    with bench.measure_block("Save a pinned memory; write `memory.json` and a backup"):
        shutil.rmtree(bench.service.home / "backups")
        bench.call("memory.add", memories=[{"content": bench.new_texts[1], "pinned": True}])
    with bench.measure_block("Change settings; turn the model off and on"):
        for key, value in (("general.language", "zh"), ("recall.semantic", False)):
            bench.call("settings.set", key=key, value=value)
            bench.call("settings.set", key=key)
        wait_until(lambda: bench.call("status")["semantic"] != "indexing", _TIMEOUT_SECONDS)


def measure_reads(bench):
    with bench.measure_block("List, with each sort and filter"):
        for sort in ("updated", "most_used", "never_used", "irrelevant"):
            bench.call("memory.list", sort=sort, state="all")
            bench.call("memory.list", sort=sort, workspace=bench.cwd, layer="fact", offset=bench.size - 100)
    bench.measure_request("List all", "memory.list", limit=bench.size)
    with bench.measure_block("Select all"):
        bench.call("memory.select", query="see module")
        bench.call("memory.select", sort="never_used")
        ids = bench.call("memory.select")["ids"]
    with bench.measure_block("Shorten all ids; resolve 20 short ids"):
        short_ids = bench.call("memory.short_ids", ids=ids)["items"]
        bench.call("memory.restore", ids=[short_ids[memory_id] for memory_id in ids[:20]])
    with bench.measure_block("Search, complete, explain, find similar"):
        for query in ("m", "run the tests today", "confguration"):
            bench.call("memory.search", query=query, limit=1000)
            bench.call("memory.complete", prefix=query)
            bench.call("recall.why", text=query, cwd=bench.cwd)
        bench.call("memory.similar", id=ids[0])
    with bench.measure_block("Counts, overview and histories"):
        for method in (
            *("memory.counts", "usage.days", "usage.memories", "recall.history", "recall.feedback"),
            *("change.list", "backup.list", "workspace.list", "conversation.list", "agent.list"),
            *("inbox.list", "dream.schedule", "dream.runs", "import.found", "sync.status"),
        ):
            bench.call(method)
    with bench.measure_block("Each tool"):
        for arguments in ({}, {"days": 1}, {"query": "run the tests", "days": 1}):
            bench.call_tool("memory_search", **arguments)
        bench.call_tool("memory_project")
        bench.call_tool("memory_save", content=bench.new_texts[2])
        bench.call_tool("memory_suggest", content=bench.new_texts[3])
        for name in ("memory_read", "memory_find_similar"):
            bench.call_tool(name, id=ids[0])
        memory_id = bench.call("memory.list", limit=1)["items"][0]["id"]
        bench.call_tool("memory_update", id=memory_id, content=bench.new_texts[4])
        for name in ("memory_forget", "memory_restore"):
            bench.call_tool(name, id=memory_id)
    with bench.measure_block("Another agent's long prompts, up to 1 MB"):
        for index in range(_LONG_PROMPT_COUNT):
            text = "\n".join(bench.new_texts[index : index + 1 + index**3 // 2])[: 1 << 20]
            bench.call("session.prompt", session={"id": "long", "cwd": bench.cwd}, text=text)
            time.sleep(0.1)


def measure_edits(bench):
    backup_path = shutil.copy(bench.memory_file, bench.directory)
    ids = bench.call("memory.select")["ids"]
    bench.measure_request("Archive all", "memory.update", ids=ids, fields={"state": "archived"})
    bench.measure_request("Restore all", "memory.restore", ids=ids)
    bench.measure_request("Undo that", "change.undo")
    bench.measure_request(
        "Lock one, with all archived", "memory.update", ids=ids[:1], fields={"locked": True}
    )
    bench.measure_request("Restore a backup", "backup.restore", name=backup_path)


def measure_workspaces(bench):
    records = [{"content": text, "workspace": bench.cwd} for text in bench.new_texts]
    bench.measure_request("Add 50, which is one commit", "memory.add", memories=records[:50])
    ids = bench.measure_request(f"Add {len(records):,}", "memory.add", memories=records)["ids"]
    bench.measure_request("Pin those", "memory.update", ids=ids, fields={"pinned": True})
    bench.measure_request("Undo that", "change.undo")
    (target := bench.directory / "target").mkdir()
    bench.measure_request("Merge the workspace", "workspace.merge", source=bench.cwd, target=str(target))
    with bench.measure_block("Share 100; rename and split the workspace"):
        bench.call("share.run", ids=ids[:100], workspace=str(target))
        bench.call("workspace.rename", id=str(target), name="renamed")
        bench.call("workspace.split", id=str(target), path=str(target))


def measure_pruning(bench):
    ids = bench.call("memory.select")["ids"]
    bench.call("memory.update", ids=ids[: len(bench.new_texts)], fields={"importance": 3})
    with bench.measure_block("Edit one at a time, until the log prunes a bulk edit"):
        for memory_id in ids[: MAX_CHANGE_SETS + 500]:
            bench.call("memory.update", ids=[memory_id], fields={"importance": 2})


def measure_erasure(bench):
    ids = bench.call("memory.select")["ids"]
    bench.measure_request("Erase one", "memory.erase", ids=ids[:1])
    secret_id = bench.service.add_memory("The staging password is Xk29!vbQ7#pLm4")
    bench.measure_request("Mask one", "memory.mask", ids=[secret_id])


def measure_bulk_erasure(bench):
    bench.measure_request("Erase all", "memory.erase", ids=bench.call("memory.select")["ids"])


def measure_external_edits(bench):
    path = bench.memory_file
    document = json.loads(path.read_bytes())
    for memory in document["memories"][-1000:]:
        memory["content"] += " Edited."
    document["memories"][:1000] = []
    document["memories"].append({"content": "Typed without an identifier: zanzibar"})
    data = json.dumps(document, indent=2).encode()
    with bench.measure_block("Edit 1,000 and delete 1,000 in `memory.json`"):
        path.write_bytes(data)
        wait_until(lambda: bench.call("memory.list", state="trashed")["total"] == 1000, _TIMEOUT_SECONDS)
    with bench.measure_block("Repair `memory.json`"):
        path.write_bytes(path.read_bytes()[:-100])
        bench.call("memory.add", memories=[{"content": "This save starts the repair"}])
        wait_until(lambda: "repaired" in str(bench.call("status")["notices"]), _TIMEOUT_SECONDS)
    ids = bench.call("memory.select", query="zanzibar")["ids"]
    bench.measure_request("Erase one, with a corrupt copy", "memory.erase", ids=ids[:1])


def write_sources(directory, texts):
    """Write `texts` in each import format, with a distinct suffix. Return the paths by format."""
    lines = [" ".join(text.split()) for text in texts]
    with MeowStore(directory) as meow:
        meow.db.execute("BEGIN")
        for line in lines:
            meow.insert_row("fact", f"{line} meow")
        meow.db.execute("COMMIT")
    echo_records = [make_echo_record(index, f"{line} echo") for index, line in enumerate(lines)]
    entities = ({"type": "entity", "name": "MCP", "observations": [line]} for line in lines)
    (mcp_path := directory / "memory.jsonl").write_text("\n".join(map(json.dumps, entities)))
    notes = (
        ("" if index % 20 else f"\n## Part {index}\n\n") + f"- {line}\n" for index, line in enumerate(lines)
    )
    (notes_path := directory / "notes.md").write_text("".join(notes), "utf-8")
    echo_path = write_echo_store(directory / "echo.json", echo_records)
    return {"echo": echo_path, "meow": meow.path, "MCP": mcp_path, "notes": notes_path}


def measure_imports(bench):
    paths = write_sources(bench.directory, bench.new_texts)
    for name, path in paths.items():
        label = f"Import {len(bench.new_texts):,}: {name}"
        bench.measure_request(label, "import.run", path=str(path), workspace=bench.cwd)
        if name == "echo":
            bench.measure_request("Undo that", "change.undo")
    with bench.measure_block("Follow an edit of those notes"):
        with paths["notes"].open("a") as file:
            file.write("\n## Added\n\n- The deploy target is zanzibar on every branch.\n")
        bench.wait_for_text("zanzibar")


def measure_exports(bench):
    for name, filename in (("JSON", "export.json"), ("Markdown", "export.md")):
        path = str(bench.directory / filename)
        bench.measure_request(f"Export all as {name}", "export.write", path=path)
        bench.measure_request(f"Import that {name}", "import.run", path=path)


def measure_sync(bench):
    directory, other = bench.directory / "shared", bench.start_service("second")
    bench.measure_request("Enable sync", "sync.enable", directory=str(directory))
    bench.measure_request("Preview joining", "sync.preview", other, directory=str(directory))
    bench.measure_request("Join", "sync.enable", other, directory=str(directory))
    sizes, expected_count = _read_file_sizes(directory), bench.count_memories(other) + 1
    with bench.measure_block("Receive one save", other):
        bench.service.add_memory("One more memory")
        wait_until(lambda: bench.count_memories(other) == expected_count, _TIMEOUT_SECONDS)
    written_bytes = sum(size for key, size in _read_file_sizes(directory).items() if key not in sizes)
    print(f"| (that save rewrote {written_bytes / sum(sizes.values()):.1%} of the sync directory) | | | | |")
    machine_id = bench.call("sync.status")["machine"]
    bench.service.kill()
    bench.measure_request("Forget a machine", "sync.forget", other, machine=machine_id)
    bench.measure_request("Disable sync", "sync.disable", other)


def _read_file_sizes(directory):
    """Return the size of each file, by path and modification time."""
    return {(path, path.stat().st_mtime_ns): path.stat().st_size for path in directory.rglob("*.json")}


def measure_conversations(bench):
    with bench.measure_block(f"Start {_CONVERSATION_COUNT:,} conversations; list them; plan dreams"):
        for index in range(_CONVERSATION_COUNT):
            session = {"id": f"c{index}", "cwd": bench.cwd, "agent": "dsh"}
            bench.call("session.event", session=session, type="activity")
        bench.call("conversation.list", limit=_CONVERSATION_COUNT)
        bench.call("dream.schedule")
    with bench.measure_block(f"Suggest {_SUGGESTION_COUNT}; list the inbox"):
        for text in bench.new_texts[:_SUGGESTION_COUNT]:
            bench.call_tool("memory_suggest", content=text)
        bench.call("inbox.list")


def measure_learning(bench):
    texts = bench.new_texts[:_CORRECTION_COUNT]
    with prepare_learning(bench.directory / "claude", bench.cwd, texts) as (environment, directory):
        link_transcripts([_TRANSCRIPT], directory / "bench", 10 << 20)
        excerpts = bench.measure_request("`learn`: scan 10 MB", "learn.scan", environment=environment)[
            "items"
        ]
        with bench.measure_block(f"`learn`: send {len(excerpts)} excerpts to Claude Code"):
            send_excerpts(bench, excerpts, environment)


def measure_dream_rounds(bench):
    with (
        prepare_dream(bench.service, bench.cwd, bench.new_texts[:5]) as run_dream,
        bench.measure_block("Dream: every round with a model"),
    ):
        run_dream()


def measure_dream(bench):
    with bench.measure_block("Dream: plan, and the first 10 s of the local dream"):
        bench.call_tool("memory_save", content=bench.new_texts[0])
        bench.call("dream.schedule")
        with bench.service.connect_client(timeout=10) as client, suppress(ServiceUnavailableError):
            client.call("dream.start")


GROUPS = {
    "launch": measure_launch,
    "reads": measure_reads,
    "edits": measure_edits,
    "workspaces": measure_workspaces,
    "erasure": measure_erasure,
    "bulk-erasure": measure_bulk_erasure,
    "file": measure_external_edits,
    "imports": measure_imports,
    "exports": measure_exports,
    "sync": measure_sync,
    "pruning": measure_pruning,
    "conversations": measure_conversations,
    "learning": measure_learning,
    "dream": measure_dream,
    "dream-rounds": measure_dream_rounds,
}


def populate_home(output_directory, texts, *, is_semantic):
    records = [{"content": text} for text in texts]
    with closing(create_populated_service(records, is_semantic and create_vector_estimator())) as driver:
        shutil.copytree(driver.service.home, output_directory)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the directory of the recall sets")
    parser.add_argument("--episodes", type=Path, help="the directory of the episode sets")
    parser.add_argument("--size", type=int, default=100_000, help="the number of stored memories")
    parser.add_argument(
        "--input-size", type=int, default=10_000, help="the number of records to add or import"
    )
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS)
    parser.add_argument("--semantic", action="store_true", help="install the model")
    parser.add_argument("--cache", type=Path, help="a directory that keeps the populated home between runs")
    options = parser.parse_args()
    texts = build_workload(options.size + options.input_size, options.data, options.episodes)
    with TemporaryDirectory() as temporary_directory, closing(LatencyProbe()) as probe:
        options.cache = options.cache or Path(temporary_directory)
        if not (home := options.cache / str(options.size)).exists():
            populate_home(home, texts[: options.size], is_semantic=options.semantic)
        print("| Operation | Seconds | Longest queued, ms | Median answer, ms | Slowest answer, ms |")
        print("|---|--:|--:|--:|--:|")
        for name in options.only:
            with (
                TemporaryDirectory() as directory,
                closing(Benchmark(Path(directory), options, probe, texts[options.size :])) as bench,
            ):
                GROUPS[name](bench)


if __name__ == "__main__":
    main()
