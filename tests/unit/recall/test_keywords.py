from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from moonkeep.common.jobs import finish_job
from moonkeep.core.memory_filter import MemoryFilter
from tests.support.encoder import NOW, make_memory, open_engine, recall_prompt

DEFAULT_FILTER = MemoryFilter()
UNRELATED_MEMORIES = [
    "Lunch is at noon on the terrace.",
    "The printer is on the second floor.",
    "周会在每周一上午。",
]


def search_memories(engine, text, memory_filter=DEFAULT_FILTER):
    return [hit.memory for hit in engine.run_search(text, memory_filter, 10, NOW).hits]


def get_injected_memories(engine, text):
    return [hit.memory for hit in recall_prompt(engine, text, limit=10) if hit.is_relevant]


@pytest.mark.parametrize(
    ("stored", "query"),
    [
        ("We deployed it twice", "deploying"),
        ("She wrote the parser", "write"),
        ("cart_merge.test.ts is flaky", "cartMerge"),
        ("see src/billing/invoiceTotals.py", "totals"),
        ("Le café est fermé", "CAFE"),
        ("ＲＥＤＩＳ keys need a prefix", "redis"),
        ("Мы используем миграции", "миграция"),
        ("数据库里的时间一律存世界时", "世界时"),
        ("ログインはシングルサインオン", "サインオン"),
        ("배포는 금요일에 금지", "금요일"),
        ("The engine is C++", "c++"),
        ("禁止在周五回滚", "rollback"),
        ("Postgres runs in a VM", "数据库"),
        ("Kubernetes is managed", "kuber"),
        ("to be or not to be", "to be"),
    ],
)
def test_search_matches_other_forms_of_a_word(tmp_path, stored, query):
    expected = make_memory(stored)
    with open_engine(tmp_path, [expected, *map(make_memory, UNRELATED_MEMORIES)]) as engine:
        assert search_memories(engine, query)[0] == expected


def test_title_and_keywords_outweigh_content(tmp_path):
    plain, titled = make_memory("zebra alpha beta"), make_memory("gamma delta", title="zebra")
    tagged = make_memory("eta theta", keywords=("zebra",))
    with open_engine(tmp_path, [tagged, plain, titled]) as engine:
        assert search_memories(engine, "zebra") == [tagged, titled, plain]


def test_scores_ignore_other_workspaces(tmp_path):
    workspace_filter = MemoryFilter(workspaces=frozenset({"a"}))
    with open_engine(tmp_path, [make_memory("zebra crossing", workspace="a")]) as engine:
        initial_hits = list(engine.run_search("zebra crossing", workspace_filter, 5, NOW).hits)
        for number in range(50):
            engine.index_memory(make_memory(f"zebra {number}", workspace="b"))
        assert list(engine.run_search("zebra crossing", workspace_filter, 5, NOW).hits) == initial_hits


@pytest.mark.parametrize("hiding_fields", [{"locked": True}, {"state": "trashed"}, {"state": "archived"}])
def test_filtered_memory_is_never_returned(tmp_path, hiding_fields):
    stored = make_memory("zebra crossing permit")
    with open_engine(tmp_path, [stored]) as engine:
        assert get_injected_memories(engine, "zebra crossing permit") == [stored]
        engine.index_memory(replace(stored, **hiding_fields))
        assert not search_memories(engine, "zebra")
        assert not get_injected_memories(engine, "zebra crossing permit")
        assert not engine.complete_prefix("zeb", 5)
        assert not engine.find_similar(make_memory("zebra crossing permit"), DEFAULT_FILTER, 5)


@pytest.mark.parametrize("prompt", ["ok", "thanks, that works", "继续", "好的，谢谢", "", "???"])
def test_filler_prompt_recalls_nothing_even_when_stored(tmp_path, prompt):
    with open_engine(tmp_path, [make_memory(f"{prompt}.")]) as engine:
        assert recall_prompt(engine, prompt) == []


def test_request_is_matched_after_long_paste(tmp_path):
    expected = make_memory("Invoices are exported with ledgerctl on Fridays.")
    paste = "\n".join(f"worker{number} heartbeat shard{number * 7} nominal" for number in range(3000))
    with open_engine(tmp_path, [expected, *map(make_memory, UNRELATED_MEMORIES)]) as engine:
        assert get_injected_memories(engine, f"{paste}\nhow are invoices exported?") == [expected]
        assert get_injected_memories(engine, paste) == []


def test_long_memory_is_not_injected_for_one_shared_term(tmp_path):
    long_memory = make_memory(
        " ".join(f"topic{'abcdefghij'[n % 10]}{n}x" for n in range(400)) + " The zebra zebra crossing permit."
    )
    with open_engine(tmp_path, [long_memory, *map(make_memory, UNRELATED_MEMORIES)]) as engine:
        assert get_injected_memories(engine, "zebra crossing permit") == [long_memory]
        assert get_injected_memories(engine, "zebra") == []


def test_priority_orders_relevant_memories_without_affecting_gate(tmp_path):
    old_timestamp = NOW - timedelta(days=3000)
    old_rule = make_memory("Invoices are exported by ledgerctl", layer="rules", updated_at=old_timestamp)
    old_fact = make_memory("Invoices are exported by bookctl", updated_at=old_timestamp)
    strong = make_memory("Invoices are exported by cashctl", strength=9, importance=5)
    unrelated_important = make_memory("The terrace is closed today", strength=10**6, importance=10**6)
    with open_engine(tmp_path, [strong, old_fact, unrelated_important, old_rule]) as engine:
        hits = recall_prompt(engine, "how are invoices exported today?")
    assert [hit.memory for hit in hits] == [strong, old_rule, old_fact, unrelated_important]
    assert [hit.is_relevant for hit in hits] == [True, True, True, False]


@pytest.mark.parametrize(
    ("query", "days_ago"),
    [("in March", 95), ("3月", 95), ("2026-03", 95), ("in March 2025", 460), ("yesterday", 1), ("上周", 5)],
)
def test_search_prefers_named_period(tmp_path, query, days_ago):
    stored = [
        make_memory("zebra decision", created_at=NOW - timedelta(days=days)) for days in (days_ago, 40, 700)
    ]
    with open_engine(tmp_path, stored) as engine:
        assert search_memories(engine, f"zebra {query}?")[0] == stored[0]


def test_lexical_neighbors_ignore_keywords(tmp_path):
    old = make_memory("The shop installs packages with npm", keywords=("registry", "lockfile", "tooling"))
    new = make_memory("The shop installs packages with pnpm", keywords=("monorepo", "workspaces"))
    with open_engine(tmp_path, [old, new, *map(make_memory, UNRELATED_MEMORIES)]) as engine:
        assert [hit.memory for hit in engine.find_lexical_neighbors(new, DEFAULT_FILTER, 3)] == [old]
        assert [pair[:2] for batch in engine.find_similar_pairs(DEFAULT_FILTER) for pair in batch] == [
            (old, new)
        ]


def test_completions_preserve_original_spelling(tmp_path):
    with open_engine(
        tmp_path, [make_memory("Deployments use Kubernetes"), make_memory("数据库备份")]
    ) as engine:
        assert engine.complete_prefix("our deploym", 5) == ["Deployments"]
        assert engine.complete_prefix("备", 5) == ["备份"]


@settings(max_examples=60)
@given(stored=st.text(min_size=1), query=st.text())
def test_engine_accepts_any_memory_and_query_text(tmp_path_factory, stored, query):
    expected = make_memory(f"zebra {stored}")
    with open_engine(tmp_path_factory.mktemp("cache"), [expected]) as engine:
        assert all(0 <= hit.score <= 1 for hit in recall_prompt(engine, query))
        assert search_memories(engine, f"zebra {query}") == [expected]


_TEXTS = st.lists(st.sampled_from(["zebra", "yak", "gnu", "部署", "a_b"]), min_size=1, max_size=4).map(
    " ".join
)


@settings(max_examples=40)
@given(edits=st.lists(st.tuples(st.sampled_from("abcd"), st.none() | _TEXTS), max_size=12))
def test_scores_match_across_incremental_cached_and_fresh_indexes(tmp_path_factory, edits):
    def get_keyword_scores(engine):
        return {
            hit.memory.id: hit.keyword_score
            for hit in engine.run_search("zebra gnu deploy b?", DEFAULT_FILTER, 9, NOW).hits
        }

    cache_directory, memory_by_id = tmp_path_factory.mktemp("cache"), {}
    with open_engine(cache_directory, []) as engine:
        for name, text in edits:
            if text:
                memory_by_id[name] = make_memory(text, id=name)
                engine.index_memory(memory_by_id[name])
            else:
                memory_by_id.pop(name, None)
                engine.remove_memory(name)
        expected_scores = get_keyword_scores(engine)
    for directory in (cache_directory, tmp_path_factory.mktemp("fresh")):
        with open_engine(directory, list(memory_by_id.values())) as engine:
            assert get_keyword_scores(engine) == pytest.approx(expected_scores)


@pytest.mark.parametrize("corrupt_bytes", [lambda data: data[:-3], lambda data: b"\xff" * len(data)])
def test_corrupt_keyword_cache_is_rebuilt(tmp_path, corrupt_bytes):
    stored = [make_memory("zebra crossing")]
    with open_engine(tmp_path, stored):
        pass
    file = tmp_path / "keywords.bin"
    original_bytes = file.read_bytes()
    file.write_bytes(corrupt_bytes(original_bytes))
    with open_engine(tmp_path, stored) as engine:
        assert search_memories(engine, "zebra") == stored
    assert file.read_bytes() == original_bytes


def test_purge_deletes_removed_text_from_cache_file(tmp_path):
    retained, erased = make_memory("zebra"), make_memory("quokka")
    with open_engine(tmp_path, [retained, erased]):
        pass
    assert b"quokka" in (tmp_path / "keywords.bin").read_bytes()
    with open_engine(tmp_path, [retained, erased]) as engine:
        engine.remove_memory(erased.id)
        finish_job(engine.purge_caches())
    assert b"quokka" not in (tmp_path / "keywords.bin").read_bytes()
