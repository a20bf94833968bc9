"""`moonkeep dream`: start, stop, list and undo dreams."""

from collections.abc import Callable

import click
from click.shell_completion import CompletionItem

from moonkeep.api.methods.dreams import (
    DreamRunPage,
    DreamScheduleReport,
    DreamStartResult,
    DreamStopResult,
    DreamUndoResult,
    GetDreamSchedule,
    ListDreamRuns,
    StartDream,
    StopDream,
    UndoDream,
)
from moonkeep.api.request import Request
from moonkeep.api.types import MemoryRecord
from moonkeep.cli.completers import complete_conversation_id, complete_dream_id
from moonkeep.cli.connection import open_client, send_long_request
from moonkeep.cli.group import CommandGroup
from moonkeep.cli.options import create_limit_option, json_option, reveal_option
from moonkeep.cli.output import format_local_time, print_json, print_table, print_text, redact_locked_text
from moonkeep.cli.short_ids import fetch_short_conversation_ids, resolve_change_id, shorten_listed_ids
from moonkeep.common.errors import ValidationError
from moonkeep.common.i18n import tr

commands = CommandGroup()

_FIELDS_EXCLUDED_FROM_DIFF = {"id", "content", "updated_at"}


def _complete_target_id(
    context: click.Context, parameter: click.Parameter, prefix: str
) -> list[CompletionItem]:
    complete = complete_dream_id if context.params.get("undo") else complete_conversation_id
    return complete(context, parameter, prefix)


@commands.command("dream")
@click.argument(
    "target_id",
    metavar="[ID]",
    required=False,
    help="A conversation, or with --undo a dream; by default the latest.",
    shell_complete=_complete_target_id,
)
@click.option("--undo", is_flag=True, help="Undo a dream, keeping later edits.")
@click.option("--change", metavar="NUMBER", help="With --undo: only this change.")
@click.option("--stop", is_flag=True, help="End the dreams that are running.")
@click.option("--runs", is_flag=True, help="Show what the latest dreams changed.")
@click.option("--schedule", is_flag=True, help="Show what is due, and what waits.")
@create_limit_option(5)
@reveal_option
@json_option
def manage_dreams(
    target_id: str | None,
    undo: bool,
    change: str | None,
    stop: bool,
    runs: bool,
    schedule: bool,
    limit: int,
    reveal: bool,
    as_json: bool,
) -> None:
    """Merge and correct memories now, or list, stop or undo dreams."""
    if undo + stop + runs + schedule > 1:
        raise ValidationError(tr("Pass at most one of --undo, --stop, --runs and --schedule."))
    if change is not None and not undo:
        raise ValidationError(tr("--change {change} requires --undo.", change=change))
    if target_id and (runs or schedule):
        raise ValidationError(tr("--runs and --schedule take no id. Remove {id}.", id=target_id))

    def send_and_print[Result](request: Request[Result], print_result: Callable[[Result], None]) -> None:
        result = redact_locked_text(send_long_request(request), reveal)
        if as_json:
            print_json(result)
        else:
            print_result(result)

    if undo:
        send_and_print(UndoDream(run=target_id, change_set=resolve_change_id(change)), _print_undo_result)
    elif stop:
        send_and_print(StopDream(conversation=target_id), _print_stop_result)
    elif runs:
        send_and_print(ListDreamRuns(limit=limit), _print_runs)
    elif schedule:
        send_and_print(GetDreamSchedule(), _print_schedule)
    else:
        send_and_print(StartDream(conversation=target_id), _print_start_result)


def _print_start_result(result: DreamStartResult) -> None:
    print_text(result["text"])
    print_text(tr("To see what changed: moonkeep dream --runs"), to_stderr=True)


def _print_stop_result(result: DreamStopResult) -> None:
    print_text(tr("Dreams stopped: {count}.", count=result["stopped"]))


def _print_undo_result(result: DreamUndoResult) -> None:
    print_text(tr("Memories put back: {undone}; skipped as edited since: {skipped}.", **result))


def _print_runs(result: DreamRunPage) -> None:
    if not result["items"]:
        print_text(tr("There has been no dream yet."))
    state_labels = {
        "running": tr("Dreaming now"),
        "done": tr("Dream finished"),
        "interrupted": tr("Dream interrupted"),
        "failed": tr("Dream failed"),
    }
    run_ids = shorten_listed_ids(run["id"] for run in result["items"])
    change_ids = shorten_listed_ids(
        change["change_set"] for run in result["items"] for change in run["changes"]
    )
    for run in result["items"]:
        token_label = tr("{count:,} tokens used", count=run["tokens"]) if run["tokens"] else ""
        details = (state_labels[run["state"]], run["summary"], token_label, run["error"])
        title = run["title"] or run["conversation"]
        print_text(f"{run_ids[run['id']]}  {format_local_time(run['started_at'])}  {title}")
        print_text("  " + " · ".join(filter(None, details)))
        for change in run["changes"]:
            undone_label = tr("(undone)") if change["undone"] else ""
            print_text(
                " ".join(
                    filter(None, (f"  {change_ids[change['change_set']]}", undone_label, change["reason"]))
                )
            )
            for edit in change["edits"]:
                for line in _format_diff(edit["before"], edit["after"]):
                    print_text("    " + line.replace("\n", "\n      "))


def _format_diff(before: MemoryRecord | None, after: MemoryRecord) -> list[str]:
    """Return the lines of a diff between two versions of a record. `before` is `None` for a new record."""
    if before is None:
        return [f"+ {after['content']}"]
    old_content, new_content = before["content"], after["content"]
    field_lines = [
        f"  {name}: {_format_value(before.get(name))} → {_format_value(value)}"
        for name, value in after.items()
        if name not in _FIELDS_EXCLUDED_FROM_DIFF and before.get(name) != value
    ]
    if old_content == new_content:
        return [f"= {new_content}", *field_lines]
    return [f"- {old_content}", f"+ {new_content}", *field_lines]


def _format_value(value: object) -> str:
    return (", ".join(value) if isinstance(value, list) else "" if value is None else str(value)) or "–"


def _print_schedule(result: DreamScheduleReport) -> None:
    print_text(tr("Automatic dreams today: {runs_today} of {daily_cap}.", **result))
    print_text(
        tr("Reflections in Claude Code and Codex today: {reflections_today} of {reflection_cap}.", **result)
    )
    print_text(tr("Tokens of dreams and reflections today: {tokens_today:,}.", **result))
    if result["reflection_error"]:
        print_text(tr("The last reflection failed: {reflection_error}", **result))
    with open_client() as client:
        short_ids = fetch_short_conversation_ids(client)
    rows = (
        (
            short_ids.get(item["conversation"], item["conversation"]),
            format_local_time(item["at"]) if item["at"] else "–",
            item["text"],
            item["title"],
        )
        for item in result["items"]
    )
    headers = (tr("Conversation"), tr("Next dream"), tr("Why"), tr("Title"))
    print_table(headers, rows, tr("There is no conversation yet in an agent that may dream."))
