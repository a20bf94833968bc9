"""`moonkeep autostart`, `launcher`, `capture`, `quick` and `hotkey`: desktop integration."""

import click

from moonkeep.api.methods.service import DesktopAction
from moonkeep.cli.group import CommandGroup
from moonkeep.cli.options import json_option
from moonkeep.cli.output import print_json
from moonkeep.common.errors import ConflictError
from moonkeep.common.i18n import tr

commands = CommandGroup()

_ON_OR_OFF = click.Choice(["on", "off"])


@commands.command("autostart")
@click.argument("switch", type=_ON_OR_OFF, required=False)
@json_option
def configure_autostart(switch: str | None, as_json: bool) -> None:
    """Show or set whether Moonkeep starts at login."""
    from moonkeep.desktop.autostart import is_enabled, set_enabled

    if switch:
        set_enabled(switch == "on")
    if as_json:
        print_json({"enabled": is_enabled()})
    elif is_enabled():
        click.echo(tr("Moonkeep starts at login."))
    else:
        click.echo(tr("Moonkeep does not start at login."))


@commands.command("launcher")
@click.argument("switch", type=_ON_OR_OFF, default="on", help="Default: on.")
def configure_launcher(switch: str) -> None:
    """Add Moonkeep to the applications menu, or take it off."""
    from moonkeep.desktop.launcher import set_menu_entry_enabled

    entry_path = set_menu_entry_enabled(switch == "on")
    if switch == "on":
        click.echo(tr("Moonkeep is in the applications menu: {path}", path=entry_path))
    else:
        click.echo(tr("Moonkeep is off the applications menu."))


@commands.command("capture")
def capture_selection() -> None:
    """Save the selected or just copied text. For a shortcut of the desktop's own."""
    _request_tray_action("capture")


@commands.command("quick")
def toggle_quick_window() -> None:
    """Open or close the quick window. For a shortcut of the desktop's own."""
    _request_tray_action("search")


@commands.command("hotkey", hidden=True)
def run_hotkey_process() -> None:
    """The tray's subprocess that reports presses of the global shortcuts on Windows and macOS."""
    from moonkeep.desktop.hotkeys.child_process import run_listener

    run_listener()


def _request_tray_action(action: DesktopAction) -> None:
    from moonkeep.ui.launch import send_tray_request

    if not send_tray_request(action):
        raise ConflictError(tr("The desktop app is not running. Start it with: moonkeep"))
