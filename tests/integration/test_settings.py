from pathlib import Path

import pytest

from moonkeep.api.address import get_adapter_file_path
from moonkeep.api.client import ApiError
from tests.support.running_service import RunningService
from tests.support.waiting import wait_until


def get_recall_settings(service):
    return service.call("settings.get")["values"]["recall"]


def test_file_edit_applies_immediately_and_an_invalid_value_keeps_the_last_valid_one(running_service):
    file = running_service.home / "settings.toml"
    file.write_bytes(b"\xef\xbb\xbf[recall]\r\nmax_entries = 2\r\n")
    wait_until(lambda: get_recall_settings(running_service)["max_entries"] == 2)
    file.write_text('[recall]\nmax_entries = "lots"\nmax_chars = 900\n')
    wait_until(lambda: get_recall_settings(running_service)["max_chars"] == 900)
    running_service.stop()
    assert get_recall_settings(running_service.start())["max_entries"] == 2
    assert "recall.max_entries cannot be 'lots'" in running_service.call("status")["notices"][0]["text"]
    file.write_text("")
    wait_until(lambda: not running_service.call("status")["notices"])
    assert get_recall_settings(running_service)["max_entries"] == 5


def test_set_setting_preserves_comments(app):
    app.paths.settings.write_text("# mine\n[recall]\nmax_chars = 900  # enough\n")
    app.call("settings.set", key="recall.enabled", value="off")
    assert app.paths.settings.read_text() == "# mine\n[recall]\nmax_chars = 900  # enough\nenabled = false\n"


@pytest.mark.parametrize(
    ("key", "value", "expected_message"),
    [
        ("max_entries", 0, "recall.max_entries"),
        ("max_entrys", 3, "Did you mean recall.max_entries"),
        ("enabled", True, "recall.enabled, reflection.enabled"),
        ("time_zone", "Mars/Olympus", "time_zone"),
    ],
)
def test_set_setting_names_an_invalid_setting_and_writes_nothing(app, key, value, expected_message):
    with pytest.raises(ApiError, match=expected_message):
        app.call("settings.set", key=key, value=value)
    assert not app.paths.settings.exists()


def test_service_starts_if_the_timeout_cannot_be_published(tmp_path):
    service = RunningService(tmp_path / "home").set_adapter_timeout(500)
    timeout_path = Path(get_adapter_file_path(service.address, "timeout"))
    timeout_path.unlink()
    timeout_path.mkdir()
    try:
        assert service.start().call("settings.get")["values"]["agents"]["timeout_ms"] == 500
    finally:
        service.stop()
