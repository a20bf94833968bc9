"""Edits one value in JSON text with optional comments and trailing commas, and keeps every other byte."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

type Key = str | int
type KeyPath = tuple[Key, ...]

_WHITESPACE_PATTERN = re.compile(r"\s*")
_INDENT_PATTERN = re.compile(r"[ \t]*")
_STRING = r'"(?:[^"\\\n]++|\\.)*+"?'
_COMMENT_PATTERN = re.compile(rf"{_STRING}|(//.*|/\*(?s:.*?)(?:\*/|\Z))")
_TRAILING_COMMA_PATTERN = re.compile(rf"{_STRING}|[\[{{]\s*,|(,)(?=\s*[\]}}])")
_LINE_COMMENT_PATTERN = re.compile(r"[ \t]*//.*|")
_decode_value = json.JSONDecoder().raw_decode


@dataclass(frozen=True)
class _Member:
    """The offsets of an object member or array item. `start` is that of the key, if there is one."""

    start: int
    value_start: int
    end: int


@dataclass(frozen=True)
class _Container:
    """The offsets of an object or array, including its brackets."""

    start: int
    end: int
    members: list[_Member]
    members_by_key: dict[Key, _Member]


def parse_text(text: str) -> Any:
    """Return the value of `text`, or raise a `ValueError` that names the line."""
    return json.loads(_mask_extensions(text))


def set_value(text: str, path: KeyPath, value: object) -> str:
    """Return `text` with `value` at `path`, creating its parents. An index past an array's end appends."""
    masked = _mask_extensions(text)
    containers = _find_containers(masked, path)
    container, depth = containers[-1], len(containers) - 1
    key = path[depth]
    if member := container.members_by_key.get(key):
        if json.loads(masked[member.value_start : member.end]) == value:
            return text
        return text[: member.value_start] + _serialize_value(value, text, member.start) + text[member.end :]
    for nested_key in reversed(path[depth + 1 :]):
        value = {nested_key: value} if isinstance(nested_key, str) else [value]
    if not container.members:
        serialized = _serialize_value(
            {key: value} if isinstance(key, str) else [value], text, container.start
        )
        interior = text[container.start + 1 : container.end - 1]
        if comments := interior.rstrip():
            serialized = (
                serialized[0]
                + comments
                + serialized[1:-1].rstrip()
                + interior[len(comments) :]
                + serialized[-1]
            )
        return text[: container.start] + serialized + text[container.end :]
    first, last = container.members[0], container.members[-1]
    # A comment stays beside the bracket or member on its line, and above the member that follows it.
    start = _skip_line_comment(text, container.start + 1)
    whitespace = text[start : _skip_whitespace(text, start)]
    serialized = (
        _serialize_value(value, text, first.start)
        if "\n" in whitespace
        else json.dumps(value, ensure_ascii=False)
    )
    if isinstance(key, str):
        # Insert as the first member: appending would add a comma to a user's line, and show it in the diff.
        start += len(whitespace)
        return f"{text[:start]}{json.dumps(key)}: {serialized},{whitespace or ' '}{text[start:]}"
    comma_offset = _find_comma(text, last.end)
    item_end = last.end if comma_offset is None else comma_offset + 1
    end = _skip_line_comment(text, item_end)
    item = ("\n" if end > item_end and "\n" not in whitespace else whitespace or " ") + serialized
    if comma_offset is None:
        return f"{text[: last.end]},{text[last.end : end]}{item}{text[end:]}"
    return f"{text[:end]}{item},{text[end:]}"


def update_object(text: str, path: KeyPath, members: Mapping[str, object]) -> str:
    """Return `text` with `members` set in the object at `path`. Its other members and its comments stay."""
    containers = _find_containers(_mask_extensions(text), path)
    if len(containers) < len(path) or path[-1] not in containers[-1].members_by_key:
        return set_value(text, path, members)
    for key, value in members.items():
        text = set_value(text, (*path, key), value)
    return text


def remove_value(text: str, path: KeyPath) -> str:
    """Return `text` without the value at `path`, if any, and without the parents that become empty."""
    containers = _find_containers(_mask_extensions(text), path)
    container = containers[-1]
    member = container.members_by_key.get(path[len(containers) - 1])
    if member is None:
        return text
    members, comma_offset = container.members, _find_comma(text, member.end)
    before, after = text[: member.start], text[member.end :]
    if comma_offset is not None:
        after = text[member.end : comma_offset].lstrip() + text[comma_offset + 1 :]
    if member is not members[-1]:
        return before + after.lstrip()
    if len(members) == 1 and not before[container.start + 1 :].strip() and after.lstrip()[0] in "]}":
        # A comment between the container and its key would be removed with them.
        if (
            len(path) > 1
            and "/"
            not in text[containers[-2].members_by_key[path[len(containers) - 2]].start : container.start]
        ):
            return remove_value(text, path[:-1])
        return before.rstrip() + after.lstrip()
    # A line comment before the member needs a line break after it.
    stripped = before.rstrip()
    if (
        after.startswith("\n")
        or "//" not in stripped.rpartition("\n")[2]
        or "\n" not in before[len(stripped) :]
    ):
        before = stripped
    if comma_offset is None and len(members) > 1:
        comma_offset = _find_comma(text, members[-2].end)
        assert comma_offset is not None
        before = before[:comma_offset] + before[comma_offset + 1 :]
    return before + after


def _mask_extensions(text: str) -> str:
    """Return `text` with spaces for its comments and trailing commas, so that offsets and lines are kept."""
    try:
        json.loads(text)  # ten times faster than masking, and Claude Code's state file has megabytes
    except ValueError:
        return _TRAILING_COMMA_PATTERN.sub(_mask_match, _COMMENT_PATTERN.sub(_mask_match, text))
    return text


def _mask_match(match: re.Match[str]) -> str:
    return re.sub(r"[^\n]", " ", match[0]) if match[1] else match[0]


def _find_comma(text: str, offset: int) -> int | None:
    """Return the offset of the comma that follows the value that ends at `offset`, if there is one."""
    offset = _skip_whitespace(text, offset)
    while text[offset] == "/" and (comment := _COMMENT_PATTERN.match(text, offset)):
        offset = _skip_whitespace(text, comment.end())
    return offset if text[offset] == "," else None


def _skip_line_comment(text: str, offset: int) -> int:
    comment = _LINE_COMMENT_PATTERN.match(text, offset)
    assert comment
    return comment.end()


def _find_containers(text: str, path: KeyPath) -> list[_Container]:
    """Return the existing containers along `path`. `text` must be valid JSON with the expected types."""
    containers = [_parse_container(text, _skip_whitespace(text, 0))]
    for key in path[:-1]:
        if (member := containers[-1].members_by_key.get(key)) is None:
            break
        containers.append(_parse_container(text, member.value_start))
    return containers


def _parse_container(text: str, start: int) -> _Container:
    members: list[_Member] = []
    members_by_key: dict[Key, _Member] = {}
    offset = _skip_whitespace(text, start + 1)
    while text[offset] not in "]}":
        key: Key = len(members)
        value_start = offset
        if text[start] == "{":
            key, key_end = _decode_value(text, offset)
            value_start = _skip_whitespace(text, text.index(":", key_end) + 1)
        members.append(_Member(offset, value_start, _decode_value(text, value_start)[1]))
        members_by_key[key] = members[-1]
        offset = _skip_whitespace(text, members[-1].end)
        if text[offset] == ",":
            offset = _skip_whitespace(text, offset + 1)
    return _Container(start, offset + 1, members, members_by_key)


def _serialize_value(value: object, text: str, offset: int) -> str:
    """Serialize `value` with the indentation of `text`, for insertion on the line that contains `offset`."""
    line_indent = _INDENT_PATTERN.match(text, text.rfind("\n", 0, offset) + 1)
    indent_unit = re.search(r"\n([ \t]++)(?!\*)", text)
    assert line_indent
    serialized = json.dumps(value, ensure_ascii=False, indent=indent_unit[1] if indent_unit else 2)
    return serialized.replace("\n", "\n" + line_indent[0])


def _skip_whitespace(text: str, offset: int) -> int:
    whitespace = _WHITESPACE_PATTERN.match(text, offset)
    assert whitespace
    return whitespace.end()
