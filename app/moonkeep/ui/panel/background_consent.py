"""The switch that lets an agent spend tokens on reflection and dreams."""

from PySide6.QtWidgets import QLayout

from moonkeep.api.methods.service import SetSetting
from moonkeep.common.i18n import tr
from moonkeep.core.capabilities import AgentCapabilities
from moonkeep.core.dreams.consent import CONSENT_KEY, describe_background_tasks, update_consent
from moonkeep.ui.controls import Switch
from moonkeep.ui.layout import create_column, create_row
from moonkeep.ui.service_state import ServiceState
from moonkeep.ui.text import TextLabel


def get_allowed_agent_names(service: ServiceState) -> list[str]:
    return service.get_setting(CONSENT_KEY) or []


def save_consent(service: ServiceState, agent: AgentCapabilities, is_allowed: bool) -> None:
    names = get_allowed_agent_names(service)
    if (agent.name in names) != is_allowed:
        service.send(SetSetting(key=CONSENT_KEY, value=update_consent(names, agent, is_allowed)))


def build_consent_row(service: ServiceState, agent: AgentCapabilities) -> QLayout:
    name = tr("Reflection and dreams in {agent}", agent=agent.title)
    caps = (service.get_setting("reflection.daily_cap"), service.get_setting("dream.daily_cap"))
    description = TextLabel(describe_background_tasks(agent, *caps), "muted", size_offset=-1, max_lines=6)
    labels = create_column(TextLabel(name), description, gap=0)
    switch = Switch(
        name,
        agent.name in get_allowed_agent_names(service),
        lambda is_allowed: save_consent(service, agent, is_allowed),
    )
    return create_row(labels, switch, gap=12, expanding=labels)
