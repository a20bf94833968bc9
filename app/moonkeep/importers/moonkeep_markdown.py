"""Writes and reads the Markdown export. Each memory is a list item, with its other fields in a comment."""

import re
from collections.abc import Iterable, Iterator
from itertools import dropwhile, groupby
from typing import Any

import msgspec

from moonkeep.common.errors import ValidationError
from moonkeep.common.i18n import tr
from moonkeep.core.memory import GLOBAL_WORKSPACE_ID, LAYERS, Memory
from moonkeep.core.records import parse_memory, to_stored_form
from moonkeep.core.workspace import Workspace
from moonkeep.importers.blocks import iter_blocks, split_lines
from moonkeep.importers.source import ImportSource, parse_records
from moonkeep.storage.document import decode_workspace

_HEADER_PREFIX = "<!-- moonkeep "
_FIELDS_COMMENT_PATTERN = re.compile(r"\n\s*<!-- (\{[^\n]*\}) -->\Z")
_FENCED_TEXT_PATTERN = re.compile(r"(`{3,})text *\n(.*)\n\1", re.DOTALL)
# Text that Markdown would render as structure, a link or HTML. Code spans may render.
_MARKUP_PATTERN = re.compile(r"^(?:\W|\d+[.)])|[\n\r<*\[\\~]|&#?\w+;|(?<!\w)_|\s$")
_PUNCTUATION_PATTERN = re.compile(r"[\\`*_\[\]<>#&~]")


def is_moonkeep_markdown(text: str) -> bool:
    return text[:1000].lstrip().startswith(_HEADER_PREFIX)


def get_section_key(memory: Memory) -> tuple[int, str, tuple[str, ...], str, str]:
    return LAYERS.index(memory.layer), memory.state, memory.projects, memory.subcategory, memory.title


def encode_markdown(memories: Iterable[Memory], workspaces: Iterable[Workspace]) -> Iterator[bytes]:
    """Yield the file in fragments. `memories` must be sorted by workspace, then by `get_section_key`."""
    workspaces_by_id = {workspace.id: workspace for workspace in workspaces}
    header = _encode_comment_json([to_stored_form(workspace) for workspace in workspaces_by_id.values()])
    yield f"{_HEADER_PREFIX}{header} -->\n\n# Moonkeep\n".encode()
    for workspace, workspace_memories in groupby(memories, lambda memory: memory.workspace):
        name = workspaces_by_id[workspace].name if workspace in workspaces_by_id else workspace
        yield _encode_heading("##", [tr("Everywhere") if workspace == GLOBAL_WORKSPACE_ID else name])
        for (layer, state, projects, subcategory, title), section in groupby(
            workspace_memories, get_section_key
        ):
            labels = [LAYERS[layer], *projects, subcategory, title, "" if state == "active" else state]
            yield _encode_heading("###", labels) + b"\n"
            yield from map(_encode_bullet, section)


def read_moonkeep_markdown(lines: list[str]) -> ImportSource:
    lines = list(dropwhile(lambda line: not line.strip(), lines))
    try:
        raw_workspaces = msgspec.json.decode(
            lines[0].strip()[len(_HEADER_PREFIX) : -len("-->")], type=list[msgspec.Raw]
        )
        workspaces = {workspace.id: workspace for workspace in map(decode_workspace, raw_workspaces)}
    except (ValueError, RecursionError) as error:
        raise ValidationError(
            tr("The first line of this export is damaged: {cause}. Export it again.", cause=error)
        ) from None
    bullets = (
        (tr("line {number}", number=block.line), block.text)
        for block in iter_blocks(lines)
        if block.kind in ("bullet", "paragraph")
    )
    return ImportSource(
        "moonkeep",
        parse_records(bullets, _parse_bullet),
        sum(line.startswith("- ") for line in lines),
        workspaces,
    )


def _encode_heading(marker: str, labels: Iterable[str]) -> bytes:
    text = " ".join(" · ".join(filter(None, labels)).split())
    return (f"\n{marker} " + _PUNCTUATION_PATTERN.sub(r"\\\g<0>", text) + "\n").encode()


def _encode_bullet(memory: Memory) -> bytes:
    fields: dict[str, Any] = msgspec.to_builtins(to_stored_form(memory))
    text = fields.pop("content")
    if _MARKUP_PATTERN.search(text):
        if "\r" in text:  # a code fence preserves everything but carriage returns
            fields["content"] = text
        fence = "`" * max([3, *(len(backticks) + 1 for backticks in re.findall("`+", text))])
        text = "\n  ".join([f"{fence}text", *split_lines(text), fence])
    return f"- {text}\n  <!-- {_encode_comment_json(fields)} -->\n".encode()


def _encode_comment_json(value: object) -> str:
    """Encode `value` as JSON that cannot close an HTML comment."""
    return msgspec.json.encode(value).decode().replace(">", r"\u003e")


def _parse_bullet(bullet: str) -> Memory:
    comment = _FIELDS_COMMENT_PATTERN.search(bullet)
    fields = msgspec.json.decode(comment[1]) if comment else {}
    text = bullet[: comment.start()].rstrip() if comment else bullet
    fenced = _FENCED_TEXT_PATTERN.fullmatch(text)
    return parse_memory({"content": fenced[2] if fenced else text} | fields)
