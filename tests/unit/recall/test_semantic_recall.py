import shutil
import threading
from contextlib import closing

import pytest
from msgspec.structs import replace

from moonkeep.common.jobs import finish_job
from moonkeep.core.memory_filter import MemoryFilter
from moonkeep.core.steps import Step
from moonkeep.recall import encoding_queue
from moonkeep.recall.engine import RecallEngine
from moonkeep.recall.model import manifest
from moonkeep.recall.model.encoder import Encoder
from moonkeep.recall.rows import compute_text_key
from moonkeep.recall.turn import TurnEvidence
from tests.bench.recall_sets import load_corpora, load_texts
from tests.support.encoder import NOW, get_model_directory, make_memory, open_engine, recall_prompt
from tests.support.waiting import wait_until

DEFAULT_FILTER = MemoryFilter()
EMOJI_MEMORY = "The user dislikes emojis in code, commit messages and docs."
CHINESE_QUERY = "用户讨厌表情符号吗"


@pytest.fixture(scope="module")
def warm_cache_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("warm")
    with open_engine(directory, [], get_model_directory()):
        return directory


@pytest.fixture
def cache_directory(warm_cache_directory, tmp_path):
    """A cache that already has the generic prompts' vectors, which take a second to compute."""
    return shutil.copytree(warm_cache_directory, tmp_path / "cache")


@pytest.fixture
def encoded_texts(monkeypatch):
    texts, original_encode = [], Encoder.encode_text
    monkeypatch.setattr(
        Encoder,
        "encode_text",
        lambda self, text, *arguments: texts.append(text) or original_encode(self, text, *arguments),
    )
    return texts


def get_injected_memories(engine, text, memory_filter=DEFAULT_FILTER):
    return [hit.memory for hit in recall_prompt(engine, text, memory_filter) if hit.is_relevant]


@pytest.mark.parametrize(
    ("name", "semantic", "min_search_rate", "min_injection_rate", "max_false_rate"),
    [
        ("coding", True, 0.90, 0.85, 0.051),
        ("coding", False, 0.83, 0.6, 0.084),
        ("held_out", True, 0.75, 0.52, 0.167),
        ("held_out", False, 0.45, 0.2, 0.067),
    ],
)
def test_recall_quality_meets_minimum_rates(
    cache_directory, name, semantic, min_search_rate, min_injection_rate, max_false_rate
):
    (corpus,) = load_corpora(name)
    stored = [make_memory(record["text"], id=record["id"]) for record in corpus["memories"]]
    answerable = [query for query in corpus["queries"] if query["relevant"]]
    unanswerable = [query for query in corpus["queries"] if not query["relevant"]]

    def compute_hit_rate(get_memories):
        hits = [
            any(result.id in query["relevant"] for result in get_memories(query["text"]))
            for query in answerable
        ]
        return sum(hits) / len(hits)

    with open_engine(cache_directory, stored, get_model_directory() if semantic else None) as engine:
        assert (
            compute_hit_rate(
                lambda text: [hit.memory for hit in engine.run_search(text, DEFAULT_FILTER, 5, NOW).hits]
            )
            >= min_search_rate
        )
        assert compute_hit_rate(lambda text: get_injected_memories(engine, text)) >= min_injection_rate
        assert sum(
            bool(get_injected_memories(engine, query["text"])) for query in unanswerable
        ) <= max_false_rate * len(unanswerable)


@pytest.mark.parametrize("size", [1, 5, 80])
def test_only_relevant_memory_is_injected_at_any_store_size(cache_directory, size):
    expected = make_memory(EMOJI_MEMORY)
    with open_engine(
        cache_directory,
        [expected, *map(make_memory, load_texts(["tuning"])[: size - 1])],
        get_model_directory(),
    ) as engine:
        assert get_injected_memories(engine, CHINESE_QUERY) == [expected]
        for prompt in ("what is the boiling point of nitrogen?", "把这个循环展开", "swap these two lines"):
            assert get_injected_memories(engine, prompt) == []


@pytest.mark.parametrize("size", [3, 80])
def test_actions_after_an_off_topic_prompt_recall_nothing(cache_directory, size):
    stored = [*map(make_memory, load_texts(["tuning"])[:size])]
    steps = [Step("prompt", "write a haiku about autumn"), Step("command", "ls"), Step("edit", "haiku.txt")]
    with open_engine(cache_directory, stored, get_model_directory()) as engine:
        turn = TurnEvidence()
        hits = [hit for step in steps for hit in engine.recall_step(turn, step, DEFAULT_FILTER, 5, NOW)]
        assert [hit for hit in hits if hit.is_relevant] == []


def test_memories_on_same_subject_do_not_suppress_each_other(cache_directory):
    stored = [make_memory(f"{EMOJI_MEMORY} Said in review {number}.") for number in range(40)]
    with open_engine(cache_directory, stored, get_model_directory()) as engine:
        assert len(get_injected_memories(engine, "can I use emojis in a commit message?")) == 5


def test_semantic_search_applies_filter_and_edits(cache_directory):
    stored = make_memory(EMOJI_MEMORY, workspace="a")
    with open_engine(cache_directory, [stored], get_model_directory()) as engine:
        assert not list(
            engine.run_search(CHINESE_QUERY, MemoryFilter(workspaces=frozenset({"b"})), 5, NOW).hits
        )
        engine.index_memory(replace(stored, content="Lunch is at noon."))
        wait_until(lambda: engine.semantic_state == "ready")
        assert get_injected_memories(engine, CHINESE_QUERY) == []


def test_translation_is_similar_and_unrelated_memory_is_not(cache_directory):
    translation, unrelated = (
        make_memory("禁止直接往 main 分支推送代码。"),
        make_memory("Pull requests stay under 400 changed lines."),
    )
    with open_engine(cache_directory, [translation, unrelated], get_model_directory()) as engine:
        hits = engine.find_similar(
            make_memory("Never push code directly to the main branch."), DEFAULT_FILTER, 5
        )
        assert [hit.memory for hit in hits if hit.is_relevant] == [translation]
        assert translation not in [hit.memory for hit in engine.find_similar(translation, DEFAULT_FILTER, 5)]


def test_only_new_texts_are_encoded_after_a_restart(cache_directory, encoded_texts):
    with open_engine(cache_directory, [make_memory(EMOJI_MEMORY)], get_model_directory()):
        pass
    duplicates = [make_memory(EMOJI_MEMORY), make_memory(EMOJI_MEMORY)]
    with open_engine(cache_directory, [*duplicates, make_memory("new")], get_model_directory()) as engine:
        assert recall_prompt(engine, "ok, thanks") == []
        assert encoded_texts == [EMOJI_MEMORY, "new"]
        assert set(get_injected_memories(engine, CHINESE_QUERY)) == set(duplicates)


def test_keyword_recall_works_while_indexer_is_blocked(cache_directory, monkeypatch):
    expected, unblock_event, original_encode = (
        make_memory("Invoices are exported with ledgerctl."),
        threading.Event(),
        Encoder.encode_text,
    )

    def encode_blocking(self, text, *arguments):
        assert text != expected.content or unblock_event.wait(60)
        return original_encode(self, text, *arguments)

    monkeypatch.setattr(Encoder, "encode_text", encode_blocking)
    with open_engine(cache_directory, [make_memory(EMOJI_MEMORY)], get_model_directory()) as engine:
        engine.index_memory(expected)
        try:
            assert get_injected_memories(engine, "how are invoices exported?") == [expected]
            assert (engine.semantic_state, engine.indexing_progress) == ("indexing", (1, 2))
        finally:
            unblock_event.set()
        wait_until(lambda: engine.indexing_progress == (2, 2))


@pytest.mark.parametrize("is_model_enabled", [True, False])
def test_purge_deletes_only_removed_vector(cache_directory, is_model_enabled):
    stored = retained, erased = [make_memory(EMOJI_MEMORY), make_memory("quokka")]
    with open_engine(cache_directory, stored, get_model_directory()):
        pass
    with open_engine(cache_directory, stored, get_model_directory() if is_model_enabled else None) as engine:
        engine.remove_memory(erased.id)
        finish_job(engine.purge_caches())
    cache_bytes = (cache_directory / "vectors.bin").read_bytes()
    assert compute_text_key(retained).to_bytes(8, "little") in cache_bytes
    assert compute_text_key(erased).to_bytes(8, "little") not in cache_bytes


@pytest.mark.parametrize("name", ["vectors.bin", "generic.bin"])
def test_corrupt_vector_cache_is_rebuilt(cache_directory, name):
    stored = [make_memory(EMOJI_MEMORY)]
    with open_engine(cache_directory, stored, get_model_directory()):
        pass
    original_bytes = (cache_directory / name).read_bytes()
    (cache_directory / name).write_bytes(original_bytes[:100] + b"\0" * 50 + original_bytes[150:])
    with open_engine(cache_directory, stored, get_model_directory()) as engine:
        assert get_injected_memories(engine, CHINESE_QUERY) == stored
    assert (cache_directory / name).read_bytes() == original_bytes


@pytest.mark.parametrize("name", [manifest.SCAN_GRAPH, manifest.MANIFEST])
def test_corrupt_model_is_reported_and_keyword_recall_continues(cache_directory, tmp_path, name):
    model, errors, stored = (
        shutil.copytree(get_model_directory(), tmp_path / "model"),
        [],
        [make_memory(EMOJI_MEMORY)],
    )
    (model / name).write_bytes(b"damage")
    with open_engine(cache_directory, stored, model, errors) as engine:
        assert engine.semantic_state == "off"
        assert get_injected_memories(engine, "emojis in commit messages?") == stored
    assert "moonkeep model install" in errors[0]


def test_on_demand_model_loads_at_first_query(cache_directory):
    with closing(RecallEngine(cache_directory, get_model_directory(), lambda: None, print)) as engine:
        engine.load_memories([make_memory(EMOJI_MEMORY)])
        engine.set_semantic_enabled(True, on_demand=True)
        assert engine.semantic_state == "off"
        list(engine.run_search(CHINESE_QUERY, DEFAULT_FILTER, 1, NOW).hits)
        assert engine.semantic_state != "off"


def test_rows_beyond_the_last_vector_are_recalled_by_keywords(cache_directory, monkeypatch):
    monkeypatch.setattr(encoding_queue, "_DEBOUNCE_SECONDS", 600)
    encoded, expected = make_memory(EMOJI_MEMORY), make_memory("Invoices are exported with ledgerctl.")
    with open_engine(cache_directory, [encoded], get_model_directory()) as engine:
        for memory in (*(make_memory(f"Filler {number}") for number in range(700)), expected):
            engine.index_memory(memory)
        assert get_injected_memories(engine, "how are invoices exported with ledgerctl?") == [expected]
        assert next(engine.run_search(CHINESE_QUERY, DEFAULT_FILTER, 1, NOW).hits).memory == encoded


def test_backlog_is_encoded_after_the_model_manifest_is_deleted(cache_directory, tmp_path):
    model_directory, errors = shutil.copytree(get_model_directory(), tmp_path / "model"), []
    with open_engine(cache_directory, [], model_directory, errors) as engine:
        (model_directory / manifest.MANIFEST).unlink()
        for number in range(40):
            engine.index_memory(make_memory(f"Filler {number}"))
        wait_until(lambda: engine.semantic_state != "indexing")
        assert (engine.indexing_progress, errors) == ((40, 40), [])
