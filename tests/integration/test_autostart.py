"""Starting at login, and the entry in the applications menu."""

import json
import plistlib
import subprocess
import sys
from pathlib import Path

import pytest

from moonkeep.common.entry_points import build_desktop_command
from moonkeep.desktop import autostart, launcher
from tests.support.user_home import build_user_environment
from tests.support.waiting import wait_until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="desktop entries and launchd jobs")


@pytest.fixture
def run_command(stopped_service, tmp_path):
    def run_checked(*arguments):
        result = stopped_service.run_cli(*arguments, env=build_user_environment(tmp_path))
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run_checked


def test_autostart_follows_the_command_and_the_hidden_key(run_command, tmp_path):
    entry = tmp_path / ".config/autostart/moonkeep.desktop"
    assert json.loads(run_command("autostart", "on", "--json")) == {"enabled": True}
    assert subprocess.check_output(["desktop-file-validate", entry]) == b""
    entry.write_bytes(entry.read_bytes() + b"Hidden=true\n")
    assert run_command("autostart") == "Moonkeep does not start at login.\n"
    run_command("autostart", "off")
    assert not entry.exists()


def test_launcher_creates_and_removes_the_menu_entry(run_command, tmp_path):
    entry = tmp_path / ".local/share/applications/moonkeep.desktop"
    assert str(entry) in run_command("launcher")
    icon = entry.read_text().split("Icon=")[1].splitlines()[0]
    assert "<svg" in Path(icon).read_text()
    run_command("launcher", "off")
    assert not entry.exists()


def test_desktop_entry_launches_when_paths_contain_special_characters(tmp_path, monkeypatch):
    directory = tmp_path / '月 "a" $b `c` \\d 100%f'
    directory.mkdir()
    program = directory / "moonkeep-desktop"
    program.write_text('#!/bin/sh\ntouch "$MOONKEEP_HOME/started"\n')
    program.chmod(0o700)
    monkeypatch.setattr(launcher, "build_desktop_command", lambda: [str(program)])
    monkeypatch.setenv("MOONKEEP_HOME", str(directory))
    (tmp_path / "entry.desktop").write_bytes(launcher.render_desktop_entry())
    monkeypatch.delenv("MOONKEEP_HOME")
    subprocess.run(["gio", "launch", tmp_path / "entry.desktop"], check=True)
    assert wait_until((directory / "started").exists)


def test_macos_launch_agent_runs_the_tray_at_login(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    agent = autostart.LaunchAgent()
    agent.set_enabled(True)
    [file] = (tmp_path / "Library/LaunchAgents").iterdir()
    job = plistlib.loads(file.read_bytes())
    assert (job["Label"], job["ProgramArguments"], job["RunAtLoad"]) == (
        file.stem,
        build_desktop_command(),
        True,
    )
    assert agent.is_enabled()
    agent.set_enabled(False)
    assert not agent.is_enabled()
