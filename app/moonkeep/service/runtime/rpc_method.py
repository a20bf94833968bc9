"""The decorator that binds a handler to a request type in `moonkeep.api.methods`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, overload

from moonkeep.api.request import Request
from moonkeep.service.runtime.scheduler import Job

_REQUEST_TYPE_ATTRIBUTE = "rpc_request_type"


@dataclass(frozen=True)
class _HandlerDecorator[Result]:
    """The overloads make mypy check a handler's return type against the request's `Result`."""

    request_type: type[Request[Result]]

    @overload
    def __call__[**P](self, handler: Callable[P, Job[Result]]) -> Callable[P, Job[Result]]: ...
    @overload
    def __call__[**P](self, handler: Callable[P, Result]) -> Callable[P, Result]: ...
    def __call__(self, handler: Callable[..., Any]) -> Callable[..., Any]:
        setattr(handler, _REQUEST_TYPE_ATTRIBUTE, self.request_type)
        return handler


def register_rpc_method[Result](request_type: type[Request[Result]]) -> _HandlerDecorator[Result]:
    """Mark a method as the handler of `request_type`.

    The handler takes the decoded `request`, and the connection too if it has a parameter named `caller`.
    It returns the result, or a `Job` that produces it.
    """
    return _HandlerDecorator(request_type)


def get_request_type(member: object) -> type[Request[Any]] | None:
    """Return the request type that the class attribute `member` handles, if it is a handler."""
    return getattr(member, _REQUEST_TYPE_ATTRIBUTE, None)
