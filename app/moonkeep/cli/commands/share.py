"""`moonkeep share`."""

import click

from moonkeep.api.methods.transfer import PreviewShare, RunShare
from moonkeep.cli.completers import complete_memory_id
from moonkeep.cli.connection import send_request
from moonkeep.cli.group import CommandGroup
from moonkeep.cli.options import IDS_HELP, json_option, normalize_workspace, workspace_option, yes_option
from moonkeep.cli.output import print_json, print_text, require_confirmation
from moonkeep.common.i18n import tr

commands = CommandGroup()


@commands.command("share")
@click.argument(
    "memory_ids", metavar="ID...", nargs=-1, required=True, help=IDS_HELP, shell_complete=complete_memory_id
)
@workspace_option
@click.option("--dry-run", is_flag=True, help="Only show the preview.")
@json_option
@yes_option
def share_memories(
    memory_ids: tuple[str, ...], workspace: str | None, dry_run: bool, as_json: bool, assume_yes: bool
) -> None:
    """Write memories into their repository's AGENTS.md, for the team."""
    ids, workspace = list(memory_ids), normalize_workspace(workspace)
    result = send_request(PreviewShare(ids=ids, workspace=workspace))
    run_request = RunShare(ids=ids, workspace=workspace, digest=result["digest"])
    if as_json:
        print_json(send_request(run_request) if assume_yes and not dry_run else result)
    elif not result["memories"]:
        print_text(tr("{path} already has these memories.", path=result["path"]))
    else:
        print_text(result["diff"])
        if not dry_run:
            require_confirmation(tr("Write this to {path}?", path=result["path"]), assume_yes)
            send_request(run_request)
            print_text(tr("Written. Commit {path} to share it with the team.", path=result["path"]))
