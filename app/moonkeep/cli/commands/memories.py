"""`moonkeep add`, `edit`, `forget`, `restore`, `mask` and `erase`: the commands that change memories."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from moonkeep.api.methods.captures import CaptureMemories
from moonkeep.api.methods.memories import (
    EraseMemories,
    GetMemory,
    ListMemories,
    MaskMemories,
    RestoreMemories,
    UpdateMemories,
    UpdateResult,
)
from moonkeep.cli.completers import complete_memory_id
from moonkeep.cli.connection import send_long_request, send_request
from moonkeep.cli.group import CommandGroup
from moonkeep.cli.guard_hint import print_guard_hint
from moonkeep.cli.options import (
    IDS_HELP,
    STATE_NAMES,
    guard_option,
    id_argument,
    ids_argument,
    json_option,
    layer_option,
    normalize_workspace,
    workspace_option,
    yes_option,
)
from moonkeep.cli.output import print_json, print_text, redact_locked_text, require_confirmation
from moonkeep.common.errors import NotFoundError, ValidationError
from moonkeep.common.i18n import tr
from moonkeep.common.text_decoding import decode_text
from moonkeep.core.guards import suggest_guards

commands = CommandGroup()

_MAX_STDIN_BYTES = 1 << 20
_TRIGGER_HELP = {
    "tasks": "A request that needs it.",
    "paths": "A glob of files that need it.",
    "commands": "A command prefix that needs it.",
    "errors": "Error output that it explains.",
}


def _add_field_options[Function: Callable[..., None]](function: Function) -> Function:
    """Add the options that `add` and `edit` share. Each is passed under the name of its record field."""
    options = (
        workspace_option,
        layer_option,
        click.option("--title", help="A short heading."),
        click.option("--keyword", "-k", "keywords", multiple=True, help="Repeat for more; '' clears."),
        click.option("--project", "projects", multiple=True, help="A label. Repeat for more; '' clears."),
        *(
            click.option(
                f"--trigger-{kind[:-1]}",
                kind,
                multiple=True,
                help=f"{description} Repeat for more; '' clears.",
            )
            for kind, description in _TRIGGER_HELP.items()
        ),
        click.option(
            "--applies-to", multiple=True, help="A path glob to restrict it to. Repeat for more; '' clears."
        ),
        guard_option,
        click.option("--origin", help="The file or URL that the text came from."),
        click.option("--importance", type=click.IntRange(min=0), help="1 minor to 4 safety."),
        click.option("--pin/--unpin", "pinned", default=None, help="Open every conversation with it."),
        click.option("--lock/--unlock", "locked", default=None, help="Keep it from agents."),
    )
    for add_option in reversed(options):
        function = add_option(function)
    return function


@commands.command("add")
@click.argument("text", nargs=-1, required=True, help="The memory, or - to read it from standard input.")
@_add_field_options
@json_option
def add_memory(text: tuple[str, ...], as_json: bool, **field_options: Any) -> None:
    """Save a memory in the current repository or workspace. Outside one, it applies everywhere."""
    fields = _collect_fields(text, field_options)
    result = send_request(CaptureMemories(memories=[fields], cwd=str(Path.cwd())))
    if as_json:
        print_json(result)
        return
    (memory_id,) = result["ids"]
    print_text(
        tr("Already stored as {id}, and now reinforced.", id=memory_id)
        if result["reinforced"]
        else tr("Saved as {id}.", id=memory_id)
    )
    if not field_options["workspace"]:
        print_text(
            tr("It applies everywhere.")
            if result["workspace"] == "*"
            else tr(
                "It applies in {name}. Pass --workspace '*' for everywhere.", name=result["workspace_name"]
            ),
            to_stderr=True,
        )
    if result["locked"] and not field_options["locked"]:
        _print_lock_hint(memory_id)
    if suggest_guards(fields["content"]):
        print_guard_hint(send_request(GetMemory(id=memory_id)))
    if result["warning"]:
        print_text(result["warning"], to_stderr=True)


@commands.command("edit")
@id_argument
@click.argument("text", nargs=-1, help="The new text, or - for standard input.")
@_add_field_options
@click.option("--state", type=click.Choice(STATE_NAMES), help="Finish, archive or reactivate it.")
@json_option
def edit_memory(memory_id: str, text: tuple[str, ...], as_json: bool, **field_options: Any) -> None:
    """Change a memory. Given only an id, open its text in your editor."""
    if fields := _collect_fields(text, field_options):
        if "triggers" in fields:  # the lists that are not given keep their items
            fields["triggers"] = send_request(GetMemory(id=memory_id))["triggers"] | fields["triggers"]
        result = send_request(UpdateMemories(ids=[memory_id], fields=fields))
    else:
        from moonkeep.cli.editor import edit_in_editor

        result = edit_in_editor(memory_id)
    _print_update(result, tr("Updated: {ids}", ids=_join_ids(result)), as_json)
    if not as_json and result["items"][0]["locked"] and text and not field_options["locked"]:
        _print_lock_hint(result["items"][0]["id"])
    if not as_json and (text or not fields):
        print_guard_hint(result["items"][0])


@commands.command("forget")
@ids_argument
@json_option
def forget_memories(ids: tuple[str, ...], as_json: bool) -> None:
    """Move memories to the trash."""
    result = send_request(UpdateMemories(ids=list(ids), fields={"state": "trashed"}))
    message = tr("In the trash. To bring back: moonkeep restore {ids}", ids=_join_ids(result))
    _print_update(result, message, as_json)


@commands.command("restore")
@ids_argument
@json_option
def restore_memories(ids: tuple[str, ...], as_json: bool) -> None:
    """Bring memories back from the trash or the archive."""
    result = send_request(RestoreMemories(ids=list(ids)))
    _print_update(result, tr("Restored: {ids}", ids=_join_ids(result)), as_json)


@commands.command("mask")
@ids_argument
@json_option
def mask_secrets(ids: tuple[str, ...], as_json: bool) -> None:
    """Replace the secrets in memories, and unlock them."""
    result = send_request(MaskMemories(ids=list(ids)))
    _print_update(result, tr("Masked and unlocked: {ids}", ids=_join_ids(result)), as_json)


@commands.command("erase")
@click.argument("ids", nargs=-1, help=IDS_HELP, shell_complete=complete_memory_id)
@click.option("--trash", "include_trash", is_flag=True, help="Erase all that is in the trash.")
@yes_option
def erase_memories(ids: tuple[str, ...], include_trash: bool, assume_yes: bool) -> None:
    """Delete memories permanently, from the history and backups too."""
    trashed = send_request(ListMemories(state="trashed", limit=10**9))["items"] if include_trash else []
    memory_ids = [*ids, *(record["id"] for record in trashed)]
    if not memory_ids and include_trash:
        raise NotFoundError(tr("The trash is empty."))
    if not memory_ids:
        raise ValidationError(tr("No memories selected. Pass memory ids or --trash."))
    question = tr("Memories to erase: {count}. This cannot be undone. Go ahead?", count=len(memory_ids))
    require_confirmation(question, assume_yes)
    send_long_request(EraseMemories(ids=memory_ids))
    print_text(tr("Erased."))


def _collect_fields(text: tuple[str, ...], field_options: dict[str, Any]) -> dict[str, Any]:
    """Return the record fields that the command line sets."""
    fields = field_options | {
        "content": _read_content(text) if text else None,
        "workspace": normalize_workspace(field_options["workspace"]),
    }
    if triggers := {kind: items for kind in _TRIGGER_HELP if (items := fields.pop(kind))}:
        fields["triggers"] = triggers
    # As one string, each option may also hold a comma-separated list.
    fields |= {name: "\n".join(field_options[name]) for name in ("applies_to", "guards") if fields[name]}
    return {name: value for name, value in fields.items() if value not in (None, ())}


def _read_content(words: tuple[str, ...]) -> str:
    """Return `words` joined by spaces, or standard input if `words` is a single `-`."""
    if words != ("-",):
        # Python keeps an argument's undecodable bytes as surrogates, which are invalid UTF-8.
        return decode_text(" ".join(words).encode(errors="surrogatepass"), "TEXT", "utf-8")
    data = sys.stdin.buffer.read(_MAX_STDIN_BYTES + 1)
    if len(data) > _MAX_STDIN_BYTES:
        message = tr(
            "Standard input exceeds {limit:,} bytes. For a file of notes, run: moonkeep import PATH",
            limit=_MAX_STDIN_BYTES,
        )
        raise ValidationError(message)
    return decode_text(data, "<stdin>").replace("\r\n", "\n").strip()


def _join_ids(result: UpdateResult) -> str:
    return " ".join(record["id"] for record in result["items"])


def _print_update(result: UpdateResult, success_message: str, as_json: bool) -> None:
    if as_json:
        print_json(redact_locked_text(result))
        return
    print_text(success_message if result["change_set"] else tr("Nothing needed changing."))
    if result["warning"]:
        print_text(result["warning"], to_stderr=True)


def _print_lock_hint(memory_id: str) -> None:
    print_text(
        tr(
            "It is locked, so no agent gets it. See: moonkeep mask {id}, or moonkeep edit {id} --unlock",
            id=memory_id,
        )
    )
