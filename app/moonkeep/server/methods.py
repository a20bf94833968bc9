"""The method table, which maps each method name to its request type and handler."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from types import GeneratorType
from typing import Any

import msgspec

from moonkeep.api.methods import list_request_types
from moonkeep.api.request import Request
from moonkeep.core.limits import MAX_PATH_CHARS, validate_size
from moonkeep.service.app import Service
from moonkeep.service.runtime.rpc_method import get_request_type
from moonkeep.service.runtime.scheduler import Caller
from moonkeep.storage.state_db import StateDb

# Only the size of the request bounds these, since a long prompt or output must not fail the agent's turn.
_FREE_TEXT_FIELDS = frozenset({"text", "query", "content", "command", "error"})
_MAX_PARAMETER_ITEMS = 250_000


@dataclass
class RpcMethod:
    request_type: type[Request[Any]]
    handler: Callable[..., object]
    db: StateDb

    def decode_request(self, params: bytes | msgspec.Raw) -> Request[Any]:
        request: Request[Any] = msgspec.json.decode(params, type=self.request_type)
        return request

    def call_handler(self, request: Request[Any], caller: Caller) -> object:
        """Return the result, or a `Job` that produces it."""
        for name, value in msgspec.structs.asdict(request).items():
            if name not in _FREE_TEXT_FIELDS:
                validate_size(name, value, MAX_PATH_CHARS, _MAX_PARAMETER_ITEMS)
        result = self.handler(request, caller=caller) if self._has_caller_parameter else self.handler(request)
        return self.db.defer_fsyncs(result) if isinstance(result, GeneratorType) else result

    @cached_property
    def _has_caller_parameter(self) -> bool:
        return "caller" in inspect.signature(self.handler).parameters


def build_method_table(service: Service) -> dict[str, RpcMethod]:
    """Collect the methods of `service.rpc_handlers` that are decorated with `register_rpc_method`.

    Raises `LookupError` unless every request type in `moonkeep.api.methods` has exactly one handler.
    """
    methods: dict[str, RpcMethod] = {}
    for instance in service.rpc_handlers:
        for attribute_name, member in vars(type(instance)).items():
            if request_type := get_request_type(member):
                if request_type.method in methods:
                    raise LookupError(f"RPC method {request_type.method} has more than one handler")
                methods[request_type.method] = RpcMethod(
                    request_type, getattr(instance, attribute_name), service.context.db
                )
    if missing_names := [
        declared.method for declared in list_request_types() if declared.method not in methods
    ]:
        raise LookupError(
            f"No handler for RPC methods: {', '.join(missing_names)}. "
            "Decorate each handler with register_rpc_method and add its object to Service.rpc_handlers."
        )
    return methods
