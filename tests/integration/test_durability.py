"""A job leaves its fsyncs to a worker thread, and is still answered only once its commits are on the disk."""

import errno
import sqlite3
import threading
from contextlib import ExitStack, closing

import pytest

from moonkeep.api.client import ApiError
from moonkeep.common.jobs import finish_job
from moonkeep.storage import wal_worker
from tests.support.sync_machines import SyncMachine

RECORDS = [{"content": f"Service {number} listens on its own port"} for number in range(600)]


@pytest.fixture
def synced_revisions(app, monkeypatch):
    """The latest committed revision at the start of each fsync of the worker thread."""
    revisions, sync_file = [], wal_worker.sync_file

    def record_and_sync(descriptor):
        revision = app.context.store.revision
        sync_file(descriptor)
        revisions.append(revision)

    monkeypatch.setattr(wal_worker, "sync_file", record_and_sync)
    return revisions


@pytest.fixture
def statements(app):
    traced = []
    app.context.db._connection.set_trace_callback(traced.append)
    return traced


def test_bulk_request_is_answered_after_an_fsync_of_its_last_commit(app, synced_revisions, statements):
    app.call("memory.add", memories=RECORDS)
    assert synced_revisions[-1] == app.context.store.revision
    assert statements.count("PRAGMA synchronous = FULL") <= 1 < statements.count("BEGIN IMMEDIATE")


def test_fsync_of_a_job_blocks_no_prompt_and_defers_no_other_commit(app, repo, statements, monkeypatch):
    started, released = threading.Event(), threading.Event()

    def block_until_released(_):
        started.set()
        assert released.wait(60)

    app.add_memory("Invoices are numbered per calendar year")
    monkeypatch.setattr(wal_worker, "sync_file", block_until_released)
    responses = app.start_request("memory.add", memories=RECORDS)

    def poll_worker():
        if not started.is_set():
            app.loop.schedule_callback(0.01, poll_worker)

    poll_worker()
    app.loop.run_until(started.is_set)
    try:
        statements.clear()
        app.context.store.commit_marker("undo", "")
        assert "PRAGMA synchronous = FULL" in statements
        assert "Invoices" in app.open_conversation(repo).send_prompt("How are invoices numbered?")["text"]
        assert not responses
    finally:
        released.set()
    app.loop.run_until(lambda: responses)
    assert len(responses[0]["result"]["ids"]) == len(RECORDS)


def test_failed_fsync_fails_the_request(app, monkeypatch):
    def raise_io_error(_):
        raise OSError(errno.EIO, "Input/output error")

    with monkeypatch.context() as patch:
        patch.setattr(wal_worker, "sync_file", raise_io_error)
        with pytest.raises(ApiError, match="Input/output error"):
            app.call("memory.add", memories=RECORDS)
    assert app.get_memory(app.add_memory("The next save works"))


@pytest.mark.parametrize("has_safe_checkpoints", [True, False])
def test_worker_checkpoints_only_with_a_fixed_sqlite(app, monkeypatch, has_safe_checkpoints):
    if has_safe_checkpoints and not wal_worker._HAS_SAFE_CHECKPOINTS:
        pytest.skip("this SQLite has the WAL-reset bug")
    monkeypatch.setattr(wal_worker, "_HAS_SAFE_CHECKPOINTS", has_safe_checkpoints)
    monkeypatch.setattr(wal_worker, "_MAX_PENDING_PAGES", 1)
    app.call("memory.add", memories=RECORDS[:200])
    # `immutable` ignores the write-ahead log.
    uri = f"{app.paths.state_db.as_uri()}?immutable=1"
    with closing(sqlite3.connect(uri, uri=True)) as connection:
        has_tables = connection.execute("SELECT 1 FROM sqlite_schema WHERE name = 'versions'").fetchone()
        count = (
            has_tables and connection.execute("SELECT count(*) FROM versions WHERE kind = 0").fetchone()[0]
        )
    assert (count == 200) == has_safe_checkpoints


def test_job_that_fails_still_syncs_its_commits(app, synced_revisions):
    def commit_then_fail():
        yield None
        app.context.store.commit_marker("undo", "")
        raise LookupError

    with pytest.raises(LookupError):
        finish_job(app.context.db.defer_fsyncs(commit_then_fail()))
    assert synced_revisions == [app.context.store.revision]


def test_machine_is_not_forgotten_unless_its_memories_are_durable(tmp_path, monkeypatch):
    with ExitStack() as stack:
        desktop, laptop = machines = [SyncMachine(tmp_path / name, tmp_path / "sync") for name in "ab"]
        for machine in machines:
            stack.callback(machine.start().enable_sync().stop)
        laptop.add_memory("Only the laptop has this")
        laptop.run_sync()
        failures, sync_file = [OSError(errno.EIO, "Input/output error")], wal_worker.sync_file

        def fail_once(descriptor):
            if failures:
                raise failures.pop()
            sync_file(descriptor)

        monkeypatch.setattr(wal_worker, "sync_file", fail_once)
        with pytest.raises(ApiError, match="Input/output error"):
            desktop.call("sync.forget", machine=laptop.machine_id)
        assert laptop.read_own_files()
