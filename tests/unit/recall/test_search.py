from datetime import date, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moonkeep.core.memory_filter import MemoryFilter
from moonkeep.recall.passages import extract_excerpt, find_spans, select_passage
from moonkeep.recall.periods import parse_period
from moonkeep.recall.tokens import tokenize_text
from tests.support.encoder import NOW, make_memory, open_engine, recall_prompt

CONTENTS = [
    "The coverage report needs the slow marker.",
    "Run the typecheck before a release.",
    "Deployment goes through Argo.",
    "Postgres runs in a VM.",
    "The configuration of the plant is fixed.",
]
WEDNESDAY = datetime(2026, 6, 17, 0, 30).astimezone()


def run_search(engine, text, memory_filter=None, limit=10):
    result = engine.run_search(text, memory_filter or MemoryFilter(), limit, NOW)
    return result._replace(hits=list(result.hits))


@pytest.mark.parametrize(
    ("query", "index"),
    [
        ("covrage", 0),
        ("covverage", 0),
        ("coverafe", 0),
        ("typecehck", 1),
        ("relaese?", 1),
        ("Deploymnet", 2),
        ("databse", 3),
        ("configuartion", 4),
    ],
)
def test_search_tolerates_a_typo(tmp_path, query, index):
    with open_engine(tmp_path, [*map(make_memory, CONTENTS)]) as engine:
        assert [hit.memory.content for hit in run_search(engine, query).hits] == [CONTENTS[index]]


@pytest.mark.parametrize("prompt", ["why is the covrage reprot empty?", "run the typecehck"])
def test_prompt_with_a_typo_recalls_one_memory(tmp_path, prompt):
    with open_engine(tmp_path, [*map(make_memory, CONTENTS)]) as engine:
        assert len([hit for hit in recall_prompt(engine, prompt) if hit.is_relevant]) == 1


@pytest.mark.parametrize("query", ["planet", "market", "src/covrage.py", "xylophone"])
def test_other_words_are_not_corrected(tmp_path, query):
    with open_engine(tmp_path, [*map(make_memory, CONTENTS)]) as engine:
        result = run_search(engine, query)
        assert (result.hits, result.match_count) == ([], 0)


def test_typo_correction_ignores_other_workspaces(tmp_path):
    expected = make_memory("kestrel is the standby", workspace="a")
    with open_engine(tmp_path, [expected, make_memory("kestrle", workspace="b")]) as engine:
        hits = run_search(engine, "kestrle", MemoryFilter(workspaces=frozenset("a"))).hits
        assert [hit.memory for hit in hits] == [expected]


def test_match_count_ignores_the_limit(tmp_path):
    with open_engine(
        tmp_path, [make_memory(f"{word} {n}") for n in range(90) for word in ("yak", "gnu")]
    ) as engine:
        assert [run_search(engine, "yak", limit=limit).match_count for limit in (0, 3)] == [90, 90]


@pytest.mark.parametrize(
    ("query", "first_day", "last_day"),
    [
        ("today", 17, 17),
        ("what did we decide yesterday", 16, 16),
        ("the day before yesterday", 15, 15),
        ("前天", 15, 15),
        ("three days ago", 14, 14),
        ("3天前", 14, 14),
        ("this week", 15, 21),
        ("last week", 8, 14),
        ("上周的决定", 8, 14),
        ("2 weeks ago", 1, 7),
        ("in the past week", 10, 17),
        ("last 3 days", 14, 17),
        ("last Wednesday", 10, 10),
        ("what did we do on Monday", 15, 15),
        ("上周二", 9, 9),
        ("2026-06-03", 3, 3),
        ("on June 3rd, 2026", 3, 3),
        ("2026年6月3日", 3, 3),
        ("June 2026", 1, 30),
        ("this month", 1, 30),
    ],
)
def test_period_is_a_range_of_calendar_days(query, first_day, last_day):
    expected = (date(2026, 6, first_day), date(2026, 6, last_day) + timedelta(days=1))
    assert parse_period(query, WEDNESDAY).ranges == [expected]


@pytest.mark.parametrize("query", ["can we deploy on Friday?", "it may fail", "the last day of a sprint"])
def test_query_without_a_period(query):
    assert parse_period(query, WEDNESDAY) is None


def test_named_day_comes_first_without_a_shared_word(tmp_path):
    ages = {"Raised the pool size": 0, "Chose Argon2 for hashing": 1, "We decided to drop the mailer": 45}
    stored = [make_memory(text, created_at=NOW - timedelta(days=days)) for text, days in ages.items()]
    with open_engine(tmp_path, stored) as engine:
        assert [hit.memory for hit in run_search(engine, "what did we decide yesterday").hits] == stored[1:]


@pytest.mark.parametrize(
    ("text", "query", "expected"),
    [
        ("😀 We deployed it; deploying is easy", "deploys", ["deployed", "deploying"]),
        ("see src/billing/invoiceTotals.py", "totals", ["Totals"]),
        ("ＲＥＤＩＳ and the café", "redis cafe", ["ＲＥＤＩＳ", "café"]),
        ("数据库里的时间一律存世界时", "世界时", ["世界时"]),
        ("禁止在周五回滚", "rollback", ["回滚"]),
        ("Run tests.py, then conf.py", "test", ["tests"]),
        ("数据库中的库存", "数据库", ["数据库"]),
        ("Kubernetes", "kuber", ["Kubernetes"]),
    ],
)
def test_spans_cover_the_matching_words(tmp_path, text, query, expected):
    with open_engine(tmp_path, [make_memory(text)]) as engine:
        spans = find_spans(text, run_search(engine, query).terms)
    assert [text[start:end] for start, end in spans] == expected


def test_excerpt_is_the_passage_with_most_query_words():
    text = "The standby is idle. " + "Check the fans. " * 40 + "For a failover, promote the standby kestrel."
    excerpt = extract_excerpt(text, tokenize_text("failover standby"), 100)
    assert excerpt == "…For a failover, promote the standby kestrel."


@given(text=st.text("ab. \n数据"), query=st.text("ab 数据"), max_chars=st.integers(1, 20))
def test_passage_is_bounded_and_includes_a_match(text, query, max_chars):
    spans = find_spans(text, tokenize_text(query))
    start, end = select_passage(text, spans, max_chars)
    assert 0 <= start <= end <= min(start + max_chars, len(text))
    assert not spans or any(start <= span_start < end for span_start, _ in spans)
