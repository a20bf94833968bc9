"""Compares the store with a dict model across edits, a second home, clock jumps, crashes and corruption."""

import json
import shutil
import tempfile
from datetime import timedelta
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from tests.support.local_app import LocalApp, find_files_containing
from tests.support.shared_file import copy_memory_file, sync_until_stable

words = st.text(st.sampled_from('ab 中🎉"\\{},\n'), max_size=8)
has_memories = precondition(lambda self: self.model)


class StoreMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.directory = Path(tempfile.mkdtemp())
        self.app, self.second_app = (LocalApp(self.directory / name).start() for name in ("first", "second"))
        self.second_additions = {}  # what the first home has not received
        self.model = {}  # id: (content, state)
        self.last_change = None  # the latest change set, and the expected model after undoing it
        self.buffer = None
        self.text_count = 0

    def teardown(self):
        self.app.stop()
        self.second_app.stop()
        shutil.rmtree(self.directory)

    def make_unique_text(self, word):
        self.text_count += 1
        return f"<{word}> serial{self.text_count}x"

    def draw_memory_id(self, data):
        return list(self.model)[data.draw(st.integers(0, len(self.model) - 1))]

    def assert_text_is_gone(self, content):
        self.app.wait_for_running_write()
        assert find_files_containing(content.split()[-1], self.app.home) == []

    @rule(word=words)
    def add_memory(self, word):
        content = self.make_unique_text(word)
        result = self.app.call("memory.add", memories=[{"content": content}])
        self.last_change = result["change_set"], self.model | {result["ids"][0]: (content, "trashed")}
        self.model[result["ids"][0]] = content, "active"

    @has_memories
    @rule(data=st.data(), word=words, should_trash=st.booleans())
    def edit_or_trash_memory(self, data, word, should_trash):
        memory_id = self.draw_memory_id(data)
        content, state = self.model[memory_id]
        content, state = (content, "trashed") if should_trash else (self.make_unique_text(word), state)
        if change_set := self.app.update_memory(memory_id, content=content, state=state)["change_set"]:
            self.last_change = change_set, dict(self.model)
        self.model[memory_id] = content, state

    @precondition(lambda self: self.last_change)
    @rule()
    def undo_last_change(self):
        change_set, self.model = self.last_change
        self.app.call("change.undo", id=change_set)
        self.last_change = None

    @has_memories
    @rule(data=st.data(), step_count=st.integers(0, 15))
    def erase_memory(self, data, step_count):
        memory_id = self.draw_memory_id(data)
        if self.app.crash_during("memory.erase", step_count, ids=[memory_id]):
            self.app.start()
        content, _ = self.model.pop(memory_id)
        self.assert_text_is_gone(content)
        self.last_change = None

    @rule(word=words, step_count=st.integers(0, 15), is_shared=st.booleans())
    def import_and_undo(self, word, step_count, is_shared):
        if is_shared:
            self.exchange_files(is_second_first=False)
        content = self.make_unique_text(word)
        (source := self.directory / "source.json").write_text(
            json.dumps({"memories": [{"content": content}]})
        )
        self.app.call("import.run", path=str(source))
        if is_shared:
            copy_memory_file(self.app, self.second_app)
        if self.app.crash_during("change.undo", step_count):
            self.app.start().call("change.undo")
        self.assert_text_is_gone(content)

    @rule(days=st.integers(-800, 800), is_second=st.booleans())
    def jump_clock(self, days, is_second):
        (self.second_app if is_second else self.app).clock_offset = timedelta(days=days)

    @rule(word=words)
    def add_memory_in_second_home(self, word):
        content = self.make_unique_text(word)
        self.second_additions[self.second_app.add_memory(content)] = content, "active"

    @rule(is_second_first=st.booleans())
    def exchange_files(self, is_second_first):
        homes = (self.second_app, self.app) if is_second_first else (self.app, self.second_app)
        sync_until_stable(*homes)
        self.model |= self.second_additions
        self.second_additions, self.last_change, self.buffer = {}, None, None

    @has_memories
    @rule()
    def open_editor(self):
        self.buffer = self.app.read_memory_file(), dict(self.model)

    @precondition(lambda self: self.buffer)
    @rule(word=words, remove=st.booleans())
    def save_editor(self, word, remove):
        (document, model_at_open), self.buffer, self.last_change = self.buffer, None, None
        first = document["memories"][0]
        if remove:
            del document["memories"][0]
            if first["id"] in self.model:
                self.model[first["id"]] = self.model[first["id"]][0], "trashed"
        elif self.model.get(first["id"]) == model_at_open[first["id"]]:
            first["content"] = self.make_unique_text(word)
            self.model[first["id"]] = first["content"], model_at_open[first["id"]][1]
        document["memories"].append(
            {"id": f"hand-{self.text_count}", "content": (added_content := self.make_unique_text(word))}
        )
        self.model[document["memories"][-1]["id"]] = added_content, "active"
        self.app.write_external_edit(document)

    @rule(clean=st.booleans())
    def restart_app(self, clean):
        self.app.stop() if clean else self.app.crash()
        self.app.start()

    @has_memories
    @rule(
        intact_fraction=st.floats(0, 0.95),
        padding=st.sampled_from([b"", b"\0", b"\xff"]),
        while_running=st.booleans(),
    )
    def corrupt_file(self, intact_fraction, padding, while_running):
        if not while_running:
            self.app.crash()
        data = self.app.file.read_bytes() if self.app.file.exists() else b""
        intact_length = int(len(data) * intact_fraction)
        self.app.file.write_bytes(data[:intact_length] + padding * (len(data) - intact_length))
        self.app.context.memory_file.on_file_changed() if while_running else self.app.start()
        if while_running:
            self.add_memory("triggers the repair")

    @rule()
    def corrupt_database(self):
        self.app.stop()
        self.app.paths.state_db.write_bytes(b"not a database" * 100)
        self.app.start()
        self.last_change = self.buffer = None

    @invariant()
    def assert_store_matches_model(self):
        items = self.app.call("memory.list", state="all", limit=1000)["items"]
        assert {item["id"]: (item["content"], item["state"]) for item in items} == self.model


TestStore = StoreMachine.TestCase
TestStore.settings = settings(max_examples=40, stateful_step_count=25)
