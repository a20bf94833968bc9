"""Everything that a user accepts is shown first, and no list is cut silently."""

import time

import pytest
from PySide6.QtWidgets import QAbstractButton, QScrollArea

from moonkeep.ui.labels import format_relative_time
from moonkeep.ui.memory_view import MemoryView
from tests.gui.driver import (
    click_button,
    get_visible_text,
    list_contents,
    open_page,
    wait_for_card,
    wait_for_text,
    wait_until,
)


@pytest.fixture
def call_tool(running_service, tmp_path):
    def send_call(name, **arguments):
        session = {"id": "one", "cwd": str(tmp_path), "agent": "claude-code"}
        running_service.call("tool.call", name=name, arguments=arguments, session=session)

    return send_call


def build_steps(line_count):
    return "\n".join(f"Release step {number} is manual" for number in range(line_count))


@pytest.mark.parametrize(("line_count", "is_scrollable"), [(1, False), (6, False), (90, True)])
def test_card_shows_whole_text(desktop, running_service, call_tool, line_count, is_scrollable):
    text = build_steps(line_count)
    call_tool("memory_suggest", content=text, guards=["git push"], triggers={"errors": ["E42"]})
    card = wait_for_card(text)
    area = card.findChild(QScrollArea)
    wait_until(lambda: (area.verticalScrollBar().maximum() > 0) == is_scrollable)
    assert ("Scroll to read" in get_visible_text(card)) == is_scrollable
    assert "On errors: E42" in get_visible_text(area)
    assert "git push" in get_visible_text(card)
    assert "git push" not in get_visible_text(area)
    assert card.height() < 420
    click_button(card, "Remember")
    wait_until(lambda: list_contents(running_service) == [text])


def test_card_defers_long_guards_to_inbox(desktop, call_tool):
    guards = [f"deploy-{number} --environment production --force" for number in range(8)]
    call_tool("memory_suggest", content="Ask before deploying", guards=guards, triggers={"tasks": ["ship"]})
    card = wait_for_card("Ask before deploying")
    assert "Remember" not in [button.text() for button in card.findChildren(QAbstractButton)]
    click_button(card, "Review")
    wait_for_text(desktop.panel, guards[-1])
    page = desktop.panel.page
    assert "On requests: ship" in get_visible_text(page)
    assert page.build_row(page.list.items[0]).subtitle.startswith("Guard")


def test_scope_of_similar_memory_is_shown(desktop, running_service, call_tool):
    running_service.add_memory("The dev server listens on port 8080", pinned=True)
    call_tool("memory_suggest", content="The dev server listens on port 8081", applies_to=["web/**"])
    expected = "Merge and Replace keep its scope: Everywhere · Pinned · More paths"
    wait_for_card(expected)
    wait_for_text(open_page(desktop, "inbox"), expected)


def test_proposal_shows_unchanged_text_and_triggers(desktop, running_service, call_tool):
    memory_id = running_service.add_memory(build_steps(12), pinned=True)
    call_tool(
        "memory_save", content="Releases run in CI", supersedes=[memory_id], triggers={"errors": ["E42"]}
    )
    page = open_page(desktop, "inbox")
    wait_for_text(page, "On errors: E42")
    assert any(view.toPlainText() == build_steps(12) for view in page.findChildren(MemoryView))


def test_changed_triggers_name_their_kind(desktop, running_service):
    memory_id = running_service.add_memory("Use tabs", triggers={"paths": ["make"]})
    running_service.call("memory.update", ids=[memory_id], fields={"triggers": {"commands": ["make"]}})
    click_button(open_page(desktop, "memories"), "History")
    wait_for_text(desktop.panel.sheet, "On files: make → On commands: make")


def test_proposal_to_locked_memory_is_revealed_on_request(desktop, running_service, call_tool):
    memory_id = running_service.add_memory("The spare is on the fridge", pinned=True)
    call_tool("memory_update", id=memory_id, content="The spare wifi password is purplemonkey")
    page = open_page(desktop, "inbox")
    wait_for_text(page, "The text differs.")
    assert "purplemonkey" not in get_visible_text(page)
    click_button(page, "Show")
    wait_for_text(page, "purplemonkey")


def test_history_shows_more_versions(desktop, running_service):
    memory_id = running_service.add_memory("Original wording")
    for number in range(51):
        running_service.call("memory.update", ids=[memory_id], fields={"content": f"Revision {number}"})
    click_button(open_page(desktop, "memories"), "History")
    sheet = desktop.panel.sheet
    wait_for_text(sheet, "50 of 52 shown")
    click_button(sheet, "Show more")
    wait_for_text(sheet, "Original wording")
    assert "52 shown" not in get_visible_text(sheet)


def test_feedback_list_shows_more_entries(desktop, running_service, monkeypatch):
    monkeypatch.setattr("moonkeep.ui.panel.recall_feedback._FEEDBACK_PAGE_SIZE", 2)
    memory_id = running_service.add_memory("Use tabs")
    for prompt in ("format the parser", "indent the lexer", "restyle the tests"):
        running_service.call("recall.missed", memory=memory_id, text=prompt)
    click_button(open_page(desktop, "recalls"), "Feedback")
    wait_for_text(desktop.panel.sheet, "2 of 3 shown")
    click_button(desktop.panel.sheet, "Show more")
    wait_for_text(desktop.panel.sheet, "format the parser")


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="needs time.tzset")
def test_old_date_uses_local_time():
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", "CST-8")
            time.tzset()
            assert format_relative_time("2020-01-01T20:00:00+00:00") == "2020-01-02"
    finally:
        time.tzset()
