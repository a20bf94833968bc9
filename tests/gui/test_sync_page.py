from PySide6.QtWidgets import QFileDialog

from tests.gui.driver import click_button, list_contents, open_page, wait_for_text, wait_until
from tests.support.sync_machines import SyncMachine


def test_joining_is_previewed_and_machines_can_be_removed(desktop, running_service, tmp_path):
    laptop = SyncMachine(tmp_path / "laptop").start().enable_sync()
    laptop.add_memory("From the laptop")
    laptop.stop()
    running_service.add_memory("From the desktop")
    page, sheet = open_page(desktop, "settings"), desktop.panel.sheet
    click_button(page, "Sync")
    click_button(page, "Choose a directory…")
    dialog = wait_until(lambda: desktop.panel.findChild(QFileDialog))
    dialog.selectFile(str(laptop.directory))
    dialog.accept()
    wait_for_text(sheet, "New here")
    assert list_contents(running_service) == ["From the desktop"]
    click_button(sheet, "Turn on")
    wait_for_text(page, "Last heard from")
    click_button(page, "Remove")
    click_button(sheet, "Remove")
    wait_until(lambda: not laptop.own_directory.exists())
    click_button(page, "Turn off")
    click_button(sheet, "Turn off")
    wait_for_text(page, "One memory on every machine")
    assert sorted(list_contents(running_service)) == ["From the desktop", "From the laptop"]
    assert list(laptop.directory.iterdir()) == []
