"""Three machines converge across edits, erases, undo, partitions, clock jumps, crashes and partial files."""

import json
import random
from contextlib import suppress
from datetime import timedelta

import pytest

from moonkeep.api.client import ApiError
from tests.support.local_app import find_files_containing
from tests.support.sync_machines import SyncMachine, deliver_files, sync_until_idle

STEP_COUNT = 120


class Simulation:
    def __init__(self, root, seed):
        self.root, self.random = root, random.Random(seed)
        self.machines = [SyncMachine(root / name).start().enable_sync() for name in "abc"]
        self.texts = {}  # every text ever written: the id of its memory
        # The texts that a user replaced or deleted while seeing them. Every other one must survive.
        self.discarded_texts = set()
        self.erased_ids = set()
        self.delayed_files = []

    def create_text(self):
        return f"serial{self.random.getrandbits(40)}x"

    def choose_record(self, machine):
        records = [record for record in machine.list_records().values() if not record["superseded_by"]]
        return self.random.choice(sorted(records, key=lambda record: record["content"])) if records else None

    def add_memory(self, machine):
        text = self.create_text()
        self.texts[text] = machine.add_memory(text)

    def rewrite_memory(self, machine):
        if record := self.choose_record(machine):
            self.discarded_texts.add(record["content"])
            self.texts[text := self.create_text()] = record["id"]
            machine.update_memory(record["id"], content=text)

    def edit_field(self, machine):
        choices = {"pinned": [True, False], "importance": [1, 2, 3], "state": ["active", "done", "trashed"]}
        name = self.random.choice(list(choices))
        if record := self.choose_record(machine):
            machine.update_memory(record["id"], **{name: self.random.choice(choices[name])})

    def erase_memory(self, machine):
        if record := self.choose_record(machine):
            self.erased_ids.add(record["id"])
            if machine.crash_during("memory.erase", self.random.randrange(30), ids=[record["id"]]):
                machine.start()

    def import_memory(self, machine):
        text = self.create_text()
        (path := self.root / f"import-{len(self.texts)}.json").write_text(
            json.dumps({"memories": [{"content": text}]})
        )
        machine.call("import.run", path=str(path))
        self.texts[text] = next(
            i for i, record in machine.list_records().items() if record["content"] == text
        )

    def undo_change(self, machine):
        before = machine.list_records()
        with suppress(ApiError):  # there is nothing to undo
            machine.call("change.undo")
        remaining_texts = {record["content"] for record in machine.list_records().values()}
        self.discarded_texts |= {record["content"] for record in before.values()} - remaining_texts

    def jump_clock(self, machine):
        machine.clock_offset = timedelta(days=self.random.choice([-400, -1, 0, 1, 400]))

    def restart_machine(self, machine):
        self.random.choice([machine.stop, machine.crash])()
        machine.start()

    def deliver_all_files(self, machine):
        deliver_files(self.random.choice([other for other in self.machines if other is not machine]), machine)

    def deliver_some_files(self, machine):
        """Deliver, truncate, delay or drop each file of another machine."""
        source = self.random.choice([other for other in self.machines if other is not machine])
        source.run_sync()
        for path, data in source.read_own_files().items():
            match self.random.randrange(4):
                case 0:
                    machine.receive_file(path, data)
                case 1:
                    machine.receive_file(path, data[: self.random.randrange(len(data))])
                case 2:
                    self.delayed_files.append((machine, path, data))
                case 3:
                    (machine.directory / path).unlink(missing_ok=True)
        machine.run_sync()

    def deliver_old_files(self, _):
        for machine, path, data in self.random.sample(self.delayed_files, min(5, len(self.delayed_files))):
            machine.receive_file(path, data)
            machine.run_sync()

    def run_steps(self):
        weights = {
            self.add_memory: 2,
            self.rewrite_memory: 6,
            self.edit_field: 4,
            self.erase_memory: 0.5,
            self.import_memory: 1,
            self.undo_change: 2,
            self.jump_clock: 2,
            self.restart_machine: 1,
            self.deliver_all_files: 4,
            self.deliver_some_files: 4,
            self.deliver_old_files: 2,
        }
        for step in self.random.choices(list(weights), list(weights.values()), k=STEP_COUNT):
            step(self.random.choice(self.machines))


@pytest.mark.parametrize("seed", range(8))
def test_three_machines_converge_without_losing_or_reviving_text(tmp_path, seed):
    simulation = Simulation(tmp_path, seed)
    simulation.run_steps()
    machines = simulation.machines
    sync_until_idle(*machines)
    # A new machine gets everything from the files alone.
    newcomer = SyncMachine(tmp_path / "d").start().enable_sync()
    for machine in machines:
        deliver_files(machine, newcomer)
    records = newcomer.list_records()
    for machine in (*machines, newcomer):
        assert machine.list_records() == records
        assert machine.run_sync()["skipped"] == []
        machine.stop()

    erased_texts = {
        text for text, memory_id in simulation.texts.items() if memory_id in simulation.erased_ids
    }
    expected_texts = simulation.texts.keys() - erased_texts - simulation.discarded_texts
    assert expected_texts - {record["content"] for record in records.values()} == set()
    for text in erased_texts:
        assert [
            name for machine in machines for name in find_files_containing(text, machine.home.parent)
        ] == []
