"""`moonkeep doctor`: prints the results of `cli.diagnostics`."""

import sys

import click

from moonkeep.cli.group import CommandGroup
from moonkeep.cli.options import json_option
from moonkeep.cli.output import print_json, print_text, replace_control_characters
from moonkeep.common.paths import Paths

commands = CommandGroup()

_SYMBOL_AND_COLOR_BY_STATE = {"ok": ("+", "green"), "off": ("-", None), "fault": ("!", "red")}


@commands.command("doctor")
@json_option
def print_diagnostics(as_json: bool) -> None:
    """Check every component, and print a remedy for each problem. Exits with 1 if there is one."""
    from moonkeep.cli.diagnostics import run_checks

    results = run_checks(Paths.from_environment())
    is_healthy = all(result.state != "fault" for result in results)
    if as_json:
        print_json({"ok": is_healthy, "checks": [result._asdict() for result in results]})
    else:
        width = max(len(result.part) for result in results)
        for part, state, text, remedy in results:
            symbol, color = _SYMBOL_AND_COLOR_BY_STATE[state]
            label = click.style(replace_control_characters(f"{symbol} {part:{width}}"), fg=color)
            click.echo(f"{label}  {replace_control_characters(text)}")
            if remedy:
                print_text(f"{'':{width + 4}}{remedy}")
    sys.exit(0 if is_healthy else 1)
