import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PySide6.QtCore import QMimeData

from moonkeep.ui.clipping import Clipping, read_clipping
from moonkeep.ui.excerpt import build_excerpt, format_preview, iter_lines

URL = "https://example.org/a"


@pytest.mark.parametrize(
    ("formats", "expected"),
    [
        # A code editor's highlighting.
        (
            {"text/plain": "if a:\n    b", "text/html": "<div>if a:</div><div>    b</div>"},
            Clipping("if a:\n    b"),
        ),
        ({"text/plain": "a\nb", "text/html": "<ol><li>a</li><li><b>b</b></li></ol>"}, Clipping("1. a\n2. b")),
        ({"text/plain": "deep", "text/html": "<li>" + "<div>" * 5000 + "deep"}, Clipping("deep")),
        ({"text/plain": URL, "text/x-moz-url": f"{URL}\nLabel"}, Clipping(f"[Label]({URL})")),
        ({"text/plain": URL, "_NETSCAPE_URL": f"{URL}\n{URL}"}, Clipping(URL)),
        ({"text/plain": "ab", "text/x-moz-url-priv": "https://me:pw@example.org/a"}, Clipping("ab", URL)),
        ({"text/plain": "ab", "chromium/x-renderer-taint": "file://"}, Clipping("ab")),
        (
            {"text/uri-list": URL, "text/html": f'<a href="{URL}"><img src="{URL}"></a>'},
            Clipping("", is_image=True),
        ),
    ],
)
def test_read_clipping(formats, expected):
    mime_data = QMimeData()
    for name, value in formats.items():
        mime_data.setData(name, value.encode("utf-16-le" if "moz" in name else "utf-8"))
    assert read_clipping(mime_data) == expected


def test_only_matching_fence_closes_code_block():
    lines = iter_lines("```a``` b\n````md\n```\n````\nc")
    assert [(line.text, line.is_code) for line in lines] == [
        ("```a``` b", False),
        ("```", True),
        ("c", False),
    ]
    assert format_preview("```sh\nmake\n```\n\nDone") == "make\nDone"


@given(st.text("ab \n\t数🎈", max_size=400), st.text("ab \n", max_size=50))
def test_excerpt_highlights_match_near_its_start(prefix, suffix):
    text = f"{prefix}NEEDLE{suffix}"
    excerpt = build_excerpt(text, [re.search("NEEDLE", text).span()])
    ((start, end),) = excerpt.highlights
    assert excerpt.text[start:end] == "NEEDLE"
    assert start <= 32
    assert excerpt.text == " ".join(excerpt.text.split())
