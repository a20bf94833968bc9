"""Choosing notes in the import preview, and sharing memories, in the panel."""

from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from tests.gui.driver import click_button, find_widget, simulate_drop, wait_for_text, wait_until
from tests.support.note_files import list_records, write_files

NOTES = [f"Service number {number} listens on its own port" for number in range(30)]


def test_preview_lists_every_note_and_imports_the_ticked_ones(desktop, running_service, repo):
    write_files(repo, {"AGENTS.md": "".join(f"- {note}\n" for note in NOTES) + "\n<!-- a draft -->"})
    simulate_drop(desktop.anchor, repo)
    sheet = desktop.panel.sheet
    wait_for_text(sheet, "30 of 30 ticked")
    note_list = find_widget(sheet, "Notes")
    assert [note["content"] for note in note_list.items] == NOTES
    QTest.mouseClick(note_list.viewport(), Qt.MouseButton.LeftButton, pos=QPoint(28, 18))
    QTest.keyClick(note_list, Qt.Key.Key_End)
    QTest.keyClick(note_list, Qt.Key.Key_Space)
    wait_for_text(sheet, "28 of 30 ticked")
    assert find_widget(sheet, "Text of the note").get_text() == NOTES[-1]
    click_button(sheet, "Not imported (1)")
    assert "a draft" in find_widget(sheet, "Not imported").get_text()
    click_button(sheet, "Import")
    wait_for_text(desktop.panel, "Imported 28 memories")
    assert {record["content"] for record in list_records(running_service)} == set(NOTES[1:-1])


def test_share_writes_agents_file_after_preview(desktop, running_service, repo):
    running_service.add_memory(NOTES[0], workspace=str(repo))
    desktop.panel.show_page("memories")
    desktop.panel.show()
    click_button(desktop.panel, "Share with the team…")
    assert f"+- {NOTES[0]}" in find_widget(desktop.panel.sheet, "Changes").get_text()
    assert not (repo / "AGENTS.md").exists()
    click_button(desktop.panel.sheet, "Write")
    wait_until((repo / "AGENTS.md").exists)
    wait_for_text(desktop.panel, "Wrote 1 memory to AGENTS.md")
