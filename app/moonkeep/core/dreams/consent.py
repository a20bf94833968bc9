"""The user's consent to reflections and dreams, which spend an agent's tokens."""

from collections.abc import Iterable

from moonkeep.common.i18n import tr
from moonkeep.core.capabilities import AgentCapabilities

CONSENT_KEY = "agents.background_tasks"


def can_run_tasks(agent: AgentCapabilities, allowed_names: Iterable[str]) -> bool:
    """`allowed_names` is the value of `CONSENT_KEY`. Only forks need it: a plugin's turns are visible."""
    return agent.supports_background_tasks and (not agent.uses_forks or agent.name in allowed_names)


def update_consent(allowed_names: Iterable[str], agent: AgentCapabilities, is_allowed: bool) -> list[str]:
    other_names = [name for name in allowed_names if name != agent.name]
    return [*other_names, agent.name] if is_allowed else other_names


def describe_background_tasks(agent: AgentCapabilities, reflection_cap: int, dream_cap: int) -> str:
    return tr(
        "After a correction or long work, and when idle, {agent} can review the conversation in the"
        " background to suggest and tidy memories. This uses your {agent} plan or key: at most"
        " {reflection_cap} reflections and {dream_cap} automatic dreams a day, each of which sends the"
        " whole conversation.",
        agent=agent.title,
        reflection_cap=reflection_cap,
        dream_cap=dream_cap,
    )
