"""Tests of the card and the inbox page for an agent's doubtful secret."""

from tests.gui.driver import (
    click_button,
    get_row_texts,
    get_visible_text,
    list_contents,
    open_page,
    wait_for_card,
    wait_until,
)


def test_card_omits_the_text_and_the_inbox_can_mask_it(desktop, running_service, tmp_path):
    running_service.call(
        "tool.call",
        name="memory_save",
        arguments={"content": "The staging wifi password is purplemonkey"},
        session={"id": "one", "cwd": str(tmp_path), "agent": "claude-code"},
    )
    card = wait_for_card("Is this a secret?")
    assert "purplemonkey" not in get_visible_text(card)
    click_button(card, "Review")
    page = open_page(desktop, "inbox")
    click_button(page, "Mask the secret")
    wait_until(lambda: list_contents(running_service) == ["The staging wifi password is [secret]"])
    assert running_service.call("inbox.list")["items"] == []


def test_card_and_inbox_row_omit_the_text_of_a_suggestion_with_a_doubtful_secret(desktop, running_service):
    arguments = {"content": "The staging wifi password is purplemonkey"}
    running_service.call("tool.call", name="memory_suggest", arguments=arguments, session={"id": "one"})
    assert "purplemonkey" not in get_visible_text(wait_for_card("Remember this?"))
    page = open_page(desktop, "inbox")
    wait_until(lambda: get_row_texts(page))
    assert get_row_texts(page) == ["A locked memory"]


def test_card_counts_further_questions_and_keeping_locked_can_be_undone(desktop, running_service, tmp_path):
    session = {"id": "one", "cwd": str(tmp_path), "agent": "claude-code"}
    for content in ("The staging wifi password is purplemonkey", "The router password is greendonkey"):
        running_service.call("tool.call", name="memory_save", arguments={"content": content}, session=session)
    click_button(wait_for_card("+1 more"), "Keep locked")
    toast = wait_for_card("It stays locked")
    assert len(running_service.call("inbox.list")["items"]) == 1
    click_button(toast, "Undo")
    wait_until(lambda: len(running_service.call("inbox.list")["items"]) == 2)
