from datetime import UTC, datetime, timedelta

from tests.support.encoder import get_model_directory
from tests.support.waiting import wait_until

RUNBOOK = (
    "Check the disk and the fans of the rack. " * 20 + "For a failover, promote the standby called kestrel."
)


def test_search_result_has_total_spans_and_passage(app):
    app.add_memory(RUNBOOK)
    app.add_memory("The standby is in Oslo")
    result = app.call("memory.search", query="failover standby", limit=1)
    (item,) = result["items"]
    assert result["total"] == 2
    assert [RUNBOOK[start:end] for start, end in item["spans"]] == ["failover", "standby"]
    assert RUNBOOK[slice(*item["passage"])] == "For a failover, promote the standby called kestrel."


def test_search_tool_shows_the_matching_passage(app, tmp_path):
    app.add_memory(RUNBOOK)
    reply = app.open_conversation(tmp_path).call_tool("search", query="failover standby")
    assert reply.endswith("…For a failover, promote the standby called kestrel.")


def test_search_tool_puts_the_named_day_first(app, tmp_path):
    for content, days in (("Raised the pool size", 0), ("Chose Argon2", 1), ("Dropped the mailer", 45)):
        app.add_memory(content, created_at=(datetime.now(UTC) - timedelta(days=days)).isoformat())
    reply = app.open_conversation(tmp_path).call_tool("search", query="what did we decide yesterday")
    assert "Argon2" in reply.splitlines()[0]


def test_query_that_matches_nothing_has_no_results_with_the_model(stopped_service):
    stopped_service.env["MOONKEEP_MODEL_DIR"] = str(get_model_directory())
    service = stopped_service.start()
    service.add_memory("Invoices are numbered per calendar year")
    wait_until(lambda: service.call("status")["semantic"] == "ready", timeout=120)
    assert service.call("memory.search", query="zqxv wibble", close_only=True) == {"total": 0, "items": []}
    assert service.run_cli("search", "zqxv wibble").stdout.strip() == "No memory matches."
    assert "Invoices" in service.run_cli("search", "发票怎么编号").stdout


def test_search_with_a_large_limit_returns_every_match_once(app):
    records = [
        {"content": f"Service {index} uses {'kafka' if index % 3 else 'redis'}"} for index in range(450)
    ]
    app.call("memory.add", memories=records)
    result = app.call("memory.search", query="kafka", limit=1000, close_only=True)
    assert result["total"] == len({item["id"] for item in result["items"]}) == len(result["items"]) == 300
    assert all(item["spans"] for item in result["items"])
