"""The base class of agent adapters: connecting, disconnecting, diagnosing, and identifying MCP sessions."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from moonkeep.agents.config_file import ConfigFile
from moonkeep.agents.plan import ChangePlan, FileChange
from moonkeep.common.i18n import tr
from moonkeep.common.paths import Paths
from moonkeep.core.capabilities import AgentCapabilities


class Problem(NamedTuple):
    """A fact about an agent's configuration that impairs memory. Both texts are translated."""

    description: str
    remedy: str


class McpSessionInfo(NamedTuple):
    """What an agent reveals about the session of an MCP call. An empty value means unknown."""

    session_id: str | None = None
    working_directory: str | None = None


class AgentAdapter(ABC):
    """Stateless: each call reads the environment and the files again.

    A subclass sets `capabilities` and implements `get_config_files`; the other methods have defaults. Methods
    that read a file raise `MoonkeepError` if it is unreadable or invalid.
    """

    capabilities: ClassVar[AgentCapabilities]
    # The `clientInfo.name` of the agent's MCP client, if the agent uses the MCP server.
    mcp_client_name: ClassVar[str | None] = None

    @property
    def name(self) -> str:
        return self.capabilities.name

    @property
    def title(self) -> str:
        return self.capabilities.title

    @property
    def home_directory(self) -> Path:
        return self.capabilities.home_directory

    @property
    def backup_directory(self) -> Path:
        return Paths.from_environment().data / "agent-backups" / self.name

    @abstractmethod
    def get_config_files(self) -> Sequence[ConfigFile]:
        """Return the agent's files in which Moonkeep adds entries, whether or not they exist."""

    def is_installed(self) -> bool:
        """Return whether the agent has a home directory, or its program is on `PATH`."""
        program = self.capabilities.program
        return self.home_directory.exists() or bool(program and shutil.which(program))

    def is_connected(self) -> bool:
        return any(file.has_entries() for file in self.get_config_files())

    def is_outdated(self) -> bool:
        """Return whether the agent is connected, but connecting again would change its entries."""
        return self.is_connected() and bool(self.plan_connect().preview)

    def plan_connect(self) -> ChangePlan:
        return ChangePlan(self.build_connect_changes, self.describe_next_step())

    def plan_disconnect(self) -> ChangePlan:
        next_step = tr("Restart {agent} to finish. Your memories stay.", agent=self.title)
        return ChangePlan(self.build_disconnect_changes, next_step)

    def build_connect_changes(self) -> list[FileChange]:
        return [file.build_connect_change() for file in self.get_config_files()]

    def build_disconnect_changes(self) -> list[FileChange]:
        return [file.build_disconnect_change() for file in self.get_config_files()]

    def describe_next_step(self) -> str:
        """Return what the user must do after connecting."""
        return tr("Restart {agent} to give it memory.", agent=self.title)

    def find_problems(self) -> list[Problem]:
        """Return the problems that connecting does not fix."""
        return []

    def build_refresh_changes(self) -> list[FileChange]:
        """Return the updates of files that another release of Moonkeep installed. Most agents have none."""
        return []

    def complete_hook_payload(
        self, payload: Mapping[str, Any], request_metadata: Mapping[str, Any]
    ) -> Mapping[str, Any]:
        """Return the `payload` of an `mcp_tool` hook, with the fields that only the request's `_meta` has."""
        return payload

    def identify_mcp_session(
        self, request_metadata: Mapping[str, Any], hook_session_id: str | None
    ) -> McpSessionInfo:
        """Identify the session of an MCP call, so that the call joins the conversation that the hook reports.

        Runs in the MCP server's process. `request_metadata` is the request's `_meta`, and `hook_session_id`
        the session of the last `mcp_tool` hook that the process received.
        """
        return McpSessionInfo()
