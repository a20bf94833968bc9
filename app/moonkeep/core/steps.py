"""The steps of an agent's turn: the user's prompt, then the agent's actions."""

from typing import Literal, NamedTuple

ActionKind = Literal["command", "read", "edit", "error"]
StepKind = Literal["prompt", ActionKind]


class Step(NamedTuple):
    kind: StepKind
    # The prompt, the command line, the path relative to the workspace, or the error output.
    text: str
    # For an error, the command line that failed.
    command: str = ""
