"""`moonkeep completion`: the script that lets a shell complete commands, options and their values."""

import click
from click.shell_completion import get_completion_class

from moonkeep.cli.group import COMPLETION_VARIABLE, CommandGroup

commands = CommandGroup()


@commands.command("completion")
@click.argument(
    "shell", type=click.Choice(["bash", "zsh", "fish"]), metavar="SHELL", help="bash, zsh or fish."
)
@click.pass_context
def print_completion_script(context: click.Context, shell: str) -> None:
    """Print a shell's completion script.

    \b
    In ~/.bashrc:    eval "$(moonkeep completion bash)"
    In ~/.zshrc:     eval "$(moonkeep completion zsh)"   (after compinit)
    In config.fish:  moonkeep completion fish | source
    """
    completion_class = get_completion_class(shell)
    assert completion_class
    script = completion_class(context.find_root().command, {}, "moonkeep", COMPLETION_VARIABLE).source()
    # Click's script for fish would cut each description at its first comma.
    click.echo(script.replace('string split ","', 'string split --max 1 ","'))
