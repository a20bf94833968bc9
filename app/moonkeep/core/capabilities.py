"""What each supported agent is called, where it keeps its files, and which features it supports.

The service, the windows and the importers test these fields and never compare agent names.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class AgentCapabilities:
    """One agent's declaration. The defaults describe an MCP client that has no adapter."""

    # The `agent` field of a session, and the argument of `moonkeep connect`.
    name: str
    # The product name that users see.
    title: str
    # The agent's configuration directory, relative to the user's home directory.
    default_home: str = ""
    # The environment variable that overrides `default_home`.
    home_variable: str = ""
    # The environment variable that overrides only the parent directory of `default_home`.
    parent_variable: str = ""
    # The name of the agent's executable.
    program: str = ""
    # Whether a hook or plugin delivers the snapshot, recall on prompts and actions, and guards.
    supports_injection: bool = False
    # Whether a subagent's events are marked, so that it gets the memories that its parent has already seen.
    identifies_subagents: bool = False
    # Whether Moonkeep can start a turn in the agent's conversations, as reflections and dreams require.
    supports_background_tasks: bool = False
    # Whether that turn runs in a fork that Moonkeep starts, instead of in the agent's own process.
    uses_forks: bool = False
    # A pattern for the environment variables that select the agent's model provider.
    provider_variables: str = ""

    @property
    def home_directory(self) -> Path:
        """The agent's configuration directory in this process's environment."""
        return Path(self.resolve_home(os.environ)).expanduser().absolute()

    def resolve_home(self, environment: Mapping[str, str]) -> str:
        """Return the agent's configuration directory. It may start with `~`."""
        parent, _, name = f"~/{self.default_home}".rpartition("/")
        return (
            environment.get(self.home_variable) or f"{environment.get(self.parent_variable) or parent}/{name}"
        )


DSH = AgentCapabilities(
    name="dsh",
    title="DeepSeek Harness",
    default_home=".dsh",
    home_variable="DSH_HOME",
    program="dsh",
    supports_injection=True,
    identifies_subagents=True,
    supports_background_tasks=True,
)
CLAUDE_CODE = AgentCapabilities(
    name="claude-code",
    title="Claude Code",
    default_home=".claude",
    home_variable="CLAUDE_CONFIG_DIR",
    program="claude",
    supports_injection=True,
    identifies_subagents=True,
    supports_background_tasks=True,
    uses_forks=True,
    provider_variables=r"ANTHROPIC_\w+|CLAUDE_CODE_USE_\w+",
)
CODEX = AgentCapabilities(
    name="codex",
    title="Codex",
    default_home=".codex",
    home_variable="CODEX_HOME",
    program="codex",
    supports_injection=True,
    identifies_subagents=True,
    supports_background_tasks=True,
    uses_forks=True,
    provider_variables="OPENAI_BASE_URL",
)
GEMINI = AgentCapabilities(
    name="gemini",
    title="Gemini CLI",
    default_home=".gemini",
    parent_variable="GEMINI_CLI_HOME",
    program="gemini",
    supports_injection=True,
)
OPENCODE = AgentCapabilities(
    name="opencode",
    title="OpenCode",
    default_home=".config/opencode",
    home_variable="OPENCODE_CONFIG_DIR",
    parent_variable="XDG_CONFIG_HOME",
    program="opencode",
    supports_injection=True,
    identifies_subagents=True,
)
QWEN_CODE = AgentCapabilities(
    name="qwen-code",
    title="Qwen Code",
    default_home=".qwen",
    home_variable="QWEN_HOME",
    program="qwen",
    supports_injection=True,
    identifies_subagents=True,
)
COPILOT = AgentCapabilities(
    name="copilot",
    title="Copilot CLI",
    default_home=".copilot",
    home_variable="COPILOT_HOME",
    program="copilot",
    supports_injection=True,
    identifies_subagents=True,
)

KNOWN_AGENTS = {
    agent.name: agent for agent in (DSH, CLAUDE_CODE, CODEX, GEMINI, OPENCODE, QWEN_CODE, COPILOT)
}
HOME_VARIABLES = tuple(
    name for agent in KNOWN_AGENTS.values() for name in (agent.home_variable, agent.parent_variable) if name
)


def get_capabilities(agent_name: str) -> AgentCapabilities:
    """Return the declaration of `agent_name`. An unknown agent gets the defaults, with its name as title."""
    return KNOWN_AGENTS.get(agent_name) or AgentCapabilities(name=agent_name, title=agent_name)
