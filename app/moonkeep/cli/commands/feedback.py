"""`moonkeep feedback`: teach recall what it missed and what was not relevant."""

import click

from moonkeep.api.methods.recall import (
    FeedbackRecord,
    ListFeedback,
    MarkIrrelevant,
    MarkMissed,
    RemoveFeedback,
)
from moonkeep.cli.connection import open_client, send_request
from moonkeep.cli.group import CommandGroup
from moonkeep.cli.options import create_limit_option, id_argument, json_option, reveal_option
from moonkeep.cli.output import print_json, print_table, print_text, redact_locked_text
from moonkeep.cli.short_ids import fetch_short_ids
from moonkeep.cli.step_options import add_step_options, parse_step
from moonkeep.common.i18n import tr

commands = CommandGroup()

_RECALL_HELP = "The turn's number in `moonkeep recalls`."


@commands.group("feedback", invoke_without_command=True)
@create_limit_option(20)
@reveal_option
@json_option
@click.pass_context
def manage_feedback(context: click.Context, limit: int, reveal: bool, as_json: bool) -> None:
    """List, give or undo feedback on recall."""
    if context.invoked_subcommand:
        return
    with open_client() as client:
        result = redact_locked_text(client.send(ListFeedback(limit=limit)), reveal)
        short_ids = fetch_short_ids(client, (item["memory"] for item in result["items"]))
    if as_json:
        print_json(result)
        return
    rows = (
        (
            item["id"],
            item["kind"],
            short_ids[item["memory"]],
            item["action"]["text"] if item["action"] else item["prompt"],
        )
        for item in result["items"]
    )
    headers = (tr("Id"), tr("Feedback"), tr("Memory"), tr("Prompt or action"))
    print_table(headers, rows, tr("You have given no feedback on recall."))


@manage_feedback.command("missed")
@id_argument
@click.argument("prompt", nargs=-1, help="The prompt that should have recalled it.")
@click.option("--recall", type=click.IntRange(min=1), help=_RECALL_HELP)
@add_step_options
def mark_missed(memory_id: str, prompt: tuple[str, ...], recall: int | None, **actions: str | None) -> None:
    """Add a trigger to a memory that should have been recalled."""
    kind, text, _ = parse_step(prompt, actions, is_required=recall is None)
    feedback = send_request(MarkMissed(memory=memory_id, recall=recall, kind=kind, text=text))
    _print_saved(tr("It will be recalled in similar situations"), feedback)


@manage_feedback.command("irrelevant")
@id_argument
@click.option("--recall", type=click.IntRange(min=1), required=True, help=_RECALL_HELP)
def mark_irrelevant(memory_id: str, recall: int) -> None:
    """Keep a memory out of situations like the one that recalled it."""
    feedback = send_request(MarkIrrelevant(memory=memory_id, recall=recall))
    _print_saved(tr("It will stay out of similar situations"), feedback)


@manage_feedback.command("undo")
@click.argument(
    "feedback_id", metavar="ID", type=click.IntRange(min=1), help="An id from `moonkeep feedback`."
)
def remove_feedback(feedback_id: int) -> None:
    """Undo one piece of feedback."""
    send_request(RemoveFeedback(id=feedback_id))
    print_text(tr("Undone"))


def _print_saved(message: str, feedback: FeedbackRecord) -> None:
    print_text(tr("{message}. To undo: moonkeep feedback undo {id}", message=message, id=feedback["id"]))
