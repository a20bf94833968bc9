"""`moonkeep why`, `recalls` and `conversations`: inspect and control what is injected into agents."""

from pathlib import Path

import click

from moonkeep.api.methods.conversations import ListConversations, UpdateConversation
from moonkeep.api.methods.recall import ExplainRecall, ListRecalls, RecallRecord
from moonkeep.cli.completers import complete_conversation_id
from moonkeep.cli.connection import open_client, send_request
from moonkeep.cli.group import CommandGroup
from moonkeep.cli.options import (
    create_limit_option,
    json_option,
    normalize_workspace,
    reveal_option,
    workspace_option,
)
from moonkeep.cli.output import format_local_time, print_json, print_table, print_text, redact_locked_text
from moonkeep.cli.short_ids import fetch_short_conversation_ids, fetch_short_ids
from moonkeep.cli.step_options import add_step_options, parse_step
from moonkeep.common.errors import ValidationError
from moonkeep.common.i18n import tr
from moonkeep.core.capabilities import KNOWN_AGENTS

commands = CommandGroup()


@commands.command("why", context_settings={"ignore_unknown_options": True})
@click.argument("prompt", nargs=-1, help="The prompt to try.")
@add_step_options
@workspace_option
@click.option(
    "--conversation",
    help="Try it as this conversation's next prompt.",
    shell_complete=complete_conversation_id,
)
@click.option(
    "--agent",
    type=click.Choice(list(KNOWN_AGENTS)),
    metavar="NAME",
    help="Account for the instruction files that this agent loads itself.",
)
@create_limit_option(10)
@reveal_option
@json_option
def explain_recall(
    prompt: tuple[str, ...],
    workspace: str | None,
    conversation: str | None,
    agent: str | None,
    limit: int,
    reveal: bool,
    as_json: bool,
    **actions: str | None,
) -> None:
    """Say why memories would or would not be injected for a prompt or an action."""
    kind, text, _ = parse_step(prompt, actions)
    request = ExplainRecall(
        text=text,
        kind=kind,
        limit=limit,
        cwd=None if conversation else str(Path.cwd()),
        workspace=normalize_workspace(workspace),
        conversation=conversation,
        agent=agent or "",
    )
    with open_client() as client:
        result = redact_locked_text(client.send(request), reveal)
        if as_json:
            print_json(result)
            return
        short_ids = fetch_short_ids(client, (item["id"] for item in result["items"]))
    rows = (
        (short_ids[item["id"]], f"{item['score']:.2f}", item["explanation"], item["content"])
        for item in result["items"]
    )
    empty_message = result["off"] or tr("No memory matches.")
    print_table((tr("Id"), tr("Score"), tr("Why"), tr("Memory")), rows, empty_message)


@commands.command("recalls")
@create_limit_option(10)
@reveal_option
@json_option
def list_recalls(limit: int, reveal: bool, as_json: bool) -> None:
    """Show what each turn was sent, latest first."""
    result = redact_locked_text(send_request(ListRecalls(limit=limit)), reveal)
    for item in result["items"]:
        if not reveal and any(entry["record"] and entry["record"]["locked"] for entry in item["memories"]):
            item["text"] = tr("[locked]")
    if as_json:
        print_json(result)
        return
    with open_client() as client:
        short_ids = fetch_short_ids(
            client, (entry["id"] for item in result["items"] for entry in item["memories"])
        )
    for item in result["items"]:
        print_text(_format_turn(item, short_ids))
    if not result["items"]:
        print_text(tr("Nothing has been recalled yet."))


@commands.command("conversations")
@click.argument(
    "conversation_id",
    metavar="[ID]",
    required=False,
    help="A conversation whose switches to set.",
    shell_complete=complete_conversation_id,
)
@click.option("--recall/--no-recall", default=None, help="Injection and the reading tools.")
@click.option("--writing/--no-writing", default=None, help="The writing tools.")
@click.option("--consolidation/--no-consolidation", default=None, help="Reflection and automatic dreams.")
@create_limit_option(20)
@json_option
def manage_conversations(
    conversation_id: str | None,
    recall: bool | None,
    writing: bool | None,
    consolidation: bool | None,
    limit: int,
    as_json: bool,
) -> None:
    """List conversations, or set one's switches."""
    switches = {"recall": recall, "writing": writing, "consolidation": consolidation}
    options = ", ".join(f"--{name}" for name, value in switches.items() if value is not None)
    if conversation_id is None and options:
        raise ValidationError(
            tr(
                "Setting {options} needs a conversation id. Run `moonkeep conversations` for ids.",
                options=options,
            )
        )
    with open_client() as client:
        conversations = (
            [client.send(UpdateConversation(id=conversation_id, **switches))]
            if conversation_id
            else client.send(ListConversations(limit=limit))["items"]
        )
        if as_json:
            print_json({"items": conversations})
            return
        short_ids = fetch_short_conversation_ids(client)
    rows = (
        (
            short_ids.get(conversation["id"], conversation["id"]),
            conversation["agent"],
            format_local_time(conversation["last_active"]),
            ", ".join(switch for switch in switches if not conversation.get(switch)),
            conversation["title"],
        )
        for conversation in conversations
    )
    headers = (tr("Id"), tr("Agent"), tr("Last active"), tr("Turned off"), tr("Title"))
    print_table(headers, rows, tr("No agent has called yet. To check the connections: moonkeep doctor"))


def _format_turn(item: RecallRecord, short_ids: dict[str, str]) -> str:
    prompt = item["prompt"] or (tr("(subagent)") if item["subagent"] else "")
    lines = [f"#{item['id']}  {format_local_time(item['at'])}  {item['agent'] or '-'}  {prompt}"]
    for entry in item["memories"]:
        if action := entry["action"]:
            cause = "guard" if entry["why"] == "guard" else action["kind"]
            lines.append(f"  {short_ids[entry['id']]} ← {cause}: {action['text']}")
    return "\n".join([*lines, item["text"] or tr("Nothing was recalled."), ""])
