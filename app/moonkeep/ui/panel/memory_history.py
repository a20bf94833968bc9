"""The sheet that lists a memory's versions and reverts to one of them."""

from functools import partial
from itertools import zip_longest

from moonkeep.api.methods.history import ListVersions, RevertMemory, VersionList, VersionRecord
from moonkeep.api.types import MemoryRecord
from moonkeep.common.i18n import tr
from moonkeep.ui.controls import Button
from moonkeep.ui.labels import format_clock_time, get_actor_label, join_labels
from moonkeep.ui.layout import STRETCH, LayoutItem, create_card, create_row
from moonkeep.ui.panel.comparison import build_comparison
from moonkeep.ui.panel.list_page import build_show_more_row
from moonkeep.ui.panel.page import PanelContext
from moonkeep.ui.text import TextLabel, create_caption

_VERSION_PAGE_SIZE = 50


def show_history(context: PanelContext, record: MemoryRecord) -> None:
    def revert_memory(revision: int) -> None:
        context.sheet.hide()
        reply = context.service.send(RevertMemory(id=record["id"], revision=revision))
        reply.add_callbacks(context.sheet, partial(context.snackbar.show_change, tr("Reverted")))

    def build_version_card(
        version: VersionRecord, previous: VersionRecord | None, *, is_current: bool
    ) -> LayoutItem:
        revert_button = (
            None
            if is_current
            else Button(tr("Revert to this"), partial(revert_memory, version["revision"]), "link")
        )
        origin = join_labels(
            format_clock_time(version["at"]), get_actor_label(version["actor"]), tr("current") * is_current
        )
        changes = build_comparison(
            context.service,
            previous["record"] if previous else None,
            version["record"],
            is_locked=record["locked"],
        )
        return create_card(create_row(create_caption(origin, max_lines=1), STRETCH, revert_button), *changes)

    def show_versions(result: VersionList, limit: int = _VERSION_PAGE_SIZE) -> None:
        versions = result["items"]
        cards = [
            build_version_card(version, previous, is_current=version is versions[0])
            for version, previous in zip_longest(versions[:limit], versions[1 : limit + 1])
        ]
        show_more = partial(show_versions, result, limit + _VERSION_PAGE_SIZE)
        context.sheet.show_content(
            tr("History"),
            *(cards or [TextLabel(tr("No edit is on record."), "muted")]),
            build_show_more_row(len(cards), len(versions), show_more),
        )

    context.service.send(ListVersions(id=record["id"])).add_callbacks(context.sheet, show_versions)
