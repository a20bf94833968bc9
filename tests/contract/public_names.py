"""Lists the names that programs and stored files depend on, one line for each."""

import json
import sqlite3
from contextlib import closing

import msgspec

# Objects whose keys are data, such as workspace ids, and not field names.
_DATA_KEYED_PATHS = {"result memory.counts .workspaces", "result memory.counts .projects"}


def list_key_paths(prefix, value):
    """Yield the path and JSON type of each non-null value nested in `value`."""
    if isinstance(value, dict) and prefix not in _DATA_KEYED_PATHS:
        for key, item in value.items():
            yield from list_key_paths(f"{prefix}.{key}", item)
    elif isinstance(value, list) and value:
        for item in value:
            yield from list_key_paths(f"{prefix}[]", item)
    elif value is None or isinstance(value, list):
        yield prefix
    else:
        yield prefix
        yield f"{prefix}: {'number' if type(value) in (int, float) else type(value).__name__}"


def list_wire_names(client):
    for method, results in client.results.items():
        for result in results if not method.startswith("relay.") else ():
            yield from list_key_paths(f"result {method} ", result)
    for event in client.events:
        yield from list_key_paths(f"event {event['type']} ", event)
    for tool in client.results["tool.list"][0]["tools"]:
        yield f"tool {tool['name']}"
        yield from (f"tool {tool['name']} {name}" for name in tool["parameters"]["properties"])


def list_param_names(params_by_method):
    for method, params in params_by_method.items():
        if not method.startswith("relay."):
            yield f"method {method}"
            for field in msgspec.structs.fields(params):
                default = "required" if field.required else json.dumps(field.default)
                yield f"method {method} {field.encode_name} {default}"


def list_cli_names(command, prefix="cli moonkeep"):
    yield prefix
    for param in command.params:
        if param.param_type_name == "option":
            yield from (f"{prefix} {flag}" for flag in (*param.opts, *param.secondary_opts))
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from list_cli_names(subcommand, f"{prefix} {name}")


def list_stored_names(home):
    yield from list_key_paths("memory.json ", json.loads((home / "memory.json").read_bytes()))
    with closing(sqlite3.connect(home / "state.db")) as database:
        yield from (f"state.db meta {key}" for (key,) in database.execute("SELECT key FROM meta"))
        for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            cursor = database.execute(f"SELECT * FROM {table}")
            columns = [description[0] for description in cursor.description]
            yield from (f"state.db {table} {column}" for column in columns)
            for row in cursor if "body" in columns else ():
                if body := row[columns.index("body")]:
                    yield from list_key_paths(f"state.db {table} body", json.loads(body))
