"""`moonkeep connect`, `disconnect` and `mcp`."""

from typing import TYPE_CHECKING

import click

from moonkeep.api.address import get_socket_address
from moonkeep.cli.autostart_offer import offer_autostart, start_at_login_option
from moonkeep.cli.background_consent import background_tasks_option, request_consent, save_consent
from moonkeep.cli.completers import complete_agent
from moonkeep.cli.group import CommandGroup
from moonkeep.cli.options import yes_option
from moonkeep.cli.output import print_diff, print_text, require_confirmation
from moonkeep.common.errors import MoonkeepError, NotFoundError
from moonkeep.common.i18n import tr
from moonkeep.core.capabilities import KNOWN_AGENTS

if TYPE_CHECKING:
    from moonkeep.agents.registry import AgentAdapter, ChangePlan
commands = CommandGroup()

_GENERIC_MCP_CLIENT = "mcp"
_AGENT_NAMES = ", ".join(KNOWN_AGENTS)


@commands.command("connect")
@click.argument(
    "agent",
    required=False,
    help=f"{_AGENT_NAMES}, or {_GENERIC_MCP_CLIENT} for any other MCP client. Omit it to choose from a list.",
    shell_complete=complete_agent,
)
@yes_option
@background_tasks_option
@start_at_login_option
def connect_agents(
    agent: str | None, assume_yes: bool, allow_background_tasks: bool | None, start_at_login: bool | None
) -> None:
    """Give an agent memory, after showing what changes in its settings. Without AGENT, choose among the
    installed agents.
    """
    from moonkeep.agents.mcp_config import format_client_snippet
    from moonkeep.cli.agent_selection import find_adapter, select_installed_adapters

    has_changed = has_failed = False
    if agent == _GENERIC_MCP_CLIENT:
        click.echo(tr("Add this server to your client's MCP settings:"), err=True)
        click.echo(format_client_snippet())
    elif agent is None:
        for selected in select_installed_adapters(assume_yes):
            click.secho(f"\n{selected.title}", bold=True)
            try:
                has_changed |= _connect_agent(selected, assume_yes, allow_background_tasks)
            except MoonkeepError as error:  # a refusal or an invalid file must not stop the other agents
                print_text(str(error), to_stderr=True)
                has_failed = True
    elif adapter := find_adapter(agent):
        has_changed = _connect_agent(adapter, assume_yes, allow_background_tasks)
    else:
        raise NotFoundError(
            tr(
                "Unknown agent {agent}. Choose one of {names}. For other clients: moonkeep connect mcp",
                agent=agent,
                names=_AGENT_NAMES,
            )
        )
    if has_changed or start_at_login:
        offer_autostart(start_at_login, assume_yes)
    if has_failed:
        raise click.exceptions.Exit(1)


def _connect_agent(adapter: AgentAdapter, assume_yes: bool, allow_background_tasks: bool | None) -> bool:
    """Return whether the agent's files have changed."""
    plan = adapter.plan_connect()
    if plan.preview:
        _confirm_and_apply_plan(plan, adapter, assume_yes)
        click.echo(f"{tr('{agent} is connected.', agent=adapter.title)} {plan.next_step}")
    else:
        click.echo(tr("{agent} is already connected.", agent=adapter.title))
    for problem, remedy in adapter.find_problems():
        if not (plan.preview and remedy == plan.next_step):
            click.echo(f"{problem} {remedy}")
    request_consent(adapter.capabilities, allow_background_tasks, assume_yes)
    return bool(plan.preview)


@commands.command("disconnect")
@click.argument("agent", help=f"One of {_AGENT_NAMES}.", shell_complete=complete_agent)
@yes_option
def disconnect_agent(agent: str, assume_yes: bool) -> None:
    """Take Moonkeep's entries out of an agent's settings."""
    from moonkeep.cli.agent_selection import find_adapter

    if not (adapter := find_adapter(agent)):
        raise NotFoundError(
            tr("Unknown agent {agent}. Choose one of {names}.", agent=agent, names=_AGENT_NAMES)
        )
    plan = adapter.plan_disconnect()
    if plan.preview:
        _confirm_and_apply_plan(plan, adapter, assume_yes)
        click.echo(f"{tr('{agent} is disconnected.', agent=adapter.title)} {plan.next_step}")
    else:
        click.echo(tr("{agent} is not connected.", agent=adapter.title))
    save_consent(adapter.capabilities, is_allowed=False)


@commands.command("mcp")
@click.option("--socket", "address", help="The service's socket address, if it is not the default.")
@click.option("--task", "task_token", hidden=True)
def run_mcp_server(address: str | None, task_token: str | None) -> None:
    """Serve the memory tools to an MCP client, over standard input and output."""
    from moonkeep.agents.mcp_server import serve_stdio

    serve_stdio(address or get_socket_address(), task_token)


def _confirm_and_apply_plan(plan: ChangePlan, adapter: AgentAdapter, assume_yes: bool) -> None:
    print_diff(plan.preview)
    click.echo(tr("Your files are first copied to {directory}", directory=adapter.backup_directory))
    require_confirmation(tr("Make these changes?"), assume_yes)
    plan.apply()
