"""Options and arguments that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, overload

import click

from moonkeep.cli.completers import complete_memory_id, complete_workspace
from moonkeep.common.errors import NotFoundError
from moonkeep.common.i18n import tr

# Copies of the constants in core.memory, whose import would slow every command. A test keeps them equal.
LAYER_NAMES = ("soul", "user", "rules", "project", "fact", "lesson", "topic")
STATE_NAMES = ("active", "done", "archived", "trashed")

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
yes_option = click.option("--yes", "-y", "assume_yes", is_flag=True, help="Do not ask.")
reveal_option = click.option("--reveal", is_flag=True, help="Show the text of locked memories.")
layer_option = click.option("--layer", type=click.Choice(LAYER_NAMES), help="The kind of memory.")
workspace_option = click.option(
    "--workspace",
    "-w",
    help="A directory such as '.', a workspace's name or id, or '*'.",
    shell_complete=complete_workspace,
)
guard_option = click.option(
    "--guard",
    "guards",
    multiple=True,
    help="A command prefix to block once per conversation. Repeat for more; '' clears.",
)
id_argument = click.argument(
    "memory_id",
    metavar="ID",
    help="An id, its short form, or a unique prefix.",
    shell_complete=complete_memory_id,
)
IDS_HELP = "Ids, their short forms, or unique prefixes."
ids_argument = click.argument(
    "ids", nargs=-1, required=True, help=IDS_HELP, shell_complete=complete_memory_id
)


def create_limit_option[Function: Callable[..., Any]](default: int) -> Callable[[Function], Function]:
    return click.option(
        "--limit", "-n", type=click.IntRange(min=1), default=default, help="How many to show."
    )


@overload
def normalize_workspace(workspace: str) -> str: ...
@overload
def normalize_workspace(workspace: None) -> None: ...
def normalize_workspace(workspace: str | None) -> str | None:
    """Make `workspace` absolute if it is a directory, because the service has another working directory."""
    if workspace and workspace != "*" and Path(workspace).is_dir():
        return str(Path(workspace).absolute())
    if workspace and Path(workspace).name != workspace:
        raise NotFoundError(
            tr(
                "Directory {name} not found. For a workspace whose directory is gone, pass its name or id.",
                name=workspace,
            )
        )
    return workspace
