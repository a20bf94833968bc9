"""The interfaces that the service needs from its host: the socket server, a CLI command or a test."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future
from datetime import datetime
from typing import Any, Protocol

from moonkeep.common.jobs import Job as Job

type Clock = Callable[[], datetime]


class Scheduler(Protocol):
    """Runs callbacks on the service thread. Callbacks still pending when a CLI command exits never run."""

    def schedule_callback(self, delay_seconds: float, callback: Callable[[], object], /) -> None:
        """Run `callback` after `delay_seconds`. Thread-safe."""


class Caller(Protocol):
    """One client connection, as a handler sees it."""

    def send_notification(self, method: str, params: Mapping[str, object]) -> None: ...

    def send_request(self, method: str, params: Mapping[str, object]) -> Future[Any]:
        """The future completes on the service thread, with `MoonkeepError` after an error or a disconnect."""

    def add_close_callback(self, callback: Callable[[], object]) -> None: ...
