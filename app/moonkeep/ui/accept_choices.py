"""The ways to accept an inbox item, shared so that the card and the panel have the same default."""

from typing import NamedTuple

from moonkeep.api.methods.inbox import InboxItemRecord
from moonkeep.common.i18n import tr


class AcceptChoice(NamedTuple):
    label: str
    # The shortcut, when this is not the default.
    key: str = ""
    replace: bool = False
    merge: bool = False


def list_accept_choices(item: InboxItemRecord) -> list[AcceptChoice]:
    """The first is the default. It is never Replace: similar memories may both be true."""
    if item["kind"] != "new":
        return [AcceptChoice(tr("Apply"))]
    if not item["similar"]:
        return [AcceptChoice(tr("Remember"))]
    keep_both, merge = AcceptChoice(tr("Keep both"), "K"), AcceptChoice(tr("Merge"), "M", merge=True)
    replace = AcceptChoice(tr("Replace"), "R", replace=True)
    return [merge, keep_both, replace] if item["restates_similar"] else [keep_both, merge, replace]


def format_suggestion_count(item: InboxItemRecord) -> str:
    return tr("{count} times", count=item["count"]) if item["count"] > 1 else ""
