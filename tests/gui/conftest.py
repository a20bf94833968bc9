import os
from unittest.mock import patch

import pytest

from moonkeep.ui import selection
from tests.gui.demo import DemoStore
from tests.gui.driver import create_service, open_desktop_app, open_window_state


@pytest.fixture
def stopped_service(tmp_path):
    """A stopped service whose home has the welcome page marked as seen and the global shortcuts off."""
    service = create_service(tmp_path)
    (service.home / "settings.toml").write_text('[desktop]\nhotkey = ""\nsearch_hotkey = ""\n')
    open_window_state(service).set_value("welcomed", True)
    with patch.dict(os.environ, service.env, clear=True):
        yield service
    service.stop()


@pytest.fixture
def desktop(qapp, running_service, monkeypatch):
    monkeypatch.setattr(selection, "OWNER_TIMEOUT_SECONDS", 3)  # a loaded machine delays the owner's reply
    with open_desktop_app(running_service) as desktop:
        yield desktop


@pytest.fixture
def demo_store(running_service, tmp_path):
    return DemoStore(running_service, tmp_path)
