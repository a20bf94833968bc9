"""Synchronous in-process events."""

from collections.abc import Callable


class Listeners[**Parameters]:
    """The callbacks of one event. `Listeners[[Caller]]` passes a `Caller`; `Listeners[[]]` passes nothing."""

    def __init__(self) -> None:
        self._callbacks: list[Callable[Parameters, object]] = []

    def add(self, callback: Callable[Parameters, object]) -> None:
        self._callbacks.append(callback)

    def notify(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> None:
        """Call the callbacks in the order they were added. An exception propagates and skips the rest."""
        for callback in self._callbacks:
            callback(*args, **kwargs)
