"""The real command-line agents, each in a scratch home with a clean environment and a scripted model."""

from tests.support.real_clients.claude_code import ClaudeCode
from tests.support.real_clients.codex import Codex, CodexCodeMode
from tests.support.real_clients.copilot import Copilot
from tests.support.real_clients.dsh import HeadlessDsh
from tests.support.real_clients.gemini import Gemini, QwenCode
from tests.support.real_clients.opencode import OpenCode

__all__ = ["ClaudeCode", "Codex", "CodexCodeMode", "Copilot", "Gemini", "HeadlessDsh", "OpenCode", "QwenCode"]
