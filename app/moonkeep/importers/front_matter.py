"""Reads the front matter of a Markdown file.

It is not parsed as YAML: Cursor writes `globs: **/*.go`, and Claude Code leaves colons in a description
unquoted, and both are YAML errors.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

_MAX_LINES = 200
_FIELD_PATTERN = re.compile(r"\s*([A-Za-z][\w-]*) ?[:：](?!//)\s*(.*)")
_TRAILING_COMMENT_PATTERN = re.compile(r"\s#\s.*")
# A comma inside braces belongs to a glob, as in `*.{ts,tsx}`.
_LIST_ITEM_PATTERN = re.compile(r"(?:\{[^{}]*\}|[^,，、\n])+")
_QUOTES = "\"'“”‘’"


class FrontMatter(NamedTuple):
    # By lower-case name. Nested fields are flattened, and each item of a block list is one line.
    fields: dict[str, str]
    line_count: int

    def get_text(self, *names: str) -> str:
        """Return the first of the fields `names` that has a value, on one line."""
        value = next(filter(None, map(self.fields.get, names)), "")
        return " ".join(value.split()).strip(_QUOTES)

    def get_list(self, *names: str) -> list[str]:
        """Return the items of the fields `names`, which are lists or comma-separated strings."""
        values = (self.fields.get(name, "").strip() for name in names)
        text = "\n".join(value[1:-1] if value[:1] + value[-1:] == "[]" else value for value in values)
        return [item for raw in _LIST_ITEM_PATTERN.findall(text) if (item := raw.strip().strip(_QUOTES))]


def parse_front_matter(lines: Sequence[str]) -> FrontMatter:
    head = [line.strip() for line in lines[:_MAX_LINES]]
    start = next((index for index, line in enumerate(head) if line), 0)
    if head[start] != "---" or "---" not in head[start + 2 :]:
        return FrontMatter({}, 0)
    end = head.index("---", start + 2)
    body = [_TRAILING_COMMENT_PATTERN.sub("", line) for line in head[start + 1 : end] if line[:1] not in "#"]
    if not (body and _FIELD_PATTERN.match(body[0])):
        return FrontMatter({}, 0)
    values: dict[str, list[str]] = {}
    current: list[str] = []
    for line in body:
        if field := _FIELD_PATTERN.match(line):
            current = values[field[1].lower()] = [] if field[2] in (">", ">-", "|", "|-") else [field[2]]
        else:
            current.append(line.removeprefix("- "))
    return FrontMatter({name: "\n".join(parts).strip() for name, parts in values.items()}, end + 1)
