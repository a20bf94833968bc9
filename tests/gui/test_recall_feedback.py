"""Guards, triggers and feedback in the windows, against a real service."""

from tests.gui.driver import (
    click_button,
    find_widget,
    open_page,
    press_keys,
    select_picker_choice,
    type_text,
    wait_for_replies,
    wait_for_text,
    wait_until,
)

RULE = "Use pnpm, never npm install"
SESSION = {"id": "one", "agent": "codex"}


def get_memory(service, memory_id):
    return service.call("memory.get", id=memory_id)


def test_editor_offers_a_guard_and_edits_triggers(desktop, running_service):
    rule_id = running_service.add_memory(RULE)
    page = open_page(desktop, "memories")
    click_button(page, "Add guard")
    wait_until(lambda: get_memory(running_service, rule_id)["guards"] == ["npm install"])
    click_button(page, "More fields")
    find_widget(page, "On requests").setFocus()
    type_text("add a, b")
    press_keys("Return")
    type_text("bump react")
    press_keys("Ctrl+Return")
    wait_until(
        lambda: get_memory(running_service, rule_id)["triggers"]["tasks"] == ["add a, b", "bump react"]
    )


def test_suggestion_card_offers_a_guard(desktop, running_service):
    running_service.call("tool.call", name="memory_suggest", session=SESSION, arguments={"content": RULE})
    click_button(desktop.suggestion_card, "Guard")
    click_button(desktop.suggestion_card, "Remember")
    wait_until(
        lambda: [item["guards"] for item in running_service.call("memory.list")["items"]] == [["npm install"]]
    )


def test_recall_page_gives_shows_and_undoes_feedback(desktop, running_service):
    running_service.add_memory(
        "Back up before `alembic upgrade head`", triggers={"commands": ["alembic upgrade"]}
    )
    missed_id = running_service.add_memory("Commit the lockfile")
    running_service.call("session.prompt", session=SESSION, text="bump serde")
    running_service.call("session.action", session=SESSION, kind="command", text="alembic upgrade head")
    page = open_page(desktop, "recalls")
    wait_for_text(page, "$ alembic upgrade head")
    click_button(page, "Not relevant here")
    wait_for_text(page, "Marked not relevant")
    click_button(page, "Undo")
    wait_until(lambda: running_service.call("recall.feedback")["items"] == [])

    click_button(page, "Should have recalled this")
    type_text("lockfile")
    wait_for_replies(desktop)  # each reply replaces the cards
    wait_for_text(desktop.panel.sheet, "Commit the lockfile")
    # A simulated mouse click can miss while the sheet is still laying out its new cards.
    find_widget(desktop.panel.sheet, "This one").click()
    wait_until(lambda: get_memory(running_service, missed_id)["triggers"]["tasks"] == ["bump serde"])


def test_recall_page_explains_a_command(desktop, running_service):
    running_service.add_memory(RULE, guards=["npm install"])
    page = open_page(desktop, "recalls")
    type_text("CI=1 npm install")
    select_picker_choice(page, "What to try", "Command")
    wait_for_text(page, "Blocks this command once")
