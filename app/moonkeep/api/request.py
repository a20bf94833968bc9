"""The base class of API requests: each subclass declares one method for the server, clients and reference."""

from types import get_original_bases
from typing import Annotated, Any, ClassVar, get_args

import msgspec

Count = Annotated[int, msgspec.Meta(ge=0, le=1_000_000_000)]


class Request[Result](msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """The fields are the JSON-RPC params, and `Result` is the type of the decoded result.

    The first paragraph of a subclass's docstring is its entry in docs/api.md.
    """

    method: ClassVar[str]

    @classmethod
    def get_result_type(cls) -> Any:
        """Return the `Result` argument that the subclass, or its nearest generic base, declares."""
        bases = (base for owner in cls.__mro__ for base in get_original_bases(owner))
        return next(arguments[0] for base in bases if (arguments := get_args(base)))

    def to_params(self) -> dict[str, Any]:
        params: dict[str, Any] = msgspec.to_builtins(self)
        return params
