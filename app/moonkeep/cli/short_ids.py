"""Short ids for tables. Every command that takes an id accepts them."""

from collections.abc import Iterable, Iterator

import click

from moonkeep.api.methods.memories import ShortenIds
from moonkeep.cli.connection import ApiClient, open_client
from moonkeep.common.i18n import tr
from moonkeep.core.ids import SHORT_ID_LENGTH, find_id, shorten_ids

_ALL_CONVERSATIONS = 1_000_000
_CHANGE_PAGE_SIZE = 500


def fetch_short_ids(client: ApiClient, memory_ids: Iterable[str]) -> dict[str, str]:
    ids = list(memory_ids)
    return client.send(ShortenIds(ids=ids))["items"] if ids else {}


def fetch_short_conversation_ids(client: ApiClient) -> dict[str, str]:
    from moonkeep.api.methods.conversations import ListConversations

    conversations = client.send(ListConversations(limit=_ALL_CONVERSATIONS))["items"]
    return shorten_listed_ids(conversation["id"] for conversation in conversations)


def shorten_listed_ids[Id: (str, int)](ids: Iterable[Id]) -> dict[Id, str]:
    """Map each of `ids` to a short form that no other of them has."""
    texts = {full_id: str(full_id) for full_id in ids}
    short_ids = shorten_ids(texts.values(), set(texts.values()))
    return {full_id: short_ids[text] for full_id, text in texts.items()}


def resolve_number(reference: str, all_numbers: Iterable[int]) -> int:
    """Return the id of a change or revision, given whole or short. Only a short one reads `all_numbers`."""
    if not (reference.isascii() and reference.isdigit()):
        raise click.UsageError(tr("{value} is not a number from `moonkeep history`.", value=reference))
    if len(reference) != SHORT_ID_LENGTH:
        return int(reference)
    return int(find_id(reference, set(map(str, all_numbers))) or reference)


def resolve_change_id(reference: str | None) -> int | None:
    return None if reference is None else resolve_number(reference, _iter_change_ids())


def _iter_change_ids() -> Iterator[int]:
    from moonkeep.api.methods.history import ListChangeSets

    offset = 0
    with open_client() as client:
        while items := client.send(ListChangeSets(limit=_CHANGE_PAGE_SIZE, offset=offset))["items"]:
            yield from (item["id"] for item in items)
            offset += len(items)
