"""`moonkeep history`, `undo` and `backups`."""

from pathlib import Path

import click

from moonkeep.api.methods.history import (
    ListBackups,
    ListChangeSets,
    ListVersions,
    RestoreBackup,
    RevertMemory,
    UndoChangeSet,
)
from moonkeep.api.types import MemoryRecord
from moonkeep.cli.completers import complete_backup_name, complete_change_id, complete_memory_id
from moonkeep.cli.connection import send_long_request, send_request
from moonkeep.cli.group import CommandGroup
from moonkeep.cli.options import create_limit_option, json_option, reveal_option
from moonkeep.cli.output import format_local_time, print_json, print_table, print_text, redact_locked_text
from moonkeep.cli.short_ids import resolve_change_id, resolve_number, shorten_listed_ids
from moonkeep.common.errors import ValidationError
from moonkeep.common.i18n import tr

commands = CommandGroup()


@commands.command("history")
@click.argument(
    "memory_id",
    metavar="[ID]",
    required=False,
    help="A memory whose versions to show.",
    shell_complete=complete_memory_id,
)
@click.option("--revert", "revision", metavar="REVISION", help="Return that memory to this revision.")
@create_limit_option(20)
@reveal_option
@json_option
def show_history(
    memory_id: str | None, revision: str | None, limit: int, reveal: bool, as_json: bool
) -> None:
    """List the latest changes, or one memory's versions."""
    if revision is not None:
        if memory_id is None:
            raise ValidationError(
                tr(
                    "--revert needs a memory id. Run: moonkeep history ID --revert {revision}",
                    revision=revision,
                )
            )
        revisions = (version["revision"] for version in send_request(ListVersions(id=memory_id))["items"])
        send_request(RevertMemory(id=memory_id, revision=resolve_number(revision, revisions)))
    if memory_id:
        _show_versions(memory_id, limit, reveal, as_json)
    else:
        _show_change_sets(limit, reveal, as_json)


@commands.command("undo")
@click.argument(
    "change",
    required=False,
    shell_complete=complete_change_id,
    help="A change from `history`; by default the latest not undone.",
)
@json_option
def undo_change(change: str | None, as_json: bool) -> None:
    """Undo a change, keeping what was edited since."""
    result = redact_locked_text(send_long_request(UndoChangeSet(id=resolve_change_id(change))))
    if as_json:
        print_json(result)
        return
    change_set = result["of"]
    print_text(
        tr(
            "Undid “{action}” by {actor} at {time}.",
            action=change_set["action"],
            actor=change_set["actor"],
            time=format_local_time(change_set["at"]),
        )
    )
    if change_set["count"] == 1 and change_set["memory"]:
        print_text("  " + change_set["memory"]["content"].replace("\n", "\n  "))
    print_text(tr("Memories affected: {undone}; skipped as edited since: {skipped}.", **result))


@commands.group("backups", invoke_without_command=True)
@json_option
@click.pass_context
def list_backups(context: click.Context, as_json: bool) -> None:
    """List the backups, or restore one."""
    if context.invoked_subcommand:
        return
    result = send_request(ListBackups())
    if as_json:
        print_json(result)
    else:
        rows = (
            (format_local_time(backup["at"]), f"{backup['bytes']:,}", backup["name"])
            for backup in result["items"]
        )
        print_table((tr("When"), tr("Bytes"), tr("Name")), rows, tr("There is no backup yet."))


@list_backups.command("restore")
@click.argument(
    "name",
    help="As `moonkeep backups` lists it, or a copy of memory.json.",
    shell_complete=complete_backup_name,
)
def restore_backup(name: str) -> None:
    """Put a backup's memories back, keeping newer ones."""
    name_or_path = str(Path(name).absolute()) if Path(name).is_file() else name
    restored_count = send_long_request(RestoreBackup(name=name_or_path))["restored"]
    print_text(
        tr("Memories restored: {count}. To go back: moonkeep undo", count=restored_count)
        if restored_count
        else tr("Nothing needed changing.")
    )


def _show_change_sets(limit: int, reveal: bool, as_json: bool) -> None:
    items = redact_locked_text(send_request(ListChangeSets(limit=limit)), reveal)["items"]
    if as_json:
        print_json({"items": items})
        return
    short_ids = shorten_listed_ids(item["id"] for item in items)
    rows = (
        (
            short_ids[item["id"]],
            format_local_time(item["at"]),
            item["actor"],
            item["action"],
            item["count"],
            item["memory"]["content"] if item["memory"] else "",
        )
        for item in items
    )
    headers = (tr("Change"), tr("When"), tr("Who"), tr("What"), tr("Memories"), tr("First memory"))
    print_table(headers, rows, tr("Nothing has changed yet."))


def _show_versions(memory_id: str, limit: int, reveal: bool, as_json: bool) -> None:
    versions = send_request(ListVersions(id=memory_id))["items"][: limit + 1]  # one more to compare with
    if versions and versions[0]["record"]["locked"]:  # the earlier versions contain the same secret
        for version in versions:
            version["record"]["locked"] = True
    versions = redact_locked_text(versions, reveal)
    if as_json:
        print_json({"items": versions[:limit]})
        return
    short_ids = shorten_listed_ids(version["revision"] for version in versions)
    rows = (
        (
            short_ids[version["revision"]],
            format_local_time(version["at"]),
            version["actor"],
            version["action"],
            _format_changed_fields(version["record"], previous["record"]),
            version["record"]["content"],
        )
        # The oldest version is compared with itself.
        for version, previous in zip(versions[:limit], versions[1:] + versions[-1:], strict=False)
    )
    print_table((tr("Revision"), tr("When"), tr("Who"), tr("What"), tr("Fields"), tr("Memory")), rows)


def _format_changed_fields(record: MemoryRecord, previous: MemoryRecord) -> str:
    return ", ".join(
        name for name, value in record.items() if name != "updated_at" and value != previous.get(name)
    )
