"""Measures each system's recall@5, and its rates of correct and false injection."""

from contextlib import closing
from statistics import mean

from tests.bench import peers
from tests.bench.recall_service import MoonkeepDriver, print_table
from tests.bench.recall_sets import load_corpora, load_unrelated_texts

RANKING_SETS = ("coding", "locomo_facts", "locomo_turns", "madial_zh")
INJECTION_SETS = ("coding", "coding + 1,200 unrelated", "held_out", "devbench", "off_topic")
PEERS = {
    "MemPalace": peers.rank_with_mempalace,
    "bm25s": peers.rank_with_bm25s,
    "SQLite FTS5": peers.rank_with_fts5,
}


def load_datasets(data_directory):
    datasets = {name: load_corpora(name, data_directory) for name in (*RANKING_SETS, *INJECTION_SETS)}
    if extra := [{"id": None, "text": text} for text in load_unrelated_texts(data_directory)]:
        datasets[INJECTION_SETS[1]] = [
            corpus | {"memories": extra + corpus["memories"]} for corpus in datasets["coding"]
        ]
    return {name: results for name, results in datasets.items() if results}


def pair_with_expected(corpus, rankings):
    """Return (returned labels, expected labels) for each query of `corpus`."""
    labels = [memory["id"] for memory in corpus["memories"]]
    pairs = zip(rankings, corpus["queries"], strict=True)
    return [({labels[index] for index in indexes}, set(query["relevant"])) for indexes, query in pairs]


def query_peer(peer, datasets):
    """Return (ranked, injected) results. They are equal, because a peer has no gate."""
    results = {name: [] for name in datasets}
    for name, corpora in datasets.items():
        for corpus in corpora:
            texts = ([item["text"] for item in corpus[part]] for part in ("memories", "queries"))
            results[name] += pair_with_expected(corpus, peer(*texts))
    return results, results


def query_moonkeep(datasets, *, semantic):
    ranked, injected = ({name: [] for name in datasets} for _ in range(2))
    with closing(MoonkeepDriver(semantic=semantic)) as moonkeep:
        moonkeep.start()
        for name, corpora in datasets.items():
            for corpus in corpora:
                workspace = f"{name} {corpus['id']}"
                ids = moonkeep.add_memories(
                    [_build_record(memory) for memory in corpus["memories"]], workspace
                )
                moonkeep.wait_until_indexed()
                for results, names, run_query in (
                    (ranked, RANKING_SETS, moonkeep.search_memories),
                    (injected, INJECTION_SETS, moonkeep.send_prompt),
                ):
                    if name in names:
                        replies = (run_query(query["text"], workspace) for query in corpus["queries"])
                        results[name] += pair_with_expected(
                            corpus, [map(ids.index, reply) for reply in replies]
                        )
    return ranked, injected


def _build_record(memory):
    dates = (
        dict.fromkeys(("created_at", "updated_at"), memory["created_at"]) if "created_at" in memory else {}
    )
    return {"content": memory["text"], **dates}


def compute_recall_at_5(pairs):
    return mean(len(returned & expected) / len(expected) for returned, expected in pairs if expected)


def format_injection_rates(pairs):
    hits = [bool(returned & expected) for returned, expected in pairs if expected]
    false_rate = mean(bool(returned) for returned, expected in pairs if not expected)
    return f"{f'{mean(hits):.2f}' if hits else '-'} / {false_rate:.1%}"


def print_report(data_directory, *, with_peers):
    datasets = load_datasets(data_directory)
    systems = {
        "Moonkeep": query_moonkeep(datasets, semantic=True),
        "Moonkeep, keywords only": query_moonkeep(datasets, semantic=False),
        **{name: query_peer(peer, datasets) for name, peer in PEERS.items() if with_peers},
    }
    names = [name for name in RANKING_SETS if name in datasets]
    recall_by_system = {
        system: [compute_recall_at_5(ranked[name]) for name in names]
        for system, (ranked, _) in systems.items()
    }
    print_table(
        ["Recall@5", *names, "Mean"],
        [
            [system, *(f"{recall:.3f}" for recall in (*row, mean(row)))]
            for system, row in recall_by_system.items()
        ],
    )
    names = [name for name in INJECTION_SETS if name in datasets]
    print_table(
        ["Right memory injected / false injection", *names],
        [
            [system, *(format_injection_rates(injected[name]) for name in names)]
            for system, (_, injected) in systems.items()
        ],
    )
