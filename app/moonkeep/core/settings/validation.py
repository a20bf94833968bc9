"""Parsing and validating settings key by key, so that an invalid value does not affect the others."""

import difflib
import tomllib
from collections.abc import Iterator
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
from msgspec import inspect

from moonkeep.common.errors import NotFoundError, ValidationError
from moonkeep.common.i18n import tr
from moonkeep.core.records import split_list
from moonkeep.core.settings.schema import Settings

SETTING_FIELDS = {
    f"{section.name}.{field.name}": field
    for section in msgspec.structs.fields(Settings)
    for field in msgspec.structs.fields(section.type)
}


def get_setting_value(settings: Settings, key: str) -> Any:
    section, name = key.split(".")
    return getattr(getattr(settings, section), name)


def get_setting_description(key: str) -> str:
    return tr(SETTING_FIELDS[key].type.__metadata__[0].description)


def describe_allowed_values(key: str) -> str:
    """Return a translated description of the values that `key` accepts."""
    if choices := list_choices(key):
        return " / ".join(choices)
    type_info = _get_type_info(key)
    if isinstance(type_info, inspect.IntType | inspect.FloatType):
        number = tr("a whole number") if isinstance(type_info, inspect.IntType) else tr("a number")
        bounds = {">": type_info.gt, "≥": type_info.ge, "≤": type_info.le}
        return ", ".join(
            [number, *(f"{sign} {bound}" for sign, bound in bounds.items() if bound is not None)]
        )
    custom_descriptions = {
        "dream.time_zone": tr("a zone such as Europe/Paris"),
        "dream.suppress_windows": tr("a list of HH:MM-HH:MM"),
    }
    return custom_descriptions.get(
        key, tr("text") if isinstance(type_info, inspect.StrType) else tr("a list")
    )


def list_choices(key: str) -> list[str]:
    """Return every value that `key` accepts, or nothing if they cannot be enumerated."""
    type_info = _get_type_info(key)
    if isinstance(type_info, inspect.BoolType):
        return ["true", "false"]
    return list(map(str, type_info.values)) if isinstance(type_info, inspect.LiteralType) else []


def resolve_setting_key(key: str) -> str:
    """Return `key` as `section.name`. The section may be omitted if the name is unique."""
    matches = [full_key for full_key in SETTING_FIELDS if key in (full_key, full_key.partition(".")[2])]
    if len(matches) == 1:
        return matches[0]
    section_keys = [full_key for full_key in SETTING_FIELDS if full_key.startswith(f"{key}.")]
    nearest = matches or section_keys or difflib.get_close_matches(key, SETTING_FIELDS, n=1, cutoff=0)
    raise NotFoundError(
        tr("There is no setting {key}. Did you mean {nearest}?", key=key, nearest=", ".join(nearest))
    )


def validate_setting_value(key: str, value: object) -> Any:
    """Return `value` converted to the type of `key`, or raise `ValidationError`."""
    field = SETTING_FIELDS[key]
    if isinstance(field.default, bool) and isinstance(value, str):
        value = {"on": True, "yes": True, "off": False, "no": False}.get(value.lower(), value)
    if isinstance(value, str) and isinstance(_get_type_info(key), inspect.LiteralType):
        value = value.strip().lower()
    try:
        is_list_text = isinstance(field.default, tuple) and isinstance(value, str)
        converted = msgspec.convert(split_list(value) if is_list_text else value, field.type, strict=False)
        if key == "dream.time_zone" and converted:
            ZoneInfo(converted)
    except ValueError, OSError, ZoneInfoNotFoundError:
        message = tr(
            "{key} cannot be {value!r}. It takes {what}.",
            key=key,
            value=value,
            what=describe_allowed_values(key),
        )
        raise ValidationError(message) from None
    return converted


def parse_settings(data: bytes, last_valid: Settings) -> tuple[Settings, list[str]]:
    """Return the settings in `data` and the error messages. Invalid values are taken from `last_valid`."""
    try:
        raw_values = dict(_flatten_table(tomllib.loads(data.decode("utf-8-sig"))))
    except ValueError as error:
        return last_valid, [tr("It is not valid UTF-8 TOML: {problem}.", problem=error)]
    sections: dict[str, dict[str, object]] = {}
    errors = []
    for raw_key, value in raw_values.items():
        key = None
        try:
            key = resolve_setting_key(raw_key)
            converted = validate_setting_value(key, value)
        except (NotFoundError, ValidationError) as error:
            errors.append(str(error))
            converted = get_setting_value(last_valid, key) if key else None
        if key:
            section, name = key.split(".")
            sections.setdefault(section, {})[name] = converted
    return msgspec.convert(sections, Settings), errors


def _get_type_info(key: str) -> inspect.Type:
    type_info = inspect.type_info(SETTING_FIELDS[key].type)
    return type_info.type if isinstance(type_info, inspect.Metadata) else type_info


def _flatten_table(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _flatten_table(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
