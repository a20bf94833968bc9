"""Asks whether an agent may run reflections and dreams, which spend the user's tokens."""

import click

from moonkeep.api.methods.service import GetSettings, SetSetting
from moonkeep.cli.connection import send_request
from moonkeep.cli.output import ask_yes_or_no
from moonkeep.common.i18n import tr
from moonkeep.core.capabilities import AgentCapabilities
from moonkeep.core.dreams.consent import CONSENT_KEY, describe_background_tasks, update_consent

background_tasks_option = click.option(
    "--background-tasks/--no-background-tasks",
    "allow_background_tasks",
    default=None,
    help="Let the agent reflect and dream, which uses its tokens. --yes alone does not allow this.",
)


def request_consent(agent: AgentCapabilities, is_allowed: bool | None, assume_yes: bool) -> None:
    """Apply `is_allowed`. If it is `None`, ask, unless consent exists or `assume_yes` forbids questions."""
    if not agent.uses_forks:
        return
    values = send_request(GetSettings())["values"]
    had_consent = agent.name in values["agents"]["background_tasks"]
    if is_allowed is None and not (had_consent or assume_yes):
        caps = (values["reflection"]["daily_cap"], values["dream"]["daily_cap"])
        click.echo(describe_background_tasks(agent, *caps))
        is_allowed = ask_yes_or_no(tr("Allow reflection and dreams?"))
    if is_allowed is not None:
        save_consent(agent, is_allowed)
    if had_consent if is_allowed is None else is_allowed:
        click.echo(tr("Reflection and dreams are on. To see their tokens: moonkeep dream --schedule"))
    else:
        command = f"moonkeep connect {agent.name} --background-tasks"
        click.echo(tr("Reflection and dreams are off. To allow them: {command}", command=command))


def save_consent(agent: AgentCapabilities, is_allowed: bool) -> None:
    if agent.uses_forks:
        names = send_request(GetSettings())["values"]["agents"]["background_tasks"]
        if (agent.name in names) != is_allowed:
            send_request(SetSetting(key=CONSENT_KEY, value=update_consent(names, agent, is_allowed)))
