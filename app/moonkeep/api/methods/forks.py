"""The `fork.*` methods. They are private to the service and its hook, and may change."""

from moonkeep.api.request import Request
from moonkeep.api.types import Session


class CheckForksEnabled(Request[bool]):
    """Check whether the user lets the session's agent run reflections and dreams in forks."""

    method = "fork.is_enabled"
    session: Session


class EndForkableTurn(Request[None]):
    """Report the end of a user's turn, and how to fork its conversation. `environment` is never stored."""

    method = "fork.turn_ended"
    session: Session
    is_interactive: bool
    environment: dict[str, str]
    program: str = ""
    transcript_path: str = ""
    model: str = ""
