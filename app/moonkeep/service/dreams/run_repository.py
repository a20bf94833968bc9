"""The `dream_runs` table. The changes of a run are in the change log, under the run's id."""

from datetime import datetime

import msgspec

from moonkeep.api.methods.dreams import DreamTrigger
from moonkeep.core.dreams.schedule import RunState
from moonkeep.core.ids import find_id
from moonkeep.service.state.erasure_registry import ErasedMemories
from moonkeep.storage.state_db import StateDb

_MAX_STORED_RUNS = 1000


class DreamRun(msgspec.Struct, kw_only=True):
    """One attempt at a dream. The field names are keys in state.db."""

    id: str
    conversation: str
    trigger: DreamTrigger
    state: RunState = "running"
    started_at: datetime
    ended_at: datetime | None = None
    # The conversation's last activity. The dream may not change a memory that was updated later.
    frozen_at: datetime
    reached_model: bool = False
    # The index of the first unfinished round, at which a retry resumes.
    rounds: int = 0
    tokens: int | None = None
    error: str = ""
    proposed: int = 0
    skipped: int = 0


class DreamRunRepository:
    """Stores the latest `_MAX_STORED_RUNS` runs. Every query returns them newest first."""

    def __init__(self, db: StateDb) -> None:
        self._db = db

    def save_run(self, run: DreamRun) -> None:
        self._db.execute(
            """INSERT INTO dream_runs VALUES (?1, ?2, ?3, ?4)
            ON CONFLICT (id) DO UPDATE SET running = ?3, body = ?4""",
            (run.id, run.conversation, run.state == "running", msgspec.json.encode(run)),
        )
        self._db.execute(
            "DELETE FROM dream_runs WHERE rowid <= (SELECT max(rowid) FROM dream_runs) - ?",
            (_MAX_STORED_RUNS,),
        )

    def count_runs(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM dream_runs")[0][0])

    def list_runs(self, limit: int = -1, offset: int = 0) -> list[DreamRun]:
        return self._select_runs("ORDER BY rowid DESC LIMIT ? OFFSET ?", limit, offset)

    def list_active_runs(self) -> list[DreamRun]:
        return self._select_runs("WHERE running ORDER BY rowid DESC")

    def list_conversation_runs(self, conversation_id: str) -> list[DreamRun]:
        return self._select_runs("WHERE conversation = ? ORDER BY rowid DESC", conversation_id)

    def find_run(self, reference: str) -> DreamRun | None:
        run_id = find_id(reference, [run_id for (run_id,) in self._db.execute("SELECT id FROM dream_runs")])
        return self._select_runs("WHERE id = ?", run_id)[0] if run_id else None

    def count_automatic_runs(self, since: datetime) -> int:
        """Count the runs since `since` for the daily cap. A run that ended before any model call is free."""
        return sum(
            run.trigger == "idle" and run.started_at >= since and (run.reached_model or not run.ended_at)
            for run in self.list_runs()
        )

    def count_tokens(self, since: datetime) -> int:
        return sum(run.tokens or 0 for run in self.list_runs() if run.started_at >= since)

    def scrub_erased(self, erased: ErasedMemories) -> None:
        """Clear each `error` that quotes an erased memory, as a model provider's error message may."""
        for run in self.list_runs():
            if run.error and erased.quotes.has_quote(run.error):
                run.error = ""
                self.save_run(run)

    def _select_runs(self, clause: str, *parameters: object) -> list[DreamRun]:
        rows = self._db.execute(f"SELECT body FROM dream_runs {clause}", parameters)
        return [msgspec.json.decode(body, type=DreamRun) for (body,) in rows]
