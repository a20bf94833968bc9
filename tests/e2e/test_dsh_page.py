"""The relay's bars, moon and menu item in DSH's real web page, in Chromium."""

import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urljoin

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.dsh_unpacked import unpack_dsh
from tests.support.scripted_model import ToolCall, extract_texts
from tests.support.waiting import wait_until

# Playwright itself turns off background networking, component updates, sync and crash reports.
LOOPBACK_ONLY_OPTION = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
STAGING = "The staging database is called heron <img src=x> **and** runs on port 6543（预发环境）"
QUESTION = "Which port does the staging database use?"

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def dsh_program():
    with tempfile.TemporaryDirectory() as directory:
        yield unpack_dsh(Path(directory))


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        executable = shutil.which("chromium")
        assert executable, "chromium is not on the PATH"
        with playwright.chromium.launch(executable_path=executable, args=[LOOPBACK_ONLY_OPTION]) as instance:
            yield instance


@contextmanager
def open_conversation(browser, user, locale="en-US"):
    """Yield the page of DSH's only conversation. An uncaught error in the page fails the test."""
    with browser.new_context(locale=locale) as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error.message))
        # DSH's preview notice, on the first visit.
        page.add_locator_handler(
            page.get_by_role("dialog"), lambda notice: notice.get_by_role("button").click()
        )
        page.goto(user.url)
        get_conversation_row(page).click()
        yield page
        assert errors == []


def get_conversation_row(page):
    return page.get_by_role("treeitem").filter(has_text="Scripted title")


def get_bar(page, label):
    return page.locator("details").filter(has=page.get_by_text(label, exact=True))


def open_row_menu(page):
    get_conversation_row(page).hover()
    get_conversation_row(page).get_by_role("button").first.click()


def test_page_shows_injected_text_task_summaries_and_dream_status(
    dsh, dsh_program, browser, running_service, model
):
    running_service.add_memory(STAGING)
    running_service.add_memory("Answer briefly", layer="rules", pinned=True)
    with dsh.connect(running_service).start_web(dsh_program) as user:
        session = user.create_session()
        user.run_turn(session, QUESTION)
        injected_text = next(text for text in extract_texts(model.requests[0], "user") if "heron" in text)
        with open_conversation(browser, user) as page:
            bar = get_bar(page, "Injected memory · 2 memories")
            expect(bar).to_be_visible()
            expect(bar.locator("pre")).to_be_hidden()
            bar.locator("summary").click()
            assert bar.locator("pre").inner_text() == injected_text

            globs = [ToolCall("glob", {"pattern": f"*.{number}"}) for number in range(7)]
            suggestion = ToolCall("memory_suggest", {"content": "Globs need no shell"})
            model.queue_replies(globs, "Nothing matches.", suggestion, "One note.")
            user.run_turn(session, "Look around")
            expect(get_bar(page, "Reflection · Sent 1 suggestion to the inbox")).to_be_visible()
            user.wait_until_idle(session)

            contents = ("The session cache lives in Redis", "Releases are signed on the build server")
            model.queue_replies([ToolCall("memory_save", {"content": text}) for text in contents], "Tidied.")
            user.run_command(session, "/dream")
            expect(get_bar(page, "Dream · Added 2 memories")).to_be_visible()
            expect(get_bar(page, "Dream · No changes").first).to_be_visible()
            expect(page.get_by_role("img", name="Nothing new since its last dream")).to_be_visible()

            open_row_menu(page)
            page.get_by_role("menuitem", name="Skip dream").click()
            expect(page.get_by_role("img", name="Dreams are skipped")).to_be_visible()
            assert running_service.call("conversation.list")["items"][0]["consolidation"] is False

            running_service.stop()
            expect(page.get_by_role("img", name="Dreams are skipped")).to_be_hidden()
            running_service.start()
            expect(page.get_by_role("img", name="Dreams are skipped")).to_be_visible()

    # Everything is still there after DSH has restarted.
    with dsh.start_web(dsh_program) as user, open_conversation(browser, user, "zh-CN") as page:
        expect(get_bar(page, "已注入记忆 · 2 条记忆")).to_be_visible()
        expect(get_bar(page, "梦境 · 新增 2 条记忆")).to_be_visible()
        open_row_menu(page)
        page.get_by_role("menuitem", name="允许做梦").click()
        wait_until(lambda: running_service.call("conversation.list")["items"][0]["consolidation"])


def test_routes_require_authentication_and_carry_no_memory_text(
    dsh, dsh_program, browser, running_service, model
):
    running_service.add_memory(STAGING)
    with dsh.connect(running_service).start_web(dsh_program) as user, browser.new_context() as context:
        session = user.create_session()
        user.run_turn(session, QUESTION)
        state_url, skip_url = (urljoin(user.url, f"/api/moonkeep.{name}") for name in ("state", "skip-dream"))
        assert context.request.get(state_url).status == 401
        assert context.request.post(skip_url, data={"id": session, "isSkipped": True}).status == 401

        page = context.new_page()
        page.goto(user.url)
        update = page.evaluate(
            """(url) => new Promise((resolve) => {
                const source = new EventSource(url)
                source.onmessage = ({ data }) => data.includes('moon') && resolve(JSON.parse(data))
            })""",
            state_url,
        )
        assert update == {"conversations": {session: {"moon": "none", "consolidation": True}}}
        assert context.request.post(skip_url, data="not JSON").status == 400
        assert context.request.post(skip_url, data={"id": "unknown", "isSkipped": True}).status == 502
