"""Tests of the anchor and its cards, against a real service."""

import subprocess

from hypothesis import given
from hypothesis import strategies as st
from PySide6.QtCore import QPoint, QRect, Qt, QTimer
from PySide6.QtWidgets import QApplication, QLabel

from moonkeep.ui.popups.capture import split_text
from tests.gui.driver import (
    click_button,
    find_widget,
    get_visible_text,
    list_contents,
    open_page,
    press_keys,
    select_picker_choice,
    simulate_drop,
    trigger_menu_action,
    type_text,
    wait_for_card,
    wait_for_replies,
    wait_for_text,
    wait_until,
)
from tests.support.x11_input import open_editor, run_xdotool

SECRET = "Staging is postgres://app:made-up-4fj29@db/test"


def test_drop_toast_shows_plain_text_and_supports_move_and_undo(desktop, running_service, tmp_path):
    running_service.add_memory("In the shop", workspace=str(tmp_path))
    wait_for_replies(desktop)
    simulate_drop(desktop.anchor, "<h1>hi</h1>")
    toast = wait_for_card("<h1>hi</h1>")
    assert {label.textFormat() for label in toast.findChildren(QLabel)} == {Qt.TextFormat.PlainText}

    select_picker_choice(toast, "Workspace", tmp_path.name)
    wait_until(lambda: running_service.call("memory.list", workspace=str(tmp_path))["total"] == 2)
    wait_for_replies(desktop)
    click_button(toast, "Undo")
    wait_until(lambda: list_contents(running_service) == ["In the shop"])


def test_drop_toast_names_active_workspace_and_moves_in_one_click(desktop, running_service, repo):
    def get_workspace_id():
        return running_service.call("memory.list")["items"][0]["workspace"]

    running_service.call("session.prompt", session={"id": "a", "cwd": str(repo)}, text="ok")
    simulate_drop(desktop.anchor, "Carts expire after an hour")
    toast = wait_for_card("Carts expire")
    workspace_id = get_workspace_id()
    assert find_widget(toast, "Workspace").text() == "shop"
    click_button(toast, "Use everywhere")
    wait_until(lambda: get_workspace_id() == "*")
    click_button(toast, "Only in shop")
    wait_until(lambda: get_workspace_id() == workspace_id)


def test_drop_toast_edits_text_adds_guard_and_undoes_all(desktop, running_service):
    simulate_drop(desktop.anchor, "Never run")
    click_button(wait_for_card("Never run"), "Edit")
    editor = wait_for_card("Edit the memory")
    wait_until(editor.isActiveWindow)
    press_keys("Ctrl+A", "Del", "Return")
    wait_until(lambda: "content" in get_visible_text(editor))
    type_text("Never run `git push --force`")
    press_keys("Return")
    click_button(wait_for_card("before it runs git push --force"), "Add a guard")
    toast = wait_for_card("Guard added")
    (record,) = running_service.call("memory.list")["items"]
    assert (record["content"], record["guards"]) == ("Never run `git push --force`", ["git push --force"])
    click_button(toast, "Undo")
    wait_until(lambda: list_contents(running_service) == [])


def test_image_file_is_rejected_with_reason(desktop, tmp_path):
    simulate_drop(desktop.anchor, tmp_path / "chart.png")
    assert "A memory is text" in get_visible_text(wait_for_card("An image cannot be saved"))


def test_turn_opens_one_bubble_that_expands_in_rank_order(desktop, running_service):
    def emit_recall(turn, *memories):
        event = {"type": "recalled", "recall": 1, "agent": "codex", "turn": turn, "hold": False}
        desktop.service.event_received.emit(event | {"recalled": list(memories)})

    texts = ["Best match", "Second match", "From a command", "From a later command"]
    records = [running_service.call("memory.get", id=running_service.add_memory(text)) for text in texts]
    bubble = desktop.recall_bubble
    emit_recall("one", *records[:2])
    emit_recall("one", records[2], records[0])
    click_button(bubble, "+2 more")
    assert [line for line in get_visible_text(bubble).splitlines() if line in texts] == texts[:3]
    click_button(bubble, "Close")
    emit_recall("one", records[3])
    assert bubble.isHidden()
    emit_recall("two", records[3])
    wait_for_text(bubble, texts[3])


def test_cards_move_beside_panel_or_wait_until_it_closes(desktop, running_service, demo_store):
    demo_store.install_agents()
    open_page(desktop, "memories")
    panel, card = desktop.panel, desktop.suggestion_card
    screen_area = panel.screen().availableGeometry()
    panel.setGeometry(screen_area.adjusted(20, 40, -20, -20))
    wait_until(lambda: panel.width() == screen_area.width() - 40)
    demo_store.suggest_memory("images")
    demo_store.save_memory()
    wait_for_text(panel.snackbar, "Claude Code saved")
    assert card.isHidden()
    assert desktop.toasts.shared_popup.isHidden()
    click_button(panel.snackbar, "Undo")
    wait_until(lambda: list_contents(running_service) == [])

    panel.setGeometry(screen_area.right() - 850, screen_area.bottom() - 540, 840, 520)
    wait_until(lambda: card.isVisible() and not card.geometry().intersects(panel.frameGeometry()))
    panel.close()
    wait_until(lambda: card.geometry().right() > screen_area.right() - 100)


def test_card_shows_over_window_that_obscures_panel(desktop, demo_store):
    demo_store.install_agents()
    open_page(desktop, "inbox")
    with open_editor("") as editor:
        run_xdotool("windowmove", editor.window, 0, 0, "windowsize", "--sync", editor.window, "100%", "100%")
        editor.activate_window()
        wait_until(lambda: not desktop.panel.isActiveWindow())
        demo_store.suggest_memory("images")
        wait_for_card("Product images")


def test_suggestion_card_does_not_repeat_visible_inbox(desktop, demo_store):
    demo_store.install_agents()
    demo_store.suggest_memory("images")
    wait_for_card("Product images")
    page = open_page(desktop, "inbox")
    demo_store.suggest_memory("retries")
    wait_until(lambda: len(page.list.items) == 2)
    wait_for_replies(desktop)
    assert not desktop.suggestion_card.is_open


def test_drop_offers_truncate_or_split_when_text_exceeds_limit(desktop, running_service):
    simulate_drop(desktop.anchor, "x" * 5_000_000)
    card = wait_for_card("5,000,000 characters")
    assert card.height() < 300
    assert list_contents(running_service) == []
    click_button(card, "Keep the start")
    wait_until(lambda: list_contents(running_service) == ["x" * 8000])

    paragraphs = ["a" * 5000, "b" * 5000]
    simulate_drop(desktop.anchor, "\n\n".join(paragraphs))
    click_button(wait_for_card("10,002 characters"), "Split in 2")
    wait_until(lambda: list_contents(running_service)[:2] == paragraphs)


@given(st.text("ab \n。", max_size=200))
def test_split_text_preserves_all_non_whitespace(text):
    parts = split_text(text, max_chars=20)
    assert all(0 < len(part) <= 20 for part in parts)
    assert "".join("".join(parts).split()) == "".join(text.split())


def test_dropped_secret_is_locked_hidden_and_maskable(desktop, running_service):
    simulate_drop(desktop.anchor, SECRET)
    toast = wait_for_card("Saved and locked")
    assert "made-up" not in get_visible_text(toast)
    click_button(toast, "Mask the secret")
    wait_for_text(toast, "Secret masked")
    (record,) = running_service.call("memory.list")["items"]
    assert not record["locked"]
    assert "made-up" not in record["content"]


def test_dropped_text_stays_visible_for_retry_when_service_is_killed(desktop, running_service):
    running_service.kill()
    simulate_drop(desktop.anchor, "Do not lose me")
    card = wait_for_card("Not saved")
    assert "Do not lose me" in get_visible_text(card)
    wait_until(lambda: desktop.anchor.icon_state.is_service_down)

    click_button(card, "Try again")
    wait_for_card("Saved")
    assert list_contents(running_service) == ["Do not lose me"]
    wait_until(lambda: not desktop.anchor.icon_state.is_service_down)


def test_recall_bubble_merges_recalls_and_applies_button_actions(desktop, running_service, demo_store):
    demo_store.populate_store()
    wait_for_replies(desktop)
    desktop.recall_bubble.close()
    running_service.call("session.prompt", session={"id": "new", "cwd": "/"}, text="ok")
    wait_for_replies(desktop)
    assert not desktop.recall_bubble.isVisible()

    demo_store.send_prompt("cookie", "codex", "storefront", conversation="a")
    demo_store.send_prompt("prompt", "claude-code", "atlas-api", conversation="b")
    bubble = wait_for_card("Recalled for Claude Code")
    click_button(bubble, "Not relevant here")
    wait_for_text(bubble, "Safari drops")
    demo_store.send_prompt("prompt", "claude-code", "atlas-api", conversation="c")
    wait_for_replies(desktop)
    assert "migration" not in get_visible_text(bubble)

    click_button(bubble, "Open")
    wait_until(
        lambda: (
            [item["content"][:6] for item in desktop.panel.memories.list.get_selected_items()] == ["Safari"]
        )
    )
    desktop.panel.close()
    demo_store.send_prompt("cookie", "codex", "storefront", conversation="d")
    click_button(wait_for_card("Recalled for Codex"), "Outdated")
    wait_until(lambda: not any("Safari" in text for text in list_contents(running_service)))


def test_recall_bubble_closes_after_six_seconds_unless_hovered(desktop, running_service):
    running_service.add_memory("Deploy with the zeppelin script")
    running_service.call(
        "session.prompt", session={"id": "a", "cwd": "/"}, text="Deploy with the zeppelin script now"
    )
    bubble = wait_for_card("zeppelin")
    timer = bubble.findChild(QTimer)
    assert (timer.isActive(), timer.interval()) == (True, 6000)

    center = bubble.geometry().center()
    run_xdotool("mousemove", center.x(), center.y())
    wait_until(lambda: not timer.isActive())
    assert bubble.isVisible()
    run_xdotool("mousemove", 0, 0)
    wait_until(timer.isActive)
    timer.setInterval(0)
    wait_until(bubble.isHidden)


def test_suggestion_card_resolves_items_and_updates_anchor_count(desktop, running_service, demo_store):
    demo_store.populate_store()
    demo_store.suggest_memory("pnpm")
    wait_until(lambda: desktop.anchor.icon_state.inbox_count == 2)
    click_button(wait_for_card("Product images"), "Dismiss")
    wait_for_card("It will not be suggested again")

    card = wait_for_card("We use pnpm")
    assert "We use npm" in get_visible_text(card)
    click_button(card, "Replace")
    wait_until(lambda: card.isHidden() and desktop.anchor.icon_state.inbox_count == 0)
    assert [text for text in list_contents(running_service) if "npm" in text or "images" in text] == [
        demo_store.get_phrase("pnpm")
    ]


def test_suggestion_card_edit_button_focuses_inbox_editor(desktop, running_service, demo_store):
    demo_store.install_agents()
    demo_store.suggest_memory("images")
    click_button(wait_for_card("Product images"), "Edit")
    wait_until(lambda: QApplication.focusWidget() is find_widget(desktop.panel, "Suggested text"))
    press_keys("!", "Ctrl+Return")
    wait_until(lambda: list_contents(running_service) == [demo_store.get_phrase("images") + "!"])


def test_anchor_stays_in_work_area_when_it_shrinks_and_grows(desktop):
    def set_work_area(area):
        coordinates = ",".join(map(str, area.getRect()))
        subprocess.run(
            ["xprop", "-root", "-f", "_NET_WORKAREA", "32c", "-set", "_NET_WORKAREA", coordinates], check=True
        )

    anchor, small_area = desktop.anchor, QRect(0, 0, 640, 480)
    full_area, initial_position = anchor.screen().availableGeometry(), anchor.target_position
    try:
        set_work_area(small_area)
        wait_until(lambda: small_area.contains(anchor.geometry()))
    finally:
        set_work_area(full_area)
    wait_until(lambda: anchor.target_position == initial_position)


def test_agent_save_shows_toast_with_working_undo(desktop, running_service, demo_store):
    demo_store.install_agents()
    demo_store.save_memory()
    toast = wait_for_card("Claude Code saved")
    assert "atlas-api" in get_visible_text(toast).splitlines()
    click_button(toast, "Undo")
    wait_until(lambda: list_contents(running_service) == [])


def test_anchor_menu_pauses_resumes_starts_dream_and_hides_anchor(desktop, running_service):
    def trigger_anchor_action(label):
        desktop.anchor.menu_requested.emit(QPoint(300, 300))
        trigger_menu_action(label)

    trigger_anchor_action("Pause for an hour")
    wait_until(lambda: desktop.anchor.icon_state.is_paused)
    trigger_anchor_action("Resume")
    wait_until(lambda: not desktop.anchor.icon_state.is_paused)
    trigger_anchor_action("Dream now")
    wait_for_card("nothing new to tidy")
    trigger_anchor_action("Hide the anchor")
    wait_until(desktop.anchor.isHidden)
