from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from moonkeep.recall import encoding_queue
from moonkeep.recall.encoding_queue import EncodingQueue


@pytest.fixture
def indexer(monkeypatch):
    """A queue whose debounce and timeout outlast the test, and the rows that a thread has taken from it."""
    monkeypatch.setattr(encoding_queue, "_DEBOUNCE_SECONDS", 600)
    monkeypatch.setattr(encoding_queue, "_QUERY_TIMEOUT_SECONDS", 600)
    rows = []
    with ThreadPoolExecutor(1) as executor, closing(EncodingQueue(lambda: None)) as queue:
        executor.submit(rows.extend, iter(queue.pop_row, None))
        yield queue, rows


def test_query_ends_the_debounce_and_waits_for_new_rows(indexer):
    queue, encoded_rows = indexer
    for row in range(3):
        queue.add_row(row)
    queue.wait_until_empty(0.05)
    assert (encoded_rows, len(queue)) == ([], 3)
    with queue.await_new_rows():
        pass
    assert (encoded_rows, len(queue)) == ([2, 1, 0], 0)


def test_query_does_not_wait_for_an_import(indexer):
    queue, encoded_rows = indexer
    for row in range(100):
        queue.add_row(row)
    with queue.await_new_rows():
        pass
    assert (encoded_rows, len(queue)) == ([], 100)
