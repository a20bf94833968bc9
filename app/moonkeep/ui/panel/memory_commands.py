"""The commands on selected memories: copy, pin, move, archive, trash, restore and erase."""

from collections.abc import Callable
from functools import partial

from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QWidget

from moonkeep.api.methods.memories import (
    EraseMemories,
    GetMemory,
    MemorySelection,
    RestoreMemories,
    UpdateMemories,
    UpdateResult,
)
from moonkeep.api.types import MemoryRecord
from moonkeep.common.i18n import tr
from moonkeep.ui.controls import Button, create_menu
from moonkeep.ui.labels import MemoryField, describe_update_result, format_memory_count
from moonkeep.ui.panel.list_page import Command
from moonkeep.ui.panel.memory_history import show_history
from moonkeep.ui.panel.page import PanelContext
from moonkeep.ui.panel.sharing import preview_share
from moonkeep.ui.text import TextLabel, format_menu_text


class MemoryCommands:
    def __init__(self, context: PanelContext, owner: QWidget) -> None:
        self._context, self._owner = context, owner

    def get_commands(
        self, records: list[MemoryRecord], selection: MemorySelection | None = None
    ) -> list[Command]:
        """Return the commands for `records`, or for `selection` if `records` are only its loaded part."""
        ids = selection["ids"] if selection else [record["id"] for record in records]
        states = set(selection["states"] if selection else (record["state"] for record in records))
        are_all_pinned = selection["all_pinned"] if selection else all(record["pinned"] for record in records)
        count_text, load_records = format_memory_count(len(ids)), partial(self._load_records, ids, records)

        def build_update_command(
            label: str, key: str, icon: str, success_message: str, fields: dict[MemoryField, object]
        ) -> Command:
            return Command(label, key, partial(self.update_memories, ids, success_message, fields), icon)

        commands = [Command(tr("Copy"), "Ctrl+C", partial(load_records, self._copy_contents), "copy")]
        if len(ids) == 1:
            commands.append(
                Command(tr("History"), "H", partial(show_history, self._context, records[0]), "history")
            )
        if states & {"archived", "trashed"}:
            commands.append(Command(tr("Restore"), "R", partial(self._restore_memories, ids), "undo"))
        if states == {"trashed"}:
            return [*commands, Command(tr("Erase…"), "Del", partial(self._confirm_erase, ids), "trash")]
        pin_label, success_message = (
            (tr("Unpin"), tr("Unpinned")) if are_all_pinned else (tr("Pin"), tr("Pinned"))
        )
        commands.append(
            build_update_command(pin_label, "P", "pin", success_message, {"pinned": not are_all_pinned})
        )
        commands.append(Command(tr("Move to…"), "M", partial(self._open_workspace_menu, ids), "folder"))
        if states == {"active"}:
            share_memories = partial(load_records, partial(preview_share, self._context))
            commands.append(Command(tr("Share with the team…"), "T", share_memories, "share"))
        if states != {"archived"}:
            success_message = tr("Archived {count}", count=count_text)
            commands.append(
                build_update_command(tr("Archive"), "A", "archive", success_message, {"state": "archived"})
            )
        success_message = tr("Moved {count} to the trash", count=count_text)
        return [
            *commands,
            build_update_command(
                tr("Move to the trash"), "Del", "trash", success_message, {"state": "trashed"}
            ),
        ]

    def update_memories(
        self, ids: list[str], success_message: str, fields: dict[MemoryField, object]
    ) -> None:
        def on_updated(result: UpdateResult) -> None:
            self._context.snackbar.show_change(describe_update_result(result, success_message), result)

        request = UpdateMemories(ids=ids, fields=dict(fields.items()))
        self._context.service.send(request).add_callbacks(self._owner, on_updated)

    def _load_records(
        self, ids: list[str], loaded: list[MemoryRecord], on_loaded: Callable[[list[MemoryRecord]], object]
    ) -> None:
        """Fetch the records of `ids` that are not in `loaded`, and pass all of them to `on_loaded`."""
        records = {record["id"]: record for record in loaded}

        def add_record(record: MemoryRecord) -> None:
            records[record["id"]] = record
            missing_ids.remove(record["id"])
            if not missing_ids:
                on_loaded([records[memory_id] for memory_id in ids])

        if not (missing_ids := set(ids) - records.keys()):
            on_loaded(loaded)
        for memory_id in missing_ids:
            self._context.service.send(GetMemory(id=memory_id)).add_callbacks(self._owner, add_record)

    def _restore_memories(self, ids: list[str]) -> None:
        on_restored = partial(
            self._context.snackbar.show_change, tr("Restored {count}", count=format_memory_count(len(ids)))
        )
        self._context.service.send(RestoreMemories(ids=ids)).add_callbacks(self._owner, on_restored)

    def _copy_contents(self, records: list[MemoryRecord]) -> None:
        QGuiApplication.clipboard().setText("\n\n".join(record["content"] for record in records))
        self._context.snackbar.show_message(tr("Copied"))

    def _open_workspace_menu(self, ids: list[str]) -> None:
        menu = create_menu(self._owner)
        for workspace_id, name in self._context.service.get_workspace_choices().items():
            success_message = tr("Moved to {workspace}", workspace=name)
            menu.addAction(
                format_menu_text(name),
                partial(self.update_memories, ids, success_message, {"workspace": workspace_id}),
            )
        focused_widget = self._owner.window().focusWidget() or self._owner
        menu.popup(focused_widget.mapToGlobal(focused_widget.rect().center()))

    def _confirm_erase(self, ids: list[str]) -> None:
        context = self._context

        def erase_memories() -> None:
            context.sheet.hide()
            context.service.send(EraseMemories(ids=ids)).add_callbacks(
                self._owner, lambda _: context.snackbar.show_message(tr("Erased"))
            )

        context.sheet.show_content(
            tr("Erase {count} for good?", count=format_memory_count(len(ids))),
            TextLabel(
                tr("The text also leaves the history and the backups. This cannot be undone."), "muted"
            ),
            confirm=Button(tr("Erase"), erase_memories, "danger"),
        )
