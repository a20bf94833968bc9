"""Helpers for tests of imported and followed files."""

import itertools
import os
import time

_sequence = itertools.count()


def write_files(directory, texts):
    """Write `texts` by relative path. Each write gets a distinct modification time in the past."""
    for name, text in texts.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8", newline="")
        os.utime(path, (time.time() - 10_000 + next(_sequence),) * 2)


def import_path(app, path, **params):
    return app.call("import.run", path=str(path), **params)


def send_first_prompt(app, cwd, text="", agent="test"):
    """Return the injection for the first prompt of a new conversation."""
    return app.open_conversation(cwd, f"c{next(_sequence)}", agent=agent).send_prompt(text)["text"] or ""


def list_records(app, state="active"):
    return app.call("memory.list", state=state, limit=10**6)["items"]


def find_record(app, text, state="active"):
    (record,) = (record for record in list_records(app, state) if text in record["content"])
    return record
