"""Text that has left the change log but may remain in other files.

A task is added in the transaction that deletes the text, so a kill cannot separate the two. An empty file
marks that tasks are queued, in case state.db is lost with them.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress

import msgspec

from moonkeep.common.listeners import Listeners
from moonkeep.core.memory import Memory, get_memory_texts
from moonkeep.storage.state_db import StateDb


class ScrubTask(msgspec.Struct):
    ids: set[str] = set()
    # The contents whose quotations are deleted from the inbox, titles and recall history.
    contents: set[str] = set()
    # The values of all text fields, for copies of memory.json that cannot be parsed.
    texts: set[str] = set()


class ScrubQueue:
    def __init__(self, db: StateDb) -> None:
        self.on_add: Listeners[[]] = Listeners()
        self._db, self._marker_path = db, db.path.with_name("scrub.pending")
        self._last_listed_id = 0

    @property
    def is_marked(self) -> bool:
        return self._marker_path.exists()

    def add_task(
        self, ids: Collection[str], versions: Sequence[Memory], *, scrub_quotes: bool = True
    ) -> None:
        task = ScrubTask(
            set(ids),
            {memory.content for memory in versions if scrub_quotes},
            {text for memory in versions for text in get_memory_texts(memory) if text},
        )
        self._insert_task(None, task)

    def replace_lost_tasks(self, ids: Collection[str]) -> None:
        """Queue `ids` in a new database, after the tasks that a running scrub will delete."""
        self._insert_task(self._last_listed_id + 1, ScrubTask(set(ids)))

    def list_task_ids(self) -> list[int]:
        task_ids = [task_id for (task_id,) in self._db.execute("SELECT id FROM scrub_tasks ORDER BY id")]
        self._last_listed_id = max([self._last_listed_id, *task_ids])
        return task_ids

    def load_task(self, task_id: int) -> ScrubTask:
        rows = self._db.execute("SELECT body FROM scrub_tasks WHERE id = ?", (task_id,))
        return msgspec.json.decode(rows[0][0], type=ScrubTask) if rows else ScrubTask()

    def clear_texts(self, task_id: int) -> None:
        """Empty the task. It stays queued until state.db is rebuilt."""
        self._db.execute("UPDATE scrub_tasks SET body = '{}' WHERE id = ?", (task_id,))

    def delete_tasks(self, last_task_id: int) -> None:
        self._db.execute("DELETE FROM scrub_tasks WHERE id <= ?", (last_task_id,))
        if not self._db.execute("SELECT 1 FROM scrub_tasks LIMIT 1"):
            self._marker_path.unlink(missing_ok=True)

    def _insert_task(self, task_id: int | None, task: ScrubTask) -> None:
        self._db.execute("INSERT INTO scrub_tasks VALUES (?, ?)", (task_id, msgspec.json.encode(task)))
        with suppress(OSError):  # an erase must work on a full disk
            self._marker_path.touch(0o600)
        self.on_add.notify()
