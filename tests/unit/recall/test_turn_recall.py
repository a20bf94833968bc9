from copy import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moonkeep.common.jobs import finish_job
from moonkeep.core.memory import Triggers
from moonkeep.core.memory_filter import MemoryFilter
from moonkeep.core.steps import Step
from moonkeep.recall.steps import Evidence
from moonkeep.recall.turn import TurnEvidence
from tests.bench.recall_sets import load_texts
from tests.support.encoder import NOW, make_memory, open_engine

OPAQUE_RULE = "Ask Wendeline beforehand."
PYTEST_OUTPUT = """Exit code 1
============================= test session starts ==============================
collected 41 items
tests/test_orders.py ....F
    def test_refund(session):
>       session.commit()
E   {}
========================= 1 failed, 40 passed in 3.02s =========================
"""


@pytest.fixture(params=[0, 5, 200], ids="{} other memories".format)
def other_memories(request):
    return [make_memory(text) for text in load_texts(["tuning"])[: request.param]]


def recall_steps(engine, *steps, turn=None):
    """Return the hits to inject after the last of `steps`."""
    turn = turn or TurnEvidence()
    results = [engine.recall_step(turn, Step(*step), MemoryFilter(), 100, NOW) for step in steps]
    return [hit for hit in results[-1] if hit.is_relevant]


def is_recalled(engine, memory, *steps):
    return memory in [hit.memory for hit in recall_steps(engine, *steps)]


@pytest.mark.parametrize(
    ("kind", "trigger", "step"),
    [
        ("command", "cargo update", ("command", "cd core && RUST_LOG=1 cargo update -p serde | tail")),
        ("command", "npm run seed", ("command", "npm run seed:demo")),
        ("command", "git push --force", ("command", "git -C app push origin main --force")),
        ("command", "pytest", ("command", "uv run pytest -q")),
        ("command", "alembic", ("error", "Exit code 1", "alembic upgrade head")),
        ("path", "db/migrations/**", ("edit", "db/migrations/2026/014_users.sql")),
        ("path", "*.proto", ("read", "api/v1/orders.proto")),
        ("path", "**/*Controller*", ("read", "App/ImageController.swift")),
        ("path", "app/[id]/page.tsx", ("edit", "app/[id]/page.tsx")),
        ("path", "文档/*.md", ("edit", "文档/部署.md")),
        ("path", "Cargo.lock", ("command", "git add ./Cargo.lock")),
        ("path", "vendor/", ("prompt", "tidy up vendor/zlib/inflate.c")),
        ("error", "no such column", ("error", PYTEST_OUTPUT.format("OperationalError: No  such column: x"))),
        ("error", "lock held", ("error", "ok\n" * 3000 + "lock held by 7\n" + "ok\n" * 3000)),
        ("error", "端口被占用", ("error", "启动失败：端口被占用。")),
        ("error", "heap out of memory", ("prompt", "I get FATAL ERROR: JavaScript heap out of memory")),
    ],
)
def test_trigger_recalls_memory_and_is_named(tmp_path, other_memories, kind, trigger, step):
    memory = make_memory(OPAQUE_RULE, triggers=Triggers(**{f"{kind}s": (trigger,)}))
    with open_engine(tmp_path, [memory, *other_memories]) as engine:
        hits = recall_steps(engine, step)
    assert [hit.evidence for hit in hits if hit.memory == memory] == [Evidence(kind, trigger)]


@pytest.mark.parametrize(
    "step",
    [
        ("command", 'echo "cargo update"'),
        ("command", "cargo updater"),
        ("command", "cargo build"),
        ("edit", "db/seeds/users.sql"),
        ("edit", "docs/db/migrations/index.txt"),
        ("command", "grep 'no such column' notes"),
    ],
)
def test_trigger_does_not_match_similar_step(tmp_path, step):
    triggers = Triggers(commands=("cargo update",), paths=("db/migrations/**",), errors=("no such column",))
    with open_engine(tmp_path, [make_memory(OPAQUE_RULE, triggers=triggers)]) as engine:
        assert recall_steps(engine, step) == []


@pytest.mark.parametrize("prompt", ["add the thing", "please bump serde to the latest version", "升级依赖"])
def test_task_trigger_recalls_memory_at_the_prompt(tmp_path, other_memories, prompt):
    memory = make_memory(
        OPAQUE_RULE, triggers=Triggers(tasks=("add a thing", "bump serde version", "升级依赖"))
    )
    with open_engine(tmp_path, [memory, *other_memories]) as engine:
        assert is_recalled(engine, memory, ("prompt", prompt))
        assert not is_recalled(engine, memory, ("prompt", "add a sortable column to the invoices table"))


@pytest.mark.parametrize(
    ("content", "step"),
    [
        ("Use pnpm, never npm.", ("command", "npm install left-pad")),
        ("Commit messages follow Conventional Commits.", ("command", "git commit -m 'fix the thing'")),
        ("Run pytest with `-p no:randomly`, or the tests are flaky.", ("command", "pytest -q tests/unit")),
        ("After a change to Cargo.toml, regenerate the Bazel lockfile.", ("edit", "Cargo.toml")),
        ("src/gen/client.ts is generated from the schema.", ("edit", "src/gen/client.ts")),
        ("EADDRINUSE means that Storybook still runs.", ("error", "Error: listen EADDRINUSE: :::6006")),
        ('On "database is locked", stop the worker.', ("error", PYTEST_OUTPUT.format("Database is locked"))),
        (
            "If psycopg reports connection refused, start the tunnel.",
            ("error", PYTEST_OUTPUT.format("psycopg.OperationalError: connection refused"), "pytest"),
        ),
    ],
)
def test_action_recalls_memory_without_written_triggers(tmp_path, other_memories, content, step):
    memory = make_memory(content)
    with open_engine(tmp_path, [memory, *other_memories]) as engine:
        assert is_recalled(engine, memory, step)


@pytest.mark.parametrize(
    "step",
    [
        ("command", "ls -la"),
        ("command", "echo hello"),
        ("command", "git status"),
        ("read", "LICENSE"),
        ("edit", "src/geometry/polygon.py"),
        ("error", "Exit code 1", "false"),
        ("error", PYTEST_OUTPUT.format("ValueError: 3 is odd")),
    ],
)
def test_unrelated_action_recalls_nothing(tmp_path, step):
    contents = [
        "Use pnpm, never npm.",
        "Never run git push --force on main.",
        "The parser raises ValueError for an empty file.",
        "src/gen/client.ts is generated from the schema.",
        "The staging cluster runs in Frankfurt.",
    ]
    with open_engine(tmp_path, [*map(make_memory, contents)]) as engine:
        assert recall_steps(engine, ("prompt", "what is the capital of Peru?"), step) == []


@pytest.mark.parametrize(
    ("content", "step"),
    [
        ("terraform needs AWS_PROFILE=infra.", ("command", "terraform plan")),
        ("Applied migrations are immutable: add a new one.", ("edit", "db/migrations/0004_users.sql")),
    ],
)
def test_one_shared_word_suffices_in_a_small_store(tmp_path, content, step):
    memory = make_memory(content)
    with open_engine(tmp_path, [memory, *map(make_memory, load_texts(["tuning"])[:10])]) as engine:
        assert is_recalled(engine, memory, step)


def test_weak_evidence_accumulates_over_the_turn(tmp_path):
    memory = make_memory("The ledger stores amounts as integer cents, and the exporter rounds half to even.")
    steps = [
        ("prompt", "the amounts on last night's statement look slightly wrong"),
        ("read", "app/ledger.py"),
    ]
    with open_engine(tmp_path, [memory, *map(make_memory, load_texts(["tuning"])[:100])]) as engine:
        assert [is_recalled(engine, memory, step) for step in steps] == [False, False]
        assert is_recalled(engine, memory, *steps)


@pytest.mark.parametrize("changes", [{"locked": True}, {"state": "trashed"}, {"triggers": Triggers()}])
def test_memory_changed_during_the_turn_is_not_recalled(tmp_path, changes):
    memory, turn = make_memory(OPAQUE_RULE, triggers=Triggers(commands=("make",))), TurnEvidence()
    with open_engine(tmp_path, [memory]) as engine:
        assert recall_steps(engine, ("command", "make"), turn=turn)
        engine.index_memory(replace(memory, **changes))
        assert recall_steps(engine, ("command", "make"), turn=turn) == []


def test_specific_trigger_is_found_among_broad_ones_late_in_a_turn(tmp_path):
    broad = [make_memory(f"Note {n} on part{n}", triggers=Triggers(paths=("src/**",))) for n in range(500)]
    memory = make_memory(OPAQUE_RULE, triggers=Triggers(paths=("src/billing/tax.py",)))
    steps = [("read", f"src/part{n}.py") for n in range(300)]
    with open_engine(tmp_path, [memory, *broad]) as engine:
        assert is_recalled(engine, memory, *steps, ("edit", "src/billing/tax.py"))


def test_triggers_survive_a_restart_and_leave_the_cache_on_erasure(tmp_path):
    memory = make_memory(OPAQUE_RULE, triggers=Triggers(commands=("quokka sync",)))
    with open_engine(tmp_path, [memory]):
        pass
    assert b"quokka" in (tmp_path / "triggers.bin").read_bytes()
    with open_engine(tmp_path, [memory, make_memory("Never skip it")]) as engine:
        assert is_recalled(engine, memory, ("command", "quokka sync"))
        engine.remove_memory(memory.id)
        finish_job(engine.purge_caches())
    assert b"quokka" not in (tmp_path / "triggers.bin").read_bytes()


_TEXTS = st.text() | st.text("ab /.*[]{},!\t\n'\"$(\\")


@settings(max_examples=80)
@given(trigger=_TEXTS, text=_TEXTS, kind=st.sampled_from(["prompt", "command", "read", "edit", "error"]))
def test_engine_accepts_any_trigger_and_step(tmp_path_factory, trigger, text, kind):
    memory = make_memory(f"zebra {trigger}", triggers=Triggers(*[(trigger,)] * 4))
    with open_engine(tmp_path_factory.mktemp("cache"), [memory]) as engine:
        assert all(0.5 <= hit.score <= 1 for hit in recall_steps(engine, (kind, text, text)))
