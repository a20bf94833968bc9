import pytest

from moonkeep.core.capabilities import HOME_VARIABLES
from moonkeep.service.notes import follower


@pytest.fixture(autouse=True)
def _isolate_home(tmp_path, monkeypatch):
    """Make `tmp_path` the home directory, and let a prompt wait for following however slow the machine is."""
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    for name in HOME_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(follower, "_MAX_PROMPT_DELAY_SECONDS", 60)
