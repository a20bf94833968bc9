"""`moonkeep inbox`: list, accept and reject the suggestions of agents and dreams."""

from collections.abc import Iterable, Mapping

import click

from moonkeep.api.methods.inbox import AcceptInboxItem, InboxItemRecord, ListInboxItems, RejectInboxItem
from moonkeep.api.methods.memories import GetMemory
from moonkeep.api.types import MemoryRecord
from moonkeep.cli.completers import complete_inbox_id
from moonkeep.cli.connection import open_client, send_request
from moonkeep.cli.group import CommandGroup
from moonkeep.cli.guard_hint import print_guard_hint
from moonkeep.cli.options import (
    guard_option,
    json_option,
    normalize_workspace,
    reveal_option,
    workspace_option,
)
from moonkeep.cli.output import print_json, print_text, redact_locked_text
from moonkeep.cli.short_ids import fetch_short_ids, shorten_listed_ids
from moonkeep.cli.workspace_names import fetch_workspace_names
from moonkeep.common.errors import ValidationError
from moonkeep.common.i18n import tr

commands = CommandGroup()

_SCOPE_FIELDS = ("projects", "applies_to", "pinned")
_REVIEWED_FIELDS = ("title", "goal", "keywords", "origin", "corrected", *_SCOPE_FIELDS)

_ids_argument = click.argument("ids", nargs=-1, help="Ids of inbox items.", shell_complete=complete_inbox_id)
_all_option = click.option("--all", "select_all", is_flag=True, help="Every item that is waiting.")


@commands.group("inbox", invoke_without_command=True)
@reveal_option
@json_option
@click.pass_context
def manage_inbox(context: click.Context, reveal: bool, as_json: bool) -> None:
    """List, accept or reject suggestions."""
    if context.invoked_subcommand is None:
        context.invoke(list_items, reveal=reveal, as_json=as_json)


@manage_inbox.command("list")
@reveal_option
@json_option
def list_items(reveal: bool, as_json: bool) -> None:
    """List what is waiting."""
    result = redact_locked_text(send_request(ListInboxItems()), reveal)
    if as_json:
        print_json(result)
    elif result["items"]:
        _print_items(result["items"], reveal)
        print_text("\n" + tr("Decide with: moonkeep inbox accept ID, or moonkeep inbox reject ID"))
    else:
        print_text(tr("The inbox is empty."))


@manage_inbox.command("accept")
@_ids_argument
@_all_option
@click.option("--text", help="Save this wording instead.")
@workspace_option
@click.option("--replace", is_flag=True, help="Archive the similar memory.")
@click.option("--merge", is_flag=True, help="Add the text and triggers to the similar memory.")
@guard_option
def accept_items(
    ids: tuple[str, ...],
    select_all: bool,
    guards: tuple[str, ...],
    text: str | None,
    workspace: str | None,
    replace: bool,
    merge: bool,
) -> None:
    """Save suggestions, or apply proposed changes."""
    # Each possible secret needs its own decision.
    item_ids = _select_item_ids(ids, select_all, excluded_kind="secret")
    if text is not None and len(item_ids) > 1:
        raise ValidationError(
            tr("--text applies to one item, but {count} are selected. Pass a single id.", count=len(item_ids))
        )
    with open_client() as client:
        for item_id in item_ids:
            result = client.send(
                AcceptInboxItem(
                    id=item_id,
                    content=text,
                    workspace=normalize_workspace(workspace),
                    guards=list(guards) or None,
                    replace=replace,
                    merge=merge,
                )
            )
            print_text(tr("Accepted as {id}.", id=result["id"]))
            if not guards:
                print_guard_hint(client.send(GetMemory(id=result["id"])))


@manage_inbox.command("reject")
@_ids_argument
@_all_option
def reject_items(ids: tuple[str, ...], select_all: bool) -> None:
    """Drop items; they are not asked again."""
    item_ids = _select_item_ids(ids, select_all)
    with open_client() as client:
        for item_id in item_ids:
            client.send(RejectInboxItem(id=item_id))
            print_text(tr("Rejected {id}.", id=item_id))


def _select_item_ids(ids: tuple[str, ...], select_all: bool, excluded_kind: str = "") -> list[str]:
    if not (ids or select_all):
        raise ValidationError(tr("No inbox items selected. Pass item ids or --all."))
    return list(ids) or [
        item["id"] for item in send_request(ListInboxItems())["items"] if item["kind"] != excluded_kind
    ]


def _print_items(items: list[InboxItemRecord], reveal: bool) -> None:
    memories = [memory for item in items for memory in (item["similar"], *item["targets"]) if memory]
    with open_client() as client:
        short_ids = fetch_short_ids(client, (memory["id"] for memory in memories))
        workspace_names = fetch_workspace_names(client)
    short_ids |= shorten_listed_ids(item["id"] for item in items)
    print_text("\n\n".join(_format_item(item, short_ids, workspace_names, reveal) for item in items))


def _format_item(
    item: InboxItemRecord, short_ids: dict[str, str], workspace_names: dict[str, str], reveal: bool
) -> str:
    heading = (short_ids[item["id"]], workspace_names.get(item["workspace"]), item["source"], item["reason"])
    lines = ["  ".join(filter(None, heading))]
    if item["kind"] == "new":
        lines += [f"+ {item['content']}", *_format_set_fields(item)]
        if item["count"] > 1:
            lines.append(tr("{count} times", count=item["count"]))
        lines += [tr("Also suggested as: {text}", text=text) for text in item["variants"]]
    elif item["kind"] == "secret":
        memory_id = short_ids[item["targets"][0]["id"]]
        lines.append(f"{memory_id}: {item['content']}")
        lines.append(
            tr("Accept to unlock it, reject to keep it locked, or run: moonkeep mask {id}", id=memory_id)
        )
    if similar := item["similar"]:
        lines.append(tr("resembles {id}: {text}", id=short_ids[similar["id"]], text=similar["content"]))
        scope = _format_fields(similar, _SCOPE_FIELDS)
        lines += [f"  {line}" for line in (_format_workspace(similar, workspace_names), *scope)]
    for change in item["changes"]:
        before, after = change["before"], change["after"]
        if before is None:
            lines += [
                f"+ {after['content']}",
                *_format_set_fields(after),
                _format_workspace(after, workspace_names),
            ]
            continue
        changed_fields = [
            f"{name} → {workspace_names.get(str(value), value) if name == 'workspace' else value}"
            for name, value in after.items()
            if name != "updated_at" and value != before.get(name)
        ]
        lines.append(f"{short_ids.get(before['id'], before['id'])}: {before['content']}")
        if any(before[name] != after[name] for name in ("workspace", "pinned", "layer")):
            lines += [f"  {line}" for line in _format_set_fields(before)]  # the new scope applies to them
        if changed_fields:
            lines.append(f"  {'; '.join(changed_fields)}")
        elif reveal or not after["locked"]:  # redaction makes different texts equal
            lines.append(f"  {tr('stays as it is')}")
    versions = (item, *(change[side] for change in item["changes"] for side in ("before", "after")))
    if not reveal and any(record and record["locked"] for record in versions):
        lines.append(tr("Locked text is hidden. To see it, run: moonkeep inbox --reveal"))
    # The indentation keeps a line of stored text from imitating a field or another item.
    return "\n  ".join(line.replace("\n", "\n    ") for line in lines)


def _format_set_fields(record: MemoryRecord) -> list[str]:
    lines = _format_fields(record, _REVIEWED_FIELDS)
    if record["layer"] in ("soul", "user"):
        lines.append(f"layer: {record['layer']}")
    if record["importance"] > 1:
        lines.append(f"importance: {record['importance']}")
    triggers = {f"trigger_{kind}": values for kind, values in record["triggers"].items()}
    lines += _format_fields(triggers, triggers)
    if record["guards"]:
        lines.append(tr("blocks once: {commands}", commands=", ".join(record["guards"])))
    return lines


def _format_workspace(record: MemoryRecord, workspace_names: dict[str, str]) -> str:
    return f"workspace: {workspace_names.get(record['workspace'], record['workspace'])}"


def _format_fields(record: Mapping[str, object], names: Iterable[str]) -> list[str]:
    """Return a line for each of `names` that is set in `record`."""
    return [
        f"{name}: {', '.join(value) if isinstance(value, list) else value}"
        for name in names
        if (value := record[name])
    ]
