"""Usage on the overview and memories pages, selection of all matches, and the panel's geometry."""

import pytest
from PySide6.QtCore import QRect

from moonkeep.ui.panel.window import compute_initial_geometry
from tests.gui.driver import (
    click_button,
    find_widget,
    get_row_texts,
    list_contents,
    open_page,
    press_keys,
    wait_for_text,
    wait_until,
)


def test_overview_counts_a_recall_and_opens_unused_memories(desktop, running_service):
    used_id = running_service.add_memory("Deploy with the zeppelin script")
    running_service.add_memory("Invoices are due on Mondays")
    session = {"id": "one", "cwd": "/", "agent": "codex"}
    running_service.call("session.prompt", session=session, text="Deploy with the zeppelin script now")
    page = open_page(desktop, "overview")
    wait_until(lambda: find_widget(page, "Recalls").accessibleDescription() == "1")
    click_button(page, "Never used: Review 1")
    wait_until(lambda: get_row_texts(desktop.panel.memories) == ["Invoices are due on Mondays"])
    desktop.open_panel("memories", used_id)
    wait_for_text(desktop.panel.memories, "Prompts: 1")


@pytest.mark.parametrize("query", ["", "zeppelin"])
def test_select_all_covers_matches_that_are_not_loaded(desktop, running_service, query):
    running_service.call("memory.add", memories=[{"content": f"Zeppelin {index}"} for index in range(250)])
    running_service.add_memory("Other")
    page = open_page(desktop, "memories")
    page.search.setText(query)
    wait_for_text(page, "250 memories" if query else "251 memories")
    assert len(page.list.items) < 250
    press_keys("Return", "Ctrl+A", "A")
    wait_until(lambda: list_contents(running_service) == (["Other"] if query else []))


@pytest.mark.parametrize("screen_area", [QRect(0, 0, 960, 540), QRect(1920, 30, 1280, 690)])
def test_initial_geometry_fits_the_screen(screen_area):
    assert screen_area.contains(compute_initial_geometry(screen_area).adjusted(0, -40, 0, 0))
