"""Kill the service at random moments while 20 clients write and one erases.

Counts the acknowledged writes that were lost, and the acknowledged erases whose text is still in a file.

python -m tests.bench.stress [--kills N]
"""

import argparse
import itertools
import random
import re
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from moonkeep.api.client import ServiceUnavailableError
from tests.bench.recall_service import print_table
from tests.support.running_service import MOONKEEP_COMMAND, RunningService

CLIENT_COUNT = 20
MARKER_PATTERN = re.compile(rb"zq\d{6}qz")


class Writer(threading.Thread):
    """Adds and updates memories. An interrupted write may have committed, so either content is accepted."""

    def __init__(self, service, writer_index):
        super().__init__()
        self.allowed_contents, self.acknowledged_count, self.should_stop = {}, 0, False
        self._service, self._random = service, random.Random(writer_index)
        self._texts = (f"Writer {writer_index} says 第 {count} 句" for count in itertools.count())

    def run(self):
        while not self.should_stop:
            with suppress(ServiceUnavailableError), self._service.connect_client() as client:
                while not self.should_stop:
                    self._write_memory(client)
                    time.sleep(self._random.random() / 5)
            time.sleep(0.05)

    def _write_memory(self, client):
        text = next(self._texts)
        if self.allowed_contents and self._random.random() < 0.8:
            memory_id = self._random.choice(list(self.allowed_contents))
            self.allowed_contents[memory_id].add(text)
            client.call("memory.update", ids=[memory_id], fields={"content": text})
        else:
            (memory_id,) = client.call("memory.add", memories=[{"content": text}])["ids"]
        self.allowed_contents[memory_id] = {text}
        self.acknowledged_count += 1


class Eraser(threading.Thread):
    """Adds, edits and erases memories that have unique markers, and searches the files after each erase."""

    def __init__(self, service):
        super().__init__()
        self.erased_markers, self.leaked_markers, self.should_stop = set(), set(), False
        self._service, self._id_by_marker = service, {}
        self._markers = (f"zq{count:06}qz" for count in itertools.count())

    def run(self):
        while not self.should_stop:
            with suppress(ServiceUnavailableError), self._service.connect_client() as client:
                while not self.should_stop:
                    self._erase_memory(client)
            time.sleep(0.05)

    def find_leaks(self):
        for path in self._service.home.rglob("*"):
            with suppress(FileNotFoundError):  # the service renames and deletes files meanwhile
                markers = MARKER_PATTERN.findall(path.read_bytes()) if path.is_file() else []
                for marker in self.erased_markers.intersection(map(bytes.decode, markers)):
                    print(f"{path.name} contains the erased text {marker}", file=sys.stderr)
                    self.leaked_markers.add(marker)

    def _erase_memory(self, client):
        # The oldest is erased, so that it has reached memory.json, the caches and often a backup.
        while len(self._id_by_marker) < 5:
            marker = next(self._markers)
            (memory_id,) = client.call("memory.add", memories=[{"content": f"Draft {marker}"}])["ids"]
            self._id_by_marker[marker] = memory_id
            client.call("memory.update", ids=[memory_id], fields={"content": f"Final {marker}"})
        marker = next(iter(self._id_by_marker))
        client.call("memory.erase", ids=[self._id_by_marker[marker]])
        del self._id_by_marker[marker]
        self.erased_markers.add(marker)
        self.find_leaks()


def kill_repeatedly(service, kill_count):
    """Start and kill `service` `kill_count` times. One kill in five happens during start-up."""
    random_generator, start_seconds = random.Random(0), 0.5
    for _ in range(kill_count):
        if random_generator.random() < 0.2:
            service.process = subprocess.Popen(
                [*MOONKEEP_COMMAND, "serve"], env=service.env, stdout=subprocess.DEVNULL
            )
            time.sleep(random_generator.uniform(0.5, 1) * start_seconds)
        else:
            start_time = time.monotonic()
            service.start()
            start_seconds = time.monotonic() - start_time
            time.sleep(random_generator.uniform(0, 2))
        service.kill()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    kill_count = parser.parse_args().kills
    with TemporaryDirectory() as home:
        service = RunningService(Path(home))
        writers = [Writer(service, writer_index) for writer_index in range(CLIENT_COUNT)]
        eraser = Eraser(service)
        clients = [*writers, eraser]
        for client in clients:
            client.start()
        try:
            kill_repeatedly(service, kill_count)
        finally:
            for client in clients:
                client.should_stop = True
        for client in clients:
            client.join()
        notices = service.start().call("status")["notices"]
        service.stop()
        eraser.find_leaks()
        stored_contents = {
            record["id"]: record["content"]
            for record in service.read_stored_memories()
            if "state" not in record
        }
    lost_count = sum(
        stored_contents.get(memory_id) not in texts
        for writer in writers
        for memory_id, texts in writer.allowed_contents.items()
    )
    counts = {
        "Kills": kill_count,
        "Clients": len(clients),
        "Acknowledged writes": sum(writer.acknowledged_count for writer in writers),
        "Lost": lost_count,
        "Acknowledged erases": len(eraser.erased_markers),
        "Leaked": len(eraser.leaked_markers),
        "Repairs": len(notices),
    }
    print_table(list(counts), [[f"{count:,}" for count in counts.values()]])
    sys.exit(bool(lost_count or eraser.leaked_markers))


if __name__ == "__main__":
    main()
