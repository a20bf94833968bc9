"""`moonkeep workspaces`: list, merge, split and rename workspaces."""

from pathlib import Path

import click

from moonkeep.api.methods.workspaces import ListWorkspaces, MergeWorkspaces, RenameWorkspace, SplitWorkspace
from moonkeep.cli.completers import complete_workspace
from moonkeep.cli.connection import send_request
from moonkeep.cli.group import CommandGroup
from moonkeep.cli.options import json_option, normalize_workspace
from moonkeep.cli.output import print_json, print_table, print_text
from moonkeep.common.i18n import tr
from moonkeep.core.ids import shorten_ids

commands = CommandGroup()

_WORKSPACE_HELP = "A directory, or a workspace's name or id."


@commands.group("workspaces", invoke_without_command=True)
@json_option
@click.pass_context
def list_workspaces(context: click.Context, as_json: bool) -> None:
    """List, merge, split or rename workspaces."""
    if context.invoked_subcommand:
        return
    result = send_request(ListWorkspaces())
    if as_json:
        print_json(result)
        return
    ids = [item["id"] for item in result["items"]]
    # A name takes precedence over an equal short id.
    short_ids = shorten_ids(ids, [*ids, *(item["name"] for item in result["items"])])
    rows = (
        (short_ids[item["id"]], item["name"], item["memories"], ", ".join(item["paths"]))
        for item in result["items"]
    )
    headers = (tr("Id"), tr("Name"), tr("Memories"), tr("Directories"))
    print_table(headers, rows, tr("Nothing has been saved in a workspace yet."))


@list_workspaces.command("merge")
@click.argument("source", help=_WORKSPACE_HELP, shell_complete=complete_workspace)
@click.argument("target", help=_WORKSPACE_HELP, shell_complete=complete_workspace)
def merge_workspaces(source: str, target: str) -> None:
    """Move the memories and directories of SOURCE to TARGET."""
    result = send_request(
        MergeWorkspaces(source=normalize_workspace(source), target=normalize_workspace(target))
    )
    print_text(tr("Merged. Memories moved: {count}.", count=result["moved"]))


@list_workspaces.command("split")
@click.argument("workspace", help=_WORKSPACE_HELP, shell_complete=complete_workspace)
@click.argument("directory", metavar="DIRECTORY", type=click.Path(path_type=Path))
def split_workspace(workspace: str, directory: Path) -> None:
    """Make one of a workspace's directories a new, empty workspace."""
    result = send_request(SplitWorkspace(id=normalize_workspace(workspace), path=str(directory.resolve())))
    print_text(tr("{directory} is now the workspace {id}.", directory=directory, id=result["id"]))


@list_workspaces.command("rename")
@click.argument("workspace", help=_WORKSPACE_HELP, shell_complete=complete_workspace)
@click.argument("name")
def rename_workspace(workspace: str, name: str) -> None:
    """Change the name that is shown."""
    send_request(RenameWorkspace(id=normalize_workspace(workspace), name=name))
    print_text(tr("Renamed to {name}.", name=name))
