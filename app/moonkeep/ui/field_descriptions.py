"""Describes the fields of a memory to the user who reviews it."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from moonkeep.api.methods.inbox import InboxItemRecord
from moonkeep.api.types import MemoryRecord
from moonkeep.common.i18n import tr
from moonkeep.core.memory import CONVERSATION_ORIGIN_PREFIX, GLOBAL_WORKSPACE_ID
from moonkeep.ui.labels import (
    MemoryField,
    get_field_labels,
    get_importance_labels,
    get_layer_labels,
    get_state_labels,
    get_trigger_labels,
    join_labels,
)
from moonkeep.ui.service_state import ServiceState

# The origin that the service sets by default. It tells a reviewer nothing.
_DEFAULT_ORIGIN = re.compile(rf"({CONVERSATION_ORIGIN_PREFIX}[\w-]+)?", re.ASCII)
SNAPSHOT_LAYERS = ("soul", "user")  # their memories open every conversation


def describe_new_fields(
    service: ServiceState, record: MemoryRecord, excluded: Collection[MemoryField] = ()
) -> list[str]:
    """Return a line for each field of a new memory that is set, or that widens where it applies."""
    is_listed: dict[MemoryField, bool] = {
        "workspace": record["workspace"] == GLOBAL_WORKSPACE_ID,
        "layer": record["layer"] in SNAPSHOT_LAYERS,
        "triggers": any(record["triggers"].values()),
        "importance": record["importance"] > 1,
        "origin": not _DEFAULT_ORIGIN.fullmatch(record["origin"]),
        "subcategory": False,
        "state": False,
    }
    lines = []
    for field, label in get_field_labels().items():
        if field in excluded or not is_listed.get(field, bool(record[field])):
            continue
        if isinstance(value := record[field], dict):
            lines += _describe_triggers(value)
        else:
            lines.append(tr("{field}: {value}", field=label, value=format_field_value(service, field, value)))
    return lines


def _describe_triggers(triggers: Mapping[str, Any]) -> list[str]:
    return [
        tr("{field}: {value}", field=label, value=", ".join(triggers[kind]))
        for kind, (label, _) in get_trigger_labels().items()
        if triggers[kind]
    ]


def describe_inherited_scope(item: InboxItemRecord) -> str:
    """Return how Merge and Replace would widen the scope of `item`, or "" if they would not."""
    if not (similar := item["similar"]):
        return ""
    scope = join_labels(
        tr("Everywhere") * (similar["workspace"] == GLOBAL_WORKSPACE_ID != item["workspace"]),
        tr("Pinned") * (similar["pinned"] and not item["pinned"]),
        tr("More paths") * _is_wider(similar["applies_to"], item["applies_to"]),
        tr("More projects") * _is_wider(similar["projects"], item["projects"]),
    )
    return scope and tr("Merge and Replace keep its scope: {scope}", scope=scope)


def _is_wider(restriction: list[str], other: list[str]) -> bool:
    """An empty list is the widest value: it means no restriction."""
    return bool(other) and not (restriction and set(restriction) <= set(other))


def format_field_value(service: ServiceState, field: MemoryField, value: object) -> str:
    if isinstance(value, bool):
        return tr("yes") if value else tr("no")
    if isinstance(value, dict):
        value = "; ".join(_describe_triggers(value))
    if isinstance(value, list):
        value = ", ".join(value)
    if field == "importance" and isinstance(value, int):
        return get_importance_labels().get(value, str(value))
    if field == "workspace":
        return service.get_workspace_name(str(value))
    labels = {"layer": get_layer_labels(), "state": get_state_labels()}.get(field, {})
    return labels.get(str(value), str(value)) or tr("none")
