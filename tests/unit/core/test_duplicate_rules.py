import pytest
from hypothesis import given
from hypothesis import strategies as st

from moonkeep.core.duplicates import canonicalize_text, hash_normalized_text, is_duplicate, normalize_text
from moonkeep.core.records import parse_memory


def are_duplicates(first, second):
    records = ({"content": value} if isinstance(value, str) else value for value in (first, second))
    return is_duplicate(*map(parse_memory, records))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("We use pnpm.", " We use pnpm\n"),
        ("用 pnpm 安装。", "用 pnpm 安装"),
        ("ｐｏｒｔ　８０", "port 80"),
        ("Run `make test`.", "Run `make test`"),
        ("all:\r\n\tmake", "all:\n\tmake"),
    ],
)
def test_duplicates_differ_only_in_surrounding_whitespace_width_and_final_full_stop(first, second):
    assert are_duplicates(first, second)
    assert hash_normalized_text(first) == hash_normalized_text(second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("LOG_LEVEL must be debug", "LOG_LEVEL must be DEBUG"),
        ("all:\n    make", "all:\n\tmake"),
        ("Use C", "Use C++"),
        ("The limit is 2³ bytes", "The limit is 23 bytes"),
        ("Run cd .", "Run cd .."),
        ("Run git add", "Run git add ."),
        ({"title": "Staging", "content": "Migrate"}, {"title": "Production", "content": "Migrate"}),
        ({"applies_to": ["web/**"], "content": "Use tabs"}, "Use tabs"),
    ],
)
def test_other_differences_are_not_duplicates(first, second):
    assert not are_duplicates(first, second)


@given(st.text("aAß中Ａ .。\r\n-", max_size=12))
def test_hash_is_unchanged_by_normalization(text):
    assert hash_normalized_text(normalize_text(text)) == hash_normalized_text(text)
    assert hash_normalized_text(canonicalize_text(text)) == hash_normalized_text(text)
