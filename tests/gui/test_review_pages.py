"""The inbox, the recall history, conversations and dreams, against a real service."""

from PySide6.QtCore import QTimer

from tests.gui.driver import (
    click_button,
    find_widget,
    get_row_texts,
    get_visible_text,
    list_contents,
    open_page,
    press_keys,
    select_picker_choice,
    type_text,
    wait_for_replies,
    wait_for_text,
    wait_until,
)


def test_inbox_items_are_edited_accepted_and_rejected_by_keyboard(desktop, running_service, demo_store):
    demo_store.populate_store()
    demo_store.suggest_memory("pnpm")
    demo_store.suggest_memory("retries")
    page = open_page(desktop, "inbox")
    press_keys("E")
    type_text(" Always.")
    press_keys("Ctrl+Return", "R", "Del")
    wait_for_text(page, "Nothing to review")
    wait_for_replies(desktop)
    stored_contents = list_contents(running_service)
    assert {demo_store.get_phrase("images") + " Always.", demo_store.get_phrase("pnpm")} <= set(
        stored_contents
    )
    assert not any("use npm" in text or "Webhooks" in text for text in stored_contents)

    press_keys("Ctrl+Z")
    wait_until(lambda: get_row_texts(page) == [demo_store.get_phrase("retries")])


def test_bulk_buttons_reject_and_accept_all_suggestions(desktop, running_service, demo_store):
    demo_store.install_agents()
    demo_store.suggest_memory("pnpm")
    demo_store.suggest_memory("retries")
    wait_for_text(desktop.suggestion_card, "storefront · Codex")
    page = open_page(desktop, "inbox")
    click_button(page, "Dismiss all")
    wait_for_text(desktop.panel, "Dismissed 2")
    click_button(desktop.panel.snackbar, "Undo")
    wait_until(lambda: len(get_row_texts(page)) == 2)
    click_button(page, "Accept all")
    wait_until(lambda: len(list_contents(running_service)) == 2)


def test_inbox_shows_before_and_after_of_local_dream_proposal(desktop, running_service):
    running_service.add_memory("The dev server listens on port 8080")
    running_service.add_memory("The dev server listens on port 8081")
    click_button(open_page(desktop, "dreams"), "Dream now")
    wait_until(lambda: desktop.anchor.icon_state.inbox_count)
    page = open_page(desktop, "inbox")
    wait_for_text(page, "State: Active → Archived")
    assert get_row_texts(page) == ["The dev server listens on port 8080"]
    press_keys("Return")
    wait_until(lambda: list_contents(running_service) == ["The dev server listens on port 8081"])


def test_proposal_shows_changed_indentation_and_every_change(desktop, running_service, tmp_path):
    def call_tool(name, **arguments):
        session = {"id": "one", "cwd": str(tmp_path), "agent": "claude-code"}
        running_service.call("tool.call", name=name, arguments=arguments, session=session)

    memory_id = running_service.add_memory("```py\nif a:\n    b()\n    c()\n```", pinned=True)
    call_tool("memory_update", id=memory_id, content="```py\nif a:\n    b()\nc()\n```")
    page = open_page(desktop, "inbox")
    wait_for_text(page, "    b()\n····c()")
    press_keys("Del")

    ids = [running_service.add_memory(f"Host {number} is retired", pinned=True) for number in range(24)]
    call_tool("memory_save", content="Every host is retired", supersedes=ids, applies_to=["hosts/**"])
    wait_for_text(page, "20 of 25 shown")
    click_button(page, "Show more")
    assert all(f"Host {number} is" in get_visible_text(page) for number in range(24))
    assert "Only for paths: hosts/**" in get_visible_text(page)
    assert "25 shown" not in get_visible_text(page)


def test_history_of_locked_memory_omits_its_earlier_texts(desktop, running_service):
    memory_id = running_service.add_memory("The door code is on the fridge")
    for fields in ({"content": "The door code is under the fridge"}, {"locked": True}):
        running_service.call("memory.update", ids=[memory_id], fields=fields)
    click_button(open_page(desktop, "memories"), "History")
    wait_for_text(desktop.panel.sheet, "The text differs.")
    assert "fridge" not in get_visible_text(desktop.panel.sheet)


def test_recall_page_shows_injected_text_and_explains_test_prompt(desktop, running_service, demo_store):
    demo_store.populate_store()
    page = open_page(desktop, "recalls")
    assert get_row_texts(page)[0] == demo_store.get_phrase("cookie")
    wait_for_text(page, "Safari drops")
    click_button(page, "Exact text sent")
    assert (
        find_widget(page, "Text sent").get_text()
        == running_service.call("recall.history")["items"][0]["text"]
    )

    type_text(demo_store.get_phrase("prompt"))
    select_picker_choice(page, "Workspace of the prompt", "storefront")
    wait_for_text(page, "In another workspace")
    select_picker_choice(page, "Workspace of the prompt", "atlas-api")
    wait_for_text(page, "Would be recalled")


def test_conversation_switches_update_service(desktop, running_service, demo_store):
    running_service.call("settings.set", key="agents.background_tasks", value=["codex"])
    demo_store.populate_store()
    page = open_page(desktop, "conversations")
    for switch in ("Recall", "Writing", "Consolidation"):
        click_button(page, switch)
        wait_for_replies(desktop)
    latest_conversation = running_service.call("conversation.list")["items"][0]
    assert [
        latest_conversation["recall"],
        latest_conversation["writing"],
        latest_conversation["consolidation"],
    ] == [False] * 3


def test_dream_shows_changes_and_undoes_one_or_all(desktop, running_service, demo_store):
    demo_store.populate_store()
    page = open_page(desktop, "dreams")
    for text in (
        "port 6380 6381",
        demo_store.get_phrase("why port"),
        "4,210 tokens",
        "Nothing new since",
    ):
        assert text in get_visible_text(page)
    click_button(page, "Undo")
    wait_for_text(page, "Undone")
    assert {demo_store.get_phrase("port"), demo_store.get_phrase("flaky")}.isdisjoint(
        list_contents(running_service)
    )
    press_keys("U")
    wait_until(lambda: demo_store.get_phrase("flaky") in list_contents(running_service))


def scroll_until_loaded(page, row_count):
    def scroll_to_end():
        page.list.scrollToBottom()
        return len(page.list.items) == row_count

    wait_until(scroll_to_end)


def test_lists_load_every_conversation_and_dream_run(desktop, running_service, tmp_path):
    with running_service.connect_client() as relay:
        for index in range(130):
            session = {"id": f"c{index}", "agent": "dsh", "cwd": str(tmp_path)}
            relay.call("session.prompt", session=session, text=f"Fix test {index}")
            if index < 70:
                relay.call("relay.state", interactive=True, idle=[session["id"]], busy=[], archived=[])
                relay.call("dream.start", conversation=session["id"])
                while relay.call("relay.next_task", conversation=session["id"]):
                    relay.call("relay.task_ended", conversation=session["id"], outcome="completed")
    for name, row_count in (("conversations", 130), ("dreams", 70)):
        page = open_page(desktop, name)
        assert len(page.list.items) < row_count
        page.refresh_content()  # the scroll below must not be lost while this request is pending
        scroll_until_loaded(page, row_count)
        page.refresh_content()
        wait_for_replies(desktop)
        assert len({item["id"] for item in page.list.items}) == row_count


def test_animation_timers_run_only_while_dream_runs(desktop, running_service, demo_store):
    def list_repeating_timers():
        owners = (desktop, desktop.anchor, desktop.panel)
        return [
            timer
            for owner in owners
            for timer in owner.findChildren(QTimer)
            if timer.isActive() and not timer.isSingleShot()
        ]

    demo_store.populate_store()
    demo_store.send_prompt("prompt", "dsh", "atlas-api", conversation="tests")
    page = open_page(desktop, "conversations")
    assert list_repeating_timers() == []
    with running_service.connect_client() as relay:
        relay.call("relay.state", interactive=True, idle=["tests"], busy=[], archived=[])
        press_keys("D")
        wait_until(lambda: len(list_repeating_timers()) == 3)  # the anchor, the tray and the row
        assert desktop.anchor.icon_state.dream_status == "dreaming"
        click_button(page, "Stop the dream")
        wait_until(lambda: not list_repeating_timers())
