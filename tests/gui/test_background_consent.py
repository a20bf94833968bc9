from tests.gui.driver import click_button, get_visible_text, open_page, wait_for_text, wait_until


def test_connecting_offers_background_tasks_and_disconnecting_withdraws_them(
    desktop, running_service, demo_store, tmp_path
):
    def list_allowed_agents():
        return running_service.call("settings.get")["values"]["agents"]["background_tasks"]

    demo_store.install_agents()
    session = {"id": "one", "cwd": str(tmp_path), "agent": "claude-code"}
    running_service.call("session.prompt", session=session, text="Fix the login page")
    page, sheet = open_page(desktop, "conversations"), desktop.panel.sheet
    wait_for_text(page, "Reflection and dreams are off for Claude Code")
    assert "Consolidation" not in get_visible_text(page)

    click_button(open_page(desktop, "agents"), "Connect Claude Code")
    click_button(sheet, "Connect")
    wait_for_text(sheet, "at most 10 reflections and 5 automatic dreams")
    assert get_visible_text(desktop.panel).count("at most 10 reflections") == 1
    assert list_allowed_agents() == []
    click_button(sheet, "Reflection and dreams in Claude Code")
    wait_until(lambda: list_allowed_agents() == ["claude-code"])
    click_button(sheet, "Close")
    wait_for_text(desktop.panel.page, "at most 10 reflections")
    wait_for_text(open_page(desktop, "conversations"), "Consolidation")
    wait_for_text(open_page(desktop, "dreams"), "Reflections today")

    click_button(open_page(desktop, "agents"), "Disconnect Claude Code")
    click_button(sheet, "Disconnect")
    wait_until(lambda: list_allowed_agents() == [])
