import shutil
from pathlib import Path

from PySide6.QtWidgets import QApplication

from moonkeep.importers.transcripts.scanner import READERS
from tests.gui.driver import (
    click_button,
    list_contents,
    open_page,
    press_keys,
    wait_for_card,
    wait_for_text,
    wait_until,
)


def test_panel_previews_excerpts_and_reports_why_none_was_sent(desktop, running_service):
    directory = Path(running_service.env["HOME"], ".claude", "projects", "project")
    directory.mkdir(parents=True)
    shutil.copy(Path(__file__).parents[1] / "data" / "transcripts" / "claude-code.jsonl", directory)
    page = open_page(desktop, "inbox")
    click_button(page, "Learn from past conversations")
    wait_for_text(page.context.sheet, "No, always use port 8443.")
    click_button(page.context.sheet, "Send to")
    menu = QApplication.activePopupWidget()
    assert len(menu.actions()) == 1 + len(READERS)  # the service rejects any other agent
    menu.close()
    running_service.call("pause", minutes=1)  # so that no installed agent starts
    click_button(page.context.sheet, "Send")
    wait_for_text(page.context.sheet, "Excerpts sent: 0.")
    wait_for_text(page.context.sheet, "paused")


def test_selected_items_get_the_default_action_of_the_card(desktop, running_service):
    running_service.add_memory("Run the linter before committing")
    for content in ("Always run the linter before committing", "Invoices are numbered by year"):
        arguments = {"content": content}
        running_service.call("tool.call", name="memory_suggest", session={"id": "a"}, arguments=arguments)
    wait_for_text(wait_for_card("Always run"), "Already stored")
    page = open_page(desktop, "inbox")
    press_keys("Shift+Down")
    wait_for_text(page, "2 selected")
    press_keys("Return")
    wait_until(lambda: not running_service.call("inbox.list")["items"])
    assert sorted(list_contents(running_service)) == [
        "Invoices are numbered by year",
        "Run the linter before committing",
    ]
