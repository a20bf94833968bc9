"""The arguments of each tool. The schemas, the validation and docs/tools.md derive from these structs."""

from functools import cache
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, inspect

from moonkeep.common.errors import ValidationError
from moonkeep.common.i18n import tr
from moonkeep.core.limits import MAX_PATH_CHARS
from moonkeep.core.memory import NO_TRIGGERS, Layer, Subcategory, Triggers
from moonkeep.core.recall_fields import RECALL_FIELD_PARSERS
from moonkeep.core.records import split_list
from moonkeep.core.secrets import mask_secrets

Kind = Literal["fact", "preference", "project", "session"]
Importance = Annotated[int, Meta(ge=0, le=100)]
ResultLimit = Annotated[int, Meta(ge=1, le=50)]
ContentMax = Annotated[int, Meta(ge=0, le=8000)]
StringList = Annotated[tuple[Annotated[str, Meta(max_length=200)], ...], Meta(max_length=64)]
ShortText = Annotated[str, Meta(max_length=500)]
PathText = Annotated[str, Meta(max_length=MAX_PATH_CHARS)]

LAYER_BY_KIND: dict[Kind, Layer] = {
    "fact": "fact",
    "preference": "user",
    "project": "project",
    "session": "topic",
}
# The names that echo's tools, meow's tools or the memory record use for the same arguments.
ARGUMENT_ALIASES = {
    "tags": "keywords",
    "layer": "level",
    "projects": "project",
    "k": "limit",
    "state": "status",
}


class SuggestArguments(Struct, kw_only=True):
    content: str
    level: Layer | None = None
    kind: Kind | None = None
    subcategory: Subcategory | None = None
    keywords: StringList = ()
    project: StringList = ()
    triggers: Triggers = NO_TRIGGERS
    applies_to: tuple[str, ...] = ()
    guards: tuple[str, ...] = ()
    origin: str = ""
    importance: Importance = 1
    workspace: PathText = ""
    reason: ShortText = ""


class SaveArguments(SuggestArguments, kw_only=True):
    title: ShortText = ""
    goal: ShortText = ""
    corrected: bool = False
    supersedes: StringList = ()


class SearchArguments(Struct, kw_only=True):
    query: str = ""
    level: tuple[Layer, ...] = ()
    kind: Kind | None = None
    project: StringList = ()
    status: tuple[Literal["active", "done", "archived", "trashed", "all"], ...] = ()
    days: Annotated[int, Meta(ge=1, le=36500)] | None = None
    limit: ResultLimit = 10
    content_max: ContentMax = 300
    explain: bool = False
    workspace: PathText = ""


class ProjectArguments(Struct, kw_only=True):
    project: ShortText = ""


class IdArguments(Struct, kw_only=True):
    id: ShortText


class FindSimilarArguments(IdArguments, kw_only=True):
    limit: ResultLimit = 5
    content_max: ContentMax = 200


class ForgetArguments(IdArguments, kw_only=True):
    reason: ShortText = ""


class UpdateArguments(ForgetArguments, kw_only=True):
    content: str | None = None
    status: Literal["active", "done", "archived"] | None = None
    importance: Importance | None = None
    keywords: StringList = ()
    project: StringList | None = None
    level: Layer | None = None
    subcategory: Subcategory | None = None
    title: ShortText | None = None
    goal: ShortText | None = None
    triggers: Triggers | None = None
    applies_to: tuple[str, ...] | None = None
    guards: tuple[str, ...] | None = None
    origin: str | None = None


class NoArguments(Struct):
    pass


TOOL_ARGUMENT_TYPES: dict[str, type[Struct]] = {
    "memory_save": SaveArguments,
    "memory_remember": SaveArguments,
    "memory_suggest": SuggestArguments,
    "memory_search": SearchArguments,
    "memory_project": ProjectArguments,
    "memory_find_similar": FindSimilarArguments,
    "memory_read": IdArguments,
    "memory_update": UpdateArguments,
    "memory_forget": ForgetArguments,
    "memory_restore": IdArguments,
    "memory_dream": NoArguments,
}


@cache
def get_argument_fields(argument_type: type) -> dict[str, inspect.Field]:
    info = inspect.type_info(argument_type)
    assert isinstance(info, inspect.StructType)
    return {field.name: field for field in info.fields}


def build_field_schema(field: inspect.Field) -> dict[str, Any]:
    """Return a minimal JSON Schema for `field`, since it is sent with every model request."""
    field_type = _unwrap_optional(field.type)
    if isinstance(field_type, inspect.VarTupleType):
        # Some providers serialize an array as a string, and then fail their own schema validation.
        return {"type": ["array", "string"], "items": {"type": "string"}}
    if isinstance(field_type, inspect.StructType):  # the guide describes its keys
        return {"type": ["object", "string"]}
    if isinstance(field_type, inspect.LiteralType):
        return {"type": "string", "enum": list(field_type.values)}
    return {"type": {inspect.IntType: "integer", inspect.BoolType: "boolean"}.get(type(field_type), "string")}


def parse_arguments[Arguments: Struct](
    argument_type: type[Arguments], raw_arguments: dict[str, Any]
) -> Arguments:
    """Convert `raw_arguments` to `argument_type`, accepting aliases and values sent as strings.

    Raises `ValidationError` with a message from which the model can correct its call.
    """
    fields, values = get_argument_fields(argument_type), {}
    for raw_name, value in raw_arguments.items():
        name = ARGUMENT_ALIASES.get(raw_name, raw_name)
        if name not in fields:
            raise ValidationError(
                tr("Unknown argument {name}. Use: {names}.", name=raw_name[:40], names=", ".join(fields))
            )
        field_type = _unwrap_optional(fields[name].type)
        if value is not None and (
            value != "" or isinstance(field_type, inspect.StrType | inspect.VarTupleType)
        ):
            values[name] = _coerce_value(name, value, field_type)
    if missing_names := [name for name, field in fields.items() if field.required and name not in values]:
        raise ValidationError(tr("The argument {name} is required.", name=missing_names[0]))
    try:
        return msgspec.convert(values, argument_type, strict=False)
    except msgspec.ValidationError as error:
        raise ValidationError(
            tr("Invalid arguments: {problem}. Correct them and call again.", problem=error)
        ) from None


def _coerce_value(name: str, value: object, field_type: inspect.Type) -> object:
    if parse_field := RECALL_FIELD_PARSERS.get(name):
        return parse_field(value)
    if isinstance(field_type, inspect.VarTupleType):
        items = split_list(value)
        return (
            [_coerce_value(name, item, field_type.item_type) for item in items]
            if isinstance(items, tuple)
            else items
        )
    if isinstance(field_type, inspect.LiteralType):
        choice = str(value).strip().lower()
        choice = "done" if choice == "stale" else choice  # meow's name for this state
        if choice not in field_type.values:
            choices = ", ".join(map(str, field_type.values))
            raise ValidationError(
                tr(
                    "{name} must be one of: {choices}. Got {value!r}.",
                    name=name,
                    choices=choices,
                    value=mask_secrets(str(value)[:200])[:40],
                )
            )
        return choice
    if isinstance(field_type, inspect.StrType) and isinstance(value, int | float):
        return str(value)
    return value.strip() if isinstance(value, str) else value


def _unwrap_optional(field_type: inspect.Type) -> inspect.Type:
    if isinstance(field_type, inspect.UnionType):
        return next(option for option in field_type.types if not isinstance(option, inspect.NoneType))
    return field_type
