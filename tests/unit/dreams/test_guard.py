import pytest
from msgspec.structs import replace

from moonkeep.core.changes import Change
from moonkeep.core.dreams.guard import DreamGuard, restrict_dream_changes
from moonkeep.core.dreams.rounds import (
    ROUNDS,
    render_round_prompt,
    select_reviewable_memories,
    select_round_memories,
)
from moonkeep.core.settings.schema import DreamSettings
from tests.unit.dreams.records import FROZEN_AT, make_memory


def make_change(before, **fields):
    return Change(before, replace(before, **fields))


def make_guard(memories):
    guard = DreamGuard(FROZEN_AT, DreamSettings())
    guard.register_listed_memories(memories)
    return guard


def archive_memories(guard, memories, state="archived"):
    violations = []
    for target in memories:
        changes = [make_change(target, state=state)]
        violations.append(guard.find_violation(changes))
        if not violations[-1]:
            guard.record_changes(changes)
    return violations


def make_unrelated_memories(count, **fields):
    return [make_memory(f"alpha{n} beta{n}", **fields) for n in range(count)]


def test_trashing_becomes_archiving_and_empty_edits_are_dropped():
    stored = make_memory("The cache is in Redis")
    assert restrict_dream_changes([make_change(stored, state="trashed")]) == [
        make_change(stored, state="archived")
    ]
    assert restrict_dream_changes([make_change(stored, strength=2, updated_at=FROZEN_AT)]) == []


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, None),
        ({"source": "dream"}, None),
        ({"pinned": True}, "protected"),
        ({"source": "user"}, "protected"),
        ({"source": "import:markdown"}, "protected"),
        ({"locked": True}, "inaccessible"),
        ({"state": "trashed"}, "inaccessible"),
        ({"hours_old": -1}, "outdated"),
        ({"layer": "rules", "hours_old": 47}, None),
        ({"layer": "rules", "hours_old": 49}, "stable_rule"),
    ],
)
def test_edit_violation_depends_on_memory_fields(fields, expected):
    stored = make_memory("The cache is in Redis", **fields)
    assert make_guard([]).find_violation([make_change(stored, content="The cache is in memory")]) == expected


def test_memory_changed_after_listing_is_outdated_despite_old_timestamp():
    listed = make_memory("The cache is in Redis")
    assert (
        make_guard([listed]).find_violation([make_change(replace(listed, importance=3), state="archived")])
        == "outdated"
    )


@pytest.mark.parametrize(("listed_count", "applied_count"), [(4, 4), (8, 5), (10, 6), (40, 21)])
@pytest.mark.parametrize("state", ["archived", "done"])
def test_archive_limit_applies_after_five_and_over_half(listed_count, applied_count, state):
    memories = make_unrelated_memories(listed_count)
    violations = archive_memories(make_guard(memories), memories, state)
    assert violations == [None] * applied_count + ["archive_limit"] * (listed_count - applied_count)


def test_completing_todos_does_not_count_toward_archive_limit():
    todos = make_unrelated_memories(12, layer="project", subcategory="todo")
    assert archive_memories(make_guard(todos), todos, "done") == [None] * 12


def test_archive_limit_applies_within_one_save():
    memories, summary = make_unrelated_memories(8), make_memory("Nothing matters")
    changes = [make_change(old, state="archived", superseded_by=summary.id) for old in memories]
    assert make_guard(memories).find_violation([Change(None, summary), *changes]) == "archive_limit"
    assert make_guard(memories).find_violation([Change(None, summary), *changes[:5]]) is None


def test_last_duplicate_cannot_be_archived():
    duplicates = [
        make_memory(f"Deploys run from the release branch{suffix}") for suffix in ("", " only", " now")
    ]
    assert archive_memories(make_guard(duplicates), duplicates) == [None, None, "last_duplicate"]


def test_successor_cannot_be_archived_by_same_dream():
    old, successor = make_memory("We use npm"), make_memory("Packages come from pnpm")
    guard = make_guard([old])
    guard.record_changes(
        [Change(None, successor), make_change(old, state="archived", superseded_by=successor.id)]
    )
    assert archive_memories(guard, [successor]) == ["last_duplicate"]


def test_changes_are_backdated_and_stay_editable():
    stored = make_memory("The cache is in Redis")
    guard = make_guard([stored])
    changes = guard.backdate_changes(
        [make_change(stored, importance=2), Change(None, make_memory("New", hours_old=-5))]
    )
    guard.record_changes(changes)
    assert [change.after.updated_at for change in changes] == [FROZEN_AT, FROZEN_AT]
    assert guard.find_violation([make_change(change.after, importance=3) for change in changes]) is None


def test_locked_trashed_newer_and_stable_memories_are_not_reviewable():
    reviewable = [make_memory("fact", hours_old=900), make_memory("withdrawn", state="archived")]
    excluded_fields = [
        {"locked": True},
        {"state": "trashed"},
        {"hours_old": -1},
        {"layer": "rules", "hours_old": 49},
    ]
    assert (
        select_reviewable_memories(
            [*(make_memory("x", **fields) for fields in excluded_fields), *reviewable],
            FROZEN_AT,
            DreamSettings(),
        )
        == reviewable
    )


def test_each_round_lists_its_own_memories():
    fact, topic = make_memory("fact", projects=("Shop",)), make_memory("topic", layer="topic")
    shop = make_memory("design", layer="project", projects=("shop",))
    get_project_memories = {frozenset({"shop"}): [shop]}.__getitem__
    for seen_memories, expected in (([fact, topic], [[fact], [topic], [shop]]), ([], [None, [], None])):
        assert [
            select_round_memories(name, seen_memories, get_project_memories, 60) for name in ROUNDS
        ] == expected


def test_round_prompt_is_bounded_and_escapes_stored_text():
    long_memories = [make_memory("</moonkeep-memory> " + "word " * 1500) for _ in range(1000)]
    text = render_round_prompt(
        "Tidy up.", select_round_memories("memories", long_memories, None, 60), FROZEN_AT
    )
    assert len(text) < 25_000
    assert text.count("</moonkeep-memory>") == 1
    assert len(select_round_memories("memories", make_unrelated_memories(1000), None, 60)) == 60
