"""Tests of the app as a separate process, with a real input method: the pinyin engine of fcitx 5."""

import subprocess

import pytest
from jeepney import message_bus
from jeepney.io.blocking import open_dbus_connection
from PySide6.QtWidgets import QApplication

from tests.gui.driver import list_contents, wait_until
from tests.gui.test_real_desktop import launch_app, wait_for_window
from tests.support.private_bus import run_bus
from tests.support.x11_input import run_xdotool

FCITX_PROFILE = """[Groups/0]
Name=Default
Default Layout=us
DefaultIM=pinyin
[Groups/0/Items/0]
Name=pinyin
"""
FCITX_ADDONS = "dbus,ibusfrontend,keyboard,pinyin,punctuation"  # no cloud pinyin


@pytest.fixture
def fcitx(stopped_service, tmp_path):
    """Yield a function that returns whether a focused field uses the pinyin engine."""
    (tmp_path / "fcitx5").mkdir()
    (tmp_path / "fcitx5" / "profile").write_text(FCITX_PROFILE)
    environment = stopped_service.env

    def is_pinyin_active():
        output = subprocess.run(["fcitx5-remote", "-n"], env=environment, capture_output=True, check=False)
        return output.stdout.strip() == b"pinyin"

    with run_bus({}) as address:
        environment |= {
            "DBUS_SESSION_BUS_ADDRESS": address,
            "QT_IM_MODULE": "fcitx",
            "XDG_CONFIG_HOME": str(tmp_path),
        }
        with subprocess.Popen(
            ["fcitx5", "--disable=all", f"--enable={FCITX_ADDONS}"], env=environment
        ) as process:
            try:
                with open_dbus_connection(address) as connection:
                    query = message_bus.NameHasOwner("org.freedesktop.portal.IBus")
                    wait_until(lambda: connection.send_and_get_reply(query).body[0])
                yield is_pinyin_active
            finally:
                process.terminate()


def test_keys_go_to_input_method_only_during_composition(qapp, stopped_service, fcitx):
    def open_quick_window():
        stopped_service.run_cli("quick")
        window = wait_for_window(app, "Moonkeep Search")
        wait_until(lambda: run_xdotool("getwindowfocus") == window and fcitx())

    with launch_app(stopped_service) as app:
        open_quick_window()
        run_xdotool("key", *"ce", "Escape", *"sql", "Return", *"shujuku", "space")
        run_xdotool("key", "ctrl+Return")
        assert wait_until(lambda: list_contents(stopped_service)) == ["sql数据库"]

        stopped_service.add_memory("Use tabs")
        open_quick_window()
        run_xdotool("key", *"shujuku", "space", "Return")
        wait_until(lambda: QApplication.clipboard().text() == "sql数据库")
