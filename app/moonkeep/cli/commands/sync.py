"""`moonkeep sync`: sync through a directory, and show its status."""

import sys
from pathlib import Path

import click

from moonkeep.api.methods.sync import (
    DisableSync,
    EnableSync,
    ForgetSyncMachine,
    GetSyncStatus,
    PreviewSync,
    SkippedSyncFile,
    SyncPreview,
    SyncStatus,
)
from moonkeep.api.sync_labels import format_preview_counts
from moonkeep.cli.connection import send_long_request, send_request
from moonkeep.cli.group import CommandGroup
from moonkeep.cli.options import json_option, yes_option
from moonkeep.cli.output import (
    ask_yes_or_no,
    format_local_time,
    print_json,
    print_table,
    print_text,
    require_confirmation,
)
from moonkeep.common.errors import MoonkeepError
from moonkeep.common.i18n import tr

commands = CommandGroup()


@commands.group("sync", invoke_without_command=True)
@json_option
@click.pass_context
def show_sync_status(context: click.Context, as_json: bool) -> None:
    """Show the state of sync, or turn it on or off."""
    if not context.invoked_subcommand:
        _print_status(send_request(GetSyncStatus()), as_json)


@show_sync_status.command("enable")
@click.argument("directory", type=click.Path(path_type=Path))
@click.option("--dry-run", is_flag=True, help="Only show what joining would change.")
@yes_option
@json_option
def enable_sync(directory: Path, dry_run: bool, assume_yes: bool, as_json: bool) -> None:
    """Sync through DIRECTORY, which Syncthing or a similar tool copies between your machines."""
    path = str(directory.expanduser().absolute())
    preview = send_long_request(PreviewSync(directory=path))
    if not as_json:
        _print_preview(preview)
    elif dry_run:
        print_json(preview)
    if dry_run:
        return
    if preview["machines"] and not assume_yes:
        _confirm_join(preview)
    _print_status(send_long_request(EnableSync(directory=path)), as_json)
    if not (preview["machines"] or as_json):
        print_text(
            tr("Share this directory with your other machines, and run `moonkeep sync enable` on each.")
        )


@show_sync_status.command("disable")
@json_option
def disable_sync(as_json: bool) -> None:
    """Stop syncing, and delete this machine's files from the directory. All memories stay."""
    _print_status(send_request(DisableSync()), as_json)


@show_sync_status.command("forget")
@click.argument("machine", help="A name or id that `moonkeep sync` lists.")
@yes_option
def forget_machine(machine: str, assume_yes: bool) -> None:
    """Delete a retired machine's files from the directory. Its memories stay."""
    require_confirmation(tr("Delete the sync files of {name}?", name=machine), assume_yes)
    _print_status(send_long_request(ForgetSyncMachine(machine=machine)), as_json=False)


def _confirm_join(preview: SyncPreview) -> None:
    """A script that gives no answer joins, unless that would erase memories here."""
    is_confirmed = ask_yes_or_no(tr("Join?"), to_stderr=True)
    if is_confirmed is None:
        is_confirmed = not (sys.stdin.isatty() or preview["erased"])
    if not is_confirmed:
        raise MoonkeepError(tr("Sync was not enabled. Add --yes to skip the confirmation prompt."))


def _print_preview(preview: SyncPreview) -> None:
    names = ", ".join(preview["machines"])
    print_text(tr("Machines in {path}: {names}", path=preview["directory"], names=names or tr("none yet")))
    for label, count in format_preview_counts(preview).items():
        print_text(f"  {label}: {count}")
    _print_skipped_files(preview["skipped"])


def _print_status(status: SyncStatus, as_json: bool) -> None:
    if as_json:
        print_json(status)
        return
    if status["enabled"]:
        print_text(tr("Syncing through {path}", path=status["directory"]))
        rows = (
            (
                machine["id"],
                machine["name"],
                tr("this machine") if machine["is_local"] else format_local_time(machine["last_heard"]),
            )
            for machine in status["machines"]
        )
        print_table((tr("Id"), tr("Machine"), tr("Last heard from")), rows)
    else:
        print_text(tr("Sync is off. Turn it on with: moonkeep sync enable DIRECTORY"))
    for machine in status["machines"]:
        if machine["pending_erasures"]:
            print_text(
                tr(
                    "Erased memories still in the files of {name}: {count}."
                    " They go when it next syncs, or with: moonkeep sync forget {id}",
                    name=machine["name"],
                    count=machine["pending_erasures"],
                    id=machine["id"],
                )
            )
    _print_skipped_files(status["skipped"])
    if status["error"]:
        print_text(status["error"])


def _print_skipped_files(files: list[SkippedSyncFile]) -> None:
    for file in files:
        print_text(tr("Skipped {path}: {reason}", **file))
