"""Adds and removes the relay's row in DSH's `cordis.patch.yml`.

The file may hold comments and `!!js` tags, so the parser only locates nodes and the text is spliced.
"""

import json
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, override

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from moonkeep.agents.config_file import ConfigFile
from moonkeep.common.i18n import tr

RELAY_NAME = "moonkeep-relay"


class _InsertedRow(NamedTuple):
    """A plugin's `row`, the `insert_list` that holds it, and the top-level `entry` that holds that list."""

    entry: Node
    insert_list: SequenceNode
    row: Node


class PatchFile(ConfigFile):
    format_name = "YAML"
    empty_text = "[]\n"  # DSH does not start if the file has no list

    def __init__(self, path: Path, backup_directory: Path, socket_address: str) -> None:
        super().__init__(path, backup_directory)
        self._socket_address = socket_address
        # Absolute, because DSH 0.1.0 resolves a relative name against the profile's directory.
        self._relay_module = (path.parent / RELAY_NAME / "index.js").as_uri()

    def has_row_for_socket(self, text: str) -> bool:
        """Return whether `text` has exactly one relay row, with this Moonkeep home's socket address."""
        return [address for _, address in _list_relay_targets(text)] == [self._socket_address]

    def has_current_row(self, text: str) -> bool:
        """Return whether `text` has exactly one relay row, with the current module and socket address."""
        return _list_relay_targets(text) == [(self._relay_module, self._socket_address)]

    @override
    def add_entries(self, text: str) -> str:
        if self.has_current_row(text):
            return text
        text = self._append_row(self.remove_entries(text))
        if not self.has_current_row(text):
            raise ValueError(tr("a row cannot be appended to the top-level list in its current layout"))
        return text

    @override
    def remove_entries(self, text: str) -> str:
        while (root := _parse_patch(text)) and (relay_row := next(_iter_relay_rows(root), None)):
            if len(relay_row.insert_list.value) > 1:
                text = _remove_item(text, relay_row.insert_list, relay_row.row)
            else:
                text = _remove_item(text, root, relay_row.entry)
        return text

    def _append_row(self, text: str) -> str:
        quoted_address = json.dumps(self._socket_address, ensure_ascii=False)
        block = (
            f"- insert:\n    - id: {RELAY_NAME}\n      name: {json.dumps(self._relay_module)}\n"
            f"      config: {{ socket: {quoted_address} }}"
        )
        root = _parse_patch(text)
        if root is None:
            return f"{text.rstrip()}\n{block}\n"
        block = textwrap.indent(block, " " * root.start_mark.column)
        if not root.value:
            return text[: root.start_mark.index] + block.lstrip() + text[root.end_mark.index :]
        if root.flow_style:
            row = {"id": RELAY_NAME, "name": self._relay_module, "config": {"socket": self._socket_address}}
            offset = root.value[-1].end_mark.index
            return f"{text[:offset]}, {json.dumps({'insert': [row]}, ensure_ascii=False)}{text[offset:]}"
        head, tail = text[: root.end_mark.index], text[root.end_mark.index :]
        return f"{head}{block}\n{tail}" if head.endswith("\n") else f"{head}\n{block}{tail}"


def find_inserted_packages(text: str) -> set[str]:
    """Return the `name` of each row that the patch `text` inserts."""
    rows = (inserted.row for inserted in _iter_inserted_rows(_parse_patch(text)))
    return {name for row in rows if (name := _get_scalar(row, "name"))}


def find_disabled_row_ids(text: str) -> set[str | None]:
    """Return the `id` of each row that the patch `text` disables."""
    root = _parse_patch(text)
    rows = [*(root.value if root else ()), *(inserted.row for inserted in _iter_inserted_rows(root))]
    return {_get_scalar(row, "id") for row in rows if _get_scalar(row, "disabled") == "true"}


def _list_relay_targets(text: str) -> list[tuple[str | None, str | None]]:
    """Return the module and the socket address of each relay row."""
    return [
        (_get_scalar(row, "name"), _get_scalar(_get_field(row, "config"), "socket"))
        for _, _, row in _iter_relay_rows(_parse_patch(text))
    ]


def _parse_patch(text: str) -> SequenceNode | None:
    """Return the top-level list, or `None` if `text` has only comments."""
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ValueError(tr("{problem} on line {line}", problem=error.problem, line=line)) from error
    except yaml.YAMLError as error:
        raise ValueError(error) from error
    if root is not None and not isinstance(root, SequenceNode):
        raise ValueError(tr("DSH expects a list at the top level"))
    return root


def _iter_inserted_rows(root: SequenceNode | None) -> Iterator[_InsertedRow]:
    for entry in root.value if root else ():
        if isinstance(insert_list := _get_field(entry, "insert"), SequenceNode):
            for row in insert_list.value:
                yield _InsertedRow(entry, insert_list, row)


def _iter_relay_rows(root: SequenceNode | None) -> Iterator[_InsertedRow]:
    return (
        inserted for inserted in _iter_inserted_rows(root) if _get_scalar(inserted.row, "id") == RELAY_NAME
    )


def _get_scalar(node: Node | None, key: str) -> str | None:
    value = _get_field(node, key)
    return value.value if isinstance(value, ScalarNode) else None


def _get_field(node: Node | None, key: str) -> Node | None:
    pairs = node.value if isinstance(node, MappingNode) else ()
    return next((value for name, value in pairs if name.value == key), None)


def _remove_item(text: str, sequence: SequenceNode, item: Node) -> str:
    """Return `text` without `item`. A `sequence` that becomes empty is replaced with `[]`."""
    items, end = sequence.value, _find_content_end(item)
    if len(items) == 1:
        end = sequence.end_mark.index if sequence.flow_style else end
        return text[: sequence.start_mark.index] + "[]" + text[end:]
    if sequence.flow_style:
        index = items.index(item)
        if index == 0:
            return text[: item.start_mark.index] + text[items[1].start_mark.index :]
        return text[: items[index - 1].end_mark.index] + text[end:]
    line_start = text.rfind("\n", 0, text.rindex("-", 0, item.start_mark.index)) + 1
    line_end = text.find("\n", end - 1)
    return text[: line_start - 1] if line_end < 0 else text[:line_start] + text[line_end + 1 :]


def _find_content_end(node: Node) -> int:
    """Return the offset after the last value of `node`. A block's `end_mark` includes trailing comments."""
    if isinstance(node, MappingNode) and not node.flow_style:
        return _find_content_end(node.value[-1][1])
    if isinstance(node, SequenceNode) and not node.flow_style:
        return _find_content_end(node.value[-1])
    return int(node.end_mark.index)
