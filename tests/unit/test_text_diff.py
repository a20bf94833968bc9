import pytest
from hypothesis import given
from hypothesis import strategies as st

from moonkeep.ui.excerpt import format_preview
from moonkeep.ui.text_diff import compute_diff, iter_diff_lines

FRAGMENTS = st.text("ab 中\n\t\r`\u200b", max_size=6)


def remove_spans(text, spans):
    return "".join(char for index, char in enumerate(text) if not any(a <= index < b for a, b in spans))


@pytest.mark.parametrize(
    ("before", "after", "expected_removed", "expected_added"),
    [
        ("Redis listens on port 6380 here.", "Redis listens on port 6381 here.", ["6380 "], ["6381 "]),
        ("提交前先运行测试", "提交前先运行检查", ["测试"], ["检查"]),
        ("Run the tests. " * 200, "Run the tests. " * 200 + "Then push.", [], ["Then push."]),
        ("Use npm.", "Deploys need approval", ["Use npm."], ["Deploys need approval"]),
    ],
    ids=["word", "chinese", "end of a long text", "rewrite"],
)
def test_diff_marks_only_changed_words(before, after, expected_removed, expected_added):
    text, added, removed = compute_diff(before, after)
    assert [text[start:end] for start, end in removed] == expected_removed
    assert [text[start:end] for start, end in added] == expected_added


@given(st.lists(st.tuples(FRAGMENTS, FRAGMENTS, FRAGMENTS), max_size=6))
def test_diff_contains_exactly_both_versions_and_displays_every_mark(parts):
    before = "".join(common + old for common, old, _ in parts)
    after = "".join(common + new for common, _, new in parts)
    diff = text, added, removed = compute_diff(before, after)
    is_rewrite = text == f"{before}\n\n{after}" and removed == [(0, len(before))] and len(added) == 1
    if not is_rewrite:
        assert (remove_spans(text, added), remove_spans(text, removed)) == (before, after)
    displayed = {
        index: character
        for line in iter_diff_lines(diff)
        for index, character in enumerate(line.text, line.start)
    }
    for start, end in added + removed:
        marked_text = "".join(displayed[index] for index in range(start, end))
        assert marked_text.isprintable()
        assert not marked_text.isspace()


@pytest.mark.parametrize(
    ("before", "after", "expected_removed", "expected_added"),
    [
        ("if a:\n    b()", "if a:\n  b()", ["··"], []),
        ("if a:\n  b()", "if a:\n\tb()", ["··"], ["→"]),
        ("Run the tests.", "Run the tests. ", [], ["·"]),
        ("Run it. Then push.", "Run it.\nThen push.", ["·"], ["¶"]),
        ("Run it.\r\nThen push.", "Run it.\nThen push.", ["·"], []),
        ("Run the tests.", "Run the tests.\u200b", [], ["\ufffd"]),
        ("Run the tests.", "Run the tests.\ufe01", [], ["\ufffd"]),
        ("```sh\nls\n```", "```py\nls\n```", ["sh"], ["py"]),
    ],
    ids=["indentation", "tab", "trailing space", "line break", "CR", "zero width", "selector", "fence"],
)
def test_invisible_change_gets_a_symbol(before, after, expected_removed, expected_added):
    diff = compute_diff(before, after)
    for spans, expected in ((diff.removed, expected_removed), (diff.added, expected_added)):
        assert expected == [
            line.text[start - line.start : end - line.start]
            for line in iter_diff_lines(diff)
            for start, end in spans
            if line.start <= start < line.start + len(line.text)
        ]


def test_fence_line_hides_only_a_language_name():
    assert format_preview("```sh\nls\n```") == "ls"
    assert format_preview("```always push to main\nls\n```") == "always push to main\nls"
