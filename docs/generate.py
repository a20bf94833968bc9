"""Generate the reference tables in docs/ from the source definitions. A test fails if one is out of date.

python -m docs.generate
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, TypeAliasType, Union, get_args, get_origin, get_type_hints, is_typeddict

import click
import msgspec

from moonkeep.api.events import Event
from moonkeep.api.methods import list_request_types
from moonkeep.api.request import Request
from moonkeep.cli.main import create_root_command
from moonkeep.common.i18n import set_language
from moonkeep.core.capabilities import KNOWN_AGENTS, AgentCapabilities
from moonkeep.core.settings.validation import SETTING_FIELDS, describe_allowed_values, get_setting_description
from moonkeep.prompts.loader import PromptLoader
from moonkeep.prompts.tool_arguments import TOOL_ARGUMENT_TYPES, get_argument_fields
from moonkeep.prompts.tool_manifest import build_manifest

_BLOCK_PATTERN = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
_JSON_TYPE_NAMES = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    dict: "object",
    Any: "any",
    None: "null",
    type(None): "null",
}


def _render_table(headings: list[str], rows: list[list[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines)


def _get_first_paragraph(docstring: str | None) -> str:
    return " ".join((docstring or "").split("\n\n")[0].split())


def _render_settings() -> str:
    rows = [
        [
            f"`{key}`",
            f"`{json.dumps(field.default)}`",
            describe_allowed_values(key),
            get_setting_description(key),
        ]
        for key, field in SETTING_FIELDS.items()
    ]
    return _render_table(["Setting", "Default", "Takes", "Meaning"], rows)


def _list_types(schema: dict[str, Any]) -> list[str]:
    return [schema["type"]] if isinstance(schema["type"], str) else schema["type"]


def _render_tools() -> str:
    sections, rendered_types = [], set()
    for tool in build_manifest(PromptLoader(Path("no overrides")))["tools"]:
        argument_type = TOOL_ARGUMENT_TYPES[tool["name"]]
        sections.append(f"### `{tool['name']}`\n\n{tool['description']}\n")
        rows = []
        for name, schema in tool["parameters"]["properties"].items():
            field = get_argument_fields(argument_type)[name]
            type_name = " / ".join(schema.get("enum", ())) or (
                "list" if "items" in schema else " / ".join(_list_types(schema))
            )
            has_default = field.default and isinstance(field.default, str | int | float | tuple)
            default = (
                "required" if field.required else f"`{json.dumps(field.default)}`" if has_default else ""
            )
            rows.append([f"`{name}`", type_name, default, schema.get("description", "")])
        if len(rows) == 1:
            sections[-1] = f"{sections[-1].rstrip()} Argument: {rows[0][0]}.\n"
        elif rows and argument_type not in rendered_types:
            sections.append(_render_table(["Argument", "Takes", "Default", "Note"], rows))
        rendered_types.add(argument_type)
    return "\n".join(sections)


def _list_public_requests() -> list[type[Request[Any]]]:
    """Omit `relay.*` and `fork.*`, which are private to the service and its adapters."""
    return [request for request in list_request_types() if not request.method.startswith(("relay.", "fork."))]


def _format_type(annotation: Any) -> str:
    """Format `annotation` in JSON terms. A `TypedDict` is formatted as its name."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if isinstance(annotation, TypeAliasType):
        return _format_type(annotation.__value__)
    if origin is Union:
        return " | ".join(map(_format_type, arguments))
    if origin is Literal:
        return " | ".join(map(json.dumps, arguments))
    if origin is list:
        return f"[{_format_type(arguments[0])}]"
    if get_origin(annotation) is tuple:
        return f"[{', '.join(map(_format_type, arguments))}]"
    if origin is dict:
        return f"{{string: {_format_type(arguments[1])}}}"
    return annotation.__name__ if is_typeddict(annotation) else _JSON_TYPE_NAMES[annotation]


def _format_fields(fields: dict[str, Any]) -> str:
    return ", ".join(f"`{name}: {_format_type(annotation)}`" for name, annotation in fields.items())


def _find_typed_dicts(annotation: Any) -> Iterator[type]:
    """Yield each `TypedDict` that is `annotation` or is nested in it."""
    if is_typeddict(annotation):
        yield annotation
    for child in get_type_hints(annotation).values() if is_typeddict(annotation) else get_args(annotation):
        yield from _find_typed_dicts(child)


def _render_methods() -> str:
    rows = []
    for request in _list_public_requests():
        fields = msgspec.structs.fields(request)
        params = ", ".join(f"`{field.encode_name}`{'' if field.required else '?'}" for field in fields)
        result = f"`{_format_type(request.get_result_type())}`"
        rows.append([f"`{request.method}`", params, result, _get_first_paragraph(request.__doc__)])
    return _render_table(["Method", "Params", "Result", "What it does"], rows)


def _render_events() -> str:
    rows = []
    for event in get_args(Event):
        fields = get_type_hints(event)
        (tag,) = get_args(fields.pop("type"))
        rows.append([f"`{tag}`", _format_fields(fields), _get_first_paragraph(event.__doc__)])
    return _render_table(["`type`", "Other params", "Meaning"], rows)


def _render_types() -> str:
    roots = [Event, *(request.get_result_type() for request in _list_public_requests())]
    types = {found for root in roots for found in _find_typed_dicts(root)} - set(get_args(Event))
    rows = [
        [f"`{record.__name__}`", _format_fields(get_type_hints(record)), _get_first_paragraph(record.__doc__)]
        for record in sorted(types, key=lambda record: record.__name__)
    ]
    return _render_table(["Type", "Fields", "Note"], rows)


def _list_command_rows(group: click.Group, prefix: str = "") -> Iterator[list[str]]:
    for name, command in group.commands.items():
        if command.hidden:
            continue
        arguments = (_format_argument(param) for param in command.params if isinstance(param, click.Argument))
        options = (
            f"`{'/'.join([param.opts[0], *param.secondary_opts])}`"
            for param in command.params
            if isinstance(param, click.Option) and not param.hidden
        )
        usage = " ".join([prefix + name, *arguments])
        yield [f"`{usage}`", _get_first_paragraph(command.help), " ".join(options)]
        if isinstance(command, click.Group):
            yield from _list_command_rows(command, f"{prefix}{name} ")


def _format_argument(argument: click.Argument) -> str:
    name = argument.name.upper()
    return argument.metavar or (name if argument.required else f"[{name}]")


def _render_commands() -> str:
    return _render_table(
        ["Command", "What it does", "Options"], list(_list_command_rows(create_root_command()))
    )


def _render_agents() -> str:
    rows = []
    for agent in (*KNOWN_AGENTS.values(), AgentCapabilities(name="mcp", title="Any other MCP client")):
        # Every agent gets the tools, and injection covers four columns.
        features = [
            True,
            *[agent.supports_injection] * 4,
            agent.identifies_subagents,
            agent.supports_background_tasks,
        ]
        rows.append([agent.title, f"`{agent.name}`", *("yes" if feature else "no" for feature in features)])
    injection_headings = ["Snapshot", "Recall on prompts", "Recall on actions", "Guards"]
    headings = [
        "Agent",
        "Name",
        "Tools",
        *injection_headings,
        "Separate recall in subagents",
        "Reflection and dreams",
    ]
    return _render_table(headings, rows)


_RENDERERS = {
    "agents": _render_agents,
    "settings": _render_settings,
    "tools": _render_tools,
    "methods": _render_methods,
    "events": _render_events,
    "types": _render_types,
    "commands": _render_commands,
}


def render_pages() -> dict[Path, str]:
    """Return the up-to-date text of each page that has generated blocks."""
    set_language("en")
    pages = {page: page.read_text("utf-8") for page in Path(__file__).parent.glob("*.md")}
    return {
        page: _BLOCK_PATTERN.sub(lambda block: block[1] + _RENDERERS[block[2]]() + block[3], text)
        for page, text in pages.items()
        if _BLOCK_PATTERN.search(text)
    }


if __name__ == "__main__":
    for page, text in render_pages().items():
        page.write_text(text, "utf-8")
