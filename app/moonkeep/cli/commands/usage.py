"""`moonkeep usage`: what agents received, by day."""

import click

from moonkeep.api.methods.usage import GetUsage
from moonkeep.cli.connection import send_request
from moonkeep.cli.group import CommandGroup
from moonkeep.cli.options import json_option
from moonkeep.cli.output import print_json, print_table
from moonkeep.common.i18n import tr

commands = CommandGroup()


@commands.command("usage")
@click.option("--days", type=click.IntRange(1, 36500), default=7, help="How many days, ending today.")
@json_option
def show_usage(days: int, as_json: bool) -> None:
    """Count recalls, guards and accepted suggestions by day and agent."""
    report = send_request(GetUsage(days=days))
    if as_json:
        print_json(report)
        return
    headers = {
        "turns": tr("Turns"),
        "recalls": tr("Recalls"),
        "guards_held": tr("Commands blocked"),
        "accepted_suggestions": tr("Suggestions accepted"),
        "characters": tr("Characters injected"),
    }
    rows = (
        (item["day"], item["agent"] or "-", *(f"{item['counts'][name]:,}" for name in headers))
        for item in report["items"]
    )
    print_table((tr("Day"), tr("Agent"), *headers.values()), rows, tr("Nothing was counted in this period."))
