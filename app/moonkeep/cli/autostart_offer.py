"""Offers start at login after an agent is connected, because a reboot otherwise ends its memory."""

import click

from moonkeep.cli.output import ask_yes_or_no
from moonkeep.common.i18n import tr

start_at_login_option = click.option(
    "--start-at-login/--no-start-at-login",
    default=None,
    help="Answer the question whether to start Moonkeep at login. --yes alone accepts it.",
)


def offer_autostart(is_accepted: bool | None, assume_yes: bool) -> None:
    """Enable start at login if `is_accepted`. If that is `None`, ask. This never disables it."""
    from moonkeep.desktop import autostart

    if autostart.is_enabled():
        return
    if is_accepted is None and not assume_yes:
        click.echo(tr("Agents have memory only while Moonkeep runs."))
        is_accepted = bool(ask_yes_or_no(tr("Start Moonkeep at login?"), default=True))
    if is_accepted is not False:
        autostart.set_enabled(True)
        click.echo(tr("Moonkeep starts at login. To undo that: moonkeep autostart off"))
