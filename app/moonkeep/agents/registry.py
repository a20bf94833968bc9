"""The adapters of the agents that Moonkeep can connect.

To add an agent:

1. Declare its title, home directory and capabilities in `core/capabilities.py`.
2. Write one module here with its `AgentAdapter` subclass, and list that class in `ADAPTERS`. `claude_code` is
   the example for an agent with command hooks, and `dsh` for one with an in-process plugin.
3. If its hooks differ from Claude Code's in event names or reply format, subclass `HookAdapter` in
   `hook_adapters`. The hook process cannot import the agent's module: that would triple its start-up time.
"""

import logging

from moonkeep.agents.adapter import AgentAdapter
from moonkeep.agents.claude_code import ClaudeCodeAdapter
from moonkeep.agents.codex import CodexAdapter
from moonkeep.agents.copilot import CopilotAdapter
from moonkeep.agents.dsh import DshAdapter
from moonkeep.agents.gemini import GeminiAdapter, QwenCodeAdapter
from moonkeep.agents.opencode import OpenCodeAdapter
from moonkeep.agents.plan import ChangePlan
from moonkeep.common.errors import MoonkeepError

__all__ = ["ADAPTERS", "AgentAdapter", "ChangePlan", "find_mcp_adapter", "refresh_installations"]

logger = logging.getLogger(__name__)

ADAPTERS: dict[str, AgentAdapter] = {
    adapter.name: adapter
    for adapter in (
        DshAdapter(),
        ClaudeCodeAdapter(),
        CodexAdapter(),
        GeminiAdapter(),
        OpenCodeAdapter(),
        QwenCodeAdapter(),
        CopilotAdapter(),
    )
}


def find_mcp_adapter(client_name: str) -> AgentAdapter | None:
    """Return the adapter of the agent that sends `client_name` in the MCP handshake."""
    return next((adapter for adapter in ADAPTERS.values() if adapter.mcp_client_name == client_name), None)


def refresh_installations() -> None:
    """Update the files that another release installed in each agent.

    A failure is only logged: it must not stop the service, and `moonkeep doctor` reports it.
    """
    for adapter in ADAPTERS.values():
        try:
            if (plan := ChangePlan(adapter.build_refresh_changes)).paths:
                plan.apply()
        except MoonkeepError as error:
            logger.warning("Could not update Moonkeep's files in %s: %s", adapter.title, error)
