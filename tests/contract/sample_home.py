"""Write tests/data/home-vN for the current schema version N of state.db.

python -m tests.contract.sample_home
"""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from moonkeep.storage.migrations import MIGRATIONS
from tests.support.running_service import RunningService

DATA_DIRECTORY = Path(__file__).parents[1] / "data"
CURRENT_SAMPLE = DATA_DIRECTORY / f"home-v{len(MIGRATIONS)}"
_QUERIES = {
    "memory.list": {"state": "all"},
    "change.list": {"limit": 100},
    "inbox.list": {},
    "conversation.list": {},
    "recall.history": {},
    "recall.feedback": {},
    "usage.memories": {},
    "workspace.list": {},
}


def query_stored_data(call):
    return {method: call(method, **params) for method, params in _QUERIES.items()}


def _fill_store(call):
    session = {"id": "sample", "cwd": "/srv/shop", "agent": "claude-code"}
    record = {
        "content": "Run migrations with `just migrate`, never `alembic upgrade`",
        "workspace": session["cwd"],
        "triggers": {"tasks": ["change the schema"], "commands": ["alembic"], "errors": ["Multiple heads"]},
        "guards": ["alembic upgrade"],
        "origin": "https://example.com/runbook",
    }
    scoped_record = {"content": "Wrap errors with %w", "workspace": session["cwd"], "applies_to": ["*.go"]}
    memory_id, _ = call("memory.add", memories=[record, scoped_record])["ids"]
    call("memory.update", ids=[memory_id], fields={"importance": 3})
    call("session.prompt", session=session, text="Add a column to the orders table")
    assert call("session.action", session=session, kind="command", text="alembic upgrade head")["hold"]
    call("recall.irrelevant", recall=call("recall.history")["items"][0]["id"], memory=memory_id)
    call("recall.missed", memory=memory_id, text="Rename a column")
    arguments = {"content": "Prefers small commits", "level": "user"}
    call("tool.call", name="memory_save", session=session, arguments=arguments)


def main():
    with TemporaryDirectory() as directory:
        service = RunningService(shutil.copytree(DATA_DIRECTORY / "home-v1", Path(directory, "home"))).start()
        try:
            _fill_store(service.call)
            expected = query_stored_data(service.call)
        finally:
            service.stop()
        CURRENT_SAMPLE.mkdir(exist_ok=True)
        for name in ("memory.json", "state.db", "settings.toml"):
            shutil.copyfile(service.home / name, CURRENT_SAMPLE / name)
    text = json.dumps(expected, ensure_ascii=False, separators=(",", ":"))
    (CURRENT_SAMPLE / "expected.json").write_text(text + "\n", "utf-8")


if __name__ == "__main__":
    main()
