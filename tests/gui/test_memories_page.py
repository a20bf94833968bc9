"""The memories page, driven by keyboard against a real service."""

from PySide6.QtGui import QInputMethodEvent
from PySide6.QtWidgets import QApplication

from tests.gui.driver import (
    click_button,
    find_widget,
    get_row_texts,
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


def test_search_completes_words_matches_chinese_and_accepts_markup(desktop, running_service):
    running_service.add_memory("API配置放在C盘，部署用systemd")
    running_service.add_memory("The zeppelin leaves at noon")
    page = open_page(desktop, "memories")
    type_text("zepp")
    click_button(page, "zeppelin")
    wait_until(lambda: get_row_texts(page) == ["The zeppelin leaves at noon"])
    for query in ("配置", "C盘", "部署"):
        page.search.setText(query)
        wait_for_replies(desktop)
        assert get_row_texts(page) == ["API配置放在C盘，部署用systemd"]
    page.search.setText('" <b>')
    wait_for_text(page, "No memory matches")
    press_keys("Esc")
    wait_until(lambda: len(get_row_texts(page)) == 2)


def test_filters_restrict_list_and_set_workspace_of_dropped_text(desktop, running_service, demo_store):
    demo_store.populate_store()
    page = open_page(desktop, "memories")
    click_button(page, "Filter by workspace")
    assert "storefront\t3" in [action.text() for action in QApplication.activePopupWidget().actions()]
    trigger_menu_action("storefront")
    wait_until(lambda: len(get_row_texts(page)) == 3)
    simulate_drop(desktop.panel, "Dropped on the panel")
    wait_until(lambda: get_row_texts(page)[0] == "Dropped on the panel")
    select_picker_choice(page, "Filter by layer", "Lesson")
    wait_until(lambda: get_row_texts(page) == ["Safari drops the session cookie without SameSite."])


def test_memory_is_added_edited_copied_and_reverted_by_keyboard(desktop, running_service):
    page = open_page(desktop, "memories")
    press_keys("Ctrl+N")
    type_text("Port 8080")
    press_keys("Return")
    wait_until(lambda: get_row_texts(page) == ["Port 8080"] and not page.note.field.get_text())

    press_keys("Ctrl+F", "Return", "Return", "Backspace", "1", "Esc")
    wait_until(lambda: get_row_texts(page) == ["Port 8081"])
    press_keys("Ctrl+C")
    assert QApplication.clipboard().text() == "Port 8081"
    press_keys("H")
    click_button(desktop.panel.sheet, "Revert to this")
    wait_until(lambda: get_row_texts(page) == ["Port 8080"])


def test_editor_saves_every_field(desktop, running_service):
    memory_id = running_service.add_memory("Move the cart", layer="topic")
    page = open_page(desktop, "memories")
    click_button(page, "More fields")
    for name, text in {"Title": "Cart", "Goal": "March", "Projects": "shop", "Keywords": "a1, b2"}.items():
        find_widget(page, name).setFocus()
        type_text(text)
    press_keys("Return")
    select_picker_choice(page, "Layer", "Project")
    select_picker_choice(page, "Section", "todo")
    select_picker_choice(page, "Importance", "Critical")
    click_button(page.editor, "Pinned")
    select_picker_choice(page, "State", "Done")
    wait_for_replies(desktop)
    expected = {
        "title": "Cart",
        "goal": "March",
        "projects": ["shop"],
        "keywords": ["a1", "b2"],
        "layer": "project",
        "subcategory": "todo",
        "importance": 4,
        "pinned": True,
        "state": "done",
    }
    assert expected.items() <= running_service.call("memory.get", id=memory_id).items()


def test_selected_memories_are_moved_trashed_restored_and_erased(desktop, running_service, tmp_path):
    for name in ("one", "two", "three"):
        running_service.add_memory(f"Memory {name}", workspace=str(tmp_path))
    page = open_page(desktop, "memories")
    press_keys("Return", "Shift+Down", "M")
    trigger_menu_action("Everywhere")
    wait_until(lambda: running_service.call("memory.list", workspace="*")["total"] == 2)
    wait_until(desktop.panel.isActiveWindow)

    press_keys("Ctrl+A", "Del")
    wait_for_text(page, "No memories yet")
    press_keys("Ctrl+Z")
    wait_until(lambda: len(get_row_texts(page)) == 3)
    page.list.setFocus()
    press_keys("Ctrl+A", "Del")
    wait_for_text(page, "No memories yet")

    select_picker_choice(page, "Filter by state", "Trash")
    wait_until(lambda: len(get_row_texts(page)) == 3)
    click_button(page, "Restore")
    wait_until(lambda: len(get_row_texts(page)) == 2)
    page.list.setFocus()
    press_keys("Ctrl+A", "Del", "Return")  # the confirmation sheet opens with the focus on Cancel
    assert len(list_contents(running_service, "all")) == 3
    press_keys("Del", "Tab", "Return")
    wait_for_text(page, "The trash is empty")
    assert len(list_contents(running_service, "all")) == 1


def test_note_and_edit_keep_their_text_when_save_fails(desktop, running_service):
    running_service.add_memory("First")
    running_service.add_memory("Second")
    page = open_page(desktop, "memories")
    oversized_text = "word " * 2000
    page.note.field.replace_text(oversized_text)
    press_keys("Ctrl+N", "Return")
    wait_for_text(desktop.panel, "Not saved")
    assert page.note.field.get_text() == oversized_text

    press_keys("Ctrl+F", "Return", "Return")
    find_widget(page, "Memory text").insertPlainText(oversized_text)
    press_keys("Esc")
    wait_for_text(page.editor, "a memory holds 8,000")
    press_keys("Down", "Up")
    running_service.add_memory("A change from elsewhere")
    wait_until(lambda: len(get_row_texts(page)) == 3)
    assert find_widget(page, "Memory text").get_text() == "Second" + oversized_text


def test_draft_is_saved_and_list_reloads_after_service_is_killed(desktop, running_service):
    running_service.add_memory("Before")
    page = open_page(desktop, "memories")
    press_keys("Return", "Return")
    type_text(" and after")
    running_service.kill()
    page.refresh_content()
    wait_for_text(page, "This could not be loaded")
    assert "No memories yet" not in get_visible_text(page)
    wait_until(lambda: get_row_texts(page) == ["Before and after"] and page.list.isVisible())


def test_typing_does_not_edit_next_memory_when_edited_one_is_archived(desktop, running_service):
    running_service.add_memory("Bystander")
    edited_id = running_service.add_memory("Edited")
    page = open_page(desktop, "memories")
    press_keys("Return", "Return")
    type_text(" so far")
    running_service.call("memory.update", ids=[edited_id], fields={"state": "archived"})
    wait_until(lambda: get_row_texts(page) == ["Bystander"])
    type_text(" and more")
    desktop.panel.close()
    wait_for_replies(desktop)
    assert list_contents(running_service, "all") == ["Bystander", "Edited so far"]


def test_draft_is_saved_when_panel_closes(desktop, running_service):
    running_service.add_memory("Half")
    open_page(desktop, "memories")
    press_keys("Return", "Return")
    type_text(" typed")
    desktop.panel.close()
    wait_until(lambda: list_contents(running_service) == ["Half typed"])


def test_input_method_composition_keeps_focus_and_text_after_bubble_and_enter(desktop, running_service):
    running_service.add_memory("Deploy with the zeppelin script")
    page = open_page(desktop, "memories")
    for index, field in enumerate((page.search, page.note.field)):
        field.setFocus()
        type_text("de")
        QApplication.sendEvent(field, QInputMethodEvent("bu shu", []))
        session = {"id": str(index), "cwd": "/"}
        running_service.call("session.prompt", session=session, text="Deploy with the zeppelin script now")
        wait_for_card("zeppelin")
        press_keys("Return")
        wait_for_replies(desktop)
        assert QApplication.focusWidget() is field
        assert field.get_text() == "de"
    assert len(list_contents(running_service)) == 1


def test_locked_content_is_hidden_until_show_is_clicked(desktop, running_service):
    running_service.add_memory("Staging is postgres://app:made-up-4fj29@db/test")
    page = open_page(desktop, "memories")
    assert get_row_texts(page) == ["A locked memory"]
    assert not any(field.isVisible() for field in page.editor.findChildren(type(page.note.field)))
    click_button(page, "Show")
    assert "made-up" in find_widget(page, "Memory text").toPlainText()


def test_list_loads_pages_on_scroll_and_keeps_position_when_memory_is_added(desktop, running_service):
    running_service.call("memory.add", memories=[{"content": f"Number {index}"} for index in range(250)])
    page = open_page(desktop, "memories")
    assert len(get_row_texts(page)) == 100
    scroll_bar = page.list.verticalScrollBar()
    wait_until(lambda: scroll_bar.setValue(scroll_bar.maximum()) or len(get_row_texts(page)) == 250)
    page.list.select_item(page.list.items[120]["id"])
    selected_items, top_item = page.list.get_selected_items(), page.list.items[page.list.rowAt(0)]
    running_service.add_memory("Newest")
    wait_until(lambda: get_row_texts(page)[0] == "Newest")
    assert (page.list.get_selected_items(), page.list.items[page.list.rowAt(0)]) == (selected_items, top_item)


def test_row_highlights_title_if_only_title_matches(desktop, running_service):
    running_service.add_memory("Name each file V1__init.sql", title="Guide › Flyway migrations › Names")
    page = open_page(desktop, "memories")
    type_text("flyway")
    wait_until(lambda: page.list.items and page.list.items[0].get("title_spans"))
    row = page.build_row(page.list.items[0])
    assert [row.subtitle[start:end] for start, end in row.subtitle_highlights] == ["Flyway"]
