"""`moonkeep config`."""

import json
from contextlib import suppress

import click
from click.shell_completion import CompletionItem

from moonkeep.api.methods.service import GetSettings, SetSetting
from moonkeep.cli.completers import build_items
from moonkeep.cli.connection import send_request
from moonkeep.cli.group import CommandGroup
from moonkeep.cli.options import json_option
from moonkeep.cli.output import print_json, print_table, print_text
from moonkeep.common.errors import NotFoundError, ValidationError
from moonkeep.common.i18n import tr
from moonkeep.core.settings.validation import (
    SETTING_FIELDS,
    get_setting_description,
    list_choices,
    resolve_setting_key,
)

commands = CommandGroup()


def _complete_argument(
    context: click.Context, _parameter: click.Parameter, prefix: str
) -> list[CompletionItem]:
    match _remove_subcommand(context.params.get("arguments") or ()):
        case ():
            return build_items(((key, get_setting_description(key)) for key in SETTING_FIELDS), prefix)
        case (key,):
            with suppress(NotFoundError):
                return build_items(((value, "") for value in list_choices(resolve_setting_key(key))), prefix)
    return []


@commands.command("config", context_settings={"ignore_unknown_options": True})
@click.argument(
    "arguments",
    nargs=-1,
    metavar="[KEY [VALUE]]",
    help="Such as: recall.max_entries 3",
    shell_complete=_complete_argument,
)
@click.option("--reset", is_flag=True, help="Restore the key's default.")
@json_option
def manage_settings(arguments: tuple[str, ...], reset: bool, as_json: bool) -> None:
    """Show the settings, or show or change one. A change applies at once."""
    arguments = _remove_subcommand(arguments)
    if len(arguments) > 2 or (reset and len(arguments) != 1):
        raise ValidationError(
            tr(
                "Expected one key, with either a value or --reset, but got {count} arguments.",
                count=len(arguments),
            )
        )
    key = resolve_setting_key(arguments[0]) if arguments else None
    if key and (reset or len(arguments) == 2):
        settings = send_request(SetSetting(key=key, value=None if reset else arguments[1]))
    else:
        settings = send_request(GetSettings())
    values = {
        f"{section}.{name}": value
        for section, table in settings["values"].items()
        for name, value in table.items()
    }
    if as_json:
        print_json({key: values[key]} if key else settings)
    elif key:
        print_text(f"{key} = {_format_value(values[key])}")
    else:
        rows = ((name, _format_value(values[name]), get_setting_description(name)) for name in SETTING_FIELDS)
        print_table((tr("Setting"), tr("Value"), tr("Meaning")), rows)
        print_text("\n" + tr("The file is {path}", path=settings["path"]))


def _remove_subcommand(arguments: tuple[str, ...]) -> tuple[str, ...]:
    """Accept the subcommands of git's and npm's `config`."""
    return arguments[1:] if arguments[:1] in (("get",), ("set",), ("list",)) else arguments


def _format_value(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
