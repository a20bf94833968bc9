"""`moonkeep uninstall`: removes everything that Moonkeep added outside its own directories."""

from collections.abc import Callable
from functools import partial

import click

from moonkeep.cli.background_consent import save_consent
from moonkeep.cli.group import CommandGroup
from moonkeep.cli.options import yes_option
from moonkeep.cli.output import print_diff, print_text, require_confirmation
from moonkeep.common.errors import MoonkeepError
from moonkeep.common.i18n import tr
from moonkeep.common.paths import Paths

commands = CommandGroup()


@commands.command("uninstall")
@yes_option
def remove_integrations(assume_yes: bool) -> None:
    """Disconnect every agent, and remove the autostart and menu entries. The memories stay."""
    from moonkeep.agents.registry import ADAPTERS, AgentAdapter, ChangePlan
    from moonkeep.desktop import autostart, launcher

    def disconnect_agent(adapter: AgentAdapter, plan: ChangePlan) -> None:
        plan.apply()
        click.echo(f"{tr('{agent} is disconnected.', agent=adapter.title)} {plan.next_step}")
        save_consent(adapter.capabilities, is_allowed=False)

    steps: list[Callable[[], object]] = []
    # One invalid or read-only file must not stop the other steps.
    errors: list[MoonkeepError] = []
    for adapter in ADAPTERS.values():
        try:
            plan = adapter.plan_disconnect()
        except MoonkeepError as error:
            errors.append(error)
            continue
        if plan.preview:
            click.secho(adapter.title, bold=True)
            print_diff(plan.preview)
            steps.append(partial(disconnect_agent, adapter, plan))
    if autostart.has_entry():
        click.echo(tr("Remove the entry that starts Moonkeep at login"))
        steps.append(partial(autostart.set_enabled, False))
    if launcher.has_menu_entry():
        click.echo(tr("Remove Moonkeep from the applications menu"))
        steps.append(partial(launcher.set_menu_entry_enabled, False))

    if steps:
        require_confirmation(tr("Make these changes?"), assume_yes)
    for step in steps:
        try:
            step()
        except MoonkeepError as error:
            errors.append(error)
    for failure in errors:
        print_text(str(failure), to_stderr=True)
    if errors:
        raise MoonkeepError(tr("Some entries may remain. Fix the errors above, then run this command again."))
    if not steps:
        click.echo(tr("No agent, autostart entry or menu entry uses Moonkeep."))
    click.echo(tr("Your memories stay in {directory}", directory=Paths.from_environment().data))
    click.echo(tr("To remove the program, run `moonkeep quit`, then `uv tool uninstall moonkeep`."))
