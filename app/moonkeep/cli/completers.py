"""Shell completion of ids, workspaces and settings. Stored values come from the running service only."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

import click

from moonkeep.api.address import get_socket_address
from moonkeep.api.client import ApiError, Client, ServiceUnavailableError
from moonkeep.cli.output import redact_locked_text, replace_control_characters

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

# A value and its description.
type Candidates = Iterable[tuple[str, str]]
type Completer = Callable[[click.Context, click.Parameter, str], list[CompletionItem]]

_TIMEOUT_SECONDS = 2
_MAX_CANDIDATES = 50
_MAX_DESCRIPTION_CHARS = 70


def build_items(candidates: Candidates, prefix: str) -> list[CompletionItem]:
    """Return the `candidates` that start with `prefix`. The shells' protocols have one line for each."""
    from click.shell_completion import CompletionItem

    return [
        CompletionItem(
            value, help=replace_control_characters(" ".join(text.split()))[:_MAX_DESCRIPTION_CHARS]
        )
        for value, text in candidates
        if value.startswith(prefix) and _is_shell_word(value)
    ]


def complete_path(_context: click.Context, _parameter: click.Parameter, prefix: str) -> list[CompletionItem]:
    from click.shell_completion import CompletionItem

    return [CompletionItem(prefix, type="file")]


def complete_agent(_context: click.Context, _parameter: click.Parameter, prefix: str) -> list[CompletionItem]:
    from moonkeep.core.capabilities import KNOWN_AGENTS

    return build_items(((name, agent.title) for name, agent in KNOWN_AGENTS.items()), prefix)


def _query_service(list_candidates: Callable[[Client, click.Context, str], Candidates]) -> Completer:
    """Make a completer that offers nothing without a service: opening the store would delay the Tab key."""

    def complete(context: click.Context, _parameter: click.Parameter, prefix: str) -> list[CompletionItem]:
        try:
            with Client(get_socket_address(), _TIMEOUT_SECONDS) as client:
                return build_items(list_candidates(client, context, prefix), prefix)
        except ServiceUnavailableError, ApiError:
            return []

    return complete


@_query_service
def complete_memory_id(client: Client, context: click.Context, prefix: str) -> Candidates:
    from moonkeep.api.methods.memories import CompleteId
    from moonkeep.cli.short_ids import fetch_short_ids

    request = CompleteId(prefix=prefix, limit=_MAX_CANDIDATES, removed=context.info_name == "restore")
    records = redact_locked_text(client.send(request))["items"]
    short_ids = fetch_short_ids(client, (record["id"] for record in records))
    return _select_id_forms({record["id"]: record["content"] for record in records}, prefix, short_ids)


@_query_service
def complete_inbox_id(client: Client, _context: click.Context, prefix: str) -> Candidates:
    from moonkeep.api.methods.inbox import ListInboxItems

    items = redact_locked_text(client.send(ListInboxItems()))["items"]
    return _select_id_forms({item["id"]: item["content"] for item in items}, prefix)


@_query_service
def complete_conversation_id(client: Client, _context: click.Context, prefix: str) -> Candidates:
    from moonkeep.api.methods.conversations import ListConversations
    from moonkeep.cli.short_ids import fetch_short_conversation_ids

    items = client.send(ListConversations(limit=_MAX_CANDIDATES))["items"]
    titles = {item["id"]: item["title"] for item in items}
    return _select_id_forms(titles, prefix, fetch_short_conversation_ids(client))


@_query_service
def complete_dream_id(client: Client, _context: click.Context, prefix: str) -> Candidates:
    from moonkeep.api.methods.dreams import ListDreamRuns

    runs = client.send(ListDreamRuns(limit=_MAX_CANDIDATES))["items"]
    return _select_id_forms({run["id"]: f"{run['title']}: {run['summary']}" for run in runs}, prefix)


@_query_service
def complete_change_id(client: Client, _context: click.Context, prefix: str) -> Candidates:
    from moonkeep.api.methods.history import ListChangeSets

    items = client.send(ListChangeSets(limit=_MAX_CANDIDATES))["items"]
    return _select_id_forms({str(item["id"]): f"{item['actor']}: {item['action']}" for item in items}, prefix)


@_query_service
def complete_backup_name(client: Client, _context: click.Context, _prefix: str) -> Candidates:
    from moonkeep.api.methods.history import ListBackups

    return [(backup["name"], "") for backup in client.send(ListBackups())["items"]]


@_query_service
def _complete_workspace_name(client: Client, _context: click.Context, _prefix: str) -> Candidates:
    from moonkeep.api.methods.workspaces import ListWorkspaces

    workspaces = client.send(ListWorkspaces())["items"]
    names = [workspace["name"] for workspace in workspaces]
    return [
        (name, ", ".join(workspace["paths"]))
        if names.count(name) == 1 and _is_shell_word(name)
        else (workspace["id"], name)
        for name, workspace in zip(names, workspaces, strict=True)
    ]


def complete_workspace(
    context: click.Context, parameter: click.Parameter, prefix: str
) -> list[CompletionItem]:
    is_path = prefix.startswith((".", "~")) or "/" in prefix
    return (complete_path if is_path else _complete_workspace_name)(context, parameter, prefix)


def _select_id_forms(
    texts_by_id: dict[str, str], prefix: str, short_ids: dict[str, str] | None = None
) -> Iterator[tuple[str, str]]:
    """Yield each short id, or the full id if `prefix` does not start the short one."""
    from moonkeep.cli.short_ids import shorten_listed_ids

    short_ids = short_ids or shorten_listed_ids(texts_by_id)
    for full_id, text in texts_by_id.items():
        short_id = short_ids.get(full_id, full_id)
        yield short_id if short_id.startswith(prefix) else full_id, text


def _is_shell_word(value: str) -> bool:
    """Bash inserts a completion without quotes, so a stored name or id must not contain shell syntax."""
    return all(character.isalnum() or character in "-_." for character in value)
