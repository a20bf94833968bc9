"""Tests of drags and copies from a real Chromium, on a page served from the loopback interface."""

import subprocess
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from PySide6.QtGui import QImage
from PySide6.QtWidgets import QApplication

from tests.gui.driver import wait_for_card, wait_until
from tests.support.x11_input import drag_pointer, get_geometry, run_xdotool

PAGE = """<!doctype html><meta charset="utf-8"><body style="margin:0">
<div id="passage" style="height:200px"><p style="margin:0">Deploy 飞艇 with <a href="/guide">the guide</a>
and <code>make_all *.c</code>, 2 * 3 &lt;b&gt;:</p><pre>if ready:
    launch()</pre></div>
<a href="/runbook" style="display:block;height:50px">The runbook</a>
<a href="/gallery"><img src="chart.png" alt="A chart" style="display:block;width:200px;height:50px"></a>
<script>onload = () => { getSelection().selectAllChildren(passage); document.title = "Handbook" }</script>
"""
PASSAGE = (
    "Deploy 飞艇 with [the guide]({site}/guide) and `make_all *.c`, 2 * 3 <b>:\n\n"
    "```\nif ready:\n    launch()\n```"
)
CHROMIUM_OPTIONS = (
    *("--window-position=40,60", "--window-size=600,400", "--no-first-run", "--test-type", "--disable-gpu"),
    *(
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-breakpad",
    ),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-sandbox",  # the sandbox does not start as root or in a container
)


@contextmanager
def open_browser(directory):
    """Yield the site's URL and the top left corner of the page."""
    (directory / "page.html").write_text(PAGE, encoding="utf-8")
    image = QImage(20, 20, QImage.Format.Format_RGB32)
    image.fill(0)
    image.save(str(directory / "chart.png"))
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=directory)
    ) as server:
        Thread(target=server.serve_forever).start()
        site = f"http://127.0.0.1:{server.server_port}"
        command = ["chromium", f"--app={site}/page.html", f"--user-data-dir={directory / 'profile'}"]
        with subprocess.Popen([*command, *CHROMIUM_OPTIONS], stderr=subprocess.DEVNULL) as browser:
            try:
                window = wait_until(
                    lambda: run_xdotool("search", "--onlyvisible", "--name", "^Handbook$"), 60
                )
                yield site, get_geometry(window)[:2]
            finally:
                browser.terminate()
                server.shutdown()


def test_browser_text_keeps_links_code_and_origin_and_image_is_rejected(
    desktop, running_service, tmp_path, qtbot
):
    def drag_to_anchor(y_offset):
        # On a thread, because this one has to answer the drag protocol.
        end = desktop.anchor.geometry().center().toTuple()
        thread = Thread(target=drag_pointer, args=((left + 20, top + y_offset), end))
        thread.start()
        wait_until(lambda: not thread.is_alive())

    def get_origins():
        return {item["content"]: item["origin"] for item in running_service.call("memory.list")["items"]}

    with open_browser(tmp_path) as (site, (left, top)):
        passage, link = PASSAGE.format(site=site), f"[The runbook]({site}/runbook)"
        drag_to_anchor(8)
        assert wait_until(get_origins) == {passage: site}
        running_service.call("memory.erase", ids=[running_service.call("memory.list")["items"][0]["id"]])

        with qtbot.waitSignal(QApplication.clipboard().dataChanged, timeout=30_000):
            run_xdotool("key", "ctrl+c")
        running_service.call("desktop.request", action="capture")
        assert wait_until(get_origins) == {passage: f"{site}/page.html"}

        drag_to_anchor(210)
        wait_until(lambda: link in get_origins())
        drag_to_anchor(270)
        wait_for_card("An image cannot be saved")
        assert set(get_origins()) == {passage, link}
