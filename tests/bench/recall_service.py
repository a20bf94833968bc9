"""Drives a real service through its socket, for the benchmarks."""

import itertools
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.encoder import get_model_directory
from tests.support.running_service import RunningService
from tests.support.user_home import build_user_environment
from tests.support.waiting import wait_until

_BATCH_SIZE = 5000


class MoonkeepDriver:
    def __init__(self, *, semantic):
        self._temporary_directory = TemporaryDirectory()
        self.directory = Path(self._temporary_directory.name)
        self.project = str(self.directory / "project")
        subprocess.run(["git", "init", "--quiet", self.project], check=True)
        model = get_model_directory() if semantic else self.directory / "no-model"
        self.service = RunningService(self.directory / "home")
        self.service.env = build_user_environment(self.directory) | {
            "MOONKEEP_HOME": str(self.service.home),
            "MOONKEEP_MODEL_DIR": str(model),
        }
        self._final_state = "ready" if semantic else "off"
        self._conversation_counter = itertools.count()
        self.client = None

    @property
    def process(self):
        return self.service.process

    def start(self):
        self.client = self.service.start().connect_client(timeout=300)

    def stop(self):
        if self.client:
            self.client.close()
        self.service.stop()

    def close(self):
        self.stop()
        self._temporary_directory.cleanup()

    def wait_until_indexed(self):
        """Wait until every memory has its vector."""
        wait_until(lambda: self.client.call("status")["semantic"] == self._final_state, timeout=900)

    def add_memories(self, records, workspace="project"):
        """Add `records` to `workspace`, and return their ids."""
        workspace_records = [record | {"workspace": self._create_workspace(workspace)} for record in records]
        batches = (
            workspace_records[start : start + _BATCH_SIZE]
            for start in range(0, len(workspace_records), _BATCH_SIZE)
        )
        return [id_ for batch in batches for id_ in self.client.call("memory.add", memories=batch)["ids"]]

    def search_memories(self, text, workspace):
        result = self.client.call(
            "memory.search", query=text, limit=5, workspace=self._create_workspace(workspace)
        )
        return [item["id"] for item in result["items"]]

    def send_prompt(self, text, workspace="project", conversation=None):
        """Return the injected ids. Each prompt starts a new conversation unless `conversation` is given."""
        session = {
            "id": conversation or f"c{next(self._conversation_counter)}",
            "cwd": str(self.directory / workspace),
        }
        return self.client.call("session.prompt", session=session, text=text)["recalled"]

    def send_step(self, step, conversation):
        """Send one step of an episode, and return the reply."""
        session = {"id": conversation, "cwd": self.project}
        if step["kind"] == "prompt":
            return self.client.call("session.prompt", session=session, text=step["text"])
        fields = {key: step[key] for key in ("kind", "text", "command") if key in step}
        return self.client.call("session.action", session=session, **fields)

    def save_memory(self, text):
        session = {"id": "saving", "cwd": self.project}
        reply = self.client.call(
            "tool.call", name="memory_save", arguments={"content": text}, session=session
        )
        assert not reply["is_error"], reply

    def _create_workspace(self, workspace):
        (self.directory / workspace).mkdir(exist_ok=True)
        return str(self.directory / workspace)


def measure_milliseconds(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    return (time.perf_counter() - start) * 1000


def print_table(header, rows):
    for cells in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(cells), "|")
    print(flush=True)
