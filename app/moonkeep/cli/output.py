"""Terminal output. Control characters are replaced, so stored text cannot move the cursor or set colors."""

import json
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import click

from moonkeep.common.errors import MoonkeepError
from moonkeep.common.i18n import tr

# DEL, the C1 controls and the bidirectional overrides. `json.dumps` escapes only the C0 controls.
_EXTENDED_CONTROLS = (*range(0x7F, 0xA0), *range(0x202A, 0x202F), *range(0x2066, 0x206A))
_JSON_ESCAPES = {code: f"\\u{code:04x}" for code in _EXTENDED_CONTROLS}
_CONTROL_REPLACEMENTS = {
    code: "\ufffd" for code in (*range(32), *_EXTENDED_CONTROLS) if chr(code) not in "\n\t"
} | {ord("\r"): ""}
_REDACTED_FIELDS: dict[str, object] = {
    **dict.fromkeys(("title", "goal", "subcategory", "origin"), ""),
    **{name: [] for name in ("keywords", "projects", "applies_to", "guards")},
    "triggers": {"tasks": [], "paths": [], "commands": [], "errors": []},
}
_COLUMN_SEPARATOR = "  "
_MIN_LAST_COLUMN_WIDTH = 30


def replace_control_characters(text: str) -> str:
    return text.translate(_CONTROL_REPLACEMENTS)


def print_text(text: str, *, to_stderr: bool = False) -> None:
    click.echo(replace_control_characters(text), err=to_stderr)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, ensure_ascii=False, indent=2).translate(_JSON_ESCAPES))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], empty_message: str = "") -> None:
    """Print one line per row, or `empty_message` if there are no rows.

    In a terminal, the last column is truncated to the terminal's width.
    """
    from shutil import get_terminal_size

    from rich.cells import cell_len, set_cell_size

    table = [
        [replace_control_characters(" ".join(str(cell).split())) for cell in row] for row in (headers, *rows)
    ]
    if len(table) == 1 and empty_message:
        click.echo(empty_message)
        return
    widths = [max(map(cell_len, column)) for column in list(zip(*table, strict=True))[:-1]]
    used_width = sum(widths) + len(_COLUMN_SEPARATOR) * len(widths)
    last_width = max(get_terminal_size().columns - used_width, _MIN_LAST_COLUMN_WIDTH)
    for row_index, (*cells, last_cell) in enumerate(table):
        should_truncate = sys.stdout.isatty() and cell_len(last_cell) > last_width
        padded_cells = [set_cell_size(cell, width) for cell, width in zip(cells, widths, strict=True)]
        padded_cells.append(set_cell_size(last_cell, last_width - 1) + "…" if should_truncate else last_cell)
        click.secho(_COLUMN_SEPARATOR.join(padded_cells).rstrip(), bold=row_index == 0 or None)


def redact_locked_text[Result](result: Result, reveal: bool = False) -> Result:
    """Return `result` without the text fields of the locked records nested in it, unless `reveal` is set."""

    def redact_value(value: Any) -> Any:
        if isinstance(value, list):
            return [redact_value(item) for item in value]
        if not isinstance(value, dict):
            return value
        overrides = _REDACTED_FIELDS | {"content": tr("[locked]")} if value.get("locked") is True else {}
        return {key: redact_value(item) for key, item in value.items()} | overrides

    return result if reveal else redact_value(result)


def format_local_time(iso_timestamp: str) -> str:
    return f"{datetime.fromisoformat(iso_timestamp).astimezone():%Y-%m-%d %H:%M}"


def print_diff(text: str) -> None:
    for line in text.splitlines():
        click.secho(replace_control_characters(line), fg={"+": "green", "-": "red"}.get(line[:1]))


def ask_yes_or_no(question: str, *, default: bool = False, to_stderr: bool = False) -> bool | None:
    """Return the user's answer to `question`, or `None` at the end of input or on Ctrl+C."""
    try:
        return click.confirm(question, default=default, err=to_stderr)
    except click.Abort:
        click.echo(err=to_stderr)
        return None


def require_confirmation(question: str, assume_yes: bool) -> None:
    """Raise unless `assume_yes` is set or the user answers `question` with yes."""
    if not (assume_yes or ask_yes_or_no(question)):
        raise MoonkeepError(tr("Nothing was changed. Add --yes to skip the confirmation prompt."))
