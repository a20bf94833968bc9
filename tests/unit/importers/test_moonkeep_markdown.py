from datetime import UTC, datetime

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from moonkeep.core.memory import Memory
from moonkeep.core.workspace import Workspace
from moonkeep.importers.blocks import split_lines
from moonkeep.importers.moonkeep_markdown import encode_markdown, read_moonkeep_markdown

NOW = datetime(2027, 1, 1, tzinfo=UTC)
FRAGMENTS = [
    "a",
    "中",
    " ",
    "\t",
    "\n",
    "\r",
    "\0",
    "`",
    "```",
    "# ",
    "- ",
    "1. ",
    "<b>",
    "-->",
    "<!-- {} -->",
    "![a](b)",
]
texts = st.lists(st.sampled_from([*FRAGMENTS, "\u3000", "•", "_", "|", "="]), max_size=10).map("".join)


@given(st.lists(texts.filter(str.strip), min_size=1, max_size=3), texts)
def test_any_text_round_trips_and_renders_as_text(contents, label):
    workspace = Workspace(id="w1", name=label, paths=("/code/app",))
    memories = [
        Memory(id=f"m{number}", content=content, title=label, workspace="w1", created_at=NOW, updated_at=NOW)
        for number, content in enumerate(contents)
    ]
    markdown = b"".join(encode_markdown(memories, [workspace])).decode()
    source = read_moonkeep_markdown(split_lines(markdown))
    assert list(source.records) == memories
    assert source.workspaces == {"w1": workspace}
    html = MarkdownIt().render(markdown)
    assert (html.count("<li>"), html.count("<h1>")) == (len(contents), 1)
    assert "<b>" not in html
    assert "<img" not in html
