import re

import pytest

from moonkeep.api.client import ApiError

PRIVATE_TEXT = "zanzibar"


def run_requests_and_read_log(service):
    service.add_memory(f"Deploys go through {PRIVATE_TEXT}")
    service.call("session.prompt", session={"id": "one", "title": PRIVATE_TEXT}, text=PRIVATE_TEXT)
    for method, params in [
        ("memory.get", {"id": PRIVATE_TEXT}),
        ("memory.list", {"state": PRIVATE_TEXT}),
        (PRIVATE_TEXT, {}),
    ]:
        with pytest.raises(ApiError, match=PRIVATE_TEXT):
            service.call(method, **params)
    service.stop()
    return (service.home / "moonkeep.log").read_text("utf-8")


def test_default_log_has_lifecycle_and_failures_but_no_timings(running_service):
    log = run_requests_and_read_log(running_service)
    assert f"Listening on {running_service.address}" in log
    assert "memory.get failed: NotFoundError" in log
    assert "Service stopped" in log
    assert " DEBUG " not in log


def test_debug_log_has_timings_but_no_user_text(stopped_service):
    log = run_requests_and_read_log(stopped_service.start("--log-level", "debug"))
    assert re.search(r"session\.prompt completed in [\d.]+ ms", log)
    assert PRIVATE_TEXT not in log
