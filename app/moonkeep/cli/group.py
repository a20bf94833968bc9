"""The click classes of the command groups."""

from typing import Any, override

import click

from moonkeep import __version__
from moonkeep.api.address import get_socket_address
from moonkeep.api.client import ApiError
from moonkeep.common.errors import ConflictError
from moonkeep.common.i18n import tr

# A shell sets this environment variable when it asks for completions.
COMPLETION_VARIABLE = "_MOONKEEP_COMPLETE"
_INTERRUPTED_EXIT_CODE = 130
COMMANDS_BY_TASK = {
    "Find and save": ("search", "list", "show", "add", "edit", "quick", "capture"),
    "Review": ("inbox", "learn", "dream", "history", "undo"),
    "Remove and restore": ("forget", "restore", "mask", "erase", "backups"),
    "See what agents receive": ("usage", "recalls", "why", "feedback", "conversations"),
    "Move and share": ("import", "export", "share", "sync", "workspaces"),
    "Set up": (
        "connect",
        "disconnect",
        "model",
        "config",
        "autostart",
        "launcher",
        "completion",
        "uninstall",
    ),
    "Run and diagnose": ("status", "doctor", "pause", "resume", "serve", "quit", "mcp"),
}


class CommandGroup(click.Group):
    """Lists commands in definition order, and exits with the shell's conventional code on Ctrl+C."""

    group_class = type  # subgroups use this class too

    @override
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    @override
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(_INTERRUPTED_EXIT_CODE)


class RootGroup(CommandGroup):
    """Lists its commands under the headings of `COMMANDS_BY_TASK`."""

    @override
    def invoke(self, ctx: click.Context) -> Any:
        """A service from before an upgrade may lack a method or a result field. Report that cause."""
        try:
            return super().invoke(ctx)
        except (ApiError, LookupError, TypeError) as error:
            from moonkeep.api.upgrade import get_other_version

            if running_version := get_other_version(get_socket_address()):
                cause = tr(
                    "Version {running} is running, and {installed} is installed.",
                    running=running_version,
                    installed=__version__,
                )
                raise ConflictError(f"{cause} {tr('Run `moonkeep quit`, then `moonkeep`.')}") from error
            raise

    @override
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        name_width = max(len(name) for names in COMMANDS_BY_TASK.values() for name in names)
        for task, names in COMMANDS_BY_TASK.items():
            with formatter.section(task):
                formatter.write_dl(
                    [
                        (name.ljust(name_width), self.commands[name].get_short_help_str(limit=200))
                        for name in names
                    ]
                )
