"""The API's requests and results, one module per area. A client imports only the areas that it uses."""

from typing import Any

from moonkeep.api.request import Request


def list_request_types() -> list[type[Request[Any]]]:
    """Import every area and return its request classes, sorted by method name."""
    import importlib
    import pkgutil

    modules = (importlib.import_module(f"{__name__}.{area.name}") for area in pkgutil.iter_modules(__path__))
    request_types = {
        member
        for module in modules
        for member in vars(module).values()
        if isinstance(member, type) and issubclass(member, Request) and hasattr(member, "method")
    }
    return sorted(request_types, key=lambda request_type: request_type.method)
