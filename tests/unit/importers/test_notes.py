from textwrap import dedent

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moonkeep.importers import blocks
from tests.unit.importers.files import read_records


@pytest.fixture
def parse_notes(tmp_path):
    def write_and_read(text, name="notes.md"):
        (tmp_path / name).write_text(dedent(text), "utf-8")
        return read_records(tmp_path / name)[0]

    return write_and_read


def list_titles_and_contents(memories):
    return [(memory.title, memory.content) for memory in memories]


def test_each_bullet_and_paragraph_is_memory_titled_by_headings(parse_notes):
    text = """\
        # CLAUDE.md
        ## Build
        We use `uv`,
        not pip.
        <!-- a reminder to the author -->
        ### Tests
        * Run **all** of them
          - even slow ones
        1. Then push

        Style
        -----
        • Tabs
        • No emoji

        [staging]: heron
        """
    assert list_titles_and_contents(parse_notes(text)) == [
        ("Build", "We use `uv`,\nnot pip."),
        ("Build › Tests", "Run **all** of them\n- even slow ones"),
        ("Build › Tests", "Then push"),
        ("Style", "Tabs"),
        ("Style", "No emoji"),
        ("Style", "[staging]: heron"),
    ]


def test_code_block_stays_with_preceding_sentence(parse_notes):
    code = "```sh\n# not a heading\n\n- not a bullet\n• nor this\n```"
    assert list_titles_and_contents(parse_notes(f"To deploy:\n\n{code}\n\nDone.")) == [
        ("", f"To deploy:\n\n{code}"),
        ("", "Done."),
    ]


def test_short_list_stays_with_its_lead_in(parse_notes):
    assert list_titles_and_contents(
        parse_notes("## Git\n**Never:**\n- force-push\n- skip hooks\n\nRebase.\n- often")
    ) == [
        ("Git", "**Never:**\n- force-push\n- skip hooks"),
        ("Git", "Rebase.\n- often"),
    ]


def test_task_list_items_become_todos(parse_notes):
    assert [
        (memory.content, memory.subcategory, memory.state) for memory in parse_notes("- [ ] Ship\n- [x] Test")
    ] == [
        ("Ship", "todo", "active"),
        ("Test", "todo", "done"),
    ]


def test_project_md_categories_become_layers(parse_notes, tmp_path):
    memories = parse_notes(
        "## 教训（mistake）\n- 别用 rm\n## Likes (preference)\n- Tea", "PROJECT.md.imported"
    )
    assert [(memory.title, memory.layer, memory.corrected) for memory in memories] == [
        ("教训", "lesson", True),
        ("Likes", "user", False),
    ]
    assert memories[0].workspace == str(tmp_path)


def test_memory_directory_yields_notes_without_index(parse_notes, tmp_path):
    parse_notes("- [Real database](database.md) — no mocks\n- The port is 8085", "MEMORY.md")
    parse_notes(
        "---\nname: real-db\nnote: a: b\nmetadata:\n  type: feedback\n---\nNo mocks.\n\n**Why:** they lied.",
        "database.md",
    )
    (tmp_path / "old.txt").write_bytes("旧".encode("gbk") * 3 + b"\xff")
    memories, skipped = read_records(tmp_path)
    assert {(memory.title, memory.content, memory.layer) for memory in memories} == {
        ("", "The port is 8085", "fact"),
        ("real-db", "No mocks.\n\n**Why:** they lied.", "lesson"),
    }
    assert [item.location for item in skipped] == ["old.txt"]


def test_markers_followed_by_unicode_spaces_are_recognized(parse_notes):
    assert list_titles_and_contents(parse_notes("##\u00a0Git\n-\u3000变基\n1.\u00a0Push")) == [
        ("Git", "变基"),
        ("Git", "Push"),
    ]


@pytest.mark.parametrize("dump", ["word " * 50_000, "line\n" * 50_000], ids=["one line", "many"])
def test_reading_stops_at_oversized_block_and_reports_line(tmp_path, dump):
    long_paragraph = "kept whole " * 15_000 + "."
    (tmp_path / "notes.txt").write_text(f"{long_paragraph}\n\n{long_paragraph}!\n\n{dump}")
    memories, (skipped_record,) = read_records(tmp_path / "notes.txt")
    assert [memory.content for memory in memories] == [long_paragraph, f"{long_paragraph}!"]
    assert "line 5 is over 200,000" in skipped_record.reason


def test_text_between_horizontal_rules_is_not_front_matter(parse_notes):
    assert list_titles_and_contents(parse_notes("---\nKeep me\n\n---\nAnd me")) == [
        ("", "Keep me"),
        ("", "And me"),
    ]


LINES = ["", "", "text", "- item", "  - nested", "  more", "1. first", "# Head", "```", "    code", "> quote"]


@given(st.lists(st.sampled_from(LINES), max_size=40), st.integers(2, 6))
def test_parsing_window_size_does_not_change_blocks(lines, size):
    expected = list(blocks.iter_blocks(lines))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "_WINDOW_LINES", size)
        assert list(blocks.iter_blocks(lines)) == expected
