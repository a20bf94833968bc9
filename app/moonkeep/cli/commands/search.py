"""`moonkeep search`, `list` and `show`: the commands that read memories."""

import sys
from collections.abc import Sequence
from typing import get_args

import click

from moonkeep.api.methods.memories import GetMemory, ListMemories, SearchMemories, SortOrder, StateFilter
from moonkeep.api.types import MemoryRecord
from moonkeep.cli.connection import ApiClient, open_client
from moonkeep.cli.group import CommandGroup
from moonkeep.cli.options import (
    STATE_NAMES,
    create_limit_option,
    id_argument,
    json_option,
    layer_option,
    normalize_workspace,
    reveal_option,
    workspace_option,
)
from moonkeep.cli.output import format_local_time, print_json, print_table, print_text, redact_locked_text
from moonkeep.cli.short_ids import fetch_short_ids
from moonkeep.cli.workspace_names import fetch_workspace_names
from moonkeep.common.i18n import tr
from moonkeep.core.memory import Layer

commands = CommandGroup()

_project_option = click.option("--project", help="Only those with this label.")
_state_option = click.option(
    "--state", type=click.Choice([*STATE_NAMES, "all"]), default="active", help="Which memories."
)


@commands.command("search", context_settings={"ignore_unknown_options": True})
@click.argument("query", nargs=-1, required=True, help="Plain words.")
@workspace_option
@layer_option
@_project_option
@_state_option
@create_limit_option(10)
@reveal_option
@json_option
def search_memories(
    query: tuple[str, ...],
    workspace: str | None,
    layer: Layer | None,
    project: str | None,
    state: StateFilter,
    limit: int,
    reveal: bool,
    as_json: bool,
) -> None:
    """Find memories, best first."""
    workspace = normalize_workspace(workspace)
    with open_client() as client:
        result = client.send(
            SearchMemories(
                query=" ".join(query),
                limit=limit,
                workspace=workspace,
                layer=layer,
                project=project,
                state=state,
            )
        )
        if not result["total"]:  # with the model, the nearest memories are returned however distant they are
            result["items"] = []
        if not as_json and sys.stdout.isatty():  # a terminal shows only the start of each text
            for item in result["items"]:
                if start := item["passage"][0]:
                    item["content"] = "…" + item["content"][start:]
        result = redact_locked_text(result, reveal)
        if as_json:
            print_json(result)
        else:
            _print_memories(client, result["items"], tr("No memory matches."))
            if (remaining_count := result["total"] - limit) > 0:
                print_text(tr("{count:,} more; see --limit.", count=remaining_count), to_stderr=True)


@commands.command("list")
@workspace_option
@layer_option
@_project_option
@_state_option
@create_limit_option(50)
@click.option("--offset", type=click.IntRange(min=0), default=0, help="How many to skip.")
@click.option(
    "--sort",
    type=click.Choice(get_args(SortOrder)),
    default="updated",
    help="never_used and irrelevant list only the memories that were never recalled, or marked irrelevant.",
)
@reveal_option
@json_option
def list_memories(
    workspace: str | None,
    layer: Layer | None,
    project: str | None,
    state: StateFilter,
    limit: int,
    offset: int,
    sort: SortOrder,
    reveal: bool,
    as_json: bool,
) -> None:
    """List memories, by latest change or by use."""
    workspace = normalize_workspace(workspace)
    with open_client() as client:
        page = client.send(
            ListMemories(
                limit=limit,
                offset=offset,
                sort=sort,
                workspace=workspace,
                layer=layer,
                project=project,
                state=state,
            )
        )
        page = redact_locked_text(page, reveal)
        if as_json:
            print_json(page)
            return
        empty_message = (
            tr("No memory matches.")
            if workspace or layer or project or offset or (sort, state) != ("updated", "active")
            else tr('No memories here. Add one with: moonkeep add "TEXT"')
        )
        count_header = {"most_used": tr("Recalls"), "irrelevant": tr("Marks")}.get(sort)
        _print_memories(client, page["items"], empty_message, count_header)
    if (remaining_count := page["total"] - offset - limit) > 0:
        print_text(tr("{count:,} more; see --limit and --offset.", count=remaining_count), to_stderr=True)


@commands.command("show")
@id_argument
@reveal_option
@json_option
def show_memory(memory_id: str, reveal: bool, as_json: bool) -> None:
    """Show all of one memory, and how it was used."""
    from moonkeep.api.methods.usage import GetMemoryUsage

    with open_client() as client:
        record = redact_locked_text(client.send(GetMemory(id=memory_id)), reveal)
        if as_json:
            print_json(record)
            return
        workspace_name = fetch_workspace_names(client).get(record["workspace"], record["workspace"])
        usage_records = client.send(GetMemoryUsage(id=record["id"]))["items"]
    print_text(record["content"] + "\n")
    fields: dict[str, object] = {
        **record,
        "triggers": None,
        "workspace": workspace_name,
        "created_at": format_local_time(record["created_at"]),
        "updated_at": format_local_time(record["updated_at"]),
        **{f"trigger_{kind}": items for kind, items in record["triggers"].items()},
    }
    for usage in usage_records:
        causes = ", ".join(f"{cause} {count}" for cause, count in usage["causes"].items())
        fields |= {
            "recalled": f"{usage['count']} ({causes})",
            "last_recalled_at": format_local_time(usage["last_at"]),
        }
    for name, value in fields.items():
        if value and name != "content":
            print_text(f"{name:16} {', '.join(map(str, value)) if isinstance(value, list) else value}")


def _print_memories(
    client: ApiClient, records: Sequence[MemoryRecord], empty_message: str, count_header: str | None = None
) -> None:
    """With `count_header`, add a column for each record's `count`."""
    workspace_names = fetch_workspace_names(client)
    short_ids = fetch_short_ids(client, (record["id"] for record in records))
    rows = (
        (
            short_ids[record["id"]],
            *([record.get("count")] if count_header else []),
            record["layer"] + ("" if record["state"] == "active" else f" ({record['state']})"),
            workspace_names.get(record["workspace"], record["workspace"]),
            record["content"],
        )
        for record in records
    )
    headers = (tr("Id"), count_header, tr("Layer"), tr("Workspace"), tr("Memory"))
    print_table(list(filter(None, headers)), rows, empty_message)
