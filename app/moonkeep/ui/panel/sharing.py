"""Sharing memories with the team: a preview of the change to AGENTS.md, then the write."""

from collections.abc import Sequence
from functools import partial

from moonkeep.api.methods.transfer import PreviewShare, RunShare, ShareResult
from moonkeep.api.types import MemoryRecord
from moonkeep.common.i18n import tr
from moonkeep.core.memory import GLOBAL_WORKSPACE_ID
from moonkeep.ui.controls import Button, Picker
from moonkeep.ui.fields import create_code_view
from moonkeep.ui.labels import format_memory_count, shorten_path
from moonkeep.ui.layout import LayoutItem, create_list_card
from moonkeep.ui.panel.options import build_option_row
from moonkeep.ui.panel.page import PanelContext
from moonkeep.ui.text import TextLabel, create_caption


def preview_share(
    context: PanelContext, records: Sequence[MemoryRecord], workspace_id: str | None = None
) -> None:
    """Show the preview. If `records` are not of one repository, the user first chooses `workspace_id`."""
    ids, workspace_ids = [record["id"] for record in records], {record["workspace"] for record in records}
    needs_choice = len(workspace_ids - {GLOBAL_WORKSPACE_ID}) != 1

    def show_sheet(*parts: LayoutItem, confirm: Button | None = None) -> None:
        picker_card = None
        if needs_choice:
            choices: dict[str | None, str] = {None: tr("Choose…")}
            choices |= {
                key: name
                for key, name in context.service.get_workspace_choices().items()
                if key != GLOBAL_WORKSPACE_ID
            }
            picker = Picker(tr("Repository"), partial(preview_share, context, records))
            picker.set_choices(choices, workspace_id)
            picker_card = create_list_card([build_option_row(tr("Repository"), "", picker)])
        context.sheet.show_content(tr("Share with the team"), picker_card, *parts, confirm=confirm)

    def show_error(message: str) -> None:
        show_sheet(TextLabel(message, "danger"))

    def show_preview(preview: ShareResult) -> None:
        def write_file() -> None:
            request = RunShare(ids=ids, workspace=workspace_id, digest=preview["digest"])
            context.service.send(request).add_callbacks(context.sheet, on_shared, show_error)

        path = shorten_path(preview["path"])
        if not preview["memories"]:
            show_sheet(TextLabel(tr("{path} already has these memories.", path=path), "muted"))
            return
        show_sheet(
            TextLabel(tr("Moonkeep will add these lines to {path}:", path=path), "muted"),
            create_code_view(tr("Changes"), preview["diff"]),
            create_caption(tr("Commit the file to share them. The memories then follow it.")),
            confirm=Button(tr("Write"), write_file, "primary"),
        )

    def on_shared(result: ShareResult) -> None:
        context.sheet.hide()
        context.snackbar.show_message(
            tr("Wrote {count} to AGENTS.md", count=format_memory_count(result["memories"]))
        )

    if needs_choice and workspace_id is None:
        show_sheet()
    else:
        reply = context.service.send(PreviewShare(ids=ids, workspace=workspace_id))
        reply.add_callbacks(context.sheet, show_preview, show_error)
