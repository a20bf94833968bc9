"""Resolves the agent that a user names, and asks which of the installed agents to connect."""

import re
from collections.abc import Sequence

import click

from moonkeep.agents.registry import ADAPTERS, AgentAdapter
from moonkeep.common.errors import MoonkeepError, NotFoundError
from moonkeep.common.i18n import tr


def find_adapter(name: str) -> AgentAdapter | None:
    """Return the adapter whose name, program or title is `name`, in any case and with any separators."""
    for adapter in ADAPTERS.values():
        aliases = (adapter.name, adapter.capabilities.program, adapter.title)
        if _normalize_name(name) in map(_normalize_name, aliases):
            return adapter
    return None


def select_installed_adapters(assume_yes: bool) -> list[AgentAdapter]:
    """List the installed agents, and return the user's choice. `assume_yes` chooses all."""
    adapters = [adapter for adapter in ADAPTERS.values() if adapter.is_installed()]
    if not adapters:
        message = tr(
            "No agent was found on this computer. Run `moonkeep connect AGENT` with one of {names}.",
            names=", ".join(ADAPTERS),
        )
        raise NotFoundError(message)
    click.echo(tr("Agents on this computer:"))
    for number, adapter in enumerate(adapters, 1):
        click.echo(f"  {number}. {adapter.title:<18}{adapter.name:<13}{_describe_status(adapter)}")
    if assume_yes:
        return adapters
    try:
        selected: list[AgentAdapter] = click.prompt(
            tr("Connect which? Type numbers or names, or none"),
            default="all",
            value_proc=lambda answer: _parse_selection(answer, adapters),
        )
    except click.Abort:  # end of input, or Ctrl+C
        click.echo()
        raise MoonkeepError(tr("Nothing was changed. Add --yes to skip the confirmation prompt.")) from None
    return selected


def _parse_selection(answer: str, adapters: Sequence[AgentAdapter]) -> list[AgentAdapter]:
    """Raises `click.UsageError`, upon which click asks again."""
    answer = answer.strip().lower()
    if answer in ("all", "y", "yes"):
        return list(adapters)
    if answer in ("none", "n", "no"):
        return []
    selected = []
    for word in [answer] if find_adapter(answer) else re.findall(r"[\w-]+", answer):
        is_index = word.isdecimal() and 1 <= int(word) <= len(adapters)
        if not (adapter := adapters[int(word) - 1] if is_index else find_adapter(word)):
            raise click.UsageError(tr("{answer} is not in the list.", answer=word))
        selected.append(adapter)
    return list(dict.fromkeys(selected))


def _describe_status(adapter: AgentAdapter) -> str:
    try:
        if adapter.is_outdated():
            return tr("Connected · its entries need an update")
        return tr("Connected") if adapter.is_connected() else tr("Not connected")
    except MoonkeepError as error:
        return str(error)


def _normalize_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
