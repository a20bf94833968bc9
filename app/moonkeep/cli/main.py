"""The entry point of `moonkeep`. For start-up time, it imports only the requested command's module."""

import io
import os
import sys
from collections.abc import Iterable
from importlib import import_module

import click

from moonkeep import __version__
from moonkeep.api.client import ApiError, ServiceUnavailableError
from moonkeep.cli.group import COMPLETION_VARIABLE, RootGroup
from moonkeep.cli.output import print_text
from moonkeep.common.errors import MoonkeepError
from moonkeep.common.i18n import set_language, tr
from moonkeep.common.paths import Paths

# The keys are modules of `moonkeep.cli.commands`, in the order of the reference.
COMMANDS_BY_MODULE = {
    "service": ("status", "serve", "quit", "pause", "resume", "refresh-agents"),
    "search": ("search", "list", "show"),
    "memories": ("add", "edit", "forget", "restore", "mask", "erase"),
    "inbox": ("inbox",),
    "recalls": ("why", "recalls", "conversations"),
    "feedback": ("feedback",),
    "usage": ("usage",),
    "history": ("history", "undo", "backups"),
    "dream": ("dream",),
    "learn": ("learn", "scan-transcripts"),
    "workspaces": ("workspaces",),
    "transfer": ("import", "export"),
    "share": ("share",),
    "sync": ("sync",),
    "config": ("config",),
    "model": ("model",),
    "agents": ("connect", "disconnect", "mcp"),
    "doctor": ("doctor",),
    "uninstall": ("uninstall",),
    "completion": ("completion",),
    "desktop": ("autostart", "launcher", "capture", "quick", "hotkey"),
}


def main() -> None:
    _configure_standard_streams()
    try:
        _apply_language_setting()
        create_root_command(_select_modules(sys.argv[1:]))(prog_name="moonkeep")
    except (MoonkeepError, ApiError, ServiceUnavailableError, OSError) as error:
        print_text(str(error), to_stderr=True)
        sys.exit(1)


def create_root_command(module_names: Iterable[str] = COMMANDS_BY_MODULE) -> click.Group:
    """Return the `moonkeep` group with the commands of `module_names`; by default, with all commands."""
    root = RootGroup(
        "moonkeep",
        help="The long-term memory of coding agents. With no command, start the desktop app.",
        callback=_run_root_command,
        params=[click.Option(["--version", "show_version"], is_flag=True, help="Print the version.")],
        invoke_without_command=True,
        context_settings={
            "help_option_names": ["-h", "--help"],
            "max_content_width": 110,
            "show_default": True,
        },
    )
    for module_name in module_names:
        root.commands |= import_module(f"moonkeep.cli.commands.{module_name}").commands.commands
    _add_hidden_yes_option(root)
    return root


def _select_modules(arguments: list[str]) -> list[str]:
    """Return the command modules that `arguments` need. Help and usage errors need all."""
    if COMPLETION_VARIABLE in os.environ:
        # The last word may be an incomplete command name.
        arguments = os.environ.get("COMP_WORDS", "").split()[1:-1] or [""]
    if not arguments:
        return []
    matches = [module for module, names in COMMANDS_BY_MODULE.items() if arguments[0] in names]
    return matches or list(COMMANDS_BY_MODULE)


@click.pass_context
def _run_root_command(context: click.Context, show_version: bool) -> None:
    if show_version:
        click.echo(f"moonkeep {__version__}")
    elif context.invoked_subcommand is None:
        from moonkeep.cli.commands.service import run_service
        from moonkeep.desktop.session import has_display
        from moonkeep.ui.launch import run_desktop

        if has_display():
            context.exit(run_desktop())
        click.echo(tr("There is no display, so only the service starts."), err=True)
        context.invoke(run_service)


def _add_hidden_yes_option(command: click.Command) -> None:
    """Make `command` and its subcommands accept --yes, so that scripts need not know which ones prompt."""
    if not any("--yes" in parameter.opts for parameter in command.params):
        command.params.append(click.Option(["--yes", "-y"], is_flag=True, hidden=True, expose_value=False))
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            _add_hidden_yes_option(subcommand)


def _configure_standard_streams() -> None:
    """Use UTF-8 whatever the locale, and open the streams that the windowless launcher lacks."""
    for name in ("stdin", "stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:
            setattr(sys, name, open(os.devnull, "r+", encoding="utf-8"))  # noqa: PTH123, SIM115
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def _apply_language_setting() -> None:
    set_language("auto")
    settings_path = Paths.from_environment().settings
    # Importing the settings parser takes as long as `status` itself, so skip it where possible.
    if settings_path.exists() and b"language" in (content := settings_path.read_bytes()):
        from moonkeep.core.settings.schema import Settings
        from moonkeep.core.settings.validation import parse_settings

        set_language(parse_settings(content, Settings())[0].general.language)
